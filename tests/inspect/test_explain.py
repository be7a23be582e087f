import linecache
import re

import numpy as np
import pytest

import eddyflow
import eddyflow.v1 as tf


@pytest.fixture(autouse=True)
def default_mode(monkeypatch):
    monkeypatch.delenv("EDDYFLOW_MODE", raising=False)


def rows(text):
    """The listing without its line numbers."""
    return [row.partition("  #")[0].rstrip() for row in text.splitlines()]


def remarks(text, kind):
    return [row.strip() for row in text.splitlines() if row.strip().startswith(f"^ {kind}")]


def repeat(body, *starts, name="steps"):
    return tf.while_loop(lambda i, *_: i < 10, lambda i, *rest: (i + 1, *body(i, *rest)), [0, *starts], name=name)[1:]


def test_the_listing_has_the_users_names_and_lines():
    x = tf.placeholder(tf.float32, [None, 3], name="x")
    w = tf.Variable(np.ones((3, 3), "f"), name="w")
    hidden = tf.tanh(tf.matmul(x, w) + 1)
    loss = tf.reduce_sum(hidden * (hidden - 2), name="total")
    text = eddyflow.explain({"loss": loss})
    assert rows(text)[:4] == [
        "run(total) with x: float32[?, 3]",
        "  hidden = Tanh(MatMul(x, w) + 1)",
        "  total = Sum(hidden * (hidden - 2), [0, 1])",
        "  return total",
    ]
    line = int(re.search(r"hidden = .*# test_explain.py:(\d+)", text)[1])
    assert "tf.tanh" in linecache.getline(__file__, line)
    assert repr(text) == text
    assert "x: float32[5, 3]" in eddyflow.explain("total:0", {x: np.ones((5, 3))})


def test_effects_are_in_the_order_of_running():
    a, b = tf.Variable(0, name="a"), tf.Variable(0, name="b")
    first, second = tf.assign(a, 1), tf.assign_add(b, 2)
    assert rows(eddyflow.explain([second.op, first.op]))[1:3] == ["  a := 1", "  b += 2"]
    eddyflow.run_after(first, second)
    assert rows(eddyflow.explain([second.op, first.op]))[1:3] == ["  b += 2", "  a := 1"]


def test_a_race_is_marked_until_an_edge_orders_it():
    v = tf.Variable(0.0, name="v")
    write, read = tf.assign_add(v, 1.0), tf.square(v, name="reader")
    [race] = remarks(eddyflow.explain([write, read]), "race")
    assert "'v'" in race and "the read by 'reader' (test_explain.py:" in race
    eddyflow.run_after(read, write)
    assert not remarks(eddyflow.explain([write, read]), "race")


def test_races_of_writes_fetches_and_constructs():
    v, flag = tf.Variable(0.0, name="v"), tf.placeholder(tf.bool, [])
    assert "the write by" in eddyflow.explain([tf.assign(v, 1.0), tf.assign(v, 2.0)])
    assert "its fetch" in eddyflow.explain([tf.assign(v, 1.0), v])
    either = tf.cond(flag, lambda: tf.assign(v, 1.0), lambda: tf.assign(v, v + 2.0))
    assert "race" not in eddyflow.explain(either)
    assert remarks(eddyflow.explain([either, v * 2]), "race")
    assert remarks(eddyflow.explain(repeat(lambda i, x: [x * v + tf.assign_add(v, 1.0)], 1.0)), "race")


def test_a_training_step_has_no_race():
    x = tf.placeholder(tf.float32, [None, 5, 2])
    loss = tf.reduce_sum(tf.nn.dynamic_rnn(tf.nn.rnn_cell.GRUCell(3), x, dtype=tf.float32)[1])
    text = eddyflow.explain([loss, tf.train.AdamOptimizer().minimize(loss, tf.train.create_global_step())])
    assert "race" not in text and "host call" not in text
    assert len(remarks(text, "native")) == 2 and len(text.splitlines()) < 50


