"""`Metric`, and the sums and means that most metrics are."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

import eddyflow.v1 as tf
from eddyflow.graph import nest
from eddyflow.keras.backend.sessions import batch_set_value, get_session, get_value
from eddyflow.keras.backend.settings import floatx
from eddyflow.keras.engine.layer import Layer
from eddyflow.keras.reduction import aligned, weighted
from eddyflow.keras.serialization import Config


def _recording(update_state: Callable[..., Any]) -> Callable[..., Any]:
    """Lets `update_state` list its op among the metric's `updates`, and return one even if it only made assignments."""

    @functools.wraps(update_state)
    def recorded(self: Metric, *args: Any, **kwargs: Any) -> Any:
        if self._is_updating:  # A subclass is calling its base's.
            return update_state(self, *args, **kwargs)
        graph = tf.get_default_graph()
        version, self._is_updating = graph.version, True
        try:
            update = update_state(self, *args, **kwargs)
        finally:
            self._is_updating = False
        if update is None:
            made = graph.operations_since(version)
            update = tf.group([op for op in made if op.definition.spec.refs])
        self.add_update(nest.flatten(update))
        return update

    return recorded


class Metric(Layer):
    """Subclasses make variables with `add_weight`, and define `update_state` and `result`.

    Calling the metric does both. The variables are in no collection, so a Saver leaves them out.
    """

    stateful = built = True
    _is_updating = False

    def __init_subclass__(cls) -> None:
        if "update_state" in vars(cls):
            cls.update_state = _recording(vars(cls)["update_state"])  # type: ignore[method-assign]

    def __init__(self, name: str | None = None, dtype: Any = None, **kwargs: Any) -> None:
        super().__init__(name=name, dtype=dtype or floatx(), **kwargs)

    def add_weight(  # type: ignore[override]
        self,
        name: str,
        shape: Any = (),
        aggregation: Any = tf.VariableAggregation.SUM,
        synchronization: Any = tf.VariableSynchronization.ON_READ,
        initializer: Any = None,
        dtype: Any = None,
    ) -> Any:
        """Make one of the metric's totals, which by default starts at zero."""
        return super().add_weight(
            name,
            shape,
            dtype,
            initializer or "zeros",
            trainable=False,
            synchronization=synchronization,
            aggregation=aggregation,
            collections=[],
        )

    def update_state(self, *args: Any, **kwargs: Any) -> Any:
        """The op that adds a batch to the totals."""
        raise NotImplementedError(f"{type(self).__name__} must define `update_state`.")

    def result(self) -> Any:
        """The metric's value, from the totals."""
        raise NotImplementedError(f"{type(self).__name__} must define `result`.")

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        with tf.control_dependencies(nest.flatten(self.update_state(*args, **kwargs))):
            result = tf.identity(self.result())
        result._metric_obj = self
        return result

    def reset_states(self) -> None:
        """Zero the totals."""
        batch_set_value([(weight, np.zeros(weight.shape.as_list())) for weight in self.weights])

    def get_config(self) -> Config:
        return {"name": self.name, "dtype": self.dtype}


def clone_metric(metric: Any) -> Any:
    """A metric object with totals of its own. A name or a function stays as it is."""
    return type(metric).from_config(metric.get_config()) if isinstance(metric, Metric) else metric


def weights_like(values: tf.Tensor, sample_weight: Any) -> tf.Tensor:
    """The weight of each of `values`."""
    return tf.ones_like(values) if sample_weight is None else weighted(tf.ones_like(values), sample_weight)


class Sum(Metric):
    """The weighted sum of values."""

    def __init__(self, name: str | None = "sum", dtype: Any = None) -> None:
        super().__init__(name, dtype)
        self.total = self.add_weight("total")

    def update_state(self, values: Any, sample_weight: Any = None) -> Any:
        values = tf.cast(values, self.dtype)
        return self.total.assign_add(tf.reduce_sum(values * weights_like(values, sample_weight)))

    def result(self) -> tf.Tensor:
        return tf.identity(self.total)


class Mean(Metric):
    """The weighted mean of values."""

    def __init__(self, name: str | None = "mean", dtype: Any = None) -> None:
        super().__init__(name, dtype)
        self.total, self.count = self.add_weight("total"), self.add_weight("count")

    def update_state(self, values: Any, sample_weight: Any = None) -> Any:
        values = tf.convert_to_tensor(tf.cast(values, self.dtype))
        if sample_weight is not None:
            sample_weight = tf.convert_to_tensor(sample_weight)
            # Values with more axes than their weights count once for each weight.
            rank, weight_rank = values.shape.ndims, sample_weight.shape.ndims
            if weight_rank and rank and rank > weight_rank + 1:
                values = tf.reduce_mean(values, list(range(weight_rank, rank)))
        weights = weights_like(values, sample_weight)
        with tf.control_dependencies([self.total.assign_add(tf.reduce_sum(values * weights))]):
            return self.count.assign_add(tf.reduce_sum(weights))

    def result(self) -> tf.Tensor:
        return tf.div_no_nan(self.total, self.count)


class MeanMetricWrapper(Mean):
    """The mean of `fn(y_true, y_pred, **kwargs)`."""

    def __init__(self, fn: Any, name: str | None = None, dtype: Any = None, **kwargs: Any) -> None:
        super().__init__(name, dtype)
        self._fn = tf.keras.metrics.get(fn)
        self._fn_kwargs = kwargs

    def update_state(self, y_true: Any, y_pred: Any, sample_weight: Any = None) -> Any:  # type: ignore[override]
        y_true, y_pred = aligned(tf.cast(y_true, self.dtype), tf.cast(y_pred, self.dtype))
        return super().update_state(self._fn(y_true, y_pred, **self._fn_kwargs), sample_weight)

    def get_config(self) -> Config:
        own = {"fn": self._fn} if type(self) is MeanMetricWrapper else {}
        return {**super().get_config(), **own, **{name: get_value(value) for name, value in self._fn_kwargs.items()}}


class MeanTensor(Metric):
    """The weighted mean of tensors of one shape, element by element."""

    def __init__(self, name: str | None = "mean_tensor", dtype: Any = None) -> None:
        super().__init__(name, dtype)
        self.total: Any = None
        self.count: Any = None

    def update_state(self, values: Any, sample_weight: Any = None) -> Any:
        values = tf.convert_to_tensor(tf.cast(values, self.dtype))
        if self.total is None:
            self.total, self.count = self.add_weight("total", values.shape), self.add_weight("count", values.shape)
            self._shape = values.shape
            get_session([values])  # The program has had no chance to initialise these two.
        if values.shape != self.total.shape:
            raise ValueError(
                f"The first call fixed this MeanTensor's shape as {self.total.shape}, so it cannot take values of "
                f"shape {values.shape}."
            )
        weights = weights_like(values, sample_weight)
        with tf.control_dependencies([self.total.assign_add(values * weights)]):
            return self.count.assign_add(weights)

    def result(self) -> tf.Tensor:
        if self.total is None:
            raise ValueError(
                "This MeanTensor has seen no values. Call it, or its `update_state`, before asking for the result."
            )
        return tf.div_no_nan(self.total, self.count)
