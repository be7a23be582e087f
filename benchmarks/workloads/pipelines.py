"""Input pipelines as people write them. Each writes its own files, and returns the fetches of one batch.

Engines are compared on the first fetch, so whatever is random in it has a seed.
"""

import io

import numpy as np
from parts import conv, cross_entropy, dense, integers, next_of, normal, tf, trained, write_records

data = tf.data


def token_records_input(feed):
    """Batches of 64 parsed Examples, each 128 token ids and a label."""
    rows = ({"ids": integers(30000, 128).tolist(), "label": [i % 2]} for i in range(2000))
    spec = {"ids": tf.FixedLenFeature([128], tf.int64), "label": tf.FixedLenFeature([], tf.int64)}
    dataset = data.TFRecordDataset(write_records("tokens.tfrecord", rows)).repeat()
    return [next_of(dataset.map(lambda record: tf.parse_single_example(record, spec)).batch(64).prefetch(1))["ids"]]


def encoded_image(kind, width, height):
    from PIL import Image

    file = io.BytesIO()
    Image.fromarray(integers(256, 20, 26, 3).astype(np.uint8)).resize((width, height), 3).save(file, kind)
    return file.getvalue()


def jpeg_batches():
    def prepare(record):
        found = tf.parse_single_example(record, {"image": tf.FixedLenFeature([], tf.string)})["image"]
        image = tf.image.resize_images(tf.image.decode_jpeg(found, 3, dct_method="INTEGER_ACCURATE"), [128, 128])
        return tf.image.per_image_standardization(tf.image.random_flip_left_right(image))

    path = write_records("images.tfrecord", ({"image": [encoded_image("JPEG", 320, 240)]} for _ in range(64)))
    return data.TFRecordDataset(path).repeat().map(prepare, num_parallel_calls=2).batch(32).prefetch(1)


def jpeg_records_input(feed):
    """Batches of 32 JPEG images, decoded, resized, flipped and standardised."""
    return [next_of(jpeg_batches())]


def jpeg_fed_train(feed):
    """A training step of a small convolutional network, fed by that pipeline."""
    images = x = next_of(jpeg_batches())
    for units in (16, 32, 64, 64):
        x = tf.nn.relu(conv(x, units, 3, 2))
    loss = cross_entropy(dense(tf.reduce_mean(x, [1, 2]), 10), integers(10, 32))
    return [tf.reduce_mean(tf.abs(images)), *trained(loss)]


def write_corpus(name, count):
    with open(name, "w") as file:
        for length in integers(30, count) + 5:
            print(*(f"w{word}" for word in integers(6000, length)), file=file)
    return name


def vocabulary():
    words = tf.lookup.KeyValueTensorInitializer([f"w{i}" for i in range(5000)], np.arange(5000))
    return tf.lookup.StaticHashTable(words, 0)


def text_lines_input(feed):
    """Batches of 64 sentences, split into words, looked up in a table and padded."""
    table, lines = vocabulary(), data.TextLineDataset(write_corpus("corpus.txt", 3000)).repeat()
    dataset = lines.map(lambda line: table.lookup(tf.string_split([line]).values))
    return [next_of(dataset.filter(lambda ids: tf.size(ids) < 30).padded_batch(64, [None]).prefetch(1))]


def bucketed_pairs_input(feed):
    """Sentence pairs for translation: shuffled, cut, given start and end marks, and batched by length."""
    table = vocabulary()

    def prepare(source, target):
        source, target = (table.lookup(tf.string_split([line]).values[:25]) for line in (source, target))
        source, target = tf.cast(source, tf.int32), tf.cast(target, tf.int32)
        return source, tf.concat([[1], target], 0), tf.concat([target, [2]], 0), tf.size(source)

    files = [data.TextLineDataset(write_corpus(name, 3000)) for name in ("source.txt", "target.txt")]
    pairs = data.Dataset.zip(tuple(files)).repeat().shuffle(1000, seed=1).map(prepare, num_parallel_calls=2)
    buckets = data.experimental.bucket_by_sequence_length(lambda *parts: parts[3], [10, 15, 20], [64] * 4)
    return list(next_of(pairs.apply(buckets).prefetch(2)))


def write_table(name):
    with open(name, "w") as file:
        print(*(f"c{column}" for column in range(20)), sep=",", file=file)
        for reals, wholes in zip(normal(5000, 12), integers(1000, 5000, 8)):
            fields = [f"{real:.5f}" for real in reals] + list(wholes[:4]) + [f"k{whole}" for whole in wholes[4:]]
            print(*fields, sep=",", file=file)
    return name


