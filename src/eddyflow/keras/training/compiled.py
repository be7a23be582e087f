"""A network with an optimizer, a loss and metrics, and the functions that run one batch through it."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np

import eddyflow.v1 as tf
from eddyflow.graph import Composite, nest
from eddyflow.keras import optimizers
from eddyflow.keras.backend import settings
from eddyflow.keras.backend.functions import Function
from eddyflow.keras.backend.sessions import batch_set_value, get_session
from eddyflow.keras.backend.tensors import is_placeholder
from eddyflow.keras.engine.inputs import Input
from eddyflow.keras.engine.layer import Layer, call_signature
from eddyflow.keras.engine.network import Network
from eddyflow.keras.engine.nodes import call_context, tensors_in
from eddyflow.keras.metrics import Metric
from eddyflow.keras.training import arrays
from eddyflow.keras.training.objective import Objective, takes_target
from eddyflow.keras.training.outputs import CompileArguments, Output, plan_outputs
from eddyflow.keras.training.sources import Batch

_IGNORED_OPTIONS = ("experimental_run_tf_function", "cloning")


def _function_property(mode: str) -> property:
    """A function of the current objective. Programs set it to None to have it built again."""

    def get(model: CompiledNetwork) -> Function | None:
        return None if model._objective is None else model._objective.functions.get(mode)

    def put(model: CompiledNetwork, function: Function | None) -> None:
        if model._objective is not None:
            model._objective.functions[mode] = function

    return property(get, put)


class CompiledNetwork(Network):
    """`Model` without the loops or saving. A subclassed one gets its inputs from the first data that it is given."""

    _untracked = Network._untracked | {"_planned_outputs", "_objectives", "_collected_trainable_weights"}
    _untracked |= {"_trainable_when_compiled", "_input_structure", "loss", "loss_weights", "history"}
    optimizer: Any = None
    predict_function: Function | None = None
    train_function, test_function = _function_property("train"), _function_property("test")
    run_eagerly = False
    _arguments: CompileArguments | None = None
    _planned_outputs: list[Output] = []
    _objective: Objective | None = None
    _function_options: dict[str, Any] = {}
    _input_structure: Any = None
    _inputs_are_given = False  # Whether `inputs` are tensors that the program chose, and so take no data.

    def compile(
        self,
        optimizer: Any = "rmsprop",
        loss: Any = None,
        metrics: Any = None,
        loss_weights: Any = None,
        sample_weight_mode: Any = None,
        weighted_metrics: Any = None,
        target_tensors: Any = None,
        distribute: Any = None,
        **kwargs: Any,
    ) -> None:
        """Choose how the model trains. What is trainable now stays so for this model, until it is compiled again."""
        if kwargs.pop("run_eagerly", None):
            raise NotImplementedError("run_eagerly needs eager execution, which is not supported.")
        if distribute is not None:
            raise NotImplementedError("Distribution strategies are not supported. Use horovod.tensorflow.keras.")
        options = {name: value for name, value in kwargs.items() if name not in _IGNORED_OPTIONS}
        if unknown := options.keys() - {"feed_dict", "fetches", "options", "run_metadata"}:
            raise TypeError(f"Invalid keyword argument(s) in `compile`: {sorted(unknown)}")
        self._function_options = options
        self.optimizer = (
            nest.map_structure(optimizers.get, optimizer) if type(optimizer) is list else optimizers.get(optimizer)
        )
        self.loss, self.loss_weights, self.sample_weight_mode = loss or {}, loss_weights, sample_weight_mode
        self._arguments = CompileArguments(
            loss, metrics, loss_weights, sample_weight_mode, weighted_metrics, target_tensors
        )
        self._trainable_when_compiled = [(layer, layer.trainable) for layer in self._family()]
        self._planned_outputs, self._objective, self.predict_function = [], None, None
        if self.outputs and self._can_be_fed:
            self._finish_compiling()

    def _finish_compiling(self) -> None:
        assert self._arguments is not None
        with self._graph.as_default(), self._as_compiled():
            if not self._planned_outputs:
                self._planned_outputs = plan_outputs(self._arguments, self.output_names, self.outputs)
            self._collected_trainable_weights = self.trainable_weights
        self._objectives: dict[Any, Objective] = {}
        ranks = [tensor.shape.ndims for _, tensor in self._fed_outputs]
        self._use_objective(tuple(ranks), (None,) * len(ranks))

    def _use_objective(self, target_ranks: tuple[int | None, ...], weight_ranks: tuple[int | None, ...]) -> Objective:
        if (target_ranks, weight_ranks) not in self._objectives:
            with self._graph.as_default(), self._graph.name_scope(None):
                self._objectives[target_ranks, weight_ranks] = Objective(self, target_ranks, weight_ranks)
        self._objective = self._objectives[target_ranks, weight_ranks]
        return self._objective

    @contextmanager
    def _as_compiled(self) -> Iterator[None]:
        """Within it, each layer is as trainable as it was when the model was compiled."""

        def restore(flags: list[tuple[Any, bool]]) -> None:
            for layer, flag in flags:
                vars(layer)["_trainable" if isinstance(layer, Layer) else "trainable"] = flag

        now = [(layer, layer.trainable) for layer, _ in self._trainable_when_compiled]
        restore(self._trainable_when_compiled)
        try:
            yield
        finally:
            restore(now)

    def _compiled_objective(self) -> Objective:
        if self._objective is None:
            raise RuntimeError(
                "The model is not compiled. Call its `compile` with an optimizer and a loss before you train or "
                "evaluate it."
            )
        return self._objective

    # What compiling made

    @property
    def _fed_outputs(self) -> list[tuple[Output, Any]]:
        return [(output, y) for output, y in zip(self._planned_outputs, self.outputs) if takes_target(output)]

    @property
    def _compile_metric_functions(self) -> list[Any]:
        return [metric for output in self._planned_outputs for metric in output.metrics + output.weighted_metrics]

    @property
    def _reported_metrics(self) -> list[Any]:
        return [output.loss_mean for output in self._planned_outputs if output.loss_mean] + self.metrics

    @property
    def metrics(self) -> list[Any]:
        """Those of `compile`, and then those of `add_metric`."""
        return self._compile_metric_functions + super().metrics

    @property
    def metrics_names(self) -> list[str]:
        """The labels of what `evaluate` returns."""
        return ["loss", *(metric.name for metric in self._reported_metrics)]

    def reset_metrics(self) -> None:
        """Start all the metrics' totals again."""
        metrics = self._reported_metrics
        plain = [metric for metric in metrics if type(metric).reset_states is Metric.reset_states]
        batch_set_value((weight, np.zeros(weight.shape.as_list())) for metric in plain for weight in metric.weights)
        for metric in metrics:
            if metric not in plain:
                metric.reset_states()

    def _of_objective(self, name: str) -> Any:
        if self._objective is None:
            raise AttributeError(f"A model has `{name}` only once it is compiled and has inputs.")
        return getattr(self._objective, name)

    total_loss = property(lambda self: self._of_objective("total_loss"))
    targets = _targets = property(lambda self: self._of_objective("targets"))
    sample_weights = property(lambda self: self._of_objective("sample_weights"))
    _feed_targets = property(lambda self: self._of_objective("feed_targets"))
    _feed_sample_weights = property(lambda self: self._of_objective("feed_weights"))
    _loss_weights_list = property(lambda self: [output.loss_weight for output in self._planned_outputs])
    loss_functions = property(lambda self: [output.loss for output in self._planned_outputs])
    _is_compiled = property(lambda self: self._arguments is not None)
    _compile_metrics = property(lambda self: self._arguments and self._arguments.metrics)
    _compile_weighted_metrics = property(lambda self: self._arguments and self._arguments.weighted_metrics)

    def _compile_weights_loss_and_weighted_metrics(self, sample_weights: list[Any]) -> None:
        """Weight the samples by these tensors, one for each output. `model_to_estimator` calls this."""
        for metric in self._compile_metric_functions:
            metric._updates.clear()
        for output, weights in zip(self._planned_outputs, sample_weights):
            output.weight_tensor = weights
        self._finish_compiling()

    # Inputs

    @property
    def _feed_inputs(self) -> list[Any]:
        return [tensor for tensor in nest.flatten(self.inputs) if is_placeholder(tensor)]

    @property
    def _feed_input_names(self) -> list[str]:
        return [name for name, tensor in zip(self.input_names, nest.flatten(self.inputs)) if is_placeholder(tensor)]

    @property
    def _can_be_fed(self) -> bool:
        return self._is_graph_network or self._inputs_are_given or len(self._feed_inputs) == len(self.inputs)

    def _called(self, inputs: Any, outputs: Any) -> None:
        if "_restoration" in vars(self) and not call_context.in_call:
            get_session(tensors_in(outputs))  # It loads the weights that this call made.
        if not self.inputs and not call_context.in_call and tf.get_default_graph().building.block.parent is None:
            self._take_ends(inputs, outputs)
            if self._arguments is not None and self._can_be_fed:
                self._finish_compiling()

    def _take_ends(self, inputs: Any, outputs: Any) -> None:
        self._input_structure, self.inputs, self.outputs = inputs, tensors_in(inputs), tensors_in(outputs)
        is_by_name = isinstance(inputs, Mapping) and len(inputs) == len(self.inputs)
        self.input_names = sorted(inputs) if is_by_name else [f"input_{k + 1}" for k in range(len(self.inputs))]
        if is_by_name:
            self.inputs = dict(inputs)
        self.output_names = [f"output_{k + 1}" for k in range(len(self.outputs))]
        self.predict_function = None

    def _set_inputs(self, inputs: Any, outputs: Any = None, training: Any = None) -> None:
        """Call a subclassed model on these tensors, or on placeholders like these arrays, and keep both ends."""
        if self._is_graph_network:
            return
        self._inputs_are_given = bool(tensors_in(inputs))
        if not self._inputs_are_given:
            inputs = _inputs_like(inputs)
        if outputs is None:
            takes_training = call_signature(self.call).takes("training")
            options = (
                {"training": settings.learning_phase() if training is None else training} if takes_training else {}
            )
            self.inputs = tensors_in(inputs)  # So that the call does not take its ends a second time.
            try:
                outputs = self(inputs, **options)
            finally:
                self.inputs = []
        self._take_ends(inputs, outputs)
        if self._arguments is not None:
            self._finish_compiling()

    def _checked_inputs(self, x: Any, specs: Any) -> list[Any]:
        """The arrays for the model's placeholders. `specs` are the tensors that gave `x`, if it has such."""
        if not self.inputs or not self._can_be_fed:
            self._set_inputs_like(x if specs is None else specs)
        names, tensors = self._feed_input_names, self._feed_inputs
        structure = self._nested_inputs if self._is_graph_network else None
        if isinstance(x, Mapping) and isinstance(structure, Mapping) and x.keys() == structure.keys():
            x = nest.flatten_up_to(structure, x)
        given = arrays.in_order(x, names, "input")
        is_widened = any(len(arrays.shape_of(a)) == t.shape.ndims and not _fits(a, t) for a, t in zip(given, tensors))
        if is_widened and not self._is_graph_network and not self._inputs_are_given:
            # The placeholders took their sizes from the first batch, and those turn out to vary.
            self._set_inputs_like(nest.pack_sequence_as(self._input_structure, list(map(_widened, given, tensors))))
            tensors = self._feed_inputs
        return [arrays.fitted_to_input(array, name, x.shape) for array, name, x in zip(given, names, tensors)]

    def _set_inputs_like(self, data: Any) -> None:
        before = self._input_structure, self.inputs
        try:
            with self._graph.as_default():
                self._set_inputs(_inputs_like(data))
        except Exception:
            self._input_structure, self.inputs = before
            raise
        finally:
            self._inputs_are_given = False

    def _standardize(
        self,
        x: Any,
        y: Any = None,
        sample_weight: Any = None,
        *,
        class_weight: Any = None,
        mode: str,
        specs: Any = None,
    ) -> Batch:
        """The user's data, checked and in order. This gives a subclassed model its inputs."""
        inputs = self._checked_inputs(x, specs)
        if mode == "predict":
            arrays.check_lengths(inputs, [])
            return Batch(inputs, [], [])
        self._compiled_objective()
        fed = self._fed_outputs
        names = [output.name for output, _ in fed]
        targets = arrays.in_order(y, names, "target")
        arrays.check_lengths(inputs, targets)
        by_sample = arrays.standardize_sample_weights(sample_weight, names)
        by_class = arrays.weights_in_order(class_weight, names, "class_weight")
        weights = []
        for (output, tensor), target, of_samples, of_classes in zip(fed, targets, by_sample, by_class):
            if specs is None:  # TensorFlow lets a dataset's targets broadcast.
                arrays.check_target(target, output, tensor.shape)
            weights.append(arrays.standardize_weights(target, of_samples, of_classes, output.sample_weight_mode))
        return Batch(inputs, targets, weights)

    # Running a batch

    def _step_function(self, mode: str, updates: list[Any]) -> Function:
        objective = self._compiled_objective()
        phase = settings.existing_learning_phase(self._graph)
        inputs = [*self._feed_inputs, *objective.feed_targets, *objective.feed_weights]
        results = [objective.total_loss, *map(objective.result_of, self._reported_metrics)]
        if mode == "train" and isinstance(phase, tf.Tensor):
            inputs.append(phase)
        return Function(inputs, results, updates, f"{mode}_function", **self._function_options)

    def _optimizer_updates(self, loss: tf.Tensor) -> list[Any]:
        if not self._collected_trainable_weights:
            return []
        return list(self.optimizer.get_updates(params=self._collected_trainable_weights, loss=loss))

    def _make_train_function(self) -> Function:
        objective = self._compiled_objective()
        if self.train_function is None:
            with self._graph.as_default(), self._as_compiled(), tf.name_scope(None), tf.name_scope("training"):
                updates = self._optimizer_updates(objective.total_loss) + self._of_own_inputs(self.updates)
                self.train_function = self._step_function("train", updates)
        return self.train_function

    def _make_test_function(self) -> Function:
        self._compiled_objective()
        if self.test_function is None:
            with self._graph.as_default():
                self.test_function = self._step_function("test", self._of_own_inputs(self.state_updates))
        return self.test_function

    def _make_predict_function(self) -> Function:
        if self.predict_function is None:
            updates = self._of_own_inputs(self.state_updates)
            options = {name: value for name, value in self._function_options.items() if name != "fetches"}
            with self._graph.as_default():  # An output may only stand for a tensor, as a distribution does.
                outputs = [y if isinstance(y, Composite) else tf.convert_to_tensor(y) for y in self.outputs]
            self.predict_function = Function(self._feed_inputs, outputs, updates, "predict_function", **options)
        return self.predict_function

    def _run_batch(self, mode: str, batch: Batch) -> list[Any]:
        if mode == "predict":
            return self._make_predict_function()(batch.inputs)
        weight_ranks = tuple(None if weights is None else weights.ndim for weights in batch.weights)
        self._use_objective(tuple(len(arrays.shape_of(target)) for target in batch.targets), weight_ranks)
        values = [*batch.inputs, *batch.targets, *(weights for weights in batch.weights if weights is not None)]
        if mode == "test":
            return self._make_test_function()(values)
        return self._make_train_function()([*values, True])


