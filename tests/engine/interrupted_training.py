"""`interrupted_training.py COUNT` interrupts a training loop at random moments, and checks it after each."""

import faulthandler
import random
import signal
import sys
import tempfile

import numpy as np

import eddyflow.v1 as tf


def build():
    rows = tf.data.Dataset.from_tensor_slices(np.arange(640, dtype=np.float32).reshape(40, 16))
    batches = rows.repeat().shuffle(20).map(lambda row: row / 640).batch(8, drop_remainder=True).prefetch(2)
    x = batches.make_one_shot_iterator().get_next()
    weights, steps = tf.Variable(tf.zeros([16, 64])), tf.Variable(tf.zeros([30000], tf.int32))
    target = tf.reshape(tf.py_func(lambda x: x.sum(1), [x], tf.float32), [8, 1])
    loss = tf.reduce_mean(tf.square(tf.matmul(x, weights) - target))
    return tf.group(tf.train.AdamOptimizer(0.01).minimize(loss), steps.assign_add(tf.ones_like(steps))), weights, steps


def main(count, folder):
    (train, weights, steps), saver, session = build(), tf.train.Saver(), tf.Session()
    session.run(tf.global_variables_initializer())
    session.run(train)
    saver.save(session, f"{folder}/model")
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    dice = random.Random(0)
    for _ in range(count):
        faulthandler.dump_traceback_later(60, exit=True)
        try:
            # Python drops an interrupt that lands in a finaliser, so it is repeated, as a person would.
            signal.setitimer(signal.ITIMER_REAL, dice.uniform(1e-5, 4e-3), 2)
            while True:
                session.run(train)
                if dice.random() < 0.02:
                    saver.save(session, f"{folder}/model")
        except KeyboardInterrupt:
            signal.setitimer(signal.ITIMER_REAL, 0)
        # Every column is trained alike, and every step counts in each element.
        found = session.run([weights, steps])
        assert np.ptp(found[0], axis=1).max() < 1e-3 and np.ptp(found[1]) == 0
        assert np.ptp(tf.train.load_variable(tf.train.latest_checkpoint(folder), steps.op.name)) == 0
    assert found[1][0] > count / 10
    print(f"survived {count} interrupts in {found[1][0]} steps")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(int(sys.argv[1]), scratch)
