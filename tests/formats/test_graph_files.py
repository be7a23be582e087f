"""Export and import of graphs: our own round trips, and Switch/Merge graphs written by hand."""

import numpy as np
import pytest
from crosscheck import models
from formats.dataflow_nodes import FLOAT, INT, const, nested_loops, placeholder
from google.protobuf import text_format

import eddyflow
import eddyflow.v1 as tf
from eddyflow.api.control_flow.dataflow import merge, switch
from eddyflow.formats.nodes import make_node


def same(actual, expected):
    for a, b in zip(actual, expected, strict=True):
        np.testing.assert_allclose(a, b, rtol=1e-4, atol=1e-5)


def reimported(**options):
    graph_def = tf.get_default_graph().as_graph_def(**options)
    with tf.Graph().as_default() as graph:
        tf.import_graph_def(tf.GraphDef.FromString(graph_def.SerializeToString()), name="")
    return tf.Session(graph=graph)


def imported(*nodes):
    tf.import_graph_def(tf.GraphDef(node=nodes, versions={"producer": 27}), name="")
    return tf.Session()


@pytest.mark.parametrize("model", models.MODELS, ids=lambda model: model.__name__)
def test_a_training_graph_survives_two_round_trips(model, tmp_path):
    models.build(tf, model)
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        path = tf.train.Saver().save(session, tmp_path / "first")
        expected = models.observe(session)
    for _ in range(2):
        with tf.Session(graph=tf.Graph()) as session:
            saver = tf.train.import_meta_graph(path + ".meta")
            saver.restore(session, path)
            path = saver.save(session, path + "_again")
            new_gradient = tf.gradients(*map(session.graph.get_tensor_by_name, ["loss:0", "x:0"]))
            same(session.run(new_gradient, {"x:0": models.DATA}), expected[1:2])
            same(models.observe(session), expected)


@pytest.mark.parametrize("model", [models.resource, models.scan, models.branch_in_loop, models.partitioned])
def test_a_frozen_graph_has_no_variables_and_the_same_output(model):
    models.build(tf, model)
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        frozen = tf.graph_util.convert_variables_to_constants(session, session.graph_def, ["out"])
        expected = session.run("out:0", {"x:0": models.DATA})
    assert not {"VariableV2", "VarHandleOp", "ApplyMomentum"} & {node.op for node in frozen.node}
    with tf.Session(graph=tf.Graph()) as session:
        text = text_format.Parse(text_format.MessageToString(frozen), tf.GraphDef())
        same(session.run(tf.import_graph_def(text, {"x": models.DATA}, ["out:0"])), [expected])


def test_an_update_inside_a_branch_runs_after_import_only_when_it_is_waited_for():
    count, updates = tf.Variable(1.0, name="count"), []
    flag = tf.placeholder(tf.bool, [], name="flag")

    def taken():
        updates.append(tf.assign_add(count, 1.0))
        return count * 2

    tf.identity(tf.cond(flag, taken, lambda: -count), name="out")
    tf.group(updates, name="update")
    with tf.Session() as session:
        session.run(count.initializer)
        frozen = tf.graph_util.convert_variables_to_constants(session, session.graph_def, ["out"])
    session = reimported()
    session.run("count/Assign")
    assert session.run("out:0", {"flag:0": True}) == 2
    for value in (True, False, True):
        session.run("update", {"flag:0": value})
    assert session.run("count:0") == 3
    with tf.Session(graph=tf.Graph()) as session:
        assert session.run(tf.import_graph_def(frozen, {"flag": True}, ["out:0"])) == [2]


def test_second_gradients_and_history_survive_export():
    x, seen = tf.placeholder(tf.float32, [], name="x"), []

    def step(i, h):
        seen.append(tf.sin(h * x))
        return seen[0]

    first = tf.gradients(models.repeat(tf, 3, step, x), x)[0]
    fetches = [tf.gradients(first, x)[0].name, eddyflow.history(seen[0]).name]
    same(reimported().run(fetches, {"x:0": 0.7}), tf.Session().run(fetches, {x: 0.7}))