def test_the_step_counter_of_keras_adam_races(command):
    done = command(
        "run",
        "--explain",
        "-c",
        "import keras, numpy as np\n"
        "model = keras.Sequential([keras.layers.Dense(1, input_dim=2)])\n"
        "model.compile('adam', 'mse')\n"
        "model.fit(np.ones((8, 2)), np.ones(8), batch_size=2, verbose=0)",
    )
    [race] = remarks(done.stderr, "race")
    assert "'Adam/iterations'" in race and done.stdout == ""


def test_what_is_moved_and_pruned():
    x, v = tf.placeholder(tf.float32, [4], name="x"), tf.Variable(0.0, name="v")
    costly = tf.exp(x)
    chosen = tf.cond(x[0] > 0, lambda: costly * 2, lambda: x)
    total, _ = repeat(lambda i, a, b: (a + 1, tf.assign_add(v, 1.0, name="bump")), 0.0, tf.constant(0.0, name="spare"))
    text = eddyflow.explain([chosen, total])
    at = rows(text).index("    costly = Exp(x)")
    assert rows(text)[at - 1].startswith("  if ") and "moved into this branch" in rows(text)[at + 1]
    assert "Pruned, as no fetch needs them: AssignAdd 'steps/bump'" in text
    assert "Pruned from the loop 'steps': the loop variables that start as spare" in text


def test_how_loops_run(monkeypatch):
    x = tf.placeholder(tf.float32, [500, 500])
    independent = tf.map_fn(lambda row: tf.reduce_sum(tf.sin(row)), x)
    assert remarks(eddyflow.explain(independent), "native") == ["^ native, threads share its iterations"]
    assert remarks(eddyflow.explain(repeat(lambda i, a: [tf.sin(a)], x[0, 0])), "native") == ["^ native"]
    assert remarks(eddyflow.explain(tf.scan(lambda a, row: tf.sin(a + row), x)), "native, threads each run it")
    monkeypatch.setenv("EDDYFLOW_MODE", "interpret")
    assert remarks(eddyflow.explain(independent), "interpreted")


def test_host_calls_are_noted_inside_loops_only():
    def call(x):
        return tf.reshape(tf.py_func(np.sin, [x], tf.float32), [])

    [remark] = remarks(eddyflow.explain(repeat(lambda i, x: [call(x)], call(1.0))), "host call: PyFunc")
    assert "no native form" in remark


def set_one(table, i):
    return tf.tensor_scatter_nd_update(table, [[i]], [1.0])


@pytest.mark.parametrize(
    "body, reason",
    [
        (lambda i, a, b: (set_one(a, i), b), None),
        (lambda i, a, b: (set_one(a, i), a), "the old value is still needed"),
        (lambda i, a, b: (set_one(b, i) + a, b), "made outside the loop"),
    ],
)
def test_forced_copies(body, reason):
    a, b = (tf.placeholder(tf.float32, [5000]) for _ in range(2))
    found = remarks(eddyflow.explain(repeat(body, a, b)), "forced copy")
    assert [reason in remark and "float32[5000]" in remark for remark in found] == [True] * bool(reason)


def test_a_variable_updated_in_place_is_no_copy():
    v = tf.Variable(tf.zeros([5000]))
    assert "forced copy" not in eddyflow.explain(repeat(lambda i, x: [x + tf.scatter_add(v, [i], [x])[0]], 1.0))


def test_the_flag_explains_each_kind_of_run_once(command):
    done = command(
        "run",
        "--explain",
        "main.py",
        files={
            "main.py": """
        import tensorflow as tf
        x, v = tf.placeholder(tf.float32, name="x"), tf.Variable(1.0, name="v")
        with tf.Session() as session:
            session.run(tf.global_variables_initializer())
            for _ in range(3):
                print(session.run(x * v, {x: [1, 2]}))
        """
        },
    )
    assert done.stdout == "[1. 2.]\n" * 3
    assert [row for row in rows(done.stderr) if row.startswith("run(")] == [
        "run(init): initialises 1 variable",
        "run(mul) with x: float32[2]",
    ]