def csv_lines_input(feed):
    """Batches of 256 lines of 20 columns, decoded one by one, with the text columns hashed."""

    def prepare(line):
        fields = tf.decode_csv(line, [[0.0]] * 12 + [[0]] * 4 + [[""]] * 4)
        return tf.stack(fields[:12]), tf.stack(fields[12:16]), tf.string_to_hash_bucket_fast(tf.stack(fields[16:]), 99)

    lines = data.TextLineDataset(write_table("table.csv")).skip(1).repeat().shuffle(2000, seed=1)
    return list(next_of(lines.map(prepare, num_parallel_calls=2).batch(256).prefetch(1)))


def csv_dataset_input(feed):
    """The same file through `make_csv_dataset`."""
    columns = next_of(data.experimental.make_csv_dataset(write_table("table.csv"), 256, shuffle=False))
    return list(columns.values())


def click_records_input(feed):
    """Batches of 512 Examples of 26 features, interleaved from four files and parsed after batching."""

    def row():
        found = {f"real{i}": [float(value)] for i, value in enumerate(normal(12))}
        found.update({f"id{i}": [int(value)] for i, value in enumerate(integers(10**6, 12))})
        return dict(found, tags=integers(100, 1 + integers(5, 1)[0]).tolist(), site=[b"example"])

    spec = {f"real{i}": tf.FixedLenFeature([], tf.float32) for i in range(12)}
    spec.update({f"id{i}": tf.FixedLenFeature([], tf.int64) for i in range(12)})
    spec.update(tags=tf.VarLenFeature(tf.int64), site=tf.FixedLenFeature([], tf.string))
    rows = [row() for _ in range(200)]
    files = data.Dataset.from_tensor_slices([write_records(f"clicks{i}", rows[i:] * 3) for i in range(4)])
    records = files.repeat().interleave(data.TFRecordDataset, 4).shuffle(2000, seed=1).batch(512)
    features = next_of(records.map(lambda batch: tf.parse_example(batch, spec), num_parallel_calls=2).prefetch(1))
    return [features["real0"], features]


