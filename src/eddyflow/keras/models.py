"""`tf.keras.models`."""

from __future__ import annotations

import inspect
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import keras
import numpy as np
from keras import backend as K
from keras.utils.generic_utils import has_arg

import eddyflow.v1 as tf
from eddyflow.api.framework.wrapping import with_keywords
from eddyflow.graph import nest
from eddyflow.keras import functional, layers, losses, metrics, objectives, optimizers
from eddyflow.keras.base import Layer, default_name, mask_of, unique

_STREAM_OPTIONS = ("max_queue_size", "workers", "use_multiprocessing")


def _batches(data: Any, steps: int | None, with_targets: bool = True) -> tuple[Any, int | None]:
    """A Dataset or an Iterator as a generator and its number of steps. Anything else is left as it is."""
    if not isinstance(data, (tf.data.Dataset, tf.data.Iterator)):
        return data, steps
    iterator = data if isinstance(data, tf.data.Iterator) else tf.data.make_initializable_iterator(data)
    batch, session = iterator.get_next(), K.get_session()

    def one_pass() -> Iterator[Any]:
        if iterator is not data:
            session.run(iterator.initializer)
        try:
            while True:
                values = session.run(batch)
                parts = (
                    [list(part) if isinstance(part, tuple) else part for part in values]
                    if isinstance(values, tuple)
                    else [values]
                )
                yield tuple(parts) if with_targets else parts[0]
        except tf.errors.OutOfRangeError:
            return

    def passes() -> Iterator[Any]:
        while (first := next(items := one_pass(), None)) is not None:
            yield first
            yield from items

    if steps is None and iterator is data:
        raise ValueError("Give the number of steps when the input is an iterator.")
    return passes(), sum(1 for _ in one_pass()) if steps is None else steps


def _checked(stream_options: dict[str, Any]) -> dict[str, Any]:
    """The options of `evaluate` or `predict` that matter only for a generator."""
    if others := [key for key, value in stream_options.items() if key not in _STREAM_OPTIONS and value]:
        raise NotImplementedError(f"Only `fit` takes {others}.")
    return {"workers": 0, **{key: stream_options[key] for key in _STREAM_OPTIONS if key in stream_options}}


def _is_stream(data: Any) -> bool:
    return inspect.isgenerator(data) or hasattr(data, "__next__") or isinstance(data, keras.utils.Sequence)


