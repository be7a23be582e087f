"""`killed_saver.py FOLDER COUNT`: for each n up to COUNT, a process saves in FOLDER/n until it is killed at its n-th
change to a file. Each checkpoint holds its step in every value, and FOLDER/n/done the last step that was saved."""

import io
import os
import signal
import sys

import eddyflow.v1 as tf

CHANGES = {os.fsync, os.replace, os.link, os.remove, io.open}
NAMES = ["same", "same", "m-3", "m-4", "same"]  # Both a checkpoint that is overwritten and ones that expire.


def die_at(change):
    def watch(frame, event, function):
        nonlocal change
        if event == "c_return" and (function in CHANGES or function.__qualname__ == "BufferedWriter.write"):
            change -= 1
            if not change:
                os.kill(os.getpid(), signal.SIGKILL)

    sys.setprofile(watch)


def main(root, count):
    variables = [tf.Variable(tf.zeros([size], tf.int32), name=f"v{size}") for size in (1, 5000)]
    advance, saver, session = [v.assign(v + 1) for v in variables], tf.train.Saver(max_to_keep=1), tf.Session()
    session.run(tf.global_variables_initializer())
    tf.train.Saver().save(session, f"{root}/warm/m")
    for change in range(1, int(count) + 1):
        if child := os.fork():
            assert os.waitpid(child, 0)[1] == signal.SIGKILL, f"Process {change} was not killed"
            continue
        for step, name in enumerate(NAMES, 1):
            session.run(advance)
            saver.save(session, f"{root}/{change}/{name}")
            done = os.open(f"{root}/{change}/done", os.O_WRONLY | os.O_CREAT)
            os.write(done, bytes([step]))
            if step == 1:
                die_at(change)
        os._exit(0)


if __name__ == "__main__":
    main(*sys.argv[1:])
