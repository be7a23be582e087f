"""The callbacks that write the logs to files."""

from __future__ import annotations

import csv
import os
from typing import Any

import numpy as np
from typing_extensions import override

import eddyflow.v1 as tf
from eddyflow.keras.backend.sessions import get_session
from eddyflow.keras.callbacks.base import Callback, Logs


class CSVLogger(Callback):
    """Writes a row for each epoch. The columns are the first epoch's logs, and one that is missing later is NA."""

    def __init__(self, filename: Any, separator: str = ",", append: bool = False) -> None:
        self.filename, self.sep, self.append = os.fspath(filename), separator, append
        self.keys: list[str] | None = None

    @override
    def on_train_begin(self, logs: Logs | None = None) -> None:
        self._needs_header = not (self.append and os.path.exists(self.filename) and os.path.getsize(self.filename))
        self.csv_file = open(self.filename, "a" if self.append else "w", newline="")

    def on_epoch_end(self, epoch: int, logs: Logs | None = None) -> None:
        logs = logs or {}
        self.keys = sorted(logs) if self.keys is None else self.keys
        writer = csv.writer(self.csv_file, delimiter=self.sep)
        if self._needs_header:
            writer.writerow(["epoch", *self.keys])
            self._needs_header = False
        writer.writerow([epoch, *(_cell(logs.get(key, "NA")) for key in self.keys)])
        self.csv_file.flush()

    @override
    def on_train_end(self, logs: Logs | None = None) -> None:
        self.csv_file.close()


def _cell(value: Any) -> Any:
    return f'"[{", ".join(map(str, value))}]"' if np.ndim(value) else value


def _as_images(weight: Any) -> tf.Tensor | None:
    """A bias or a matrix as one image, and a kernel with one more axis as an image for each index of that."""
    image = tf.squeeze(weight)
    sizes = image.shape.as_list()
    if len(sizes) == 3:
        return tf.transpose(image, [2, 0, 1])[..., None]
    if len(sizes) == 2 and sizes[0] > sizes[1]:
        image, sizes = tf.transpose(image), sizes[::-1]
    return tf.reshape(image, [1, *sizes, 1, 1][:4]) if len(sizes) in (1, 2) else None


