import gzip
import io
import random
import struct
import tracemalloc
import zlib
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import eddyflow.v1 as tf
from eddyflow.formats.crc import masked_crc32c

RECORDS = [b"", b"one\0", bytes(range(256)) * 3]
COMPRESSIONS = ["", "GZIP", "ZLIB"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def written(records, compression=""):
    with tf.io.TFRecordWriter("data", compression) as writer:
        for record in records:
            writer.write(record)
    return Path("data").read_bytes()


def read(content, compression=""):
    Path("data").write_bytes(content)
    return list(tf.io.tf_record_iterator("data", compression))


def mutations(content, count):
    rng = random.Random(len(content))
    for _ in range(count):
        start = rng.randrange(len(content))
        end = rng.choice([start, start + 1, start + 4, len(content)])
        yield content[:start] + rng.choice([b"", rng.randbytes(1), rng.randbytes(4), b"\xff" * 4]) + content[end:]


def feature(*values):
    kind = {int: "int64_list", float: "float_list", bytes: "bytes_list"}[type(values[0])]
    return tf.train.Feature(**{kind: {"value": values}})


def example(**values):
    return tf.train.Example(features={"feature": {key: feature(*values[key]) for key in values}}).SerializeToString()


def run(fetches):
    with tf.Session() as session:
        return session.run(fetches)


@pytest.mark.parametrize("compression", COMPRESSIONS)
def test_round_trip(compression):
    assert read(written(RECORDS, compression), compression) == RECORDS


def test_compression_is_the_standard_one():
    plain = written(RECORDS)
    assert gzip.decompress(written(RECORDS, "GZIP")) == zlib.decompress(written(RECORDS, "ZLIB")) == plain
    assert read(gzip.compress(plain) * 2, "GZIP") == RECORDS * 2


def test_a_writer_that_is_never_closed_loses_nothing():
    tf.io.TFRecordWriter("data", "GZIP").write(b"kept")
    assert list(tf.io.tf_record_iterator("data", "GZIP")) == [b"kept"]


@pytest.mark.parametrize(
    "damage, cause",
    [
        (lambda content: content[:-1], "truncated record at 36 in data"),
        (lambda content: content.replace(b"one", b"two"), "corrupted record at 16 in data"),
        (gzip.compress, "compression type GZIP"),
        (lambda content: b"version https://git-lfs.github.com/spec/v1\n", "Git LFS"),
    ],
)
def test_damage_is_named(damage, cause):
    with pytest.raises(tf.errors.DataLossError, match=cause):
        read(damage(written(RECORDS)))


@pytest.mark.parametrize("claimed", [2**30, 2**62])
def test_a_claimed_length_is_not_allocated(claimed):
    length = struct.pack("<Q", claimed)
    tracemalloc.start()
    try:
        with pytest.raises(tf.errors.DataLossError, match=f"claims {claimed} bytes"):
            read(length + struct.pack("<I", masked_crc32c(length)) + b"short")
        assert tracemalloc.get_traced_memory()[1] < 2**26
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("compression", COMPRESSIONS)
def test_a_mutated_file_gives_true_records_or_a_clean_error(compression):
    for content in mutations(written(RECORDS, compression), 300):
        try:
            found = read(content, compression)
        except tf.errors.DataLossError:
            continue
        assert found == RECORDS[: len(found)]


def picture(kind):
    stream = io.BytesIO()
    Image.fromarray(np.arange(90, dtype=np.uint8).reshape(5, 6, 3)).save(stream, kind)
    return stream.getvalue()


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize(
    "content, decode",
    [
        *[(lambda kind=kind: picture(kind), tf.image.decode_image) for kind in ("PNG", "JPEG", "GIF", "BMP")],
        (lambda: run(tf.audio.encode_wav(np.zeros((9, 2), "f"), 8000)), tf.audio.decode_wav),
        (lambda: run(tf.serialize_tensor([[1, 2], [3, 4]])), lambda data: tf.parse_tensor(data, tf.int32)),
        (
            lambda: example(a=[1, 2], b=[b"text"]),
            lambda data: tf.parse_single_example(
                data, {"a": tf.FixedLenFeature([2], tf.int64), "b": tf.VarLenFeature(tf.string)}
            ),
        ),
        (lambda: b'1,"a,b",2.5', lambda data: tf.decode_csv(data, [[0], [""], [0.0]])),
    ],
    ids=["png", "jpeg", "gif", "bmp", "wav", "tensor", "example", "csv"],
)
def test_mutated_bytes_decode_or_give_a_clean_error(content, decode):
    data, failures = tf.placeholder(tf.string, []), 0
    decoded = decode(data)
    with tf.Session() as session:
        for mutated in mutations(content(), 150):
            try:
                session.run(decoded, {data: mutated})
            except tf.errors.InvalidArgumentError:
                failures += 1
    assert failures > 10


def test_every_kind_of_feature():
    batch = [example(a=[1, 2], f=[1.0, 2.0, 3.0, 4.0], s=[b"x\0"], i=[3, 1], v=[0.5, 0.25]), example(f=[5.0, 6.0])]
    found = run(
        tf.parse_example(
            batch,
            {
                "a": tf.FixedLenFeature([2, 1], tf.int64, [8, 9]),
                "s": tf.VarLenFeature(tf.string),
                "f": tf.FixedLenSequenceFeature([2], tf.float32, True, -1.0),
                "q": tf.SparseFeature("i", "v", tf.float32, 5),
            },
        )
    )
    assert found["a"].tolist() == [[[1], [2]], [[8], [9]]]
    assert found["f"].tolist() == [[[1, 2], [3, 4]], [[5, 6], [-1, -1]]]
    assert [part.tolist() for part in found["s"]] == [[[0, 0]], [b"x\0"], [2, 1]]
    assert [part.tolist() for part in found["q"]] == [[[0, 1], [0, 3]], [0.25, 0.5], [2, 5]]


def test_a_batch_of_sequences_is_padded():
    def sequence(length):
        steps = tf.train.FeatureList(feature=[feature(step, length) for step in range(length)])
        return tf.train.SequenceExample(feature_lists={"feature_list": {"x": steps}}).SerializeToString()

    _, lists, lengths = run(
        tf.io.parse_sequence_example([sequence(1), sequence(2)], None, {"x": tf.FixedLenSequenceFeature([2], tf.int64)})
    )
    assert lists["x"].tolist() == [[[0, 1], [0, 0]], [[0, 2], [1, 2]]] and lengths["x"].tolist() == [1, 2]
    with pytest.raises(tf.errors.InvalidArgumentError, match="allow_missing"):
        run(tf.parse_single_sequence_example(sequence(1), None, {"y": tf.FixedLenSequenceFeature([], tf.int64)}))


def test_csv_quotes_and_defaults():
    numbers, texts = run(tf.decode_csv(['1,x,"a,""b"""', "NA,y,"], [[7], ["none"]], na_value="NA", select_cols=[0, 2]))
    assert (numbers.tolist(), texts.tolist()) == ([1, 7], [b'a,"b"', b"none"])


@pytest.mark.parametrize("line", ["1", ",a", "1.5,a", "1_0,a", "99999999999,a", '1,a"b', '1,"a'])
def test_bad_csv(line):
    with pytest.raises(tf.errors.InvalidArgumentError):
        run(tf.decode_csv(line, [np.zeros(0, np.int32), [""]]))


def test_gfile_counts_bytes_and_keeps_line_endings():
    file = tf.gfile.GFile("é.txt", "w")
    file.write("é\r\n")
    file.close()
    file.write("end")
    file.close()
    with tf.gfile.GFile("é.txt") as file:
        assert (file.readline(), file.tell(), file.read()) == ("é\n", 4, "end")
    assert tf.gfile.Glob("*.txt") == ["./é.txt"]
    with pytest.raises(tf.errors.PermissionDeniedError):
        tf.gfile.GFile("é.txt").write("x")


def test_carriage_returns_vanish_from_lines_but_end_csv_records():
    Path("text").write_bytes(b'a\r"b\r\nc"\r\n')
    lines, fields = tf.data.TextLineDataset("text"), tf.data.experimental.CsvDataset("text", [""])
    batches = [each.batch(9).make_one_shot_iterator().get_next() for each in (lines, fields)]
    lines, (fields,) = tf.Session().run(batches)
    assert lines.tolist() == [b'a"b', b'c"'] and fields.tolist() == [b"a", b"b\r\nc"]


def test_a_backslash_escapes_in_a_pattern():
    for name in ("a[1]", "a1", "a2"):
        Path(name).touch()
    assert tf.gfile.Glob(r"a\[1\]") == ["./a[1]"] and tf.gfile.Glob("a[^1]") == ["./a2"]


def test_a_url_does_not_become_a_folder():
    with pytest.raises(tf.errors.UnimplementedError, match="local files"):
        tf.gfile.MakeDirs("gs://bucket/logs")
    assert not list(Path().iterdir())


def test_write_file_makes_its_folder():
    run(tf.write_file("deep/file", b"\0data\0"))
    assert run(tf.read_file(tf.matching_files("*/f*")[0])) == b"\0data\0"


def test_mnist_from_local_files():
    reader = tf.examples.tutorials.mnist.input_data.read_data_sets
    with pytest.raises(tf.errors.NotFoundError, match="does not download"):
        reader(".")
    for part in ("train", "t10k"):
        images = struct.pack(">4I", 2051, 6, 1, 2) + bytes(np.arange(6).repeat(2).tolist())
        Path(f"{part}-images-idx3-ubyte.gz").write_bytes(gzip.compress(images))
        Path(f"{part}-labels-idx1-ubyte").write_bytes(struct.pack(">2I", 2049, 6) + bytes(range(6)))
    train = reader(".", one_hot=True, validation_size=1).train
    images, labels = map(np.concatenate, zip(*(train.next_batch(2) for _ in range(5))))
    np.testing.assert_allclose(images[:, 0] * 255, labels.argmax(1), rtol=1e-6)
    assert labels.sum(0).tolist() == [0, 2, 2, 2, 2, 2, 0, 0, 0, 0] and train.epochs_completed == 1
    Path("train-labels-idx1-ubyte").write_bytes(struct.pack(">2I", 2049, 2**30))
    with pytest.raises(ValueError, match="train-labels"):
        reader(".")
