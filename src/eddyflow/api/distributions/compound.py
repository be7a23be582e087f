"""Distributions that are made of others."""

from __future__ import annotations

from collections.abc import Callable
from functools import reduce
from typing import Any

from typing_extensions import override

from eddyflow.api.distributions import bijectors
from eddyflow.api.distributions.base import NOT_REPARAMETERIZED, Distribution, RegisterKL, joined, salted
from eddyflow.api.distributions.discrete import Categorical
from eddyflow.api.nn.activations import log_softmax
from eddyflow.api.numerical.reductions import reduce_logsumexp
from eddyflow.graph import Tensor, TensorShape, dtypes, static_dims, static_value
from eddyflow.ops import cast, convert, raw


def _event_rank(distribution: Distribution) -> int:
    if distribution.event_shape.rank is None:
        raise ValueError(f"The rank of the events of {distribution.name} must be static")
    return distribution.event_shape.rank


def _sum_last(x: Tensor, count: int) -> Tensor:
    return raw.Sum(x, list(range(-count, 0))) if count else x


class _Wrapper(Distribution):
    def _wrap(self, distribution: Distribution, validate_args: bool, name: str) -> None:
        self.distribution = distribution
        super().__init__(
            distribution.dtype,
            distribution.reparameterization_type,
            validate_args,
            distribution.allow_nan_stats,
            None,
            distribution._graph_parents,
            name,
        )


class Independent(_Wrapper):
    """Treats the last batch axes of a distribution as part of the event."""

    def __init__(
        self,
        distribution: Distribution,
        reinterpreted_batch_ndims: Any = None,
        validate_args: bool = False,
        name: str | None = None,
    ) -> None:
        self._wrap(distribution, validate_args, name or f"Independent{distribution.name}")
        rank = distribution.batch_shape.rank
        if reinterpreted_batch_ndims is None and rank is not None:
            reinterpreted_batch_ndims = max(rank - 1, 0)
        count = static_value(convert(reinterpreted_batch_ndims))
        if count is None or count < 0 or (rank is not None and count > rank):
            raise ValueError(f"reinterpreted_batch_ndims must be a constant from 0 to {rank}, but is {count}")
        self.reinterpreted_batch_ndims = int(count)
        self._kept, self._moved = slice(-int(count) or None), slice(-int(count), None if count else 0)

    def _batch_shape(self) -> Any:
        return self.distribution.batch_shape[self._kept]

    def _batch_shape_tensor(self) -> Tensor:
        return self.distribution.batch_shape_tensor()[self._kept]

    def _event_shape(self) -> Any:
        moved = self.distribution.batch_shape[self._moved].with_rank(self.reinterpreted_batch_ndims)
        return moved + self.distribution.event_shape

    def _event_shape_tensor(self) -> Tensor:
        return joined(self.distribution.batch_shape_tensor()[self._moved], self.distribution.event_shape_tensor())

    def _sample_n(self, n: Tensor, seed: int | None = None) -> Tensor:
        return self.distribution.sample(n, seed)

    def _log_prob(self, x: Tensor) -> Tensor:
        return _sum_last(self.distribution.log_prob(x), self.reinterpreted_batch_ndims)

    def _entropy(self) -> Tensor:
        return _sum_last(self.distribution.entropy(), self.reinterpreted_batch_ndims)

    def _mean(self) -> Tensor:
        return self.distribution.mean()

    def _stddev(self) -> Tensor:
        return self.distribution.stddev()

    def _mode(self) -> Tensor:
        return self.distribution.mode()


@RegisterKL(Independent, Independent)
def _between_independents(p: Independent, q: Independent, name: str | None = None) -> Tensor:
    del name  # `kl_divergence` has opened a scope of that name.
    same_rank = p.reinterpreted_batch_ndims == q.reinterpreted_batch_ndims
    if not same_rank or not p.event_shape.is_compatible_with(q.event_shape):
        raise ValueError(f"The event shapes {p.event_shape} and {q.event_shape} do not match")
    return _sum_last(p.distribution.kl_divergence(q.distribution), p.reinterpreted_batch_ndims)


