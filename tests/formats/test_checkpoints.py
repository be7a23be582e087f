"""Saver and the checkpoint formats."""

import errno
import os
import shutil
import tracemalloc

import numpy as np
import pytest
from crosscheck.models import weights

import eddyflow
import eddyflow.v1 as tf
from eddyflow.formats import atomic
from eddyflow.formats.checkpoints import slices, table
from eddyflow.ops import raw

LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:0123\nsize 12345\n"


def started():
    session = tf.Session()
    session.run(tf.global_variables_initializer())
    return session


def saved(path, write_version=2, **values):
    with tf.Graph().as_default():
        variables = {name: tf.Variable(value) for name, value in values.items()}
        return tf.train.Saver(variables, write_version=write_version).save(started(), path)


@pytest.mark.parametrize("version", [1, 2])
def test_every_type_round_trips(tmp_path, version):
    values = {
        name: np.arange(6).reshape(2, 3).astype(name)
        for name in "bool uint8 int16 int64 float16 float32 float64 complex64".split()
    }
    values.update(
        text=np.array([b"", b"a\0" * 100], object),
        empty=np.zeros((0, 2), np.float32),
        scalar=np.int32(-7),
        large=np.arange(400_000, dtype=np.float32),
    )
    reader = tf.train.NewCheckpointReader(saved(tmp_path / "m", version, **values))
    for name, value in values.items():
        np.testing.assert_array_equal(reader.get_tensor(name), value, strict=True)


@pytest.mark.parametrize("version", [1, 2])
def test_partitions_can_change_between_save_and_restore(tmp_path, version):
    whole = np.arange(1400, dtype=np.float32).reshape(7, 200)
    tf.get_variable("w", initializer=whole, partitioner=tf.fixed_size_partitioner(3, axis=1))
    path = tf.train.Saver(write_version=version).save(started(), tmp_path / "m")
    assert tf.train.list_variables(path) == [("w", [7, 200])]
    for partitioner in (None, tf.fixed_size_partitioner(2)):
        with tf.Session(graph=tf.Graph()) as session:
            w = tf.get_variable("w", [7, 200], partitioner=partitioner)
            tf.train.Saver().restore(session, path)
            np.testing.assert_array_equal(session.run(tf.identity(w)), whole)


def test_slice_keys_sort_as_their_numbers():
    keys = [slices.slice_key("w", ((start, 1),)) for start in (0, 63, 64, 8191, 8192, 2**40)]
    assert keys == sorted(set(keys))
    assert slices.slice_key("w", ((64, -1),)) == b"\0w\0\1\1\1\xc0\x40\x7f"


def test_snappy_blocks_are_decompressed():
    assert table.unsnap(b"\x0d\x08abc" + b"\x0d\x03" + b"\x0a\x0a\x00") == b"abcabcabcaabc"
    with pytest.raises(ValueError, match="before its start"):
        table.unsnap(b"\x08\x00a\x0d\x09")


def test_a_bank_is_saved_member_by_member(tmp_path):
    tf.get_variable(f"layer{eddyflow.index(tf.constant(1), 3)}/w", [2], initializer=tf.random_normal_initializer())
    session, saver, (bank,) = started(), tf.train.Saver(), tf.global_variables()
    path, before = saver.save(session, tmp_path / "m"), session.run(bank)
    assert [name for name, _ in tf.train.list_variables(path)] == ["layer0/w", "layer1/w", "layer2/w"]
    np.testing.assert_array_equal(tf.train.load_variable(path, "layer2/w"), before[2])
    session.run(bank.initializer)
    saver.restore(session, path)
    np.testing.assert_array_equal(session.run(bank), before)


def flip_last_byte(path):
    data = path.read_bytes()
    path.write_bytes(data[:-1] + bytes([data[-1] ^ 1]))


@pytest.mark.parametrize(
    "b, damage, error, cause",
    [
        ({}, None, tf.errors.NotFoundError, "Key b not found"),
        ({"b": [5.0, 5.0, 5.0]}, None, tf.errors.InvalidArgumentError, r"shape \(3,\)"),
        ({"b": [5, 5]}, None, tf.errors.InvalidArgumentError, "int32"),
        ({"b": [5.0, 5.0]}, flip_last_byte, tf.errors.DataLossError, "00001: the checksum of b"),
        ({"b": [5.0, 5.0]}, lambda path: os.truncate(path, 6), tf.errors.DataLossError, "truncated"),
        ({"b": [5.0, 5.0]}, lambda path: path.write_bytes(LFS_POINTER), tf.errors.DataLossError, "Git LFS"),
        ({"b": [5.0, 5.0]}, os.remove, tf.errors.NotFoundError, "m.data-00000-of-00001"),
    ],
)
@pytest.mark.parametrize("one_at_a_time", [False, True])
def test_a_failed_restore_changes_no_variable(tmp_path, b, damage, error, cause, one_at_a_time):
    path = saved(tmp_path / "m", a=5.0, **b)
    if damage:
        damage(tmp_path / "m.data-00000-of-00001")
    variables = [tf.Variable(1.0, name="a"), tf.Variable([2.0, 3.0], name="b")]
    saver = tf.train.Saver()
    if one_at_a_time:  # As the savers in old meta graphs are built.
        name = tf.get_default_graph().get_tensor_by_name(saver.saver_def.filename_tensor_name)
        steps = [tf.assign(v, raw.RestoreV2(name, [v.op.name], [""], dtypes=[tf.float32])[0]) for v in variables]
        saver.saver_def.restore_op_name = tf.group(steps).name
    session = started()
    with pytest.raises(error, match=cause):
        saver.restore(session, path)
    np.testing.assert_equal(session.run(variables), [1, [2, 3]])


