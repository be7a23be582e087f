"""Cells that add something around another cell."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from functools import partial
from typing import Any

from eddyflow.api.control_flow.tensor_array import TensorArray
from eddyflow.api.framework.nest import get_traverse_shallow_structure
from eddyflow.api.nn.activations import dropout
from eddyflow.api.numerical.random import random_uniform
from eddyflow.api.rnn.base import LSTMStateTuple, RNNCell, assert_like_rnncell, batch_shape
from eddyflow.graph import Tensor, TensorLike, get_default_graph, name_scope, nest, static_value
from eddyflow.ops import convert, raw


class Wrapper(RNNCell):
    """Has the sizes and the state of the cell inside."""

    def __init__(self, cell: Any, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        assert_like_rnncell("cell", cell)
        self.cell = self._cell = cell

    def _sublayers(self) -> Sequence[Any]:
        return [self._cell]

    @property
    def wrapped_cell(self) -> Any:
        return self._cell

    @property
    def state_size(self) -> Any:
        return self._cell.state_size

    @property
    def output_size(self) -> Any:
        return self._cell.output_size

    def zero_state(self, batch_size: Any, dtype: Any) -> Any:
        with name_scope(None, type(self).__name__ + "ZeroState", [batch_size]):
            return self._cell.zero_state(batch_size, dtype)


class DeviceWrapper(Wrapper):
    """A cell that asks for a device for another cell's ops. It does not change where they run."""

    def __init__(self, cell: Any, device: Any, **kwargs: Any) -> None:
        super().__init__(cell, **kwargs)
        self._device = device

    def __call__(self, inputs: Any, state: Any, scope: Any = None) -> Any:  # type: ignore[override]
        with get_default_graph().device(self._device):
            return self._cell(inputs, state, scope=scope)


class ResidualWrapper(Wrapper):
    """A cell that adds its inputs to another cell's outputs."""

    def __init__(self, cell: Any, residual_fn: Any = None, **kwargs: Any) -> None:
        super().__init__(cell, **kwargs)
        self._residual_fn = residual_fn or partial(nest.map_structure, _sum_of_equals)

    def __call__(self, inputs: Any, state: Any, scope: Any = None) -> Any:  # type: ignore[override]
        outputs, state = self._cell(inputs, state, scope=scope)
        return self._residual_fn(inputs, outputs), state


def _sum_of_equals(a: Tensor, b: Tensor) -> Tensor:
    a.shape.assert_is_compatible_with(b.shape)
    return a + b


def _spares_memory(substate: Any) -> Any:
    """Which parts of a state get dropout by default."""
    if isinstance(substate, LSTMStateTuple):
        return LSTMStateTuple(c=False, h=True)
    return not isinstance(substate, TensorArray)


class DropoutWrapper(Wrapper):
    """With `variational_recurrent`, one mask serves every step and every row of the batch."""

    def __init__(
        self,
        cell: Any,
        input_keep_prob: Any = 1.0,
        output_keep_prob: Any = 1.0,
        state_keep_prob: Any = 1.0,
        variational_recurrent: bool = False,
        input_size: Any = None,
        dtype: Any = None,
        seed: int | None = None,
        dropout_state_filter_visitor: Any = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(cell, dtype=dtype, **kwargs)
        if dropout_state_filter_visitor is not None and not callable(dropout_state_filter_visitor):
            raise TypeError("dropout_state_filter_visitor must be callable")
        self._seed, self._dropout_state_filter = seed, dropout_state_filter_visitor or _spares_memory
        self._keep: dict[str, Any] = {}  # Only for the places that have dropout.
        for place, keep in (("input", input_keep_prob), ("state", state_keep_prob), ("output", output_keep_prob)):
            known = static_value(convert(keep)) if isinstance(keep, TensorLike) else keep
            if known is not None and not 0 <= known <= 1:
                raise ValueError(f"Parameter {place}_keep_prob must be between 0 and 1: {known}")
            if known is None or known < 1:
                self._keep[place] = keep if known is None else float(known)
        self._noise: dict[str, Any] = {}
        if variational_recurrent:
            if dtype is None or ("input" in self._keep and input_size is None):
                raise ValueError("variational_recurrent needs a dtype, and an input_size if the input has dropout")
            sizes = {"input": input_size, "state": cell.state_size, "output": cell.output_size}
            for place in self._keep:
                self._noise[place] = nest.pack_sequence_as(
                    sizes[place],
                    [
                        random_uniform(batch_shape(1, size), seed=self._seed_for(place, position), dtype=dtype)
                        for position, size in enumerate(nest.flatten(sizes[place]))
                    ],
                )

    def _seed_for(self, place: str, position: int) -> int | None:
        """TensorFlow's derived seed, so that seeded masks are the same as there."""
        if self._seed is None:
            return None
        digest = hashlib.md5(f"{self._seed}{place}_{position}".encode(), usedforsecurity=False).digest()
        return int.from_bytes(digest[:4]) & 0x7FFFFFFF

    def _dropped(self, place: str, values: Any) -> Any:
        if place not in self._keep:
            return values
        chosen = (
            get_traverse_shallow_structure(self._dropout_state_filter, values)
            if place == "state"
            else nest.map_structure(lambda _: True, values)
        )
        keep, parts = self._keep[place], nest.flatten_up_to(chosen, values)
        for position, wanted in enumerate(nest.flatten(chosen)):
            if wanted and self._noise:
                noise = nest.flatten_up_to(chosen, self._noise[place])[position]
                parts[position] = parts[position] / keep * raw.Floor(keep + noise)
            elif wanted:
                parts[position] = dropout(parts[position], keep, seed=self._seed_for(place, position))
        return nest.pack_sequence_as(chosen, parts)

    def __call__(self, inputs: Any, state: Any, scope: Any = None) -> Any:  # type: ignore[override]
        output, state = self._cell(self._dropped("input", inputs), state, scope=scope)
        state = self._dropped("state", state)
        return self._dropped("output", output), state
