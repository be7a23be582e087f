"""Helpers: what a decoder samples from its output, and what it reads next."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from typing_extensions import override

from eddyflow.api.array.arrays import concat, fill, identity
from eddyflow.api.control_flow.tensor_array import TensorArray
from eddyflow.api.distributions.discrete import Bernoulli, Categorical
from eddyflow.api.nn.embeddings import embedding_lookup
from eddyflow.api.numerical.math import equal, maximum
from eddyflow.api.numerical.random import multinomial, random_uniform
from eddyflow.api.numerical.reductions import argmax, reduce_all
from eddyflow.api.rnn.drivers import blanked_rows, transpose_batch_time
from eddyflow.graph import DType, Tensor, TensorShape, dtypes, name_scope, nest
from eddyflow.ops import cast, convert, ones_like, raw, shape_of


class Helper:
    """Subclasses also provide `batch_size`, `sample_ids_shape` and `sample_ids_dtype`."""

    def initialize(self, name: str | None = None) -> tuple[Any, Any]:
        """Which rows are finished before the start, and the first inputs."""
        raise NotImplementedError

    def sample(self, time: Any, outputs: Any, state: Any, name: str | None = None) -> Any:
        raise NotImplementedError

    def next_inputs(self, time: Any, outputs: Any, state: Any, sample_ids: Any, name: str | None = None) -> Any:
        """Which rows are finished, the next inputs, and the next state."""
        raise NotImplementedError


class _Sampler(Helper):
    """Samples one class for each row, unless a subclass sets another shape and type."""

    _batch_size: Any = None
    _sample_ids_shape: Any = TensorShape([])
    _sample_ids_dtype = dtypes.int32

    @property
    def batch_size(self) -> Any:
        if self._batch_size is None:
            raise ValueError("batch_size accessed before initialize was called")
        return self._batch_size

    @property
    def sample_ids_shape(self) -> TensorShape:
        return TensorShape(self._sample_ids_shape)

    @property
    def sample_ids_dtype(self) -> DType:
        return self._sample_ids_dtype

    @override
    def sample(self, time: Any, outputs: Any, state: Any = None, name: str | None = None) -> Any:
        return argmax(outputs, -1, output_type=dtypes.int32)


def as_lookup(embedding: Any) -> Callable[[Any], Any]:
    return embedding if callable(embedding) else partial(embedding_lookup, embedding)


def as_tensor_array(steps: Tensor) -> TensorArray:
    return TensorArray(steps.dtype, shape_of(steps)[0], element_shape=steps.shape[1:]).unstack(steps)


def _drawn_class(logits: Any, seed: int | None) -> Tensor:
    return multinomial(logits, 1, seed, output_dtype=dtypes.int32)[:, 0]


class CustomHelper(_Sampler):
    """A decoding helper made of three functions: to start, to sample and to give the next input."""

    def __init__(
        self,
        initialize_fn: Any,
        sample_fn: Any,
        next_inputs_fn: Any,
        sample_ids_shape: Any = None,
        sample_ids_dtype: Any = None,
    ) -> None:
        self._initialize_fn, self._sample_fn, self._next_inputs_fn = initialize_fn, sample_fn, next_inputs_fn
        self._sample_ids_shape, self._sample_ids_dtype = sample_ids_shape or [], sample_ids_dtype or dtypes.int32

    @override
    def initialize(self, name: str | None = None) -> tuple[Any, Any]:
        finished, inputs = self._initialize_fn()
        self._batch_size = raw.Size(finished)
        return finished, inputs

    @override
    def sample(self, time: Any, outputs: Any, state: Any = None, name: str | None = None) -> Any:
        return self._sample_fn(time=time, outputs=outputs, state=state)

    @override
    def next_inputs(self, time: Any, outputs: Any, state: Any, sample_ids: Any, name: str | None = None) -> Any:
        return self._next_inputs_fn(time=time, outputs=outputs, state=state, sample_ids=sample_ids)


class TrainingHelper(_Sampler):
    """Reads the given inputs, whatever the decoder gives."""

    def __init__(self, inputs: Any, sequence_length: Any, time_major: bool = False, name: str | None = None) -> None:
        with name_scope(name, "TrainingHelper", [nest.flatten(inputs), sequence_length]):
            self.inputs = self._inputs = inputs
            self._steps = nest.map_structure(identity if time_major else transpose_batch_time, inputs)
            self.sequence_length = self._sequence_length = convert(sequence_length, name="sequence_length")
            if self._sequence_length.rank not in (None, 1):
                raise ValueError(f"sequence_length must be a vector, not of shape {self.sequence_length.shape}")
            self._batch_size = raw.Size(self._sequence_length)

    def _read(self, steps: Any, time: Any) -> tuple[Tensor, Any]:
        """Which rows have ended by `time`, and that step. Once all have, there may be no such step: it is zeros."""
        finished = self._sequence_length <= cast(time, self._sequence_length.dtype)
        done = reduce_all(finished)
        time = raw.Select(done, 0, time)
        return finished, blanked_rows(done, nest.map_structure(lambda x: raw.ReadRow(x, time), steps))

    @override
    def initialize(self, name: str | None = None) -> tuple[Any, Any]:
        return self._read(self._steps, 0)

    @override
    def next_inputs(self, time: Any, outputs: Any, state: Any, sample_ids: Any = None, name: str | None = None) -> Any:
        return *self._read(self._steps, time + 1), state


class _Scheduled(TrainingHelper):
    """Feeds some rows the decoder's own result in place of the given input (Bengio et al., 2015)."""

    def _set_probability(self, probability: Any) -> None:
        self._sampling_probability = convert(probability, name="sampling_probability")
        if self._sampling_probability.rank not in (None, 0, 1):
            raise ValueError(f"`sampling_probability` needs rank 0 or 1, and is {self._sampling_probability}")

    def _chosen_rows(self, seed: int | None) -> Tensor:
        probability = self._sampling_probability
        return random_uniform([self.batch_size], dtype=probability.dtype.base_dtype, seed=seed) < probability


