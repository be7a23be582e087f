"""The Distribution protocol, and divergences between distributions."""

from __future__ import annotations

import hashlib
import inspect
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import reduce
from typing import Any

from eddyflow.api.control_flow.checks import Assert, assert_positive, assert_same_float_dtype
from eddyflow.api.numerical.math import same_type
from eddyflow.api.numerical.reductions import reduce_all
from eddyflow.graph import Tensor, TensorShape, dtypes, name_scope, shapes, static_dims
from eddyflow.ops import convert, raw, shape_of


@dataclass(frozen=True, repr=False)
class ReparameterizationType:
    """Whether gradients pass from samples to the parameters."""

    rep_type: str

    def __repr__(self) -> str:
        return f"<Reparameterization Type: {self.rep_type}>"


FULLY_REPARAMETERIZED = ReparameterizationType("FULLY_REPARAMETERIZED")
NOT_REPARAMETERIZED = ReparameterizationType("NOT_REPARAMETERIZED")
# The families whose parameters each have the shape of a sample.
_ELEMENTWISE = {
    **dict.fromkeys(["Normal", "Laplace", "Logistic", "Cauchy"], ("loc", "scale")),
    **dict.fromkeys(["Gamma", "InverseGamma"], ("concentration", "rate")),
    "Bernoulli": ("logits",),
    "Beta": ("concentration1", "concentration0"),
    "Chi2": ("df",),
    "Exponential": ("rate",),
    "HalfNormal": ("scale",),
    "StudentT": ("df", "loc", "scale"),
    "Uniform": ("low", "high"),
}


def joined(*parts: Any) -> Tensor:
    """One shape from several."""
    return raw.ConcatV2([convert(part, dtypes.int32) for part in parts], 0)


def after(checks: Sequence[Any], x: Tensor) -> Tensor:
    with x.graph.control_dependencies(checks):
        return raw.Identity(x)


def checked(x: Tensor, condition: Tensor, problem: str) -> Tensor:
    """`x`, once every element of `condition` has been found true."""
    return after([Assert(reduce_all(condition), [problem, x])], x)


def salted(seed: int | None, salt: str) -> int | None:
    """The seed of a second, independent stream."""
    if seed is None:
        return None
    return int(hashlib.md5(f"{seed}{salt}".encode(), usedforsecurity=False).hexdigest()[:8], 16) & 0x7FFFFFFF


def _statistic(label: str, fallback: str = "", derive: Any = None) -> Callable[..., Tensor]:
    """A public method over the subclass's `_<label>`, or else `derive` of its `_<fallback>`."""

    def method(self: Distribution, name: str = label) -> Tensor:
        with self._name_scope(name):
            return self._evaluate(label, fallback, derive)

    return method


def _function(label: str, fallback: str = "", derive: Any = None) -> Callable[..., Tensor]:
    def method(self: Distribution, value: Any, name: str = label) -> Tensor:
        with self._name_scope(name):
            return self._evaluate(label, fallback, derive, convert(value, name="value", preferred_dtype=self.dtype))

    return method


