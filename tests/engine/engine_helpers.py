import eddyflow.v1 as tf


def repeat(count, step, *state):
    """`state = step(i, *state)` for each i below `count`. Returns the counter and the last state."""
    return tf.while_loop(
        lambda i, *_: i < count,
        lambda i, *rest: [i + 1, *tf.nest.flatten(step(i, *rest))],
        [0, *state],
        return_same_structure=True,
    )


def after(effect, value):
    with tf.control_dependencies([effect]):
        return tf.identity(value)


def noted(log, label):
    """An op that appends `label`, which may be a tensor, to the Python list `log`."""
    return tf.py_func(lambda value: log.append(value.item() if hasattr(value, "item") else value), [label], [])