def test_reshape_allows_another_shape_of_the_same_size(tmp_path):
    path, session = saved(tmp_path / "m", w=[1, 2, 3, 4]), tf.Session()
    square, short = tf.Variable([[0, 0], [0, 0]]), tf.Variable([0])
    tf.train.Saver({"w": square}, reshape=True).restore(session, path)
    assert session.run(square).tolist() == [[1, 2], [3, 4]]
    with pytest.raises(tf.errors.InvalidArgumentError):
        tf.train.Saver({"w": short}, reshape=True).restore(session, path)


@pytest.mark.parametrize("failing_sync", range(1, 8))
def test_a_full_disk_leaves_a_whole_checkpoint_and_no_litter(tmp_path, monkeypatch, failing_sync):
    step = tf.Variable(1, name="step")
    session, saver = started(), tf.train.Saver(max_to_keep=1)
    saver.save(session, tmp_path / "m")
    step.load(2, session)
    calls, sync = [], atomic.sync

    def sync_until_full(file):
        calls.append(file)
        if len(calls) >= failing_sync:
            raise OSError(errno.ENOSPC, "No space left on device")
        sync(file)

    monkeypatch.setattr("eddyflow.formats.atomic.sync", sync_until_full)
    with pytest.raises(tf.errors.ResourceExhaustedError, match="No space left"):
        saver.save(session, tmp_path / "m")
        saver.save(session, tmp_path / "n")
    assert tf.train.load_variable(tmp_path, "step") == (1 if failing_sync <= 2 else 2)
    assert not list(tmp_path.glob("*tempstate*"))


def test_a_save_makes_no_copy_of_the_values(tmp_path):
    variable = tf.Variable(tf.fill([4_000_000], 1.5))
    session, saver = started(), tf.train.Saver([variable])
    saver.save(session, tmp_path / "warm")
    tracemalloc.start()
    saver.save(session, tmp_path / "m")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4_000_000


def test_rotation_keeps_the_newest_and_the_periodic(tmp_path):
    tf.Variable(1)
    session, saver = started(), tf.train.Saver(max_to_keep=2, pad_step_number=True, keep_checkpoint_every_n_hours=1)
    for step in range(5):
        saver._last_preserved -= 3601 * (step == 3)
        saver.save(session, tmp_path / "m", step, write_meta_graph=False)
    assert sorted(path.stem for path in tmp_path.glob("*.index")) == ["m-00000001", "m-00000003", "m-00000004"]
    assert list(tf.train.get_checkpoint_state(tmp_path).all_model_checkpoint_paths) == saver.last_checkpoints


def test_a_moved_folder_with_an_odd_name_and_a_windows_state_file_loads(tmp_path):
    saved(tmp_path / "first [1]" / "modèle", w=3)
    folder = shutil.move(tmp_path / "first [1]", tmp_path / "déplacé ici")
    assert tf.train.load_variable(folder, "w") == 3
    (folder / "checkpoint").write_bytes('\ufeffmodel_checkpoint_path: "C:\\\\runs\\\\modèle"\r\n'.encode())
    assert tf.train.latest_checkpoint(folder) == str(folder / "modèle")


def test_init_from_checkpoint_and_warm_start(tmp_path):
    path = saved(tmp_path / "m", **{"old/w": np.float32([1, 2, 3, 4]), "old/b": 5.0, "c": 6.0})
    with tf.variable_scope("new"):
        w = tf.get_variable("w", [4], partitioner=tf.fixed_size_partitioner(2))
        b = tf.get_variable("b", [])
    c, d = tf.get_variable("c", []), tf.get_variable("d", [])
    tf.train.init_from_checkpoint(tmp_path, {"old/": "new/"})
    tf.train.warm_start(path, ["c", d], var_name_to_prev_var_name={"d": "old/b"})
    np.testing.assert_equal(started().run([tf.identity(w), b, c, d]), [[1, 2, 3, 4], 5, 6, 5])
    for wrong in ({"absent": c}, {"old/w": c}, {"old": "new/"}):
        with pytest.raises(ValueError):
            tf.train.init_from_checkpoint(path, wrong)


def test_objects_are_restored_by_their_place_whatever_their_names(tmp_path):
    def build(scope):
        with tf.variable_scope(scope):
            w, optimizer = weights(tf), tf.train.MomentumOptimizer(0.1, 0.9)
            step = optimizer.minimize(tf.reduce_sum(w * w))
        return tf.train.Checkpoint(model={"layers": [w]}, optimizer=optimizer), w, step

    (first, w, step), (second, other, other_step) = build("a"), build("b")
    with tf.Session() as session:
        first.restore(None).initialize_or_restore()
        manager = tf.train.CheckpointManager(first, tmp_path, max_to_keep=2)
        for _ in range(3):
            session.run(step)
            manager.save()
        second.restore(tf.train.latest_checkpoint(tmp_path)).assert_consumed().run_restore_ops()
        session.run([step, other_step])
        np.testing.assert_array_equal(*session.run([w, other]))
        assert second.save(tmp_path / "next").endswith("next-4")
        with pytest.raises(AssertionError, match="No variable takes"):
            tf.train.Checkpoint(model={"layers": [w]}).restore(manager.latest_checkpoint).assert_consumed()
    assert sorted(path.stem for path in tmp_path.glob("ckpt*.index")) == ["ckpt-2", "ckpt-3"]
