"""Jobs of two ranks on real MPI, over this machine's shared memory."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import eddyflow.v1 as tf

PROGRAMS = Path(__file__).with_name("programs")
BIN = Path(sys.executable).parent


def launch(program, *args, ranks=2, mode="interpret"):
    # gforker starts its ranks as children of this process, and UCX is kept off the network.
    launcher = [BIN / "mpiexec.gforker", "-n", str(ranks)] if ranks > 1 else []
    env = {**os.environ, "EDDYFLOW_MODE": mode, "UCX_TLS": "self,sm", "MPIR_CVAR_CH4_NETMOD": "ucx"}
    return subprocess.run(
        [*launcher, BIN / "eddyflow", "run", PROGRAMS / program, *args],
        env=env,
        text=True,
        capture_output=True,
        timeout=120,
        stdin=subprocess.DEVNULL,
    )


def passes(program, *args, **options):
    done = launch(program, *args, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize("ranks", [1, 2])
def test_collectives_and_their_gradients(ranks):
    assert passes("collectives.py", ranks=ranks).count("checked") == ranks


@pytest.mark.parametrize("mode", ["interpret", "compile"])
def test_two_ranks_on_half_a_batch_reach_the_weights_of_one_on_the_whole(mode):
    assert passes("same_weights.py", mode=mode).count("checked") == 2


def test_estimator_ranks_start_from_the_same_weights_and_share_gradients(tmp_path):
    assert passes("estimator_hook.py", tmp_path).count("checked") == 2


@pytest.mark.parametrize("library", ["keras", "tf.keras"])
def test_keras_ranks_reach_the_weights_of_one_on_the_whole_batch(tmp_path, library):
    assert passes("keras_fit.py", tmp_path, library).count("checked") == 2


@pytest.mark.parametrize(
    "fault, message",
    [("exception", "ZeroDivisionError"), ("exit", "rank 1 has exited"), ("shape", "rank 1: HorovodAllreduce")],
)
def test_a_fault_on_one_rank_ends_the_job_with_its_error(fault, message):
    done = launch("faults.py", fault)
    assert done.returncode != 0
    assert message in done.stderr


def test_a_killed_rank_ends_the_job_and_a_restart_continues_from_the_checkpoint(tmp_path):
    killed = launch("resume.py", tmp_path, "kill")
    assert killed.returncode != 0 and "finished" not in killed.stdout
    assert passes("resume.py", tmp_path, "go on").count("started at 3, finished at 6 with -9.0") == 2


def test_the_server_points_to_horovod():
    cluster = tf.train.ClusterSpec({"ps": ["a", "b"], "worker": {1: "c"}})
    with pytest.raises(NotImplementedError, match="horovod"):
        tf.train.Server(cluster, job_name="ps")
    with tf.device(tf.train.replica_device_setter(cluster=cluster)):
        first, second = tf.Variable(1), tf.Variable(2)
        total = first + second
    assert [first.device, second.device, total.device] == ["/job:ps/task:0", "/job:ps/task:1", "/job:worker"]
    assert cluster.job_tasks("worker") == [None, "c"]


def test_a_job_that_mpi_did_not_start_is_refused(monkeypatch):
    monkeypatch.setenv("HOROVOD_SIZE", "4")
    assert "HOROVOD_SIZE is 4" in launch("collectives.py", ranks=1).stderr


def test_rate_callbacks_take_both_orders_of_arguments():
    from eddyflow.horovod.keras.callbacks import LearningRateScheduleCallback as Schedule
    from eddyflow.horovod.keras.callbacks import LearningRateWarmupCallback as Warmup

    warmups = [Warmup(0.01), Warmup(3), Warmup(2.0, 3), Warmup(3, False), Warmup(1, warmup_epochs=3)]
    expected = [(0.01, 5), (None, 3), (2.0, 3), (None, 3), (1, 3)]
    assert [(each.initial_lr, each.end_epoch) for each in warmups] == expected
    with pytest.raises(ValueError, match="by name"):
        Warmup(2.0)
    schedules = [Schedule(0.1, 0.5, 2), Schedule(0.5, 2), Schedule(0.1, multiplier=0.5), Schedule(0.1, lambda _: 0.5)]
    expected = [(0.1, 0.25, 2), (None, 0.5, 2), (0.1, 0.0625, 0), (0.1, 0.5, 0)]
    assert [(each.initial_lr, each.multiplier(4), each.start_epoch) for each in schedules] == expected
