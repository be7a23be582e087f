"""The routines that parse whole batches, against the protobuf library and plain Python, in both of their forms."""

import numpy as np
import pytest

import eddyflow.v1 as tf
from eddyflow.io_ops import csv_scanning, example_scanning
from eddyflow.io_ops.csv_fields import CsvFormat
from eddyflow.ops.media import bilinear
from eddyflow.routines import Routine

KINDS = {"ids": (tf.int64, "int64_list"), "x": (tf.float32, "float_list"), "é": (tf.string, "bytes_list")}
WANTED = tuple((key, dtype) for key, (dtype, _) in KINDS.items())


@pytest.fixture(params=["python", "native"])
def form(request, monkeypatch):
    monkeypatch.setattr(Routine, "is_hot", lambda self, work: True)
    monkeypatch.setattr(example_scanning, "_FEWEST_RECORDS", 0)
    if request.param == "python":
        monkeypatch.setattr(Routine, "__call__", lambda self, size, *args: self.interpreted(*args))


def fill(random, feature, key):
    count = random.choice([0, 1, 3, 40])
    values = {
        "ids": (random.integers(-(2**63), 2**63, count) >> random.integers(0, 64, count)).tolist(),
        "x": random.normal(size=count).tolist(),
        "é": [random.bytes(random.choice([0, 2, 200])) for _ in range(count)],
    }[key]
    getattr(feature, KINDS[key][1]).value.extend(values)


def sequence_example(random):
    example = tf.train.SequenceExample()
    example.context.feature["unwanted"].int64_list.value.append(1)
    for key in KINDS:
        if random.random() < 0.8:
            fill(random, example.context.feature[key], key)
        for _ in range(random.integers(3)):
            fill(random, example.feature_lists.feature_list[key].feature.add(), key)
    return example.SerializeToString()


def by_protobuf(records):
    examples = [tf.train.SequenceExample.FromString(record) for record in records]
    found = []
    for key, (_, kind) in KINDS.items():
        features = [example.context.feature[key] for example in examples]
        features += [step for example in examples for step in example.feature_lists.feature_list[key].feature]
        found.append([list(getattr(feature, kind).value) for feature in features])
    return found


def by_scanning(records):
    found = []
    for values, steps in zip(*example_scanning.scan(records, WANTED, WANTED)):
        flat = iter(values.flat.tolist() + steps.values.flat.tolist())
        found.append([[next(flat) for _ in range(count)] for count in [*values.counts, *steps.values.counts]])
    return found


def test_examples_give_what_protobuf_gives(form, monkeypatch):
    random = np.random.default_rng(0)
    records = [sequence_example(random) for _ in range(30)] + [b""]
    with monkeypatch.context() as patch:
        patch.delattr(example_scanning, "_by_library")
        assert by_scanning(records) == by_protobuf(records)
    unpacked = bytes.fromhex("0a0f 0a0d 0a03696473 1206 1a04 0805 0807")
    for unusual in (records[0] + records[1], unpacked, records[0] + b"\x78\x01"):
        assert by_scanning([*records, unusual]) == by_protobuf([*records, unusual])


def test_damaged_examples_are_never_read_out_of_bounds(form):
    random, refused = np.random.default_rng(1), 0
    for _ in range(300):
        damaged = bytearray(sequence_example(random))
        damaged[random.integers(len(damaged))] = random.choice([0, 0x0A, 0x12, 0x1A, 0x7F, 0xFF])
        try:
            by_scanning([bytes(damaged[: random.choice([len(damaged), random.integers(len(damaged))])])])
        except ValueError:
            refused += 1
    assert 100 < refused < 300


FIELDS = (
    b"0 -0 7 -12 +3 2147483648 9223372036854775807 1.5 -.5 5. 1e5 1E-30 -2.5e+3 0.1234567890123456789 1e e5 - . nan"
    b' -inf 1_0 "4" "" "a,b" "a""b" a"b "open NA x 1.2.3'
).split() + [b"", b" 1"]


@pytest.mark.parametrize("selected", [(), (0, 2)])
@pytest.mark.parametrize("dtype", [np.int32, np.int64, np.float32, np.float64, object])
def test_a_batch_of_csv_gives_what_its_records_give_alone(form, dtype, selected):
    defaults = [np.zeros(0, np.int32), np.array([b"?" if dtype is object else 9], dtype)]
    layout, start = CsvFormat(defaults, missing=b"NA", columns=selected), b"1,skipped," if selected else b"1,"
    for record in [start + field for field in FIELDS] + [start + b"2,3", b"1", b"", b",1,1"]:
        try:
            expected = np.array(layout.parse(record)[1:] * 4, dtype)
        except ValueError:
            with pytest.raises(ValueError):
                layout.parse_batch([record] * 4)
        else:
            assert repr(layout.parse_batch([record] * 4)[1].tolist()) == repr(expected.tolist()), record


def test_plain_csv_needs_no_python(monkeypatch):
    csv_scanning.scan_records.is_hot(10**9)
    monkeypatch.delattr(CsvFormat, "parse")
    numbers = np.random.default_rng(2).normal(size=200) * 10.0 ** np.arange(-8, 12).repeat(10)
    lines = [b'%.9g,"a b",%d' % (number, number) for number in numbers]
    reals, texts, wholes = CsvFormat([np.zeros(0), np.zeros(0, object), np.zeros(0, int)]).parse_batch(lines)
    assert reals.tolist() == [float(b"%.9g" % number) for number in numbers]
    assert set(texts) == {b"a b"} and wholes.tolist() == numbers.astype(int).tolist()


@pytest.mark.parametrize(
    "text, expected",
    [
        (b'1,5" nail\n2,b\r3,c', [b'1,5" nail', b"2,b", b"3,c"]),
        (b'1,"a\n\n""b"""\r\n2,"c"\n', [b'1,"a\n\n""b"""', b'2,"c"']),
        (b'1,"open\n2,b\n3,"c"\n', [b'1,"open', b"2,b", b'3,"c"']),
        (b'1,"open\n2,b\n', [b'1,"open', b"2,b"]),
    ],
)
def test_a_stray_quote_costs_its_own_line(text, expected):
    for chunks in ([text], [text[at : at + 1] for at in range(len(text))]):
        assert sum(CsvFormat([]).records(chunks), []) == expected


@pytest.mark.parametrize("depth", [2, 3])
@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
@pytest.mark.parametrize("options", [{}, {"align_corners": True}, {"half_pixel_centers": True}])
def test_the_bilinear_routine_gives_numpys_bits(monkeypatch, depth, dtype, options):
    images = (np.random.default_rng(3).random((2, 7, 11, depth)) * 255).astype(dtype)[:, ::-1]
    op = tf.image.resize_bilinear(images, [12, 5], **options).op
    results = []
    for native in (False, True):
        monkeypatch.setattr(bilinear, "is_native", lambda *_, native=native: native)
        results.append(op.definition.kernel(op, images, np.array([12, 5])))
    np.testing.assert_array_equal(*results)
