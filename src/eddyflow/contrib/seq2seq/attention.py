"""Attention mechanisms: each maps a query to a weight for every step of a memory."""

from __future__ import annotations

from typing import Any

import numpy as np

from eddyflow.api.array.arrays import sequence_mask, squeeze, transpose, zeros
from eddyflow.api.array.gathering import one_hot
from eddyflow.api.control_flow.loops import counted_loop
from eddyflow.api.layers.core import Dense
from eddyflow.api.linear_algebra.matmul import matmul
from eddyflow.api.nn.activations import softmax
from eddyflow.api.nn.arguments import sizes_of
from eddyflow.api.numerical.clipping import clip_by_value
from eddyflow.api.numerical.math import sigmoid, square, tanh
from eddyflow.api.numerical.random import random_normal
from eddyflow.api.numerical.reductions import argmax, cumprod, cumsum, reduce_sum
from eddyflow.api.rnn.base import zero_state_tensors
from eddyflow.api.state.initializers import Constant as constant_initializer
from eddyflow.api.state.initializers import Ones as ones_initializer
from eddyflow.api.state.initializers import Zeros as zeros_initializer
from eddyflow.api.state.variable_scope import get_variable, variable_scope
from eddyflow.graph import Tensor, dtypes, name_scope
from eddyflow.ops import cast, convert, raw, shape_of, zeros_like


class AttentionMechanism:
    """The base of objects that turn a query into weights over a memory."""

    @property
    def alignments_size(self) -> Any:
        raise NotImplementedError

    @property
    def state_size(self) -> Any:
        raise NotImplementedError


class BaseAttentionMechanism(AttentionMechanism):
    """Holds the memory, zeroed past each row's length, and its keys. `probability_fn` takes scores and the state."""

    def __init__(
        self,
        query_layer: Any,
        memory: Any,
        probability_fn: Any,
        memory_sequence_length: Any = None,
        memory_layer: Any = None,
        check_inner_dims_defined: bool = True,
        score_mask_value: Any = None,
        custom_key_value_fn: Any = None,
        name: str | None = None,
    ) -> None:
        if not callable(probability_fn):
            raise TypeError(f"probability_fn must be callable, saw type: {type(probability_fn).__name__}")
        self._query_layer, self._memory_layer, self._name = query_layer, memory_layer, name
        with name_scope(name, "BaseAttentionMechanismInit", [memory]):
            values = convert(memory, name="memory")
            if check_inner_dims_defined and not values.shape[2:].is_fully_defined():
                raise ValueError(f"Expected memory to have fully defined inner dims, but saw shape: {values.shape}")
            self.dtype, mask = values.dtype.base_dtype, None
            if memory_sequence_length is not None:
                mask = sequence_mask(memory_sequence_length, shape_of(values)[1])
                values = values * cast(mask, self.dtype)[(..., *[None] * (values.rank - 2))]
            self._keys, self._values = memory_layer(values) if memory_layer else values, values
            if custom_key_value_fn is not None:
                self._keys, self._values = custom_key_value_fn(self._keys, self._values)
            self._batch_size, self._alignments_size = sizes_of(self._keys)[:2]
        hidden = -np.inf if score_mask_value is None else score_mask_value
        self._probability_fn = lambda score, state: probability_fn(
            score if mask is None else raw.Select(mask, score, zeros_like(score) + hidden), state
        )

    memory_layer = property(lambda self: self._memory_layer)
    query_layer = property(lambda self: self._query_layer)
    values = property(lambda self: self._values)
    keys = property(lambda self: self._keys)
    batch_size = property(lambda self: self._batch_size)
    alignments_size = state_size = property(lambda self: self._alignments_size)

    def initial_alignments(self, batch_size: Any, dtype: Any) -> Tensor:
        return zero_state_tensors(self.alignments_size, batch_size, dtype)

    def initial_state(self, batch_size: Any, dtype: Any) -> Tensor:
        return self.initial_alignments(batch_size, dtype)


def luong_score(query: Tensor, keys: Tensor, scale: Any) -> Tensor:
    """Dot products. `scale` is a factor, or None."""
    if query.shape[-1] != keys.shape[-1]:
        raise ValueError(
            f"The query ({query.shape}) and the keys ({keys.shape}) must have the same depth. "
            "Perhaps num_units should be the query's depth?"
        )
    score = squeeze(matmul(keys, query[:, :, None]), [2])
    return score if scale is None else scale * score