class Distribution:
    """A batch of distributions. A subclass defines private methods, such as `_log_prob` and `_sample_n`."""

    _parameters: dict[str, Any]

    def __new__(cls, *args: Any, **kwargs: Any) -> Any:
        """Records the constructor's arguments, for `parameters` and `copy`."""
        self = super().__new__(cls)
        bound = inspect.signature(cls.__init__).bind_partial(self, *args, **kwargs)
        bound.apply_defaults()
        self._parameters = dict(list(bound.arguments.items())[1:])
        return self

    def __init__(
        self,
        dtype: Any,
        reparameterization_type: ReparameterizationType,
        validate_args: bool,
        allow_nan_stats: bool,
        parameters: Any = None,
        graph_parents: Any = None,
        name: str | None = None,
    ) -> None:
        self._dtype, self._reparameterization_type = dtype, reparameterization_type
        self._validate_args, self._allow_nan_stats = validate_args, allow_nan_stats
        self._graph_parents = list(graph_parents or [])
        if parameters is not None:
            self._parameters = {key: value for key, value in parameters.items() if key not in ("self", "__class__")}
        with name_scope(name, type(self).__name__, self._graph_parents) as scope:
            self._name = scope

    name = property(lambda self: self._name)
    dtype = property(lambda self: self._dtype)
    parameters = property(lambda self: dict(self._parameters))
    reparameterization_type = property(lambda self: self._reparameterization_type)
    validate_args = property(lambda self: self._validate_args)
    allow_nan_stats = property(lambda self: self._allow_nan_stats)
    batch_shape = property(lambda self: TensorShape(self._batch_shape()))
    event_shape = property(lambda self: TensorShape(self._event_shape()))

    log_prob, prob = _function("log_prob", "prob", raw.Log), _function("prob", "log_prob", raw.Exp)
    log_cdf, cdf = _function("log_cdf", "cdf", raw.Log), _function("cdf", "log_cdf", raw.Exp)
    survival_function = _function("survival_function", "cdf", lambda p: 1 - p)
    log_survival_function = _function("log_survival_function", "cdf", lambda p: raw.Log1p(-p))
    quantile = _function("quantile")
    entropy, mean, mode, covariance = map(_statistic, ["entropy", "mean", "mode", "covariance"])
    variance, stddev = _statistic("variance", "stddev", raw.Square), _statistic("stddev", "variance", raw.Sqrt)

    @contextmanager
    def _name_scope(self, name: str | None = None, values: Any = None) -> Iterator[str]:
        with name_scope(self.name, None, [*self._graph_parents, values]), name_scope(name) as scope:
            yield scope

    def _evaluate(self, label: str, fallback: str, derive: Any, *value: Tensor) -> Tensor:
        for private, finish in ((f"_{label}", convert), (f"_{fallback}", derive)):
            if hasattr(self, private):
                try:
                    return finish(getattr(self, private)(*value))
                except NotImplementedError:
                    continue
        if fallback == "cdf" and label != "log_cdf" and hasattr(self, "_log_cdf"):
            return derive(self.cdf(*value))
        raise NotImplementedError(f"{label} is not implemented: {type(self).__name__}")

    def _batch_shape(self) -> Any:
        return None

    def _event_shape(self) -> Any:
        return None

    def batch_shape_tensor(self, name: str = "batch_shape_tensor") -> Tensor:
        return self._shape_tensor(self.batch_shape, "batch_shape_tensor", name)

    def event_shape_tensor(self, name: str = "event_shape_tensor") -> Tensor:
        return self._shape_tensor(self.event_shape, "event_shape_tensor", name)

    def _shape_tensor(self, static: TensorShape, label: str, name: str) -> Tensor:
        with self._name_scope(name):
            return convert(static) if static.is_fully_defined() else self._evaluate(label, "", None)

    def is_scalar_batch(self, name: str = "is_scalar_batch") -> Tensor:
        return raw.Equal(raw.Size(self.batch_shape_tensor()), 0, name=name)

    def is_scalar_event(self, name: str = "is_scalar_event") -> Tensor:
        return raw.Equal(raw.Size(self.event_shape_tensor()), 0, name=name)

    def sample(self, sample_shape: Any = (), seed: int | None = None, name: str = "sample") -> Tensor:
        with self._name_scope(name):
            outer = raw.Reshape(convert(sample_shape, dtypes.int32, "sample_shape"), [-1])
            samples = self._sample_n(raw.Prod(outer, 0), seed)
            result = raw.Reshape(samples, joined(outer, shape_of(samples)[1:]))
            result.set_shape(TensorShape(static_dims(outer)) + self.batch_shape + self.event_shape)
            return result

    def _sample_n(self, n: Tensor, seed: int | None = None) -> Tensor:
        raise NotImplementedError(f"sample is not implemented: {type(self).__name__}")

    def kl_divergence(self, other: Distribution, name: str = "kl_divergence") -> Tensor:
        return kl_divergence(self, other, self.allow_nan_stats, name)

    def cross_entropy(self, other: Distribution, name: str = "cross_entropy") -> Tensor:
        with self._name_scope(name):
            return self.entropy() + self.kl_divergence(other)

    @classmethod
    def param_shapes(cls, sample_shape: Any, name: str = "DistributionParamShapes") -> dict[str, Tensor]:
        """The shape to give each parameter so that one sample has `sample_shape`."""
        with name_scope(name, None, [sample_shape]):
            return cls._param_shapes(sample_shape)

    @classmethod
    def _param_shapes(cls, sample_shape: Any) -> dict[str, Tensor]:
        names = next((_ELEMENTWISE[each.__name__] for each in cls.__mro__ if each.__name__ in _ELEMENTWISE), None)
        if names is None:
            raise NotImplementedError(f"param_shapes is not implemented: {cls.__name__}")
        return dict.fromkeys(names, convert(sample_shape, dtypes.int32))

    @classmethod
    def param_static_shapes(cls, sample_shape: Any) -> dict[str, TensorShape]:
        found = {name: TensorShape(static_dims(shape)) for name, shape in cls.param_shapes(sample_shape).items()}
        if not all(shape.is_fully_defined() for shape in found.values()):
            raise ValueError(f"sample_shape must be fully known while building, but is {sample_shape}")
        return found

    def copy(self, **override_parameters_kwargs: Any) -> Distribution:
        return type(self)(**{**self.parameters, **override_parameters_kwargs})

    def __repr__(self) -> str:
        return (
            f"<tf.distributions.{type(self).__name__} '{self.name}' batch_shape={self.batch_shape} "
            f"event_shape={self.event_shape} dtype={self.dtype.name}>"
        )


