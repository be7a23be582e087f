"""Running a cell over a sequence: in a loop, or unrolled."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from eddyflow.api.array.arrays import concat, identity, stack, transpose, unstack, zeros
from eddyflow.api.control_flow.loops import counted_loop, while_loop
from eddyflow.api.control_flow.tensor_array import TensorArray
from eddyflow.api.framework.graphs import control_dependencies
from eddyflow.api.numerical.math import maximum, minimum
from eddyflow.api.numerical.reductions import reduce_all, reduce_max
from eddyflow.api.rnn.base import assert_like_rnncell, static_shape
from eddyflow.api.state.variable_scope import variable_scope
from eddyflow.graph import Tensor, TensorShape, dtypes, nest, shapes
from eddyflow.ops import cast, constant, convert, raw, shape_of, zeros_like


def transpose_batch_time(x: Any) -> Tensor:
    """A tensor with its first two axes exchanged."""
    x = convert(x)
    if x.rank is None:
        return transpose(x, concat([[1, 0], raw.Range(2, raw.Rank(x), 1)], 0))
    return x if x.rank < 2 else transpose(x, [1, 0, *range(2, x.rank)])


def _batch_size(tensors: Sequence[Tensor], axis: int) -> Any:
    size = None
    for tensor in tensors:
        size = shapes.merge_size(size, tensor.shape.with_rank_at_least(axis + 1).dimension(axis).value)
    return shape_of(tensors[0])[axis] if size is None else size


def best_effort_input_batch_size(flat_input: Sequence[Tensor]) -> Any:
    """The batch size of time-major inputs, as an int if any of them has it statically."""
    return _batch_size(flat_input, 1)


def _first_state(cell: Any, initial_state: Any, batch_size: Any, dtype: Any) -> Any:
    if initial_state is not None:
        return initial_state
    if not dtype:
        raise ValueError("Give an `initial_state`, or the `dtype` to make a zero state with.")
    if hasattr(cell, "zero_state"):
        return cell.zero_state(batch_size, dtype)
    return cell.get_initial_state(inputs=None, batch_size=batch_size, dtype=dtype)


def _lengths(sequence_length: Any) -> Tensor | None:
    if sequence_length is None:
        return None
    lengths = cast(sequence_length, dtypes.int32)
    if lengths.rank not in (None, 1):
        raise ValueError(
            f"`sequence_length` needs one length for each sequence of the batch, but has the shape {lengths.shape}"
        )
    return lengths


def has_rows(value: Any) -> bool:
    """Whether a part of a state has a row for each example. Scalars and TensorArrays do not."""
    return not isinstance(value, TensorArray) and convert(value).rank != 0


def frozen_rows(finished: Tensor, old: Any, new: Any) -> Any:
    """The structure `new`, but with the `finished` rows of `old`."""
    return nest.map_structure(
        lambda before, after: raw.Select(finished, before, after) if has_rows(before) else after,
        old,
        new,
        check_types=False,
    )


def blanked_rows(finished: Tensor, values: Any) -> Any:
    return nest.map_structure(lambda value: raw.Select(finished, zeros_like(value), value), values)


def _step(cell: Any, inputs: Any, state: Any, time: Any, lengths: Tensor | None) -> tuple[Any, Any]:
    """One step. Rows that have ended give zeros and keep their state, by selection rather than by a branch."""
    output, following = cell(inputs, state)
    if lengths is None:
        return following, output
    finished = lengths <= time
    return frozen_rows(finished, state, following), blanked_rows(finished, output)


def _padded_to(steps: Any, rows: Tensor) -> Tensor:
    missing = concat([[steps - shape_of(rows)[0]], shape_of(rows)[1:]], 0)
    return concat([rows, zeros(missing, rows.dtype)], 0)


def dynamic_rnn(
    cell: Any,
    inputs: Any,
    sequence_length: Any = None,
    initial_state: Any = None,
    dtype: Any = None,
    parallel_iterations: int | None = None,
    swap_memory: bool = False,
    time_major: bool = False,
    scope: Any = None,
) -> tuple[Any, Any]:
    """Run `cell` over the time axis of `inputs` in a loop, for all its outputs and its last state.

    Past an example's `sequence_length`, its outputs are zero and its state is kept.
    """
    del parallel_iterations, swap_memory  # Iterations behave as if in turn, and all memory is the host's.
    assert_like_rnncell("cell", cell)
    with variable_scope(scope or "rnn", values=nest.flatten(inputs)):
        flat = [identity(x) if time_major else transpose_batch_time(x) for x in nest.flatten(inputs)]
        for x in flat:
            if not x.shape.with_rank_at_least(2)[2:].is_fully_defined():
                raise ValueError("The inputs' feature axes need static sizes, but one is None.")
        lengths, batch_size = _lengths(sequence_length), _batch_size(flat, 1)
        steps = _batch_size(flat, 0)
        state = _first_state(cell, initial_state, batch_size, dtype)

        def step(time: Tensor, state: Any) -> tuple[Any, Any]:
            current = nest.pack_sequence_as(inputs, [raw.ReadRow(x, time) for x in flat])
            return _step(cell, current, state, time, lengths)

        count = steps if lengths is None else minimum(steps, maximum(reduce_max(lengths), 1))
        state, stacked = counted_loop(count, step, state)
        outputs = []
        for rows in nest.flatten(stacked):
            rows = rows if lengths is None else _padded_to(steps, rows)
            if rows.rank is not None and rows.rank > 1:
                rows.set_shape(
                    [*(size if isinstance(size, int) else None for size in (steps, batch_size)), *rows.dims[2:]]
                )
            outputs.append(rows)
        for rows, size in zip(outputs, nest.flatten(cell.output_size)):
            declared = TensorShape([None, None]).concatenate(static_shape(size))
            if rows.shape.is_compatible_with(declared):
                rows.set_shape(declared)
        outputs = outputs if time_major else [transpose_batch_time(rows) for rows in outputs]
        return nest.pack_sequence_as(stacked, outputs), state


def reversed_in_time(values: Any, sequence_length: Any, time_major: bool) -> Any:
    """Each row with its first `sequence_length` steps in reverse order."""

    def one(x: Any) -> Tensor:
        if sequence_length is None:
            return raw.ReverseV2(x, [0 if time_major else 1])
        return raw.ReverseSequence(x, sequence_length, seq_dim=int(not time_major), batch_dim=int(time_major))

    return nest.map_structure(one, values)


def bidirectional_dynamic_rnn(
    cell_fw: Any,
    cell_bw: Any,
    inputs: Any,
    sequence_length: Any = None,
    initial_state_fw: Any = None,
    initial_state_bw: Any = None,
    dtype: Any = None,
    parallel_iterations: int | None = None,
    swap_memory: bool = False,
    time_major: bool = False,
    scope: Any = None,
) -> tuple[Any, Any]:
    """`dynamic_rnn` forward with one cell and backward with another: a pair of outputs and a pair of states."""
    del parallel_iterations, swap_memory  # Iterations behave as if in turn, and all memory is the host's.
    with variable_scope(scope or "bidirectional_rnn"):
        with variable_scope("fw") as inner:
            forward, last = dynamic_rnn(
                cell_fw, inputs, sequence_length, initial_state_fw, dtype, time_major=time_major, scope=inner
            )
        with variable_scope("bw") as inner:
            backward, first = dynamic_rnn(
                cell_bw,
                reversed_in_time(inputs, sequence_length, time_major),
                sequence_length,
                initial_state_bw,
                dtype,
                time_major=time_major,
                scope=inner,
            )
    return (forward, reversed_in_time(backward, sequence_length, time_major)), (last, first)


def _require_steps(inputs: Any) -> None:
    if not nest.is_nested(inputs):
        raise TypeError("inputs must be a sequence")
    if not inputs:
        raise ValueError("inputs must not be empty")


def static_rnn(
    cell: Any, inputs: Any, initial_state: Any = None, dtype: Any = None, sequence_length: Any = None, scope: Any = None
) -> tuple[list[Any], Any]:
    """Run `cell` over a list of steps, with ops of its own for each, for a list of outputs and the last state."""
    assert_like_rnncell("cell", cell)
    _require_steps(inputs)
    with variable_scope(scope or "rnn") as entered:
        batch_size = _batch_size([convert(x) for x in nest.flatten(inputs[0])], 0)
        state, lengths, outputs = _first_state(cell, initial_state, batch_size, dtype), _lengths(sequence_length), []
        for time, x in enumerate(inputs):
            state, output = _step(cell, x, state, time, lengths)
            outputs.append(output)
            entered.reuse_variables()
        return outputs, state


def static_state_saving_rnn(
    cell: Any, inputs: Any, state_saver: Any, state_name: Any, sequence_length: Any = None, scope: Any = None
) -> tuple[list[Any], Any]:
    """`static_rnn` that takes its first state from `state_saver` and stores its last state there."""
    names = nest.flatten(state_name)
    if len(names) != len(nest.flatten(cell.state_size)):
        raise ValueError(f"state_name ({state_name}) must have one name for each part of {cell.state_size}")
    start = nest.pack_sequence_as(cell.state_size, [state_saver.state(name) for name in names])
    outputs, state = static_rnn(cell, inputs, start, None, sequence_length, scope)
    with control_dependencies([state_saver.save_state(*pair) for pair in zip(names, nest.flatten(state))]):
        return [*outputs[:-1], nest.map_structure(identity, outputs[-1])], nest.map_structure(identity, state)


def reversed_steps(steps: Sequence[Any], sequence_length: Any) -> list[Any]:
    if sequence_length is None:
        return list(reversed(steps))
    columns = [
        unstack(reversed_in_time(stack(list(column)), sequence_length, True))
        for column in zip(*map(nest.flatten, steps))
    ]
    return [nest.pack_sequence_as(steps[0], row) for row in zip(*columns)]


def static_bidirectional_rnn(
    cell_fw: Any,
    cell_bw: Any,
    inputs: Any,
    initial_state_fw: Any = None,
    initial_state_bw: Any = None,
    dtype: Any = None,
    sequence_length: Any = None,
    scope: Any = None,
) -> tuple[list[Any], Any, Any]:
    """`static_rnn` forward with one cell and backward with another: the joined outputs and both states."""
    _require_steps(inputs)
    with variable_scope(scope or "bidirectional_rnn"):
        with variable_scope("fw") as inner:
            forward, last = static_rnn(cell_fw, inputs, initial_state_fw, dtype, sequence_length, inner)
        with variable_scope("bw") as inner:
            backward, first = static_rnn(
                cell_bw, reversed_steps(inputs, sequence_length), initial_state_bw, dtype, sequence_length, inner
            )
    return (
        nest.map_structure(lambda *pair: concat(pair, 1), forward, reversed_steps(backward, sequence_length)),
        last,
        first,
    )


def raw_rnn(
    cell: Any,
    loop_fn: Callable[..., Any],
    parallel_iterations: int | None = None,
    swap_memory: bool = False,
    scope: Any = None,
) -> tuple[Any, Any, Any]:
    """Runs `cell` until `loop_fn`, which also chooses each input and what is emitted, says that all rows are done."""
    del parallel_iterations, swap_memory  # Iterations behave as if in turn, and all memory is the host's.
    assert_like_rnncell("cell", cell)
    if not callable(loop_fn):
        raise TypeError("loop_fn must be a callable")

    def body(time: Tensor, finished: Tensor, inputs: Any, arrays: Any, state: Any, extra: Any) -> Any:
        output, cell_state = cell(inputs, state)
        ended, following, cell_state, emitted, new_extra = loop_fn(time + 1, output, cell_state, extra)
        nest.assert_same_structure(inputs, following, check_types=False)
        nest.assert_same_structure(arrays, emitted, check_types=False)
        written = [
            array.write(time, value if value.rank == 0 else blanked_rows(finished, value))
            for array, value in zip(nest.flatten(arrays), map(convert, nest.flatten(emitted)))
        ]
        return (
            time + 1,
            finished | ended,
            following,
            nest.pack_sequence_as(arrays, written),
            frozen_rows(finished, state, cell_state),
            extra if new_extra is None else new_extra,
        )

    with variable_scope(scope or "rnn"):
        finished, inputs, state, sample, extra = loop_fn(constant(0), None, None, None)
        if sample is None:
            dtype = nest.flatten(state)[0].dtype
            arrays = nest.map_structure(lambda _: TensorArray(dtype, 0, True), cell.output_size)
        else:
            arrays = nest.map_structure(lambda like: TensorArray(like.dtype, 0, True), sample)
        *_, arrays, state, last_extra = while_loop(
            lambda _, finished, *_rest: ~reduce_all(finished),
            body,
            (constant(0), finished, inputs, arrays, state, constant(0) if extra is None else extra),
        )
        return arrays, state, None if extra is None else last_extra
