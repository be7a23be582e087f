"""String ops, lookup tables and feature columns. The hashes are those that TensorFlow 1.15 gives."""

import numpy as np
import pytest

import eddyflow.v1 as tf

columns = tf.feature_column


def run(tensor):
    with tf.Session() as session:
        session.run([tf.tables_initializer(), tf.global_variables_initializer()])
        return np.asarray(session.run(tensor)).tolist()


@pytest.mark.parametrize(
    "build, expected",
    [
        (lambda: tf.string_split(["a, b", "c"], ", ").values, [b"a", b"b", b"c"]),
        (lambda: tf.strings.split(["a<>b<>"], "<>").values, [b"a", b"b", b""]),
        (lambda: tf.strings.join([["a", "b"], "c"], "-"), [b"a-c", b"b-c"]),
        (lambda: tf.reduce_join([["a", "b"], ["c", "d"]], [0, 1]), b"acbd"),
        (lambda: tf.strings.length("hé", unit="UTF8_CHAR"), 2),
        (lambda: tf.substr(["hello", "wo"], -2, 1), [b"l", b"w"]),
        (lambda: tf.strings.upper(tf.strings.strip(" a\n")), b"A"),
        (lambda: tf.regex_replace("baaac.", "(a+)|[[:punct:]]", r"<\1>"), b"b<aaa>c<>"),
        (lambda: tf.regex_replace("baaac", "a*", "-"), b"-b-c-"),
        (lambda: tf.strings.regex_full_match(["é", "ab"], r"\pL"), [True, False]),
        (lambda: tf.as_string([1.5, -2], precision=1, width=5, fill="0"), [b"001.5", b"-02.0"]),
        (lambda: tf.string_to_number([" 12", "-3"], tf.int64), [12, -3]),
        (lambda: tf.decode_raw([b"\x01\x00\x00\x02"], tf.int16, little_endian=False), [[256, 2]]),
        (lambda: tf.decode_base64(tf.encode_base64([b"\xff\xfe", "a"])), [b"\xff\xfe", b"a"]),
        (lambda: tf.strings.unicode_decode(b"h\xc3\xa9\xff", "UTF-8"), [104, 233, 0xFFFD]),
        (lambda: tf.strings.unicode_encode([[104, 233]], "UTF-8"), ["hé".encode()]),
        (lambda: tf.string_to_hash_bucket(["", "abcdefghijk"], 2**62), [105434511174508091, 165494240574850572]),
        (lambda: tf.string_to_hash_bucket_fast(["Hello", "TensorFlow", "2.x"], 3), [0, 2, 2]),
        (lambda: tf.string_to_hash_bucket_strong("a", 2**62, [1, 2]), 546566331822570742),
    ],
)
def test_string_op(build, expected):
    assert run(build()) == expected


@pytest.mark.parametrize(
    "build",
    [
        lambda: tf.string_to_number("1_0"),
        lambda: tf.string_to_number("3000000000", tf.int32),
        lambda: tf.substr("a", 2, 1),
        lambda: tf.regex_replace("a", "(", ""),
        lambda: tf.decode_raw(["a", "ab"], tf.uint8),
        lambda: tf.decode_base64("a+b/"),
    ],
)
def test_bad_text_fails_the_run(build):
    with pytest.raises(tf.errors.InvalidArgumentError):
        run(build())


def test_a_vocabulary_file_maps_both_ways(tmp_path):
    path = tmp_path / "words.txt"
    path.write_bytes(b"red\r\ngreen\r\n")
    ids = tf.contrib.lookup.index_table_from_file(path, num_oov_buckets=1).lookup(tf.constant(["green", "blue"]))
    assert run(ids) == [1, 2]
    assert run(tf.contrib.lookup.index_to_string_table_from_file(path).lookup(ids)) == [b"green", b"UNK"]


def test_a_table_must_be_initialized_with_one_value_per_key():
    table = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(["a", "a"], [1, 2]), -1)
    with pytest.raises(tf.errors.FailedPreconditionError, match="not initialized"):
        tf.Session().run(table.lookup(tf.constant("a")))
    with pytest.raises(tf.errors.FailedPreconditionError, match="same key"):
        run(table.size())


def test_a_table_made_in_a_loop_is_made_once():
    def body(word):
        return tf.contrib.lookup.index_table_from_tensor(["x", "y"]).lookup(word)

    assert run(tf.map_fn(body, tf.constant(["y", "z"]), tf.int64)) == [1, -1]


def test_a_mutable_table_is_saved_and_restored(tmp_path):
    table = tf.contrib.lookup.MutableHashTable(tf.string, tf.float32, [0, 0])
    saver = tf.train.Saver()
    with tf.Session() as session:
        session.run(table.insert(["a", "b"], [[1, 2], [3, 4]]))
        session.run(table.remove(["b"]))
        path = saver.save(session, str(tmp_path / "model"))
    with tf.Session() as session:
        saver.restore(session, path)
        assert session.run(table.lookup(["a", "b"])).tolist() == [[1, 2], [0, 0]]


def test_input_layer_joins_columns_in_the_order_of_their_names():
    size = columns.numeric_column("size")
    tags = columns.categorical_column_with_identity("tags", 3)
    layer = columns.input_layer(
        {"size": [0.5, 3], "kind": ["y", "?"], "tags": [[0, 2], [1, -1]]},
        [
            columns.embedding_column(tags, 1, initializer=tf.constant_initializer([10, 20, 40])),
            columns.bucketized_column(size, [1]),
            size,
            columns.indicator_column(columns.categorical_column_with_vocabulary_list("kind", ["x", "y"])),
        ],
    )
    assert run(layer) == [[0, 1, 0.5, 1, 0, 25], [0, 0, 3, 0, 1, 20]]
    assert [v.op.name for v in tf.trainable_variables()] == ["input_layer/tags_embedding/embedding_weights"]


def test_linear_model_weights_dense_and_sparse_columns():
    ids = columns.weighted_categorical_column(columns.categorical_column_with_identity("id", 2), "weight")
    used, made = [columns.numeric_column("x"), ids], {}
    output = columns.linear_model({"x": [2.0], "id": [[1]], "weight": [[3.0]]}, used, cols_to_vars=made)
    with tf.Session() as session:
        for key, value in zip([*used, "bias"], [[[5]], [[0], [100]], [1]]):
            session.run(made[key][0].assign(value))
        assert session.run(output).tolist() == [[311]]
    assert sorted(columns.make_parse_example_spec(used)) == ["id", "weight", "x"]