class TransformedDistribution(_Wrapper):
    """`bijector.forward(x)`. A batch or event shape may be given where that of x is scalar."""

    def __init__(
        self,
        distribution: Distribution,
        bijector: Any = None,
        batch_shape: Any = None,
        event_shape: Any = None,
        validate_args: bool = False,
        name: str | None = None,
    ) -> None:
        self.bijector = bijector or bijectors.Identity()
        self._wrap(distribution, validate_args, name or self.bijector.name + distribution.name)
        self._batch, self._event = (
            convert([] if shape is None else shape, dtypes.int32) for shape in (batch_shape, event_shape)
        )
        if not self._batch.shape.is_fully_defined() or not self._event.shape.is_fully_defined():
            raise ValueError("batch_shape and event_shape must have static lengths")
        self._added_batch, self._added_event = self._batch.dims[0], self._event.dims[0]
        if (self._added_batch and distribution.batch_shape.rank) or (self._added_event and _event_rank(distribution)):
            raise ValueError("Only a scalar batch or event shape can be overridden")

    def _batch_shape(self) -> Any:
        return static_dims(self._batch) + self.distribution.batch_shape

    def _batch_shape_tensor(self) -> Tensor:
        return joined(self._batch, self.distribution.batch_shape_tensor())

    def _event_shape(self) -> Any:
        return self.bijector.forward_event_shape(static_dims(self._event) + self.distribution.event_shape)

    def _event_shape_tensor(self) -> Tensor:
        return self.bijector.forward_event_shape_tensor(joined(self._event, self.distribution.event_shape_tensor()))

    def _turned(self, x: Tensor, to_end: bool) -> Tensor:
        """Moves the added event axes past the base's batch axes, which it expects to come last, or back."""
        batch = self.distribution.batch_shape.rank
        if not self._added_event or batch == 0:
            return x
        if batch is None or x.rank is None:
            raise ValueError("With event_shape, the ranks of the batch and of the values must be static")
        start, first = x.rank - batch - self._added_event, self._added_event if to_end else batch
        return raw.Transpose(x, [*range(start), *range(start + first, x.rank), *range(start, start + first)])

    def sample(self, sample_shape: Any = (), seed: int | None = None, name: str = "sample") -> Tensor:
        """The bijector comes last, so that it remembers what each sample was made from."""
        with self._name_scope(name):
            outer = raw.Reshape(convert(sample_shape, dtypes.int32), [-1])
            x = self.distribution.sample(joined(outer, self._batch, self._event), seed)
            return self.bijector.forward(self._turned(x, to_end=True))

    def _log_prob(self, y: Tensor) -> Tensor:
        x = self.bijector.inverse(y)
        if self._added_event and (rank := self.distribution.batch_shape.rank):
            zeros = raw.Fill(joined(self.distribution.batch_shape_tensor(), [1] * self._added_event), 0)
            parts = self.distribution.log_prob(self._turned(x + cast(zeros, x.dtype), to_end=False))
            base = raw.Sum(parts, list(range(-rank - self._added_event, -rank)))
        else:
            base = _sum_last(self.distribution.log_prob(x), self._added_event)
        return base + self.bijector.inverse_log_det_jacobian(y, _event_rank(self))

    def _scalar_base(self) -> Distribution:
        if self._added_event:
            raise NotImplementedError
        return self.distribution

    def _cdf(self, y: Tensor) -> Tensor:
        """As in TensorFlow 1, this and the next three take the bijector to be increasing."""
        return self._scalar_base().cdf(self.bijector.inverse(y))

    def _log_cdf(self, y: Tensor) -> Tensor:
        return self._scalar_base().log_cdf(self.bijector.inverse(y))

    def _survival_function(self, y: Tensor) -> Tensor:
        return self._scalar_base().survival_function(self.bijector.inverse(y))

    def _quantile(self, p: Tensor) -> Tensor:
        return self.bijector.forward(self._scalar_base().quantile(p))

    def _entropy(self) -> Tensor:
        if not self.bijector.is_constant_jacobian:
            raise NotImplementedError
        anywhere = raw.Fill(joined(self.batch_shape_tensor(), self.event_shape_tensor()), convert(0, self.dtype))
        entropy = self.distribution.entropy() * cast(raw.Prod(self._event, 0), self.dtype)
        entropy -= self.bijector.inverse_log_det_jacobian(anywhere, _event_rank(self))
        return raw.BroadcastTo(entropy, self.batch_shape_tensor())