def sequence_records_input(feed):
    """Padded batches of 32 SequenceExamples, each up to 100 frames of 40 numbers and some labels."""
    with tf.io.TFRecordWriter("speech.tfrecord") as writer:
        for length in integers(80, 200) + 20:
            example = tf.train.SequenceExample()
            example.context.feature["labels"].int64_list.value.extend(integers(30, length // 4).tolist())
            for frame in normal(length, 40).tolist():
                example.feature_lists.feature_list["frames"].feature.add().float_list.value.extend(frame)
            writer.write(example.SerializeToString())

    def prepare(record):
        context, lists = tf.parse_single_sequence_example(
            record, {"labels": tf.VarLenFeature(tf.int64)}, {"frames": tf.FixedLenSequenceFeature([40], tf.float32)}
        )
        frames = lists["frames"]
        return frames - tf.reduce_mean(frames, 0), tf.shape(frames)[0], tf.sparse.to_dense(context["labels"])

    dataset = data.TFRecordDataset("speech.tfrecord").repeat().map(prepare, num_parallel_calls=2)
    return list(next_of(dataset.padded_batch(32, ([None, 40], [], [None])).prefetch(1)))


def augmented_arrays_input(feed):
    """Batches of 128 small images from memory: shuffled, padded, cropped, flipped and changed in brightness."""

    def prepare(image, label):
        image = tf.image.resize_image_with_crop_or_pad(tf.cast(image, tf.float32), 40, 40)
        image = tf.image.random_flip_left_right(tf.random_crop(image, [32, 32, 3]))
        image = tf.image.random_contrast(tf.image.random_brightness(image, 63), 0.2, 1.8)
        return label, tf.image.per_image_standardization(image)

    arrays = integers(256, 4000, 32, 32, 3).astype(np.uint8), integers(10, 4000)
    dataset = data.Dataset.from_tensor_slices(arrays).repeat().shuffle(4000, seed=1)
    return list(next_of(dataset.map(prepare, num_parallel_calls=2).batch(128).prefetch(1)))


def distorted_photos_input(feed):
    """Batches of 16 JPEG files of different sizes, with Inception's random crop and colour changes."""
    names = [f"photo{i}.jpg" for i in range(48)]
    for name, (width, height) in zip(names, integers(200, 48, 2) + 300):
        with open(name, "wb") as file:
            file.write(encoded_image("JPEG", width, height))

    def prepare(name, label):
        image = tf.image.convert_image_dtype(tf.image.decode_jpeg(tf.read_file(name), 3), tf.float32)
        begin, size, _ = tf.image.sample_distorted_bounding_box(tf.shape(image), [[[0.0, 0.0, 1.0, 1.0]]])
        image = tf.image.resize_images(tf.slice(image, begin, size), [224, 224])
        image.set_shape([224, 224, 3])
        image = tf.image.random_brightness(tf.image.random_flip_left_right(image), 0.1)
        return label, tf.clip_by_value(tf.image.random_saturation(image, 0.5, 1.5), 0, 1) * 2 - 1

    dataset = data.Dataset.from_tensor_slices((names, integers(10, 48))).repeat()
    return list(next_of(dataset.map(prepare, num_parallel_calls=2).batch(16).prefetch(1)))


def array_slices_input(feed):
    """Batches of 128 rows of two arrays, shuffled, with no function at all."""
    dataset = data.Dataset.from_tensor_slices((normal(5000, 784), integers(10, 5000)))
    return list(next_of(dataset.repeat().shuffle(5000, seed=1).batch(128)))


def windowed_series_input(feed):
    """Batches of 64 windows of a time series, by `window` and `flat_map`."""
    windows = data.Dataset.from_tensor_slices(normal(3000)).window(31, 1, drop_remainder=True)
    pairs = windows.flat_map(lambda window: window.batch(31)).map(lambda window: (window[:-1], window[-1]))
    return list(next_of(pairs.repeat().shuffle(500, seed=1).batch(64).prefetch(1)))


def generator_input(feed):
    """Batches of 64 rows from a Python generator."""
    rows = normal(1000, 100)
    dataset = data.Dataset.from_generator(lambda: ((row, 1) for row in rows), (tf.float32, tf.int32), ([100], []))
    return list(next_of(dataset.repeat().batch(64).prefetch(1)))


def segmentation_pairs_input(feed):
    """Batches of 8 PNG images with their masks, resized, cropped and flipped together."""
    rows = ({"image": [encoded_image("PNG", 256, 256)], "mask": [encoded_image("PNG", 64, 64)]} for _ in range(24))

    def prepare(record):
        found = tf.parse_single_example(record, dict.fromkeys(["image", "mask"], tf.FixedLenFeature([], tf.string)))
        image = tf.image.resize_images(tf.image.decode_png(found["image"], 3), [160, 160]) / 127.5 - 1
        mask = tf.image.resize_images(tf.image.decode_png(found["mask"], 1), [160, 160], method=1)
        both = tf.random_crop(tf.concat([image, tf.cast(mask, tf.float32)], -1), [128, 128, 4])
        both = tf.image.random_flip_left_right(both)
        return tf.reduce_mean(image), both[..., :3], tf.cast(both[..., 3] > 127, tf.int32)

    dataset = data.TFRecordDataset(write_records("pairs.tfrecord", rows)).repeat()
    return list(next_of(dataset.map(prepare, data.experimental.AUTOTUNE).batch(8).prefetch(2)))


def masked_tokens_input(feed):
    """Batches of 32 sequences from compressed shards, cut or padded to 128 tokens, of which some are masked."""
    options, names = tf.io.TFRecordOptions("GZIP"), [f"shard{i}.gz" for i in range(3)]
    for name in names:
        with tf.io.TFRecordWriter(name, options) as writer:
            for ids, length in zip(integers(30000, 300, 200).tolist(), integers(150, 300) + 50):
                example = tf.train.Example()
                example.features.feature["ids"].int64_list.value.extend(ids[:length])
                writer.write(example.SerializeToString())

    def prepare(record):
        found = tf.parse_single_example(record, {"ids": tf.FixedLenSequenceFeature([], tf.int64, allow_missing=True)})
        ids = tf.cast(found["ids"][:128], tf.int32)
        length = tf.shape(ids)[0]
        ids = tf.reshape(tf.pad(ids, [[0, 128 - length]]), [128])
        hidden = tf.logical_and(tf.random_uniform([128]) < 0.15, tf.sequence_mask(length, 128))
        return ids, tf.where(hidden, tf.fill([128], 103), ids), tf.cast(hidden, tf.float32)

    shards = data.Dataset.from_tensor_slices(names).repeat()
    records = shards.interleave(lambda name: data.TFRecordDataset(name, "GZIP"), 3, 4, num_parallel_calls=2)
    return list(next_of(records.map(prepare, num_parallel_calls=2).batch(32, drop_remainder=True).prefetch(1)))