class TensorBoard(Callback):
    """Writes the graph, the logs, and every `histogram_freq` epochs histograms over the validation data.

    No profile is written, whatever `profile_batch` says: `eddyflow run --profile` gives one.
    """

    def __init__(
        self,
        log_dir: Any = "./logs",
        histogram_freq: int = 0,
        batch_size: int = 32,
        write_graph: bool = True,
        write_grads: bool = False,
        write_images: bool = False,
        embeddings_freq: int = 0,
        embeddings_layer_names: Any = None,
        embeddings_metadata: Any = None,
        embeddings_data: Any = None,
        update_freq: str | int = "epoch",
        profile_batch: int = 2,
    ) -> None:
        del profile_batch  # See above.
        self.log_dir, self.histogram_freq, self.batch_size = os.fspath(log_dir), histogram_freq, batch_size
        self.write_graph, self.write_grads, self.write_images = write_graph, write_grads, write_images
        self.embeddings_freq, self.embeddings_layer_names = embeddings_freq, embeddings_layer_names
        self.embeddings_metadata, self.embeddings_data = embeddings_metadata, embeddings_data
        self.update_freq = 1 if update_freq == "batch" else update_freq
        self.writer: Any = None
        self.merged: Any = None
        self._batches = self._test_batches = self._unreported_samples = self._epoch = 0
        self._embeddings: Any = None

    def set_model(self, model: Any) -> None:
        self.model, self.sess = model, get_session(model.outputs)
        if self.writer is None:
            self.writer = tf.summary.FileWriter(self.log_dir, self.sess.graph if self.write_graph else None)
        self.writer.reopen()

    def _histograms(self) -> tf.Tensor:
        summaries = []
        for layer in self.model.layers:
            for weight in layer.weights:
                name = weight.name.replace(":", "_")
                summaries.append(tf.summary.histogram(name, weight, collections=[]))
                if self.write_images and (images := _as_images(weight)) is not None:
                    summaries.append(tf.summary.image(name, images, collections=[]))
            for weight in layer.trainable_weights if self.write_grads else ():
                (grad,) = self.model.optimizer.get_gradients(self.model.total_loss, [weight])
                values = grad.values if isinstance(grad, tf.IndexedSlices) else grad
                summaries.append(tf.summary.histogram(weight.name.replace(":", "_") + "_grad", values, collections=[]))
            outputs = self.model._of_own_inputs(tf.nest.flatten(getattr(layer, "output", [])))
            for position, output in enumerate(outputs):
                suffix = f"_{position}" if len(outputs) > 1 else ""
                summaries.append(tf.summary.histogram(f"{layer.name}_out{suffix}", output, collections=[]))
        return tf.summary.merge(summaries)

    @override
    def on_epoch_begin(self, epoch: int, logs: Logs | None = None) -> None:
        self._epoch = epoch

    @override
    def on_test_batch_begin(self, batch: int, logs: Logs | None = None) -> None:
        if not self.histogram_freq or self._epoch % self.histogram_freq:
            return
        function = self.model._make_test_function()
        if self.merged is None or self._histograms_are_for is not function:
            with self.sess.graph.as_default():
                self.merged, self._histograms_are_for = self._histograms(), function
        function.fetches.append(self.merged)
        function.fetch_callbacks[self.merged] = lambda summary: self.writer.add_summary(summary, self._test_batches)

    _histograms_are_for: Any = None

    @override
    def on_test_batch_end(self, batch: int, logs: Logs | None = None) -> None:
        function = self._histograms_are_for
        if function is not None and function.fetch_callbacks.pop(self.merged, None):
            function.fetches.remove(self.merged)
            self._test_batches += 1

    def _write_custom_summaries(self, step: int, logs: Logs | None = None) -> None:
        for name, value in (logs or {}).items():
            if not np.ndim(value):
                self.writer.add_summary(tf.Summary(value=[tf.Summary.Value(tag=name, simple_value=float(value))]), step)
        self.writer.flush()

    def _write_logs(self, prefix: str, step: int, logs: Logs | None) -> None:
        scores = {prefix + name: value for name, value in (logs or {}).items() if name not in ("batch", "size")}
        self._write_custom_summaries(step, scores)

    @override
    def on_batch_end(self, batch: int, logs: Logs | None = None) -> None:
        self._unreported_samples += (logs or {}).get("size", 1)
        if self.update_freq != "epoch" and self._unreported_samples >= int(self.update_freq):
            self._unreported_samples = 0
            self._write_logs("batch_", self._batches, logs)
        self._batches += 1

    def on_epoch_end(self, epoch: int, logs: Logs | None = None) -> None:
        self._write_logs("epoch_", epoch, logs)
        if self.embeddings_freq and epoch % self.embeddings_freq == 0:
            self._save_embeddings(epoch)

    def _save_embeddings(self, epoch: int) -> None:
        """The outputs of the chosen layers on `embeddings_data`, for the projector."""
        if self.embeddings_data is None:
            raise ValueError("Embeddings are computed from `embeddings_data`, which was not given.")
        names = self.embeddings_layer_names
        layers = [each for each in self.model.layers if (each.name in names if names else hasattr(each, "embeddings"))]
        if self._embeddings is None:
            self._embeddings = tf.keras.Model(self.model.inputs, [layer.output for layer in layers])
        outputs = tf.nest.flatten(self._embeddings.predict(self.embeddings_data, self.batch_size))
        projector, config = (
            tf.contrib.tensorboard.plugins.projector,
            tf.contrib.tensorboard.plugins.projector.ProjectorConfig(),
        )
        with tf.Graph().as_default(), tf.Session() as session:
            for layer, output in zip(layers, outputs):
                variable = tf.Variable(output.reshape(len(output), -1), name=f"{layer.name}_embedding")
                metadata = self.embeddings_metadata
                path = metadata.get(layer.name) if isinstance(metadata, dict) else metadata
                config.embeddings.add(tensor_name=variable.name, metadata_path=path)
            session.run(tf.global_variables_initializer())
            tf.train.Saver().save(session, os.path.join(self.log_dir, "keras_embedding.ckpt"), epoch)
        projector.visualize_embeddings(self.writer, config)

    @override
    def on_train_end(self, logs: Logs | None = None) -> None:
        self.writer.close()
