"""The parts of tf.contrib that read and write files."""

import numpy as np
import pytest

import eddyflow.v1 as tf

slim = tf.contrib.slim


def line():
    """The weight, and the loss of fitting y = 2x."""
    outputs = slim.linear(tf.constant([[1.0], [2.0]]), 1, biases_initializer=None, scope="line")
    return slim.get_unique_variable("line/weights"), slim.losses.mean_squared_error(outputs, [[2.0], [4.0]])


def logged(folder, tag):
    events = [event for file in sorted(folder.glob("events*")) for event in tf.train.summary_iterator(str(file))]
    return [(event.step, value.simple_value) for event in events for value in event.summary.value if value.tag == tag]


def test_train_then_evaluate_and_restore(tmp_path):
    step = slim.learning.create_train_op(line()[1], tf.train.GradientDescentOptimizer(0.2))
    assert slim.learning.train(step, str(tmp_path), number_of_steps=5) < 1e-6
    path = tf.train.latest_checkpoint(str(tmp_path))
    assert path.endswith("-5")

    tf.reset_default_graph()
    weight, _ = line()
    mean, update = slim.metrics.streaming_mean(weight)
    tf.summary.scalar("w", mean)
    found = slim.evaluation.evaluation_loop(
        "", str(tmp_path), str(tmp_path / "eval"), 2, eval_op=update, final_op=mean, max_number_of_evaluations=1
    )
    assert found == pytest.approx(2) and logged(tmp_path / "eval", "w") == [(5, pytest.approx(2))]

    wanted = [weight, tf.Variable(0, name="extra")]
    with pytest.raises(ValueError, match="has no variable extra"):
        slim.assign_from_checkpoint(path, wanted)
    with tf.Session() as sess:
        slim.assign_from_checkpoint_fn(path, wanted, ignore_missing_vars=True)(sess)
        assert sess.run(weight).item() == pytest.approx(2)
        sess.run(*slim.assign_from_values({"line/weights": 7}))
        assert sess.run(weight).item() == 7


def test_contrib_training_stops_by_its_hooks():
    step = tf.contrib.training.create_train_op(line()[1], tf.train.GradientDescentOptimizer(0.2))
    assert (
        tf.contrib.training.train(
            step, None, hooks=[tf.train.StopAtStepHook(3)], save_checkpoint_secs=None, save_summaries_steps=None
        )
        < 1e-6
    )


def test_dataset_provider_decodes_records(tmp_path):
    pixels = np.arange(6, dtype=np.uint8).reshape(1, 2, 3)
    example = tf.train.Example()
    example.features.feature["image/encoded"].bytes_list.value.append(tf.Session().run(tf.image.encode_png(pixels)))
    example.features.feature["label"].int64_list.value.extend([4, 5])
    with tf.python_io.TFRecordWriter(str(tmp_path / "a.tfrecord")) as writer:
        writer.write(example.SerializeToString())
    items = slim.tfexample_decoder
    decoder = items.TFExampleDecoder(
        {
            "image/encoded": tf.FixedLenFeature((), tf.string),
            "image/format": tf.FixedLenFeature((), tf.string, "png"),
            "label": tf.VarLenFeature(tf.int64),
        },
        {"image": items.Image(shape=[1, 2, 3]), "label": items.Tensor("label")},
    )
    dataset = slim.dataset.Dataset(str(tmp_path / "*.tfrecord"), tf.TFRecordReader, decoder, 1, {})
    image, label = slim.dataset_data_provider.DatasetDataProvider(dataset, shuffle=False).get(["image", "label"])
    image = slim.prefetch_queue.prefetch_queue([image]).dequeue()
    with tf.Session() as sess, slim.queues.QueueRunners(sess):
        assert [each.tolist() for each in sess.run([image, label])] == [pixels.tolist(), [4, 5]]


def test_contrib_summaries_are_written_every_n_steps(tmp_path):
    step, summary = tf.train.get_or_create_global_step(), tf.contrib.summary
    with summary.create_file_writer(str(tmp_path)).as_default(), summary.record_summaries_every_n_global_steps(2):
        summary.scalar("triple", 3 * step)
    with tf.Session() as sess:
        for number in range(4):
            step.load(number)
            sess.run(summary.all_summary_ops())
    assert logged(tmp_path, "triple") == [(0, 0), (2, 6)]


def test_projector_configuration(tmp_path):
    projector = tf.contrib.tensorboard.plugins.projector
    config = projector.ProjectorConfig()
    config.embeddings.add(tensor_name="e:0").sprite.single_image_dim.extend([2, 3])
    with tf.summary.FileWriter(str(tmp_path)) as writer:
        projector.visualize_embeddings(writer, config)
    assert " ".join((tmp_path / "projector_config.pbtxt").read_text().split()) == (
        'embeddings { tensor_name: "e:0" sprite { single_image_dim: 2 single_image_dim: 3 } }'
    )