class Model(keras.Model, Layer):
    trainable_weights, non_trainable_weights = Layer.trainable_weights, Layer.non_trainable_weights
    compute_output_shape = Layer.compute_output_shape
    uses_learning_phase = True  # Keras's marks on tensors do not survive plain ops.
    _building = _in_loop = False
    _added_metrics: dict[str, Any] = {}

    def __init__(self, *args: Any, trainable: bool = True, dtype: Any = None, **kwargs: Any) -> None:
        keras.Model.__init__(self, *args, **kwargs)
        self._given_dtype, self.dtype = dtype, tf.as_dtype(dtype or K.floatx()).name
        if not trainable:
            self.trainable = False

    def _base_init(self, name: str | None = None) -> None:
        # Sequential comes here again for each added layer, when `trainable = True` must not thaw the earlier ones.
        frozen = [layer for layer in self._family() if not layer.trainable]
        self._trainable_weights, self._non_trainable_weights = [], []
        super()._base_init(name or default_name(type(self)))
        for layer in frozen:
            vars(layer)["_trainable" if isinstance(layer, Layer) else "trainable"] = False

    def _init_graph_network(self, inputs: Any, outputs: Any, name: str | None = None) -> None:
        self._output_structure = outputs if isinstance(outputs, dict) else None
        inputs, outputs = nest.flatten(inputs), nest.flatten(outputs)
        functional.wrap_plain_ops(outputs)
        super()._init_graph_network(inputs, outputs, name)

    @property
    def layers(self) -> list[Any]:
        return self._layers if self._is_graph_network else self._sublayers()

    @property
    def weights(self) -> list[Any]:
        return unique([*(weight for layer in self.layers for weight in layer.weights), *self._held(tf.Variable)])

    get_weights, set_weights = Layer.get_weights, Layer.set_weights

    def _for_own_inputs(self, kind: str) -> list[Any]:
        if self._is_graph_network:
            return unique(getattr(keras.Model, kind).fget(self))
        if not self.inputs:
            return self._gathered(kind)
        return self._gathered_for(kind, None) + self._gathered_for(kind, self.inputs)

    updates = property(lambda self: self._for_own_inputs("updates"))
    losses = property(lambda self: self._for_own_inputs("losses"))

    def call(self, inputs: Any, training: Any = None, mask: Any = None) -> Any:
        if not self._is_graph_network:
            raise NotImplementedError(f"The model class {type(self).__name__} must define `call`.")
        outputs = functional.replay(self, inputs)
        if self._output_structure is not None:
            return nest.pack_sequence_as(self._output_structure, outputs)
        return outputs if len(outputs) > 1 else outputs[0]

    def compute_mask(self, inputs: Any, mask: Any = None) -> Any:
        return [mask_of(output) for output in self.outputs] if inputs is self.inputs else None

    def build(self, input_shape: Any) -> None:
        """Called by the user, this makes the weights through a call on placeholders."""
        if not self._building and type(self).build is Model.build and not self.built:
            self.compute_output_shape(input_shape)
        self.built = True

    def _build_once(self, inputs: Any, sources: list[Any]) -> None:
        self._building = True
        try:
            super()._build_once(inputs, sources)
        finally:
            self._building = False

    def _set_inputs(self, inputs: Any, outputs: Any = None, training: Any = None) -> None:
        def placeholder(value: Any) -> Any:
            if K.is_tensor(value):
                return value
            dtype = K.floatx() if value.dtype.kind == "f" else value.dtype
            return K.placeholder((None, *(np.shape(value)[1:] or (1,))), dtype=tf.as_dtype(dtype).name)

        inputs = nest.map_structure(placeholder, inputs)
        inputs = inputs[0] if isinstance(inputs, list) and len(inputs) == 1 else inputs
        options = {"training": K.learning_phase()} if has_arg(self.call, "training") else {}
        super()._set_inputs(nest.flatten(inputs), nest.flatten(self(inputs, **options)))

    @contextmanager
    def _built_as_keras_means_it(self) -> Iterator[None]:
        """To Keras, a model is built once it has inputs of its own, and not merely weights."""
        self._has_built, self.built = self.built, bool(self.inputs)
        try:
            yield
        finally:
            self.built = self.built or self._has_built

    def compile(
        self, optimizer: Any = "rmsprop", loss: Any = None, metrics: Any = None, *args: Any, **kwargs: Any
    ) -> None:
        if kwargs.pop("run_eagerly", None):
            raise NotImplementedError("run_eagerly needs eager execution, which is not supported.")
        kwargs.pop("experimental_run_tf_function", None)
        loss, metrics = objectives.revived(loss), objectives.revived(metrics, as_metric=True)
        with self._built_as_keras_means_it(), objectives.weighted_as_in_tf_keras(len(self.outputs or ())):
            super().compile(
                optimizers.get(optimizer),
                nest.map_structure(losses.for_compile, loss),
                objectives.with_accuracy_for(loss, metrics),
                *args,
                **kwargs,
            )
        if self.inputs:
            self.metrics_names += self._added_metrics
            self.metrics_tensors += self._added_metrics.values()

    def add_metric(self, value: Any, aggregation: str | None = None, name: str | None = None) -> None:
        if aggregation != "mean" or name is None:
            raise ValueError("add_metric needs a name, and aggregation='mean'.")
        self._added_metrics = {**self._added_metrics, name: tf.reduce_mean(value)}

    def reset_metrics(self) -> None:
        for metric in getattr(self, "stateful_metric_functions", ()):
            metric.reset_states()

    def train_on_batch(
        self, x: Any, y: Any = None, sample_weight: Any = None, class_weight: Any = None, reset_metrics: bool = True
    ) -> Any:
        results = super().train_on_batch(x, y, sample_weight, class_weight)
        if reset_metrics and not self._in_loop:
            self.reset_metrics()
        return results

    def test_on_batch(self, x: Any, y: Any = None, sample_weight: Any = None, reset_metrics: bool = True) -> Any:
        results = super().test_on_batch(x, y, sample_weight)
        if reset_metrics and not self._in_loop:
            self.reset_metrics()
        return results

    def _looping(self, loop: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        """Keras's loops over streams call the two methods above, and need the metrics' totals to last."""
        before, self._in_loop = self._in_loop, True
        try:
            return loop(*args, **kwargs)
        finally:
            self._in_loop = before

    def fit_generator(self, *args: Any, **kwargs: Any) -> Any:
        return self._looping(super().fit_generator, *args, **kwargs)

    def evaluate_generator(self, *args: Any, **kwargs: Any) -> Any:
        return self._looping(super().evaluate_generator, *args, **kwargs)

    def _standardize_user_data(self, *args: Any, **kwargs: Any) -> Any:
        with self._built_as_keras_means_it():
            return super()._standardize_user_data(*args, **kwargs)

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
        **stream_options: Any,
    ) -> Any:
        x, steps_per_epoch = _batches(x, steps_per_epoch)
        validation_data, validation_steps = _batches(validation_data, validation_steps)
        common = dict(
            epochs=epochs,
            verbose=verbose,
            callbacks=callbacks,
            validation_data=validation_data,
            shuffle=shuffle,
            class_weight=class_weight,
            initial_epoch=initial_epoch,
            steps_per_epoch=steps_per_epoch,
            validation_steps=validation_steps,
        )
        if stream_options.pop("validation_freq", 1) != 1:
            raise NotImplementedError("validation_freq is not supported. Call `evaluate` in a callback.")
        if not _is_stream(x):
            return super().fit(
                x,
                y,
                batch_size,
                validation_split=validation_split,
                sample_weight=sample_weight,
                **common,
                **{key: value for key, value in stream_options.items() if key not in _STREAM_OPTIONS},
            )
        if y is not None or sample_weight is not None or validation_split:
            raise ValueError("A dataset or generator gives its own targets and weights, and cannot be split.")
        return self.fit_generator(self._prepared(x), **common, **{"workers": 0, **stream_options})

    def evaluate(
        self,
        x: Any = None,
        y: Any = None,
        batch_size: int | None = None,
        verbose: int = 1,
        sample_weight: Any = None,
        steps: int | None = None,
        **stream_options: Any,
    ) -> Any:
        x, steps = _batches(x, steps)
        options = _checked(stream_options)
        if _is_stream(x):
            return self.evaluate_generator(self._prepared(x), steps, verbose=verbose, **options)
        return super().evaluate(x, y, batch_size, verbose, sample_weight, steps)

    def predict(
        self, x: Any, batch_size: int | None = None, verbose: int = 0, steps: int | None = None, **stream_options: Any
    ) -> Any:
        x, steps = _batches(x, steps, with_targets=False)
        options = _checked(stream_options)
        if _is_stream(x):
            return self.predict_generator(self._prepared(x), steps, verbose=verbose, **options)
        return super().predict(x, batch_size, verbose, steps)

    def _prepared(self, stream: Any) -> Any:
        """Keras's loops over streams need a model that has its inputs, which the first batch can give it."""
        if self.inputs:
            return stream
        is_sequence = isinstance(stream, keras.utils.Sequence)
        first = stream[0] if is_sequence else next(stream)
        self._standardize_user_data(*(first[:2] if isinstance(first, tuple) else [first]))
        return stream if is_sequence else (batch for part in ([first], stream) for batch in part)

    def save(
        self, filepath: Any, overwrite: bool = True, include_optimizer: bool = True, save_format: str | None = None
    ) -> None:
        _require_hdf5(save_format)
        super().save(os.fspath(filepath), overwrite, include_optimizer)

    def save_weights(self, filepath: Any, overwrite: bool = True, save_format: str | None = None) -> None:
        _require_hdf5(save_format)
        if own := self._held(tf.Variable):
            raise NotImplementedError(
                f"HDF5 holds only layers' weights, and would lose {own[0].name}, which is the "
                "model's own. Use tf.train.Saver(model.variables)."
            )
        super().save_weights(filepath, overwrite)


