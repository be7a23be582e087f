"""The cell that reads a memory through attention mechanisms."""

from __future__ import annotations

from typing import Any, NamedTuple

from eddyflow.api.array.arrays import concat, identity, squeeze
from eddyflow.api.control_flow.tensor_array import TensorArray
from eddyflow.api.framework.graphs import control_dependencies
from eddyflow.api.layers.core import Dense
from eddyflow.api.linear_algebra.matmul import matmul
from eddyflow.api.numerical.math import equal
from eddyflow.api.rnn.base import RNNCell, assert_like_rnncell, static_width, zero_state_tensors
from eddyflow.contrib.seq2seq.attention import AttentionMechanism
from eddyflow.graph import Tensor, TensorShape, name_scope
from eddyflow.ops import constant, raw


class AttentionWrapperState(NamedTuple):
    """With a list of mechanisms, the last three fields hold a tuple with an entry for each."""

    cell_state: Any
    attention: Any
    time: Any
    alignments: Any
    alignment_history: Any
    attention_state: Any

    def clone(self, **kwargs: Any) -> AttentionWrapperState:
        return self._replace(**kwargs)


def compute_attention(
    attention_mechanism: Any, cell_output: Tensor, attention_state: Any, attention_layer: Any
) -> tuple[Tensor, Tensor, Any]:
    """What one mechanism reads, its alignments, and its next state."""
    alignments, state = attention_mechanism(cell_output, state=attention_state)
    context = squeeze(matmul(alignments[:, None], attention_mechanism.values), [1])
    return context if attention_layer is None else attention_layer(concat([cell_output, context], 1)), alignments, state


def _listed(value: Any) -> list[Any]:
    return list(value) if isinstance(value, (list, tuple)) else [value]


class AttentionWrapper(RNNCell):
    """A cell that attends to a memory with another cell's output, and feeds the result into the next step."""

    def __init__(
        self,
        cell: Any,
        attention_mechanism: Any,
        attention_layer_size: Any = None,
        alignment_history: bool = False,
        cell_input_fn: Any = None,
        output_attention: bool = True,
        initial_cell_state: Any = None,
        name: Any = None,
        attention_layer: Any = None,
        attention_fn: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__(name=name, dtype=dtype)
        assert_like_rnncell("cell", cell)
        self._is_multi = isinstance(attention_mechanism, (list, tuple))
        self._attention_mechanisms = mechanisms = _listed(attention_mechanism)
        if not all(isinstance(mechanism, AttentionMechanism) for mechanism in mechanisms):
            raise TypeError(f"Expected an AttentionMechanism or a list of them, not {attention_mechanism}")
        if attention_layer_size is not None:
            if attention_layer is not None:
                raise ValueError("Only one of attention_layer_size and attention_layer should be set")
            attention_layer = [
                Dense(size, name="attention_layer", use_bias=False, dtype=mechanisms[0].dtype)
                for size in _listed(attention_layer_size)
            ]
        self._attention_layers = None if attention_layer is None else _listed(attention_layer)
        sizes = [static_width(mechanism.values) for mechanism in mechanisms]
        if self._attention_layers is not None:
            if len(self._attention_layers) != len(mechanisms):
                raise ValueError(f"There must be one attention layer for each of the {len(mechanisms)} mechanisms")
            sizes = [
                static_width(layer.compute_output_shape([None, cell.output_size + size]))
                for layer, size in zip(self._attention_layers, sizes)
            ]
        self._cell, self._attention_layer_size, self._initial_cell_state = cell, sum(sizes), initial_cell_state
        self._cell_input_fn = cell_input_fn or (lambda inputs, attention: concat([inputs, attention], -1))
        self._attention_fn = attention_fn or compute_attention
        self._output_attention, self._alignment_history = output_attention, alignment_history

    def _item_or_tuple(self, items: Any) -> Any:
        return tuple(items) if self._is_multi else next(iter(items))

    @property
    def output_size(self) -> Any:
        return self._attention_layer_size if self._output_attention else self._cell.output_size

    @property
    def state_size(self) -> AttentionWrapperState:
        sizes = [mechanism.alignments_size for mechanism in self._attention_mechanisms]
        return AttentionWrapperState(
            self._cell.state_size,
            self._attention_layer_size,
            TensorShape([]),
            self._item_or_tuple(sizes),
            self._item_or_tuple(size if self._alignment_history else () for size in sizes),
            self._item_or_tuple(mechanism.state_size for mechanism in self._attention_mechanisms),
        )

    def _batch_checks(self, batch_size: Any) -> list[Any]:
        message = (
            f"The batch of '{self._base_name}' differs in size from that of its memory. For a beam search, "
            "tile the memory with tf.contrib.seq2seq.tile_batch, and give zero_state batch_size * beam_width."
        )
        return [
            raw.Assert(equal(batch_size, mechanism.batch_size), [message]) for mechanism in self._attention_mechanisms
        ]

    def zero_state(self, batch_size: Any, dtype: Any) -> AttentionWrapperState:
        with name_scope(None, type(self).__name__ + "ZeroState", [batch_size]):
            state = self._initial_cell_state
            state = self._cell.zero_state(batch_size, dtype) if state is None else state
            with control_dependencies(self._batch_checks(batch_size)):
                attention = identity(zero_state_tensors(self._attention_layer_size, batch_size, dtype))
            alignments = [mechanism.initial_alignments(batch_size, dtype) for mechanism in self._attention_mechanisms]
            histories = [
                TensorArray(dtype, 0, True, element_shape=first.shape) if self._alignment_history else ()
                for first in alignments
            ]
            return AttentionWrapperState(
                state,
                attention,
                constant(0),
                self._item_or_tuple(alignments),
                self._item_or_tuple(histories),
                self._item_or_tuple(each.initial_state(batch_size, dtype) for each in self._attention_mechanisms),
            )

    def call(self, inputs: Any, state: Any) -> Any:
        if not isinstance(state, AttentionWrapperState):
            raise TypeError(f"Expected state to be an AttentionWrapperState. Received type {type(state)} instead.")
        output, cell_state = self._cell(self._cell_input_fn(inputs, state.attention), state.cell_state)
        previous, histories = ((x if self._is_multi else [x]) for x in (state.attention_state, state.alignment_history))
        layers = self._attention_layers or [None] * len(previous)
        reads, alignments, states = zip(
            *(
                self._attention_fn(mechanism, output, before, layer)
                for mechanism, before, layer in zip(self._attention_mechanisms, previous, layers)
            )
        )
        if self._alignment_history:
            histories = [array.write(state.time, row) for array, row in zip(histories, alignments)]
        attention = concat(reads, 1)
        state = AttentionWrapperState(
            cell_state, attention, state.time + 1, *map(self._item_or_tuple, (alignments, histories, states))
        )
        return attention if self._output_attention else output, state
