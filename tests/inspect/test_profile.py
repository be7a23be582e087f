import os
import re

PROGRAM = """
    import numpy as np
    import tensorflow as tf
    x = tf.placeholder(tf.float32, [200, 200])
    def body(i, a):
        b = tf.matmul(a, x)
        c = tf.reshape(tf.py_func(lambda b: np.sort(b), [b], tf.float32), [200, 200])
        return i + 1, c
    result = tf.while_loop(lambda i, a: i < 300, body, [0, x], name="steps")[1]
    slope = tf.gradients(tf.matmul(x, x, name="square"), x)[0]
    with tf.Session() as session:
        for _ in range(3):
            session.run(slope, {x: np.eye(200)})
        print(session.run(result, {x: np.eye(200)}).sum())
    """


def cells(report, label):
    [row] = [row for row in report.splitlines() if label in row]
    return re.split(r"\s{2,}", row.strip())


def test_time_is_charged_to_lines_loops_and_tiers(command, tier):
    done = command("run", "--profile", "main.py", files={"main.py": PROGRAM})
    assert done.stdout == "200.0\n"
    compiles = 2 if tier == "compile" else 0
    assert re.search(rf"in 4 runs, .* in {compiles} compiles. Peak memory \d+ MiB", done.stderr)
    assert cells(done.stderr, "run(gradients/")[1] == "3"
    measured = {
        label: [cell != "-" for cell in cells(done.stderr, label)[1:4]]
        for label in ("main.py:6  b = tf.matmul(a, x)", "main.py:7  c = ", "steps (main.py:9)")
    }
    product, call, loop = measured.values()
    if tier == "compile":
        assert product == [False, True, False] and call[2] and loop == [False, True, True]
    else:
        assert product == call == loop == [True, False, False]
        assert "main.py:10 (gradient)  slope = " in done.stderr


def test_a_loop_that_moves_to_native_code_shows_both_tiers_even_after_an_error(command):
    done = command(
        "run",
        "--profile",
        "--explain",
        "main.py",
        env={**os.environ, "EDDYFLOW_MODE": "auto"},
        files={"main.py": PROGRAM + "raise SystemExit(3)"},
    )
    assert done.returncode == 3
    assert "-" not in cells(done.stderr, "steps (main.py:9)")