class _Mixed(Distribution):
    """A class drawn from `_selector` picks a component. Components lie on the axis before the event's."""

    def _mix(
        self,
        selector: Categorical,
        example: Distribution,
        count: Any,
        validate_args: bool,
        allow_nan_stats: bool,
        name: str,
    ) -> None:
        if not isinstance(selector, Categorical):
            raise TypeError(f"The mixing distribution must be a Categorical, not {selector!r}")
        if not selector.logits.shape.dimension(-1).is_compatible_with(count):
            raise ValueError(f"There are {selector.logits.shape[-1]} classes but {count} components")
        self._selector, self._example, self._rank = selector, example, _event_rank(example)
        super().__init__(
            example.dtype, NOT_REPARAMETERIZED, validate_args, allow_nan_stats, None, selector._graph_parents, name
        )

    def _each(self, method: str, *value: Tensor, of_event: bool = True) -> Tensor:
        """The method's result for each component. `of_event` says whether it has the event's axes."""
        raise NotImplementedError

    def _samples(self, n: Tensor, seed: int | None) -> Tensor:
        raise NotImplementedError

    def _event_shape(self) -> Any:
        return self._example.event_shape

    def _event_shape_tensor(self) -> Tensor:
        return self._example.event_shape_tensor()

    def _averaged(self, values: Tensor, extra_rank: int = 0) -> Tensor:
        rank = self._rank + extra_rank
        return raw.Sum(self._selector.probs[(..., *[None] * rank)] * values, -1 - rank)

    def _sample_n(self, n: Tensor, seed: int | None = None) -> Tensor:
        batch = self.batch_shape_tensor()
        repeats = raw.Prod(batch, 0) // raw.Maximum(raw.Prod(self._selector.batch_shape_tensor(), 0), 1)
        classes = raw.Reshape(self._selector.sample(n * repeats, salted(seed, "classes")), joined([n], batch))
        chosen = raw.Equal(cast(classes, dtypes.int32)[..., None], raw.Range(0, self._selector.event_size, 1))
        return raw.Sum(raw.SelectV2(chosen[(..., *[None] * self._rank)], self._samples(n, seed), 0), -1 - self._rank)

    def _log_mixed(self, method: str, x: Tensor) -> Tensor:
        return reduce_logsumexp(self._each(method, x, of_event=False) + log_softmax(self._selector.logits), -1)

    def _log_prob(self, x: Tensor) -> Tensor:
        return self._log_mixed("log_prob", x)

    def _log_cdf(self, x: Tensor) -> Tensor:
        return self._log_mixed("log_cdf", x)

    def _mean(self) -> Tensor:
        return self._averaged(self._each("mean"))

    def _offsets(self) -> Tensor:
        return self._each("mean") - raw.ExpandDims(self._mean(), -1 - self._rank)

    def _variance(self) -> Tensor:
        return self._averaged(self._each("variance") + raw.Square(self._offsets()))


class MixtureSameFamily(_Mixed):
    """A mixture whose components lie along the last batch axis of one distribution."""

    def __init__(
        self,
        mixture_distribution: Categorical,
        components_distribution: Distribution,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        name: str = "MixtureSameFamily",
    ) -> None:
        self.mixture_distribution, self.components_distribution = mixture_distribution, components_distribution
        count = components_distribution.batch_shape.with_rank_at_least(1)[-1]
        self._mix(mixture_distribution, components_distribution, count, validate_args, allow_nan_stats, name)
        if mixture_distribution.batch_shape.rank:
            mixture_distribution.batch_shape.assert_is_compatible_with(self.batch_shape)

    def _batch_shape(self) -> Any:
        return self._example.batch_shape[:-1]

    def _batch_shape_tensor(self) -> Tensor:
        return self._example.batch_shape_tensor()[:-1]

    @override
    def _each(self, method: str, *value: Tensor, of_event: bool = True) -> Tensor:
        return getattr(self._example, method)(*(raw.ExpandDims(x, -1 - self._rank) for x in value))

    def _samples(self, n: Tensor, seed: int | None) -> Tensor:
        return self._example.sample(n, seed)

    def _covariance(self) -> Tensor:
        if self._rank != 1:
            raise NotImplementedError
        offsets = self._offsets()
        return self._averaged(self._example.covariance() + offsets[..., None] * offsets[..., None, :], 1)


class Mixture(_Mixed):
    """A draw from one of the distributions `components`, chosen by the Categorical `cat`."""

    def __init__(
        self,
        cat: Categorical,
        components: Any,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        use_static_graph: bool = False,
        name: str = "Mixture",
    ) -> None:
        del use_static_graph  # It picks one of two ways to draw the same distribution.
        if not isinstance(components, (list, tuple)) or not all(isinstance(c, Distribution) for c in components):
            raise TypeError(f"components must be a list of distributions, not {components!r}")
        if not components:
            raise ValueError("components must not be empty")
        self.cat, self.components, self.num_components = cat, list(components), len(components)
        self._mix(cat, components[0], len(components), validate_args, allow_nan_stats, name)
        reduce(TensorShape.merge_with, (each.event_shape for each in components))
        self._static_batch = reduce(TensorShape.merge_with, (each.batch_shape for each in [cat, *components]))

    def _batch_shape(self) -> Any:
        return self._static_batch

    def _batch_shape_tensor(self) -> Tensor:
        return self.cat.batch_shape_tensor()

    def _stacked(self, result: Callable[[Distribution], Tensor], rank: int) -> Tensor:
        return raw.Pack([result(each) for each in self.components], axis=-1 - rank)

    def _each(self, method: str, *value: Tensor, of_event: bool = True) -> Tensor:
        return self._stacked(lambda each: getattr(each, method)(*value), self._rank if of_event else 0)

    def _samples(self, n: Tensor, seed: int | None) -> Tensor:
        seeds = (salted(seed, f"mixture{i}") for i in range(self.num_components))
        return self._stacked(lambda each: each.sample(n, next(seeds)), self._rank)

    def entropy_lower_bound(self, name: str = "entropy_lower_bound") -> Tensor:
        with self._name_scope(name):
            return raw.Sum(self.cat.probs * self._each("entropy", of_event=False), -1)