def test_a_body_that_uses_the_condition_is_exported_unless_that_has_an_effect(tmp_path, caplog):
    def build(measure):
        made = []
        return tf.while_loop(lambda i: made.append(measure(i)) or made[0] < 9, lambda i: made[0] + 1, [1]).name

    name = build(lambda i: i * 2)
    assert reimported().run(name) == 7
    build(lambda i: i + tf.random_uniform([], 1, 3, tf.int32))
    with pytest.raises(NotImplementedError, match="effect in its condition"):
        tf.get_default_graph().as_graph_def()
    variable = tf.Variable(1)
    with tf.Session() as session:
        session.run(variable.initializer)
        assert tf.train.load_variable(tf.train.Saver().save(session, tmp_path / "m"), "Variable") == 1
    assert "m.meta was not written" in caplog.text


@pytest.mark.parametrize("shuffle", [False, True])
def test_nested_loops_with_a_branch_import_in_any_node_order(shuffle):
    nodes = nested_loops()
    if shuffle:
        nodes = [nodes[position] for position in np.random.RandomState(0).permutation(len(nodes))]
    session = imported(*nodes)
    assert [session.run("a/exit:0", {"n:0": n}) for n in (0, 3, 5)] == [0, 4, 64]
    assert {node.name for node in nodes} <= {op.name for op in session.graph.get_operations()}


def test_a_merge_picks_among_unrelated_switches_and_reports_which():
    nodes = [placeholder("k", tf.int32), const("x", 3.0)]
    for case, op_type in enumerate(["Neg", "Square", "Identity"]):
        nodes += [
            const(f"c{case}", case),
            make_node(f"is{case}", "Equal", ["k", f"c{case}"], **INT),
            make_node(f"s{case}", "Switch", ["x", f"is{case}"], **FLOAT),
            make_node(f"y{case}", op_type, [f"s{case}:1"], **FLOAT),
        ]
    session = imported(
        *nodes,
        make_node("m", "Merge", ["y0", "y1", "y2"], N=3, **FLOAT),
        make_node("which", "Identity", ["m:1"], **INT),
    )
    assert [session.run(["m:0", "which:0"], {"k:0": k}) for k in range(3)] == [[-3, 0], [9, 1], [3, 2]]
    assert session.run("y1:0", {"k:0": 1}) == 9
    with pytest.raises(tf.errors.InvalidArgumentError, match="not taken"):
        session.run("y1:0", {"k:0": 0})


def test_a_mutable_array_with_its_gradient_array_can_be_differentiated_again():
    of_floats = {"dtype": tf.float32}
    session = imported(
        placeholder("x", tf.float32),
        const("size", 2),
        const("zero", 0),
        make_node("array", "TensorArrayV3", ["size"], **of_floats),
        make_node("write", "TensorArrayWriteV3", ["array", "zero", "x", "array:1"], **FLOAT),
        make_node("read", "TensorArrayReadV3", ["array", "zero", "write"], **of_floats),
        make_node("y", "Square", ["read"], **FLOAT),
        make_node("grads", "TensorArrayGradV3", ["array", "write"], source="gradients"),
        make_node("hole", "TensorArrayReadV3", ["grads", "zero", "grads:1"], **of_floats),
    )
    x, y = map(session.graph.get_tensor_by_name, ["x:0", "y:0"])
    assert session.run([y, tf.gradients(y, x)[0], "hole:0"], {x: 3}) == [9, 6, 0]


def test_what_cannot_run_fails_only_when_needed():
    session = imported(
        make_node("strange", "NoSuchOp"),
        make_node("after", "Neg", ["strange:1"], **INT),
        const("one", 1),
        make_node("odd", "Neg", ["one"], rounding="up", **INT),
        make_node("enter", "Enter", ["one"], frame_name="endless", **INT),
        make_node("exit", "Exit", ["enter"], **INT),
    )
    assert session.run("after:0", {"strange:1": 4}) == -4
    for name, cause in [("after", "NoSuchOp"), ("odd", "rounding"), ("exit", "0 LoopCond")]:
        with pytest.raises(tf.errors.UnimplementedError, match=cause):
            session.run(name)


@pytest.mark.parametrize(
    "nodes, cause",
    [
        ([const("a", 1), const("a", 2)], "not unique"),
        ([make_node("a", "Neg", ["b"], **INT)], "Unknown input"),
        ([make_node("a", "Neg", ["b"], **INT), make_node("b", "Neg", ["a"], **INT)], "cycle"),
    ],
)
def test_a_malformed_graph_adds_nothing(nodes, cause):
    with pytest.raises(ValueError, match=cause):
        imported(*nodes)
    assert not tf.get_default_graph().get_operations()