class Parametric(Distribution):
    """A distribution whose shapes follow from broadcasting its parameters."""

    _positive: tuple[str, ...] = ()  # The parameters that `validate_args` checks.
    _event_rank = 0
    _gradients = FULLY_REPARAMETERIZED

    def _start(
        self, validate_args: bool, allow_nan_stats: bool, name: str | None, event_dtype: Any = None, **parameters: Any
    ) -> list[Tensor]:
        """Initialise, and return the parameters as tensors of one floating type."""
        with name_scope(name, type(self).__name__, list(parameters.values())) as scope:
            tensors = same_type(**parameters)
            if validate_args:
                checks = [assert_positive(x) for label, x in zip(parameters, tensors) if label in self._positive]
                tensors = [after(checks, x) for x in tensors]
            dtype = assert_same_float_dtype(tensors)
        super().__init__(event_dtype or dtype, self._gradients, validate_args, allow_nan_stats, None, tensors, scope)
        self._full_shape()  # Parameters that do not broadcast are an error now.
        return tensors

    def _full_shape(self) -> TensorShape:
        return TensorShape(reduce(shapes.broadcast, (x.dims for x in self._graph_parents)))

    def _full_shape_tensor(self) -> Tensor:
        return reduce(raw.BroadcastArgs, map(shape_of, self._graph_parents))

    def _batch_shape(self) -> Any:
        return self._full_shape()[:-1] if self._event_rank else self._full_shape()

    def _batch_shape_tensor(self) -> Tensor:
        return self._full_shape_tensor()[:-1] if self._event_rank else self._full_shape_tensor()

    def _event_shape(self) -> Any:
        return [self._full_shape()[-1]] if self._event_rank else ()

    def _event_shape_tensor(self) -> Tensor:
        return self._full_shape_tensor()[-1:]

    def _draws(self, n: Tensor) -> Tensor:
        """The shape of `n` samples."""
        return joined([n], self._full_shape_tensor())

    def _spread(self, x: Tensor) -> Tensor:
        """`x` broadcast against all the parameters."""
        result = raw.BroadcastTo(x, self._full_shape_tensor())
        result.set_shape(self._full_shape())
        return result

    def _defined_where(self, condition: Tensor, value: Tensor, statistic: str) -> Tensor:
        if self.allow_nan_stats:
            return raw.SelectV2(condition, value, float("nan"))
        return after([Assert(reduce_all(condition), [f"The {statistic} is not defined for these parameters"])], value)

    def _supported(self, x: Tensor, test: Callable[[Tensor], Tensor]) -> Tensor:
        """`x`, which must pass `test` if arguments are validated."""
        if not self.validate_args:
            return x
        return checked(x, test(x), f"A value lies outside the support of {self.name}")


_DIVERGENCES: dict[tuple[type, type], Callable[..., Tensor]] = {}


class RegisterKL:
    """Decorates a function `(a, b, name)` that gives the divergence between two classes of distribution."""

    def __init__(self, dist_cls_a: type, dist_cls_b: type) -> None:
        self._key = (dist_cls_a, dist_cls_b)

    def __call__(self, kl_fn: Callable[..., Tensor]) -> Callable[..., Tensor]:
        if not callable(kl_fn):
            raise TypeError(f"kl_fn must be callable, not {kl_fn!r}")
        if self._key in _DIVERGENCES:
            raise ValueError(f"KL({self._key[0].__name__} || {self._key[1].__name__}) has already been registered")
        _DIVERGENCES[self._key] = kl_fn
        return kl_fn


def registered_kl(type_a: type, type_b: type) -> Callable[..., Tensor] | None:
    """The registered function whose classes are nearest to these two."""
    first, second = type_a.__mro__, type_b.__mro__
    matches = [(a, b) for a, b in _DIVERGENCES if a in first and b in second]
    if not matches:
        return None
    return _DIVERGENCES[
        min(matches, key=lambda pair: (first.index(pair[0]) + second.index(pair[1]), first.index(pair[0])))
    ]


def kl_divergence(
    distribution_a: Distribution, distribution_b: Distribution, allow_nan_stats: bool = True, name: str | None = None
) -> Tensor:
    """By the registered function whose classes are nearest to those of the two distributions."""
    first, second = type(distribution_a), type(distribution_b)
    if (divergence := registered_kl(first, second)) is None:
        raise NotImplementedError(f"No KL divergence is registered for {first.__name__} and {second.__name__}")
    with name_scope(name, "KullbackLeibler", distribution_a._graph_parents):
        result = divergence(distribution_a, distribution_b, name=name)
        if allow_nan_stats:
            return result
        return after([Assert(reduce_all(~raw.IsNan(result)), ["The KL divergence is NaN"])], result)


def cross_entropy(
    ref: Distribution, other: Distribution, allow_nan_stats: bool = True, name: str | None = None
) -> Tensor:
    with name_scope(name, "cross_entropy", ref._graph_parents):
        return ref.entropy() + kl_divergence(ref, other, allow_nan_stats)