def _require_hdf5(save_format: str | None) -> None:
    if save_format not in (None, "h5", "hdf5", "keras"):
        raise NotImplementedError(f"save_format={save_format!r} is not supported. Use 'h5', or tf.train.Saver.")


class Sequential(Model, keras.Sequential):
    layers = keras.Sequential.layers

    def __init__(self, layers: Any = None, name: str | None = None) -> None:
        keras.Sequential.__init__(self, layers, name)

    def add(self, layer: Any) -> None:
        super().add(layer._keras_history[0] if hasattr(layer, "_keras_history") else layer)

    def build(self, input_shape: Any = None) -> None:
        if not self._building:
            keras.Sequential.build(self, input_shape and tuple(tf.TensorShape(input_shape).as_list()))

    def _set_inputs(self, inputs: Any, outputs: Any = None, training: Any = None) -> None:
        self.build((None, *nest.flatten(inputs)[0].shape[1:]))

    def call(self, inputs: Any, training: Any = None, mask: Any = None) -> Any:
        for layer in self.layers:
            inputs = layer(inputs)
        return inputs


def _with_our_classes(load: Callable[..., Any]) -> Callable[..., Any]:
    def function(source: Any, custom_objects: Any = None, *args: Any, **kwargs: Any) -> Any:
        ours = {
            **layers.classes(),
            **optimizers.CLASSES,
            **metrics.CLASSES,
            **losses.CLASSES,
            "Model": Model,
            "Sequential": Sequential,
        }
        everything = {**ours, **keras.utils.get_custom_objects(), **(custom_objects or {})}
        with keras.utils.custom_object_scope(everything):
            return load(os.fspath(source) if isinstance(source, os.PathLike) else source, everything, *args, **kwargs)

    return with_keywords(function, **dict.fromkeys(("filepath", "config", "json_string", "yaml_string"), "source"))


load_model, model_from_config, model_from_json, model_from_yaml, deserialize = map(
    _with_our_classes,
    (
        keras.models.load_model,
        keras.models.model_from_config,
        keras.models.model_from_json,
        keras.models.model_from_yaml,
        keras.layers.deserialize,
    ),
)


def save_model(model: Model, *args: Any, **kwargs: Any) -> None:
    model.save(*args, **kwargs)


def clone_model(model: Any, input_tensors: Any = None) -> Any:
    clone = keras.models.clone_model(model, input_tensors)
    if isinstance(model, keras.Sequential):
        return Sequential(clone._layers, clone.name)
    return Model(clone.inputs, clone.outputs, name=clone.name)
