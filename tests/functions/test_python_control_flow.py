"""Each function here runs as plain Python on NumPy values, and converted on tensors, with the same result."""

import traceback

import numpy as np
import pytest

import eddyflow
import eddyflow.v1 as tf

ROWS = np.array([3, -1, 4, 1, -5, 9], np.float32)


def first_above(rows, n):
    for i, row in enumerate(rows):
        for j in range(n):
            if row > float(j) + 2:
                return i, row * 2
    return -1, 0


def sum_from_an_integer(rows, n):
    total, count = 0, 0
    for _ in range(n):
        for row in rows:
            if row < 0:
                continue
            if count > 1:
                total += row
            count += 1
    return total, count


def break_and_else(rows, n):
    found = -1
    for i in range(len(rows) - 1, -1, -2):
        if i == n:
            found = i
            break
    else:
        found = 100
    return found


def until_true(rows, n):
    i = 0
    while True:
        if rows[i] > float(n):
            return i
        i += 1


def python_loop_broken_by_a_tensor(rows, n):
    total = 0.0
    for weight in [1.0, 2.0, 3.0, 4.0]:
        total += weight * rows[0]
        if total > float(n) * 3:
            break
    return total


def short_circuits(rows, n):
    i = 0
    while i < len(rows) and (rows[i] != 9 or not n):
        i += 1
    return i, (1 if 0 < n < 4 else 0.5), min(n, 2)


def appended(rows, n):
    kept, pairs = [], [rows[0]]
    for a, b in zip(rows, reversed(rows)):
        if a > float(n):
            kept.append(a)
        for _ in range(n):
            pairs.append(a * b)
    return len(kept), pairs[-1], sum(kept), pairs


def appended_from_afar(rows, n):
    box, table, kept = type("Box", (), {"items": []})(), {"ones": []}, []

    def keep_positive():
        for row in rows:
            if row > 0:
                kept.append(row)

    keep_positive()
    for i in range(n):
        box.items.append((i, len(box.items) * 2))
        table["ones"].append(1.5)
    return kept, box.items[-1][1] if n > 0 else 0, len(table["ones"])


def nests_and_attributes(rows, n):
    state, box = {"low": 0.0, "both": (0, rows[0])}, type("Box", (), {"seen": 0})()
    for row in rows:
        state["low"] = min(state["low"], row)
        state["both"] = (state["both"][0] + n, row)
        box.seen += 1
    return state, box.seen


def closures(rows, n):
    total = 0.0

    def add(value):
        nonlocal total
        if value > 0:
            total += value

    add(rows[0])
    add(rows[1])
    assert n >= 0, f"{n} is negative"
    return total, [(lambda k: rows[k] if n > k else rows[0])(k) for k in range(3)]


def sums_of_rows_from_zero(rows, n):
    fixed, free = 0, 0.0
    for i in range(n + 1):
        for j in range(n + 1):
            if i >= j:
                fixed += rows[j] * np.float32([1, 2])
        free = free - rows
    return fixed, free


def integers_returned_before_floats(rows, n):
    for i in range(n):
        if i > 2:
            return 7
    return rows[0] / 2


@pytest.mark.parametrize(
    "function",
    [
        first_above,
        sum_from_an_integer,
        break_and_else,
        until_true,
        python_loop_broken_by_a_tensor,
        short_circuits,
        appended,
        appended_from_afar,
        nests_and_attributes,
        closures,
        sums_of_rows_from_zero,
        integers_returned_before_floats,
    ],
)
def test_it_computes_what_python_does(tier, function):
    rows, n = tf.placeholder(tf.float32, [None]), tf.placeholder(tf.int32, [])
    converted = tf.function(function)
    traced, copied = converted(rows, n), converted(rows, n)
    with tf.Session() as session:
        for count in (0, 2, 5):
            wanted = np.hstack(tf.nest.flatten(function(ROWS, count)))
            for found in session.run([traced, copied], {rows: ROWS, n: count}):
                np.testing.assert_allclose(np.hstack(tf.nest.flatten(found)), wanted)


def test_a_list_that_grows_is_stacked_joined_and_differentiated(tier):
    @tf.function
    def powers(x, n):
        found, last = [], x
        for _ in range(n):
            found += [last]
            last = last * x
        return tf.stack(found, axis=1), tf.concat(found, 0), tf.concat(found, axis=-1), tf.add_n(found)

    x = tf.constant([[1.0, 2.0]])
    results = powers(x, tf.constant(3))
    stacked, rows, columns, total, slope = tf.Session().run([*results, tf.gradients(results[0], x)[0]])
    assert stacked.tolist() == [rows.tolist()] == [[[1, 2], [1, 4], [1, 8]]]
    assert columns.tolist() == [[1, 2, 1, 4, 1, 8]] and total.tolist() == [[3, 14]] and slope.tolist() == [[6, 17]]


def test_shapes_may_grow_and_the_counter_may_name_a_layer(tier):
    @tf.function
    def deep(x, depth):
        seen = tf.zeros([0, 2])
        for j in range(depth):
            x = tf.layers.dense(x, 2, name=f"layer{eddyflow.index(j, 4)}", kernel_initializer=tf.ones_initializer())
            seen = tf.concat([seen, x], 0)
        return seen

    seen = deep(tf.ones([1, 2]), tf.constant(3))
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        assert session.run(seen).tolist() == [[2, 2], [4, 4], [8, 8]]
    assert [v.shape.as_list() for v in tf.trainable_variables()] == [[4, 2, 2], [4, 2]]


