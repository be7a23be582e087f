"""Saves that are killed, and files that are damaged."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from formats.mutated_reads import KINDS

import eddyflow.v1 as tf
from eddyflow.formats import protos
from eddyflow.formats.nodes import make_node

HERE = Path(__file__).parent
KILL_POINTS = 110


def run(script, *arguments):
    environment = {
        **os.environ,
        "PYTHONPATH": str(HERE.parent),
        "EDDYFLOW_MODE": "interpret",
        "OPENBLAS_NUM_THREADS": "1",
    }
    done = subprocess.run(
        [sys.executable, HERE / script, *map(str, arguments)], env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_the_latest_checkpoint_is_whole_wherever_a_save_is_killed(tmp_path):
    run("killed_saver.py", tmp_path, KILL_POINTS)
    steps = set()
    for point in range(1, KILL_POINTS + 1):
        folder = tmp_path / str(point)
        done, reader = (folder / "done").read_bytes()[0], tf.train.load_checkpoint(folder)
        (step,) = {*reader.get_tensor("v1"), *reader.get_tensor("v5000")}
        assert step in (done, done + 1)
        assert protos.MetaGraphDef.FromString(Path(reader.prefix + ".meta").read_bytes()).graph_def.node
        steps.add(step)
    assert steps >= {1, 2, 3, 4}


def test_the_next_save_clears_what_a_killed_one_left(tmp_path):
    for name in ("m.index.tempstate0a1b", "m.data-00000-of-00001.tempstate0a1b", "m.data-00000-of-00002", "m.notes"):
        (tmp_path / name).touch()
    variable, session = tf.Variable(1), tf.Session()
    session.run(variable.initializer)
    tf.train.Saver().save(session, tmp_path / "m")
    assert sorted(os.listdir(tmp_path)) == ["checkpoint", "m.data-00000-of-00001", "m.index", "m.meta", "m.notes"]


@pytest.mark.parametrize("kind", KINDS)
def test_mutated_files_give_only_clean_errors(tmp_path, kind):
    rounds = 25 if kind in ("meta", "nodes", "served") else 300
    read, refused = map(int, run("mutated_reads.py", tmp_path, kind, rounds).split())
    assert refused > 0 and read + refused == rounds


@pytest.mark.parametrize(
    "content, cause",
    [
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS"),
        (b"", "empty"),
        (b"\x12\xff\xff\xff\x07\x00", "truncated"),
        (b"graph_def { " + b"a { " * 200, "deeper than the limit"),
    ],
)
def test_a_bad_meta_graph_names_the_file_and_the_cause(tmp_path, content, cause):
    (tmp_path / "m.meta").write_bytes(content)
    with pytest.raises(OSError, match=f"m.meta: .*{cause}"):
        tf.train.import_meta_graph(tmp_path / "m.meta")


def test_claimed_sizes_are_checked_before_allocating():
    huge = protos.AttrValue(tensor={"dtype": 1, "tensor_shape": {"dim": [{"size": 2**40}]}, "float_val": [1]})
    nodes = [
        make_node("huge", "Const", value=huge, dtype=tf.float32),
        make_node("x", "Placeholder", dtype=tf.float32),
        make_node("many", "Unpack", ["x"], num=2**31, T=tf.float32),
    ]
    tf.import_graph_def(tf.GraphDef(node=nodes), name="")
    for name in ("huge", "many"):
        with pytest.raises(tf.errors.UnimplementedError, match="limit"):
            tf.Session().run(name, {"x:0": 1})


def test_a_recursive_function_fails_only_when_run():
    function = protos.FunctionDef(
        signature={"name": "Again", "output_arg": [{"name": "y", "type": 1}]},
        node_def=[make_node("inner", "Again")],
        ret={"y": "inner:y:0"},
    )
    tf.import_graph_def(tf.GraphDef(node=[make_node("call", "Again")], library={"function": [function]}), name="")
    with pytest.raises(tf.errors.UnimplementedError, match="recursive"):
        tf.Session().run("call:0")
