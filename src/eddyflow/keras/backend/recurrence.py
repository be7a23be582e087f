"""`tf.keras.backend.rnn`: a step function run along the time axis."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import eddyflow.v1 as tf
from eddyflow.api.control_flow.loops import counted_loop
from eddyflow.api.rnn.drivers import transpose_batch_time
from eddyflow.graph import nest


def _where_kept(kept: tf.Tensor, new: tf.Tensor, old: Any) -> tf.Tensor:
    """`kept` has a flag for each example, and perhaps more axes, which line up with the leading ones."""
    extra = new.shape.ndims - kept.shape.ndims
    chosen = tf.where_v2(kept[(..., *[None] * extra)], new, old)
    chosen.set_shape(new.shape)
    return chosen


def rnn(
    step_function: Callable[[Any, Any], tuple[Any, Any]],
    inputs: Any,
    initial_states: Any,
    go_backwards: bool = False,
    mask: Any = None,
    constants: Any = None,
    unroll: bool = False,
    input_length: Any = None,
    time_major: bool = False,
    zero_output_for_mask: bool = False,
) -> tuple[Any, Any, Any]:
    """Runs `output, states = step_function(step, states + constants)`. Gives the last output, all, and the last states.

    A masked step keeps the states, and repeats the output before it or gives zeros.
    """
    del input_length  # The inputs' shape says it.

    def in_step_order(x: Any) -> tf.Tensor:
        x = tf.convert_to_tensor(x)
        x = x if time_major else transpose_batch_time(x)
        return tf.reverse(x, [0]) if go_backwards else x

    sequences = nest.map_structure(in_step_order, inputs)
    masks = None if mask is None else in_step_order(tf.cast(mask, tf.bool))
    first = nest.flatten(sequences)[0]
    length = first.shape.as_list()[0]
    starts = [tf.convert_to_tensor(state) for state in nest.flatten(initial_states)]

    def run_step(index: Any, states: list[tf.Tensor]) -> tuple[Any, list[tf.Tensor]]:
        given = (*nest.pack_sequence_as(initial_states, states), *(constants or ()))
        output, new_states = step_function(nest.map_structure(lambda x: x[index], sequences), given)
        return output, nest.flatten(new_states)

    # This call is never run unless unrolled. It shows the outputs' shapes, and cells make their dropout masks in it.
    sample, sample_states = run_step(0, starts)
    if len(sample_states) != len(starts):
        raise ValueError(f"The step function takes {len(starts)} states, but gives {len(sample_states)}.")
    zeros = [_zeros_like_step(leaf, first) for leaf in nest.flatten(sample)]
    # An output that is also a state needs no place of its own in the loop.
    state_place = next((place for place, state in enumerate(sample_states) if state is sample), None)
    carries_output = masks is not None or state_place is None

    def masked(index: Any, old: tuple[Any, Any], output: Any, states: list[tf.Tensor]) -> tuple[Any, Any]:
        (old_outputs, old_states), outputs = old, nest.flatten(output)
        for state, old_state in zip(states, old_states):
            if state.shape.is_compatible_with(old_state.shape):
                state.set_shape(old_state.shape)
        if masks is not None:
            kept = masks[index]
            fills = [tf.zeros_like(each) for each in outputs] if zero_output_for_mask else old_outputs
            outputs = [_where_kept(kept, new, fill) for new, fill in zip(outputs, fills)]
            states = [_where_kept(kept, new, old_state) for new, old_state in zip(states, old_states)]
        return (outputs if carries_output else [], states), outputs

    carry = (zeros if carries_output else [], starts)
    if unroll:
        if not length:
            raise ValueError("The loop cannot be unrolled, because the inputs' time axis has no static length.")
        carry, outputs = masked(0, carry, sample, sample_states)
        rows = [outputs]
        for index in range(1, length):
            carry, outputs = masked(index, carry, *run_step(index, carry[1]))
            rows.append(outputs)
        stacked = [tf.stack(column) for column in zip(*rows)]
    else:
        count = tf.shape(first)[0] if length is None else length
        carry, stacked = counted_loop(count, lambda index, old: masked(index, old, *run_step(index, old[1])), carry)
    last_outputs, last_states = carry
    if state_place is not None and not carries_output:
        last_outputs = [tf.identity(last_states[state_place])]
    for last, sequence, leaf in zip(last_outputs, stacked, nest.flatten(sample)):
        last.set_shape(leaf.shape)
        sequence.set_shape(tf.TensorShape([length]).concatenate(leaf.shape))
    stacked = stacked if time_major else [transpose_batch_time(sequence) for sequence in stacked]
    return (
        nest.pack_sequence_as(sample, last_outputs),
        nest.pack_sequence_as(sample, stacked),
        nest.pack_sequence_as(initial_states, last_states),
    )


def _zeros_like_step(output: tf.Tensor, sequence: tf.Tensor) -> tf.Tensor:
    """Zeros in the shape of a step's output, without running that step if only the batch's size is unknown."""
    if output.shape.is_fully_defined():
        return tf.zeros(output.shape, output.dtype)
    if not output.shape[1:].is_fully_defined():
        return tf.zeros_like(output)
    return tf.zeros([tf.shape(sequence)[1], *output.shape[1:].as_list()], output.dtype)