def test_the_effects_of_a_condition_happen_once_for_each_test(tier):
    v = tf.Variable(0)

    @tf.function
    def count():
        while v.assign_add(1) < 3:
            pass

    done = count()
    with tf.Session() as session:
        session.run(v.initializer)
        assert session.run([done, v])[1] == 3


def test_a_body_is_called_once_and_takes_options():
    calls = []

    @tf.function
    def halve(x):
        while x > 0:
            tf.autograph.experimental.set_loop_options(maximum_iterations=3)
            calls.append(1)
            x = x / 2
        return x

    assert tf.Session().run(halve(tf.constant(8.0))) == 1 and calls == [1]


def one_branch(x):
    if x > 0:
        y = x
    return y


def only_in_the_loop(x):
    while x > 0:
        y = x = x - 1
    return y


def sometimes_returns(x):
    if x > 0:
        return x


def changes_type(x):
    while x > 0:
        x = tf.cast(x, tf.int32)
    return x


def starts_as_none(x):
    best = None
    while x > 0:
        best = x = x - 1
    return best


def changes_rank(x):
    total = 1.0
    while x > 0:
        total, x = tf.reduce_sum(total) + tf.ones([2]), x - 1
    return total


def vector_condition(x):
    return 1 if tf.stack([x, x]) > 0 else 2


def with_a_generator(x):
    def numbers():
        yield 1

    return next(numbers()) if x > 0 else 0


@pytest.mark.parametrize(
    "function, message",
    [
        (one_branch, "'y' is assigned in only one branch"),
        (only_in_the_loop, "'y' is assigned only in a loop"),
        (sometimes_returns, "the return value must be one in both"),
        (changes_type, "'x' must keep its type"),
        (starts_as_none, "'best' must be a tensor both before and after"),
        (changes_rank, "'total' starts as a number"),
        (vector_condition, "must be a scalar"),
        (with_a_generator, "did not convert with_a_generator, because it holds a generator"),
    ],
)
def test_mistakes_are_named(function, message):
    with pytest.raises((TypeError, ValueError), match=message):
        tf.function(function)(tf.constant(1.0))


def test_errors_point_at_the_users_line():
    def faulty(x, wrong):
        for i in range(tf.size(x) + 1):
            if i > 0:
                x = x + x[i]
            x = tf.matmul(x, x) if wrong else x
        return x

    first = faulty.__code__.co_firstlineno
    with pytest.raises(ValueError) as caught:
        tf.function(faulty)(tf.ones([3]), True)
    ours = [frame for frame in traceback.extract_tb(caught.tb) if frame.filename == __file__]
    assert ours[-1].lineno == first + 4 and ours[-2].lineno == first + 4 and ours[1].lineno == first + 1
    with pytest.raises(tf.errors.InvalidArgumentError, match=f"test_python_control_flow.py:{first + 3}"):
        tf.Session().run(tf.function(faulty)(tf.ones([3]), False))


def test_to_graph_to_code_and_do_not_convert():
    def size(x):
        return -x if x < 0 else x

    assert tf.Session().run(tf.autograph.to_graph(size)(tf.constant(-2))) == 2
    assert "def tf__size(x)" in tf.autograph.to_code(size) and tf.autograph.to_graph(size)(-3) == 3
    for caller in (
        tf.function(tf.autograph.experimental.do_not_convert(size)),
        tf.autograph.to_graph(lambda x: size(x), recursive=False),
    ):
        with pytest.raises(TypeError, match="bool"):
            caller(tf.constant(1))


def test_a_loop_over_a_dataset_starts_again_each_time(tier):
    @tf.function
    def total(dataset, limit):
        found = 0
        for _ in range(tf.constant(2)):
            for number, (a, b) in enumerate(dataset):
                if number >= limit:
                    break
                found += a * b
        return found

    dataset = tf.data.Dataset.range(5).map(lambda x: (x, x + 1))
    totals = [total(dataset, tf.constant(limit, tf.int64)) for limit in (3, 9)]
    with tf.Session() as session:
        assert session.run(totals) == session.run(totals) == [16, 80]


def test_a_break_takes_no_further_element_from_an_iterator(tier):
    @tf.function
    def first_above(iterator, limit):
        for x in iterator:
            if x > limit:
                return x, next(iterator)
        return -1, -1

    found = first_above(tf.data.Dataset.range(9).make_one_shot_iterator(), 2)
    with tf.Session() as session:
        assert [session.run(found) for _ in range(4)] == [(3, 4), (5, 6), (7, 8), (-1, -1)]


def test_dataset_functions_are_converted_where_they_need_it(tier):
    seen, calls = tf.Variable(0), []

    def digits(x):
        seen.assign_add(1)
        count = 1
        while x >= 10:
            x, count = x // 10, count + 1
        return count

    def summed(window):
        total = 0
        for x in window:
            total += x
        return total

    dataset = tf.data.Dataset.from_tensor_slices([5, 50, 500, 5000, 7]).filter(lambda x: x > 5 and x < 6000)
    dataset = dataset.map(digits).map(lambda x: calls.append(1) or x).window(2).map(summed).batch(9)
    iterator = dataset.make_initializable_iterator()
    with tf.Session() as session:
        session.run([seen.initializer, iterator.initializer])
        assert session.run(iterator.get_next()).tolist() == [5, 5] and session.run(seen) == 4 and calls == [1]


def test_lambdas_on_one_line_are_told_apart():
    functions = [lambda x: 1 if x > 0 else 2, lambda x: 3 if x > 0 else 4, (lambda: lambda x: 5 if x < 0 else 6)()]
    assert tf.Session().run([tf.function(each)(tf.constant(1)) for each in functions]) == [1, 3, 6]