def bahdanau_score(
    processed_query: Tensor, keys: Tensor, attention_v: Any, attention_g: Any = None, attention_b: Any = None
) -> Tensor:
    """Additive scores, with weight normalization if `attention_g` and `attention_b` are given."""
    hidden = keys + processed_query[:, None]
    if attention_g is not None and attention_b is not None:
        attention_v = attention_g * attention_v * raw.Rsqrt(reduce_sum(square(attention_v)))
        hidden += attention_b
    return reduce_sum(attention_v * tanh(hidden), 2)


class _Scored(BaseAttentionMechanism):
    """A mechanism with its own projections, and variables in the scope `_scope_name`."""

    _scope_name: str
    _projects_query: bool
    _score_bias_init: float | None = None

    def _set_up(
        self, num_units: int, memory: Any, lengths: Any, probability_fn: Any, dtype: Any, **options: Any
    ) -> None:
        def projection(name: str) -> Dense:
            return Dense(num_units, name=name, use_bias=False, dtype=dtype or dtypes.float32)

        self._num_units = num_units
        BaseAttentionMechanism.__init__(
            self,
            projection("query_layer") if self._projects_query else None,
            memory,
            probability_fn,
            lengths,
            projection("memory_layer"),
            **options,
        )

    def _score(self, query: Tensor) -> Tensor:
        raise NotImplementedError

    def __call__(self, query: Any, state: Any) -> tuple[Tensor, Tensor]:
        with variable_scope(None, self._scope_name, [query]):
            score = self._score(query)
            if self._score_bias_init is not None:
                score += get_variable(
                    "attention_score_bias", (), score.dtype, constant_initializer(self._score_bias_init)
                )
        alignments = self._probability_fn(score, state)
        return alignments, alignments


class LuongAttention(_Scored):
    """Multiplicative attention (Luong et al., 2015)."""

    _scope_name, _projects_query = "luong_attention", False

    def __init__(
        self,
        num_units: int,
        memory: Any,
        memory_sequence_length: Any = None,
        scale: bool = False,
        probability_fn: Any = None,
        score_mask_value: Any = None,
        dtype: Any = None,
        custom_key_value_fn: Any = None,
        name: str = "LuongAttention",
    ) -> None:
        self._scale = scale
        self._set_up(
            num_units,
            memory,
            memory_sequence_length,
            lambda score, _: (probability_fn or softmax)(score),
            dtype,
            score_mask_value=score_mask_value,
            custom_key_value_fn=custom_key_value_fn,
            name=name,
        )

    def _score(self, query: Tensor) -> Tensor:
        scale = get_variable("attention_g", (), query.dtype, ones_initializer()) if self._scale else None
        return luong_score(query, self._keys, scale)


class BahdanauAttention(_Scored):
    """Additive attention (Bahdanau et al., 2015)."""

    _scope_name, _projects_query = "bahdanau_attention", True

    def __init__(
        self,
        num_units: int,
        memory: Any,
        memory_sequence_length: Any = None,
        normalize: bool = False,
        probability_fn: Any = None,
        score_mask_value: Any = None,
        dtype: Any = None,
        custom_key_value_fn: Any = None,
        name: str = "BahdanauAttention",
    ) -> None:
        self._normalize = normalize
        self._set_up(
            num_units,
            memory,
            memory_sequence_length,
            lambda score, _: (probability_fn or softmax)(score),
            dtype,
            score_mask_value=score_mask_value,
            custom_key_value_fn=custom_key_value_fn,
            name=name,
        )

    def _score(self, query: Tensor) -> Tensor:
        query, units, dtype = self.query_layer(query), self._num_units, query.dtype
        weights = [get_variable("attention_v", [units], dtype)]
        if self._normalize:
            weights += [
                get_variable("attention_g", (), dtype, constant_initializer(units**-0.5)),
                get_variable("attention_b", [units], dtype, zeros_initializer()),
            ]
        return bahdanau_score(query, self._keys, *weights)


def hardmax(logits: Any, name: str | None = None) -> Tensor:
    """A one-hot vector at the largest element along the last axis."""
    with name_scope(name, "Hardmax", [logits]):
        logits = convert(logits, name="logits")
        return one_hot(argmax(logits, -1), sizes_of(logits)[-1], dtype=logits.dtype)