def _with_rows(inputs: Tensor, chosen: Tensor, function: Callable[[Any], Tensor], sources: Any) -> Tensor:
    """`inputs`, with its `chosen` rows replaced by `function` of those rows of `sources`."""
    places = cast(raw.Where(chosen), dtypes.int32)
    return raw.Select(chosen, raw.ScatterNd(places, function(raw.GatherNd(sources, places)), shape_of(inputs)), inputs)


class ScheduledEmbeddingTrainingHelper(_Scheduled):
    """The sample is -1 for a row that reads the given input."""

    def __init__(
        self,
        inputs: Any,
        sequence_length: Any,
        embedding: Any,
        sampling_probability: Any,
        time_major: bool = False,
        seed: int | None = None,
        scheduling_seed: int | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(inputs, sequence_length, time_major, name)
        self._set_probability(sampling_probability)
        self._embedding_fn, self._seed, self._scheduling_seed = as_lookup(embedding), seed, scheduling_seed

    @override
    def sample(self, time: Any, outputs: Any, state: Any = None, name: str | None = None) -> Any:
        chosen, drawn = self._chosen_rows(self._scheduling_seed), _drawn_class(outputs, self._seed)
        return raw.Select(chosen, drawn, -ones_like(drawn))

    @override
    def next_inputs(self, time: Any, outputs: Any, state: Any, sample_ids: Any = None, name: str | None = None) -> Any:
        finished, given, state = super().next_inputs(time, outputs, state)
        return finished, raw.Select(sample_ids > -1, self._embedding_fn(maximum(sample_ids, 0)), given), state


class ScheduledOutputTrainingHelper(_Scheduled):
    """The sample is 1 for a row that reads its own output, and 0 otherwise."""

    def __init__(
        self,
        inputs: Any,
        sequence_length: Any,
        sampling_probability: Any,
        time_major: bool = False,
        seed: int | None = None,
        next_inputs_fn: Any = None,
        auxiliary_inputs: Any = None,
        name: str | None = None,
    ) -> None:
        self._own_width = convert(inputs).shape.dimension(-1).value
        self._has_extras = auxiliary_inputs is not None
        super().__init__(
            concat([inputs, auxiliary_inputs], -1) if self._has_extras else inputs, sequence_length, time_major, name
        )
        self._set_probability(sampling_probability)
        self._seed, self._next_inputs_fn = seed, next_inputs_fn

    @override
    def sample(self, time: Any, outputs: Any, state: Any = None, name: str | None = None) -> Any:
        return cast(self._chosen_rows(self._seed), dtypes.int32)

    @override
    def next_inputs(self, time: Any, outputs: Any, state: Any, sample_ids: Any = None, name: str | None = None) -> Any:
        finished, given, state = super().next_inputs(time, outputs, state)
        own, chosen = given[..., : self._own_width], cast(sample_ids, dtypes.bool)
        own = (
            raw.Select(chosen, outputs, own)
            if self._next_inputs_fn is None
            else _with_rows(own, chosen, self._next_inputs_fn, outputs)
        )
        return finished, concat([own, given[..., self._own_width :]], -1) if self._has_extras else own, state


def checked_tokens(start_tokens: Any, end_token: Any) -> tuple[Tensor, Tensor]:
    start, end = convert(start_tokens, dtypes.int32, "start_tokens"), convert(end_token, dtypes.int32, "end_token")
    if start.rank != 1 or end.rank != 0:
        raise ValueError("start_tokens must be a vector, and end_token a scalar")
    return start, end


class GreedyEmbeddingHelper(_Sampler):
    """Reads the embedding of the likeliest class."""

    def __init__(self, embedding: Any, start_tokens: Any, end_token: Any) -> None:
        self._start_tokens, self._end_token = checked_tokens(start_tokens, end_token)
        self._embedding_fn, self._batch_size = as_lookup(embedding), raw.Size(self._start_tokens)
        self._start_inputs = self._embedding_fn(self._start_tokens)

    @override
    def initialize(self, name: str | None = None) -> tuple[Any, Any]:
        return fill([self._batch_size], False), self._start_inputs

    @override
    def next_inputs(self, time: Any, outputs: Any, state: Any, sample_ids: Any, name: str | None = None) -> Any:
        finished = equal(sample_ids, self._end_token)
        # The end token need not have an embedding, if every row gives it at once.
        return finished, self._embedding_fn(raw.Select(reduce_all(finished), self._start_tokens, sample_ids)), state


class SampleEmbeddingHelper(GreedyEmbeddingHelper):
    """A decoding helper that draws each id from the softmax of the output, and feeds back its embedding."""

    def __init__(
        self,
        embedding: Any,
        start_tokens: Any,
        end_token: Any,
        softmax_temperature: Any = None,
        seed: int | None = None,
    ) -> None:
        super().__init__(embedding, start_tokens, end_token)
        self._softmax_temperature, self._seed = softmax_temperature, seed

    @override
    def sample(self, time: Any, outputs: Any, state: Any = None, name: str | None = None) -> Any:
        return _drawn_class(
            outputs if self._softmax_temperature is None else outputs / self._softmax_temperature, self._seed
        )


class InferenceHelper(_Sampler):
    """A decoding helper that samples with `sample_fn`, feeds the sample back and stops by `end_fn`."""

    def __init__(
        self,
        sample_fn: Any,
        sample_shape: Any,
        sample_dtype: Any,
        start_inputs: Any,
        end_fn: Any,
        next_inputs_fn: Any = None,
    ) -> None:
        self._sample_fn, self._end_fn, self._next_inputs_fn = sample_fn, end_fn, next_inputs_fn or convert
        self._sample_ids_shape, self._sample_ids_dtype = sample_shape, sample_dtype
        self._start_inputs = convert(start_inputs, name="start_inputs")
        self._batch_size = shape_of(self._start_inputs)[0]

    @override
    def initialize(self, name: str | None = None) -> tuple[Any, Any]:
        return fill([self._batch_size], False), self._start_inputs

    @override
    def sample(self, time: Any, outputs: Any, state: Any = None, name: str | None = None) -> Any:
        return self._sample_fn(outputs)

    @override
    def next_inputs(self, time: Any, outputs: Any, state: Any, sample_ids: Any, name: str | None = None) -> Any:
        return self._end_fn(sample_ids), self._next_inputs_fn(sample_ids), state


def categorical_sample(
    logits: Any, dtype: Any = dtypes.int32, sample_shape: Any = (), seed: int | None = None
) -> Tensor:
    """A class drawn for each vector of `logits` along their last axis, `sample_shape` times over."""
    return Categorical(logits, dtype=dtype).sample(sample_shape, seed)


def bernoulli_sample(
    probs: Any = None, logits: Any = None, dtype: Any = dtypes.int32, sample_shape: Any = (), seed: int | None = None
) -> Tensor:
    """A one with each probability and else a zero, `sample_shape` times over."""
    return Bernoulli(logits, probs, dtype).sample(sample_shape, seed)
