"""How work is divided for more threads than this machine has."""

import os
from unittest import mock

import numpy as np
import pytest
from native import assert_close, compiled_units, fed, session

import eddyflow.v1 as tf
from eddyflow.compiler.backends.cpu import cores
from eddyflow.compiler.backends.cpu.parallelism import speedup_bound


def seeing(count):
    return mock.patch.multiple(cores, _quotas=list, os=mock.Mock(wraps=os, sched_getaffinity=lambda _: range(count)))


@pytest.mark.parametrize(
    "memberships, files, expected",
    [
        ("0::/", {"cpu.max": "250000 100000"}, 3),
        ("0::/", {"cpu.max": "max 100000"}, 64),
        ("0::/pod/app", {"pod/cpu.max": "400000 100000", "pod/app/cpu.max": "max 100000"}, 4),
        ("0::/only/on/the/host", {"cpu.max": "50000 100000"}, 1),
        ("2:cpu,cpuacct:/", {"cpu,cpuacct/cpu.cfs_quota_us": "200000", "cpu,cpuacct/cpu.cfs_period_us": "100000"}, 2),
        ("2:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 64),
    ],
)
def test_a_quota_limits_the_cores(tmp_path, monkeypatch, memberships, files, expected):
    for name, text in {"memberships": memberships, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    monkeypatch.setattr(cores, "_CGROUPS", tmp_path)
    monkeypatch.setattr(cores, "_MEMBERSHIPS", tmp_path / "memberships")
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    assert cores.usable_cores() == expected


def convolutional_step():
    images, feeds = fed(64, 16, 16, 16)
    h = images
    for _ in range(2):
        h = tf.layers.conv2d(h, 16, 3, padding="same", kernel_initializer=tf.glorot_uniform_initializer(seed=1))
        h = tf.tanh(h - tf.reduce_mean(h, [0, 1, 2]))
    loss = tf.reduce_mean(tf.square(h - images))
    return [loss, tf.gradients(loss, tf.trainable_variables()[::2])], feeds


def recurrent_step():
    x, feeds = fed(256, 6, 32)
    cell = tf.nn.rnn_cell.LSTMCell(64, initializer=tf.glorot_uniform_initializer(seed=1))
    loss = tf.reduce_mean(tf.square(tf.nn.dynamic_rnn(cell, x, dtype=tf.float32)[0]))
    return [loss, tf.gradients(loss, tf.trainable_variables())], feeds


@pytest.mark.parametrize("step", [convolutional_step, recurrent_step])
@pytest.mark.parametrize("threads, least", [(16, 10), (64, 20)])
def test_a_training_step_has_parts_for_many_threads(step, threads, least):
    fetches, feeds = step()
    many, reference = session("compile", threads), session("interpret")
    with compiled_units() as units, seeing(6):
        assert_close(many.run(fetches, feeds), reference.run(fetches, feeds), 1e-4)
    assert speedup_bound(units[-1], threads) >= least


@pytest.mark.parametrize("threads", [1, 8])
def test_bits_follow_the_threads_and_not_the_cores_in_sight(threads):
    (fetches, feeds), results = recurrent_step(), []
    for count in (2, 64):
        with seeing(count):
            results.append(tf.nest.flatten(session("compile", threads).run(fetches, feeds)))
    assert all(map(np.array_equal, *results))


@pytest.mark.parametrize(
    "reduce, shape, axes", [(tf.reduce_sum, [2**20], None), (tf.reduce_max, [6, 30000, 10], [0, 1])]
)
def test_a_reduction_with_few_results_is_shared(reduce, shape, axes):
    x, feeds = fed(*shape)
    total, running = reduce(tf.abs(x), axes), session("compile", 4)
    with compiled_units() as units:
        assert_close(running.run(total, feeds), session("interpret").run(total, feeds))
    assert speedup_bound(units[-1], 4) > 2


@pytest.mark.parametrize("threads", [2, 3, 7])
@pytest.mark.parametrize("rows", [5, 61, 1000])
def test_each_unit_of_work_is_done_once_whichever_thread_takes_it(threads, rows, monkeypatch):
    monkeypatch.setattr("eddyflow.compiler.backends.cpu.backend.usable_cores", lambda: threads)
    counts = tf.Variable(np.zeros((rows, 3001), np.float32))
    in_place = counts.assign_add(tf.exp(0 * counts))
    uneven = tf.map_fn(lambda n: tf.while_loop(lambda k: k < n * 999, lambda k: k + 3, [0]), tf.range(rows) % 40)
    running = session("compile", threads)
    for _ in range(30):
        found = running.run([in_place.op, uneven])[1]
    assert (running.run(counts) == 30).all()
    assert found.tolist() == [n % 40 * 999 for n in range(rows)]