def test_import_names_input_map_and_use_inside_a_loop():
    with tf.Graph().as_default() as source:
        tf.multiply(tf.placeholder(tf.float32, name="x"), 2, name="y")
    graph_def = source.as_graph_def()
    names = [tf.import_graph_def(graph_def, return_elements=["y"], name=name)[0].name for name in ("", "", None, None)]
    assert names == ["y", "y_1", "import/y", "import_1/y"]
    doubled = tf.map_fn(lambda row: tf.import_graph_def(graph_def, {"x": row}, ["y:0"])[0], tf.constant([1.0, 2.0]))
    assert tf.Session().run(doubled).tolist() == [2, 4]
    with pytest.raises(ValueError, match="input_map"):
        tf.import_graph_def(graph_def, {"x:0": tf.constant(1)})


def test_a_scope_is_exported_with_unbound_inputs():
    x = tf.placeholder(tf.float32, name="x")
    with tf.variable_scope("layer"):
        tf.multiply(x, tf.get_variable("w", initializer=3.0), name="y")
    meta_graph = tf.train.export_meta_graph(export_scope="layer")
    with tf.Session(graph=tf.Graph()) as session:
        tf.train.import_meta_graph(meta_graph, import_scope="copy", input_map={"$unbound_inputs_x": tf.constant(2.0)})
        session.run(tf.global_variables_initializer())
        assert (session.run("copy/y:0"), [v.name for v in tf.trainable_variables()]) == (6, ["copy/w:0"])


def test_a_graph_with_a_dataset_loads_and_can_be_fed_past_it():
    item = tf.data.make_one_shot_iterator(tf.data.Dataset.range(3).map(lambda n: n + 1)).get_next()
    doubled = item * 2
    assert reimported().run(doubled.name, {item.name: 4}) == 8


def test_remove_training_nodes_splices_out_identities():
    tf.negative(tf.check_numerics(tf.identity(tf.placeholder(tf.float32, name="x")), ""), name="y")
    slim = tf.graph_util.remove_training_nodes(tf.get_default_graph().as_graph_def())
    assert [(node.name, list(node.input)) for node in slim.node] == [("x", []), ("y", ["x"])]


def test_switch_and_merge_run_only_the_side_that_is_taken():
    flag, calls, x = tf.placeholder(tf.bool, []), tf.Variable(0.0), tf.constant(3.0)
    no, yes = switch(x, flag)
    counted = tf.assign_add(calls, yes)
    value, which = merge([no * no, tf.cond(yes > 0, lambda: counted + yes, lambda: yes)])
    other = merge([-no, counted])[0]
    session = tf.Session()
    session.run(calls.initializer)
    assert session.run([value, which, other, calls], {flag: False}) == [9, 0, -3, 0]
    assert session.run([value, which, other, calls], {flag: True}) == [6, 1, 3, 3]
    assert session.run(tf.gradients(value, x), {flag: False}) == [6]
    with pytest.raises(tf.errors.InvalidArgumentError):
        session.run(switch(x, flag)[1], {flag: False})


def test_merge_picks_among_cases_and_nested_switches():
    k, x = tf.placeholder(tf.int32, []), tf.constant(2.0)
    picked = merge([switch(x, tf.equal(k, case))[1] ** case for case in range(4)])[0]
    low, high = switch(x, k > 1)
    even, odd = switch(high, tf.equal(k % 2, 1))
    nested = merge([low, merge([even + 10, odd + 20])[0] * 2])[0]
    for session in (tf.Session(), reimported()):
        results = [session.run([picked.name, nested.name], {k.name: case}) for case in range(4)]
        assert results == [[1, 2], [2, 2], [4, 24], [8, 44]]


def test_a_scoped_import_rebuilds_variables_and_savers():
    tf.Variable(3.0, name="v")
    tf.add_to_collection(tf.GraphKeys.SAVERS, tf.train.Saver())
    exported = tf.train.export_meta_graph()
    graph = tf.Graph()
    variables = tf.python.framework.meta_graph.import_scoped_meta_graph(exported, graph=graph, import_scope="copy")
    assert {name: variable.name for name, variable in variables.items()} == {"v:0": "copy/v:0"}
    (saver,) = graph.get_collection(tf.GraphKeys.SAVERS)
    assert saver.saver_def.restore_op_name == "copy/save/restore_all"
