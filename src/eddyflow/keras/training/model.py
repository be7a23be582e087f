"""`tf.keras.Model`."""

from __future__ import annotations

import os
from collections.abc import Container, Iterator
from functools import partial
from typing import Any

import eddyflow.v1 as tf
from eddyflow.keras.backend.sessions import get_value
from eddyflow.keras.callbacks.base import History
from eddyflow.keras.saving import files
from eddyflow.keras.training import loops, sources
from eddyflow.keras.training.compiled import CompiledNetwork
from eddyflow.keras.training.sources import Batch, Source, Workers

_DEFAULT_BATCH_SIZE = 32


def _is_tf_data(data: Any) -> bool:
    return hasattr(data, "get_next") or hasattr(data, "_as_variant_tensor") or isinstance(data, tf.data.Dataset)


def _is_stream(data: Any) -> bool:
    return isinstance(data, Iterator) or sources.is_sequence(data) or _is_tf_data(data)


def _step_count(steps: Any) -> int | None:
    """Programs divide a number of samples by a batch size with `/`. A part of a step counts as one."""
    return None if steps is None else int(-(-steps // 1))


def _single(results: list[Any]) -> Any:
    return results if len(results) > 1 else results[0]


class Model(CompiledNetwork):
    """Layers that can be trained, evaluated and saved. Give it `inputs` and `outputs`, or subclass it with a `call`.

    Generators and `Sequence`s are read in this process: in this thread, or for a `Sequence` in `workers` threads.
    """

    history: History | None = None
    stop_training = False

    # From the user's data to batches

    def _static_batch_size(self) -> int | None:
        return self.inputs[0].shape.as_list()[0] if self._is_graph_network and self.inputs[0].shape.ndims else None

    def _array_source(self, data: Batch, batch_size: int | None, steps: int | None, shuffle: Any) -> Source:
        static = self._static_batch_size()
        if None not in (static, batch_size) and static != batch_size:
            raise ValueError(
                f"The model's Input fixes the batch size at {static}, which conflicts with batch_size={batch_size}."
            )
        if steps is None and not data.inputs and not data.targets:
            raise ValueError("A model whose inputs are tensors needs a number of steps.")
        batch_size = batch_size or (None if steps else static or _DEFAULT_BATCH_SIZE)
        if self.stateful and static and steps is None and len(data) % static:
            raise ValueError(
                f"A stateful model takes only whole batches, but {len(data)} samples would leave a partial one."
            )
        return sources.Arrays(data, batch_size, steps, shuffle)

    def _source(
        self,
        mode: str,
        data: tuple[Any, Any, Any],
        batch_size: int | None,
        steps: Any,
        workers: Workers,
        shuffle: Any = False,
        class_weight: Any = None,
    ) -> Source:
        """`data` is x, y and the sample weights."""
        if mode != "predict" and self._arguments is None:
            self._compiled_objective()
        (x, *others), steps, with_targets = data, _step_count(steps), mode != "predict"
        standardize = partial(self._standardize, class_weight=class_weight, mode=mode)
        if not _is_stream(x) and not any(map(sources.has_tensors, data)):
            return self._array_source(standardize(*data), batch_size, steps, shuffle)
        if _is_stream(x) and any(each is not None for each in others):
            raise ValueError("A dataset or generator gives its own targets and weights: do not specify them too.")
        source: sources.Stream
        if sources.is_sequence(x):
            source = sources.Batches(x, steps, standardize, with_targets, bool(shuffle), workers)
        elif isinstance(x, Iterator):
            if steps is None:  # Most generators never end.
                raise ValueError("Please specify `steps_per_epoch`, `validation_steps` or `steps` for a generator.")
            source = sources.Stream(x, steps, standardize, with_targets)
        else:
            source = self._tensor_source(data, steps, standardize, with_targets)
        if not self.inputs or not self._can_be_fed:
            source.look_ahead()
        return source

    def _tensor_source(self, data: tuple[Any, ...], steps: int | None, standardize: Any, targets: bool) -> Any:
        x, initializer, expected_steps = data[0], None, None
        if isinstance(x, tf.data.Dataset) or (_is_tf_data(x) and not hasattr(x, "get_next")):
            iterator = tf.data.make_initializable_iterator(x)
            element, initializer = iterator.get_next(), iterator.initializer
            expected_steps = int(get_value(tf.data.experimental.cardinality(x))) if steps is None else None
            if expected_steps == tf.data.experimental.INFINITE_CARDINALITY:
                raise ValueError("This dataset never ends, so say how many steps to run.")
        elif steps is None:
            raise ValueError("When using iterators or data tensors as input, you should specify the number of steps.")
        else:
            element = x.get_next() if _is_tf_data(x) else data
        specs = element[0] if isinstance(element, tuple) else element
        source = sources.Tensors(element, initializer, steps, partial(standardize, specs=specs), targets)
        source.expected_steps = expected_steps if expected_steps and expected_steps > 0 else None
        return source

    def _one_batch(self, mode: str, data: tuple[Any, Any, Any], class_weight: Any = None) -> Batch:
        if _is_stream(data[0]) or any(map(sources.has_tensors, data)):
            return next(self._source(mode, data, None, 1, Workers(), class_weight=class_weight).epoch())
        if mode != "predict" and self._arguments is None:
            self._compiled_objective()
        return self._standardize(*data, class_weight=class_weight, mode=mode)

    def _standardize_user_data(
        self, x: Any, y: Any = None, sample_weight: Any = None, class_weight: Any = None
    ) -> tuple[list[Any], list[Any], list[Any]]:
        """Lists of inputs, targets and weights. Programs call this to feed functions of their own."""
        batch = self._one_batch("predict" if y is None else "test", (x, y, sample_weight), class_weight)
        return batch.inputs, batch.targets, batch.weights

    # Loops

    def fit(
        self,
        x: Any = None,
        y: Any = None,
        batch_size: int | None = None,
        epochs: int = 1,
        verbose: int = 1,
        callbacks: Any = None,
        validation_split: float = 0.0,
        validation_data: Any = None,
        shuffle: Any = True,
        class_weight: Any = None,
        sample_weight: Any = None,
        initial_epoch: int = 0,
        steps_per_epoch: int | None = None,
        validation_steps: int | None = None,
        validation_freq: int | Container[int] = 1,
        max_queue_size: int = 10,
        workers: int = 1,
        use_multiprocessing: bool = False,
        **kwargs: Any,
    ) -> History:
        """Train from `initial_epoch` until `epochs`, on arrays, a generator, a `Sequence`, a dataset or tensors."""
        del use_multiprocessing  # Threads give the same batches.
        epochs = kwargs.pop("nb_epoch", epochs)
        if kwargs:
            raise TypeError(f"Unrecognized keyword arguments: {kwargs}")
        readers = Workers(workers, max_queue_size)
        source = self._source(
            "train", (x, y, sample_weight), batch_size, steps_per_epoch, readers, shuffle, class_weight
        )
        validation = None
        if validation_split and not isinstance(source, sources.Arrays):
            raise ValueError("`validation_split` argument is not supported when the data are not arrays.")
        if _is_stream(validation_data):
            validation = self._source("test", (validation_data, None, None), None, validation_steps, readers)
        elif validation_data is not None and len(validation_data):
            validation = self._validation_source(validation_data, source, validation_steps, readers)
        elif isinstance(source, sources.Arrays) and 0 < validation_split < 1:
            cut = int(len(source.data) * (1 - validation_split))
            steps = _step_count(validation_steps)
            validation = self._array_source(source.data[cut:], batch_size, steps, self._shuffles_validation)
            source = self._array_source(source.data[:cut], batch_size, source.steps, shuffle)
        elif validation_steps and isinstance(source, sources.Arrays) and source.data.inputs:
            raise ValueError("Got `validation_steps` without any `validation_data`.")
        return loops.fit(self, source, validation, range(initial_epoch, epochs), verbose, callbacks, validation_freq)

    def _validation_source(self, data: Any, training: Source, steps: int | None, workers: Workers) -> Source:
        if len(data) not in (2, 3):
            raise ValueError(
                f"`validation_data` has {len(data)} items. Give (inputs, targets), (inputs, targets, sample "
                "weights), a dataset or a generator."
            )
        x, y, weights = (*data, None)[:3]
        if isinstance(training, sources.Stream) and training.counts_rows and not any(map(sources.has_tensors, data)):
            return sources.ArraysAfterStream(self._standardize(x, y, weights, mode="test"), training)
        return self._source("test", (x, y, weights), training.batch_size, steps, workers, self._shuffles_validation)

    @property
    def _shuffles_validation(self) -> bool:
        """TensorFlow does, and the batches of later epochs depend on those draws. With states the order matters."""
        return not self.stateful

    def evaluate(
        self,
        x: Any = None,
        y: Any = None,
        batch_size: int | None = None,
        verbose: int = 1,
        sample_weight: Any = None,
        steps: int | None = None,
        callbacks: Any = None,
        max_queue_size: int = 10,
        workers: int = 1,
        use_multiprocessing: bool = False,
    ) -> Any:
        """The loss over the data or, if there are metrics, a list that `metrics_names` labels."""
        del use_multiprocessing  # Threads give the same batches.
        source = self._source("test", (x, y, sample_weight), batch_size, steps, Workers(workers, max_queue_size))
        return loops.evaluate(self, source, verbose, callbacks)

    def predict(
        self,
        x: Any,
        batch_size: int | None = None,
        verbose: int = 0,
        steps: int | None = None,
        callbacks: Any = None,
        max_queue_size: int = 10,
        workers: int = 1,
        use_multiprocessing: bool = False,
    ) -> Any:
        """The output for the data, or a list of the outputs."""
        del use_multiprocessing  # Threads give the same batches.
        source = self._source("predict", (x, None, None), batch_size, steps, Workers(workers, max_queue_size))
        return loops.predict(self, source, verbose, callbacks)

    def train_on_batch(
        self, x: Any, y: Any = None, sample_weight: Any = None, class_weight: Any = None, reset_metrics: bool = True
    ) -> Any:
        """One training step. Returns what `evaluate` would have before it."""
        results = self._run_batch("train", self._one_batch("train", (x, y, sample_weight), class_weight))
        if reset_metrics:
            self.reset_metrics()
        return _single(results)

    def test_on_batch(self, x: Any, y: Any = None, sample_weight: Any = None, reset_metrics: bool = True) -> Any:
        """`evaluate` on one batch."""
        results = self._run_batch("test", self._one_batch("test", (x, y, sample_weight)))
        if reset_metrics:
            self.reset_metrics()
        return _single(results)

    def predict_on_batch(self, x: Any) -> Any:
        """`predict` on one batch."""
        return _single(self._run_batch("predict", self._one_batch("predict", (x, None, None))))

    def fit_generator(
        self,
        generator: Any,
        steps_per_epoch: int | None = None,
        epochs: int = 1,
        verbose: int = 1,
        callbacks: Any = None,
        validation_data: Any = None,
        validation_steps: int | None = None,
        validation_freq: int | Container[int] = 1,
        class_weight: Any = None,
        max_queue_size: int = 10,
        workers: int = 1,
        use_multiprocessing: bool = False,
        shuffle: bool = True,
        initial_epoch: int = 0,
    ) -> History:
        """`fit` on a generator or a `Sequence`, with the arguments in another order."""
        return Model.fit(
            self,
            generator,
            epochs=epochs,
            verbose=verbose,
            callbacks=callbacks,
            validation_data=validation_data,
            shuffle=shuffle,
            class_weight=class_weight,
            initial_epoch=initial_epoch,
            steps_per_epoch=steps_per_epoch,
            validation_steps=validation_steps,
            validation_freq=validation_freq,
            max_queue_size=max_queue_size,
            workers=workers,
            use_multiprocessing=use_multiprocessing,
        )

    def evaluate_generator(
        self,
        generator: Any,
        steps: int | None = None,
        callbacks: Any = None,
        max_queue_size: int = 10,
        workers: int = 1,
        use_multiprocessing: bool = False,
        verbose: int = 0,
    ) -> Any:
        """`evaluate` on a generator or a `Sequence`."""
        options = callbacks, max_queue_size, workers, use_multiprocessing
        return Model.evaluate(self, generator, None, None, verbose, None, steps, *options)

    def predict_generator(
        self,
        generator: Any,
        steps: int | None = None,
        callbacks: Any = None,
        max_queue_size: int = 10,
        workers: int = 1,
        use_multiprocessing: bool = False,
        verbose: int = 0,
    ) -> Any:
        """`predict` on a generator or a `Sequence`."""
        return Model.predict(
            self, generator, None, verbose, steps, callbacks, max_queue_size, workers, use_multiprocessing
        )

    # Files

    def save(
        self,
        filepath: str | os.PathLike[str],
        overwrite: bool = True,
        include_optimizer: bool = True,
        save_format: str | None = None,
        signatures: Any = None,
    ) -> None:
        """Write the architecture, the weights and the optimizer's state, as `tf.keras.models.save_model` does."""
        files.save_model(self, filepath, overwrite, include_optimizer, save_format, signatures)

    def save_weights(
        self, filepath: str | os.PathLike[str], overwrite: bool = True, save_format: str | None = None
    ) -> None:
        """Write the weights: as HDF5 if the name ends in .h5, .hdf5 or .keras, and otherwise as a checkpoint."""
        files.save_weights(self, filepath, overwrite, save_format)

    def load_weights(self, filepath: str | os.PathLike[str], by_name: bool = False, skip_mismatch: bool = False) -> Any:
        """Read weights of either format. From a checkpoint, those that do not exist yet are read when they are made."""
        return files.load_weights(self, filepath, by_name, skip_mismatch)

    def __getstate__(self) -> dict[str, Any]:
        return files.pickled(self)

    def __setstate__(self, state: dict[str, Any]) -> None:
        files.unpickle_into(self, state)

    def __copy__(self) -> Model:
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        return twin

    def __deepcopy__(self, memo: dict[int, Any]) -> Any:
        """A model that has a configuration is copied with weights of its own."""
        if not self._is_graph_network:
            return super().__deepcopy__(memo)
        twin = memo[id(self)] = object.__new__(type(self))
        twin.__setstate__(self.__getstate__())
        return twin
