"""What only a real GPU can show. Each program has a process of its own, since JAX opens its devices once."""

import json
import shutil
import textwrap

import pytest

pytestmark = pytest.mark.skipif(not shutil.which("nvidia-smi"), reason="needs an NVIDIA GPU")

PREAMBLE = """
import json
import jax
import numpy as np
import tensorflow as tf

def session(**options):
    started = tf.Session(config=tf.ConfigProto(gpu_options=tf.GPUOptions(**options)))
    started.run(tf.global_variables_initializer())
    return started

def report(*values):
    print(json.dumps(values))
"""


@pytest.fixture
def reported(command, monkeypatch):
    monkeypatch.delenv("XLA_PYTHON_CLIENT_PREALLOCATE", raising=False)

    def run(source):
        done = command("run", "main.py", files={"main.py": PREAMBLE + textwrap.dedent(source)})
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout.splitlines()[-1])

    return run


def test_a_program_finds_the_gpu_and_its_variables_are_there(reported):
    found = reported("""
        from tensorflow.python.client import device_lib
        weights = tf.Variable(np.ones((64, 64), np.float32))
        started = session(visible_device_list="0")
        total = started.run(tf.reduce_sum(weights.assign(weights @ weights)))
        kinds = [device.device_type for device in device_lib.list_local_devices()]
        places = {array.device.platform for array in jax.live_arrays() if array.shape == (64, 64)}
        report(tf.test.is_gpu_available(), tf.test.gpu_device_name(), kinds[:2], sorted(places), float(total))
    """)
    assert found == [True, "/device:GPU:0", ["CPU", "GPU"], ["gpu"], 64**3]


@pytest.mark.parametrize("grows", [False, True])
def test_a_fraction_of_the_memory_is_reserved_unless_it_may_grow(grows, reported):
    taken, limit = reported(f"""
        session(per_process_gpu_memory_fraction=0.05, allow_growth={grows}).run(tf.random_uniform([99]) + 1)
        stats = jax.devices()[0].memory_stats()
        report(stats["pool_bytes"], stats["bytes_limit"])
    """)
    assert taken < limit / 4 if grows else taken > 0.99 * limit


def test_running_out_of_device_memory_loses_no_variable(reported):
    found = reported("""
        count, size = tf.Variable(1.0), tf.placeholder(tf.int32, [])
        started = session(per_process_gpu_memory_fraction=0.02)
        step = count.assign_add(1)
        started.run(step)
        rows = jax.devices()[0].memory_stats()["bytes_limit"] // 2**11
        try:
            started.run([step, tf.reduce_sum(tf.cumsum(tf.random_uniform([rows, 2**10])) ** 2)])
        except tf.errors.ResourceExhaustedError:
            report(float(started.run(step)))
    """)
    assert found == [3]


def test_products_keep_float32_precision(reported):
    errors = reported("""
        x = np.random.RandomState(0).rand(1, 16, 16, 256)
        taps, fed = x[0].reshape(1, 1, 256, 256), tf.placeholder(tf.float32, x.shape)
        products = [tf.reshape(fed, [256, 256]) @ taps[0, 0].astype("f"), tf.nn.conv2d(fed, taps, 1, "SAME")]
        exact = x.reshape(256, 256) @ taps[0, 0]
        report(*(np.abs(each.reshape(256, 256) / exact - 1).max() for each in session().run(products, {fed: x})))
    """)
    assert max(errors) < 5e-6