def safe_cumprod(x: Any, *args: Any, **kwargs: Any) -> Tensor:
    """A cumulative product of probabilities, through logarithms."""
    x = convert(x, name="x")
    return raw.Exp(cumsum(raw.Log(clip_by_value(x, np.finfo(x.dtype.numpy).tiny, 1)), *args, **kwargs))


def monotonic_attention(p_choose_i: Any, previous_attention: Any, mode: str) -> Tensor:
    """Where attention stops if it moves on from where it was, and stops at each step with `p_choose_i`."""
    stop, previous = convert(p_choose_i, name="p_choose_i"), convert(previous_attention, name="previous_attention")
    if mode == "parallel":
        passed = safe_cumprod(1 - stop, axis=1, exclusive=True)
        return stop * passed * cumsum(previous / clip_by_value(passed, 1e-10, 1.0), axis=1)
    if mode == "hard":
        stop *= cumsum(previous, axis=1)
        return stop * cumprod(1 - stop, axis=1, exclusive=True)
    if mode != "recursive":
        raise ValueError("mode must be 'recursive', 'parallel', or 'hard'.")
    stops, starts = transpose(stop), transpose(previous)

    def step(i: Tensor, moving: Tensor) -> tuple[Tensor, Tensor]:
        here, chance = moving + raw.ReadRow(starts, i), raw.ReadRow(stops, i)
        return here * (1 - chance), here * chance

    return transpose(counted_loop(sizes_of(stops)[0], step, zeros_like(stop[:, 0]))[1])


class _Monotonic(_Scored):
    """Attention that only moves forwards (Raffel et al., 2017). It starts at the first step."""

    def _set_up_monotonic(
        self,
        num_units: int,
        memory: Any,
        lengths: Any,
        mask_value: Any,
        noise: float,
        seed: int | None,
        bias: float,
        mode: str,
        dtype: Any,
        name: str,
    ) -> None:
        def probabilities(score: Tensor, previous: Tensor) -> Tensor:
            if noise > 0:
                score += noise * random_normal(shape_of(score), dtype=score.dtype, seed=seed)
            stop = cast(score > 0, score.dtype) if mode == "hard" else sigmoid(score)
            return monotonic_attention(stop, previous, mode)

        self._score_bias_init = bias
        self._set_up(num_units, memory, lengths, probabilities, dtype, score_mask_value=mask_value, name=name)

    def initial_alignments(self, batch_size: Any, dtype: Any) -> Tensor:
        return one_hot(zeros([batch_size], dtypes.int32), self.alignments_size, dtype=dtype)


class BahdanauMonotonicAttention(_Monotonic, BahdanauAttention):
    """Attention with additive scores, whose focus can only move forward through the memory."""

    _scope_name = "bahdanau_monotonic_attention"

    def __init__(
        self,
        num_units: int,
        memory: Any,
        memory_sequence_length: Any = None,
        normalize: bool = False,
        score_mask_value: Any = None,
        sigmoid_noise: float = 0.0,
        sigmoid_noise_seed: int | None = None,
        score_bias_init: float = 0.0,
        mode: str = "parallel",
        dtype: Any = None,
        name: str = "BahdanauMonotonicAttention",
    ) -> None:
        self._normalize = normalize
        self._set_up_monotonic(
            num_units,
            memory,
            memory_sequence_length,
            score_mask_value,
            sigmoid_noise,
            sigmoid_noise_seed,
            score_bias_init,
            mode,
            dtype,
            name,
        )


class LuongMonotonicAttention(_Monotonic, LuongAttention):
    """Attention with multiplicative scores, whose focus can only move forward through the memory."""

    _scope_name = "luong_monotonic_attention"

    def __init__(
        self,
        num_units: int,
        memory: Any,
        memory_sequence_length: Any = None,
        scale: bool = False,
        score_mask_value: Any = None,
        sigmoid_noise: float = 0.0,
        sigmoid_noise_seed: int | None = None,
        score_bias_init: float = 0.0,
        mode: str = "parallel",
        dtype: Any = None,
        name: str = "LuongMonotonicAttention",
    ) -> None:
        self._scale = scale
        self._set_up_monotonic(
            num_units,
            memory,
            memory_sequence_length,
            score_mask_value,
            sigmoid_noise,
            sigmoid_noise_seed,
            score_bias_init,
            mode,
            dtype,
            name,
        )
