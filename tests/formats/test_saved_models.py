"""SavedModels, freezing from files, and `eddyflow show`."""

import shutil

import pytest
from click.testing import CliRunner
from crosscheck import models

import eddyflow.v1 as tf
from eddyflow.api.saving.graph_util import freeze_graph
from eddyflow.cli import main
from eddyflow.formats.nodes import make_node


@pytest.fixture
def files(tmp_path):
    """One model with a loop, saved in every way."""
    models.build(tf, models.loop)
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        tf.train.Saver().save(session, tmp_path / "run" / "model")
        tf.train.Saver(write_version=1).save(session, tmp_path / "old.ckpt", write_meta_graph=False)
        x, out = map(session.graph.get_tensor_by_name, ["x:0", "out:0"])
        tf.saved_model.simple_save(session, tmp_path / "served", {"rows": x}, {"scores": out})
        graph_def = session.graph.as_graph_def()
    tf.train.write_graph(graph_def, tmp_path, "plain.pbtxt")
    graph_def.node.append(make_node("strange", "NoSuchOp", ["out"]))
    tf.train.write_graph(graph_def, tmp_path, "graph.bin", as_text=False)
    shutil.copy(tmp_path / "run" / "model.meta", tmp_path / "alone")
    return tmp_path


def shown(path):
    result = CliRunner().invoke(main, ["show", str(path)])
    return result.exit_code, " ".join(result.output.split())


def test_assets_and_the_init_op_follow_a_moved_model(tmp_path):
    (tmp_path / "words.txt").write_text("hello")
    path = tf.constant(str(tmp_path / "words.txt"))
    text = tf.Variable("", collections=[], name="text")
    builder = tf.saved_model.Builder(tmp_path / "model")
    with tf.Session() as session:
        builder.add_meta_graph_and_variables(
            session, ["serve"], assets_collection=[path], main_op=text.assign(tf.read_file(path)).op
        )
    builder.add_meta_graph(["train", "gpu"])
    builder.save(as_text=True)
    (tmp_path / "words.txt").unlink()
    moved = shutil.move(tmp_path / "model", tmp_path / "là bas")
    model = moved / "saved_model.pbtxt"
    model.write_text(model.read_text(), encoding="utf-8-sig", newline="\r\n")
    with tf.Session(graph=tf.Graph()) as session:
        tf.saved_model.load(session, ["serve"], moved, import_scope="m")
        assert session.run("m/text:0") == b"hello"
        assert set(tf.saved_model.load(session, ["gpu", "train"], moved).meta_info_def.tags) == {"gpu", "train"}
        with pytest.raises(RuntimeError, match="could not be found"):
            tf.saved_model.load(session, ["eval"], moved)
        with pytest.raises(OSError, match="does not exist"):
            tf.saved_model.load(session, ["serve"], tmp_path)


def test_signatures_check_their_tensors():
    examples, scores = tf.placeholder(tf.string), tf.placeholder(tf.float32)
    assert set(tf.saved_model.classification_signature_def(examples, None, scores).outputs) == {"scores"}
    with pytest.raises(ValueError):
        tf.saved_model.regression_signature_def(scores, scores)
    sparse = tf.sparse_placeholder(tf.float32)
    assert tf.saved_model.get_tensor_from_tensor_info(tf.saved_model.build_tensor_info(sparse)).values is sparse.values


@pytest.mark.parametrize(
    "graph, meta_graph, saved_model", [("plain.pbtxt", "", ""), ("", "alone", ""), ("", "", "served")]
)
def test_freeze_graph_takes_any_source(files, graph, meta_graph, saved_model):
    graph, meta_graph, saved_model = (name and str(files / name) for name in (graph, meta_graph, saved_model))
    freeze_graph(
        graph,
        "",
        False,
        files / "run" / "model",
        "out",
        "",
        "",
        files / "frozen.pb",
        True,
        "",
        input_meta_graph=meta_graph,
        input_saved_model_dir=saved_model,
    )
    frozen = tf.GraphDef.FromString((files / "frozen.pb").read_bytes())
    (out,) = tf.import_graph_def(frozen, {"x": models.DATA}, ["out:0"])
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        assert (session.run(out) == session.run("out:0", {"x:0": models.DATA})).all()


def test_show_works_out_the_kind(files):
    variable, loop = "w float32 (3, 3)", "Loops model/while "
    expected = {
        **dict.fromkeys(
            [
                "run",
                "run/model",
                "run/model.index",
                "run/model.meta",
                "run/model.data-00000-of-00001",
                "run/checkpoint",
            ],
            ["Checkpoint (V2)", variable, "Inputs x:0 float32 (?, 3)", loop],
        ),
        **dict.fromkeys(["served", "served/saved_model.pb"], ["SavedModel", "input rows x:0", variable]),
        "old.ckpt": ["Checkpoint (V1)", variable],
        "alone": ["MetaGraphDef", loop],
        "plain.pbtxt": ["GraphDef", "grad:0", "w:0 float32"],
        "graph.bin": ["GraphDef", "NoSuchOp 1 of"],
    }
    for name, parts in expected.items():
        status, text = shown(files / name)
        assert status == 0 and all(part in text for part in parts), text


def test_show_describes_records_and_events(tmp_path):
    with tf.io.TFRecordWriter(str(tmp_path / "rows"), "GZIP") as writer:
        example = tf.train.Example(features={"feature": {"age": {"int64_list": {"value": [3]}}}})
        writer.write(example.SerializeToString())
    with tf.summary.FileWriter(str(tmp_path)) as events:
        events.add_summary(tf.Summary(value=[{"tag": "loss", "simple_value": 1}]))
    assert "age int64_list 1 values" in shown(tmp_path / "rows")[1]
    assert "loss simple_value" in shown(next(tmp_path.glob("events.*")))[1]


def test_show_explains_what_it_cannot_read(tmp_path):
    (tmp_path / "model.pb").write_text("version https://git-lfs.github.com/spec/v1\n")
    for name, cause in [("model.pb", "Git LFS"), (".", "holds no"), ("absent", "is not a file")]:
        status, text = shown(tmp_path / name)
        assert status == 1 and cause in text