def _fits(array: Any, tensor: Any) -> bool:
    return tensor.shape[1:].is_compatible_with(arrays.shape_of(array)[1:])


def _widened(array: Any, tensor: Any) -> tf.TensorSpec:
    sizes = [size if size == given else None for size, given in zip(tensor.shape.as_list(), arrays.shape_of(array))]
    return tf.TensorSpec(sizes, tensor.dtype)


def _input_like(value: Any, name: str) -> Any:
    """A placeholder for batches like this array, tensor or spec. Floats are cast to `floatx`."""
    if tf.is_tensor(value) or isinstance(value, tf.TensorSpec):
        is_sparse, dtype = isinstance(value, tf.SparseTensor), value.dtype.base_dtype
        sizes = None if value.shape.ndims is None else value.shape.as_list()[1:] or [1]
    else:
        value = arrays.as_array(value)
        is_sparse = isinstance(value, tf.SparseTensorValue)
        kind = (value.values if is_sparse else value).dtype
        dtype = tf.string if kind.kind in "OSU" else tf.as_dtype(kind)
        sizes = [None if is_sparse else size for size in arrays.shape_of(value)[1:]]
    dtype = settings.floatx() if dtype.is_floating else dtype
    if sizes is None:
        return Input(tensor=tf.placeholder(dtype, name=name), name=name)
    return Input(sizes, name=name, dtype=dtype, sparse=is_sparse)


def _inputs_like(data: Any) -> Any:
    numbers = itertools.count(1)

    def like(value: Any, key: Any = None) -> Any:
        if arrays.is_single_array(value):
            is_name = isinstance(key, str) and key.isidentifier() and key.isascii() and key[0] != "_"
            return _input_like(value, key if is_name else f"input_{next(numbers)}")
        if isinstance(value, Mapping):
            return {key: like(value[key], key) for key in sorted(value)}
        return type(value)(map(like, value)) if type(value) in (list, tuple) else list(map(like, value))

    made = like(data)
    return made[0] if isinstance(made, (list, tuple)) and len(made) == 1 else made
