"""`tf.contrib.legacy_seq2seq`: unrolled models over Python lists with one tensor for each step."""

from __future__ import annotations

import copy
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from eddyflow.api.array.arrays import reshape, stack, zeros
from eddyflow.api.control_flow.branches import cond
from eddyflow.api.layers.core import last_axis_product
from eddyflow.api.nn.activations import xw_plus_b
from eddyflow.api.nn.cross_entropy import sparse_softmax_cross_entropy_with_logits
from eddyflow.api.nn.embeddings import embedding_lookup
from eddyflow.api.numerical.math import add_n
from eddyflow.api.numerical.reductions import argmax, reduce_sum
from eddyflow.api.rnn.base import linear, static_width
from eddyflow.api.rnn.drivers import static_rnn
from eddyflow.api.state.variable_scope import get_variable, get_variable_scope, variable_scope
from eddyflow.contrib.rnn.wrappers import EmbeddingWrapper, OutputProjectionWrapper, additive_read
from eddyflow.graph import Tensor, TensorLike, dtypes, name_scope
from eddyflow.ops import cast, convert, raw, shape_of

Result = tuple[list[Any], Any]  # The output of each step, and the last state.


def _decoded(decoder_inputs: Sequence[Any], loop_function: Any, step: Callable[[Any, int], Any]) -> list[Any]:
    """Calls `step(input, i)` for each input, or for what `loop_function` makes of the last output."""
    outputs: list[Any] = []
    for i, x in enumerate(decoder_inputs):
        if i and loop_function is not None:
            with variable_scope("loop_function", reuse=True):
                x = loop_function(outputs[-1], i)
        outputs.append(step(x, i))
        get_variable_scope().reuse_variables()
    return outputs


def rnn_decoder(
    decoder_inputs: Any, initial_state: Any, cell: Any, loop_function: Any = None, scope: Any = None
) -> Result:
    """Run a cell over a list of inputs. With `loop_function`, each input is made from the output before it."""
    state = initial_state

    def step(x: Any, _: int) -> Any:
        nonlocal state
        output, state = cell(x, state)
        return output

    with variable_scope(scope or "rnn_decoder"):
        return _decoded(decoder_inputs, loop_function, step), state


def attention_decoder(
    decoder_inputs: Any,
    initial_state: Any,
    attention_states: Any,
    cell: Any,
    output_size: Any = None,
    num_heads: int = 1,
    loop_function: Any = None,
    dtype: Any = None,
    scope: Any = None,
    initial_state_attention: bool = False,
) -> Result:
    """As `rnn_decoder`, with each step also attending to `attention_states`."""
    if not decoder_inputs or num_heads < 1:
        raise ValueError("An attention decoder needs at least one input and one head.")
    state, size = initial_state, static_width(attention_states)
    reads: list[Tensor]

    def attend(reuse: bool) -> list[Tensor]:
        found = []
        for head, (keys, vector) in enumerate(heads):
            with variable_scope(f"Attention_{head}", reuse=reuse):
                found.append(additive_read(attention_states, keys, state, vector))
        return found

    def step(x: Any, _: int) -> Any:
        nonlocal state, reads
        output, state = cell(linear([x, *reads], static_width(x), True), state)
        reads = attend(initial_state_attention)
        with variable_scope("AttnOutputProjection"):
            return linear([output, *reads], output_size or cell.output_size, True)

    with variable_scope(scope or "attention_decoder", dtype=dtype) as entered:
        heads = [
            (
                last_axis_product(attention_states, get_variable(f"AttnW_{head}", [1, 1, size, size])[0, 0]),
                get_variable(f"AttnV_{head}", [size]),
            )
            for head in range(num_heads)
        ]
        reads = (
            attend(False)
            if initial_state_attention
            else [zeros([shape_of(decoder_inputs[0])[0], size], entered.dtype)] * num_heads
        )
        return _decoded(decoder_inputs, loop_function, step), state


def basic_rnn_seq2seq(
    encoder_inputs: Any, decoder_inputs: Any, cell: Any, dtype: Any = dtypes.float32, scope: Any = None
) -> Result:
    """Encode one list of inputs with an RNN, and decode another from its last state."""
    with variable_scope(scope or "basic_rnn_seq2seq"):
        return rnn_decoder(decoder_inputs, static_rnn(copy.deepcopy(cell), encoder_inputs, dtype=dtype)[1], cell)


def tied_rnn_seq2seq(
    encoder_inputs: Any,
    decoder_inputs: Any,
    cell: Any,
    loop_function: Any = None,
    dtype: Any = dtypes.float32,
    scope: Any = None,
) -> Result:
    """As `basic_rnn_seq2seq`, with the same weights in encoder and decoder."""
    with variable_scope("combined_tied_rnn_seq2seq") as entered:
        scope = scope or "tied_rnn_seq2seq"
        _, state = static_rnn(cell, encoder_inputs, dtype=dtype, scope=scope)
        entered.reuse_variables()
        return rnn_decoder(decoder_inputs, state, cell, loop_function, scope)


def extract_argmax_and_embed(embedding: Any, output_projection: Any = None, update_embedding: bool = True) -> Any:
    """A loop function that reads the embedding of the likeliest symbol."""

    def loop_function(output: Tensor, _: int) -> Tensor:
        logits = output if output_projection is None else xw_plus_b(output, *output_projection)
        rows = embedding_lookup(embedding, argmax(logits, 1))
        return rows if update_embedding else raw.StopGradient(rows)

    return loop_function


def _embedded(
    decoder_inputs: Any,
    num_symbols: int,
    embedding_size: int,
    output_projection: Any,
    feed_previous: bool,
    update_embedding: bool,
) -> tuple[list[Tensor], Any]:
    """The inputs in a new embedding, and the loop function if the decoder feeds itself."""
    if output_projection is not None:
        convert(output_projection[1]).shape.assert_is_compatible_with([num_symbols])
    embedding = get_variable("embedding", [num_symbols, embedding_size])
    return (
        [embedding_lookup(embedding, ids) for ids in decoder_inputs],
        extract_argmax_and_embed(embedding, output_projection, update_embedding) if feed_previous else None,
    )


def embedding_rnn_decoder(
    decoder_inputs: Any,
    initial_state: Any,
    cell: Any,
    num_symbols: int,
    embedding_size: int,
    output_projection: Any = None,
    feed_previous: bool = False,
    update_embedding_for_previous: bool = True,
    scope: Any = None,
) -> Result:
    """`rnn_decoder` on learned embeddings of ids. `feed_previous` feeds back the best id."""
    with variable_scope(scope or "embedding_rnn_decoder"):
        inputs, loop_function = _embedded(
            decoder_inputs, num_symbols, embedding_size, output_projection, feed_previous, update_embedding_for_previous
        )
        return rnn_decoder(inputs, initial_state, cell, loop_function)


def embedding_attention_decoder(
    decoder_inputs: Any,
    initial_state: Any,
    attention_states: Any,
    cell: Any,
    num_symbols: int,
    embedding_size: int,
    num_heads: int = 1,
    output_size: Any = None,
    output_projection: Any = None,
    feed_previous: bool = False,
    update_embedding_for_previous: bool = True,
    dtype: Any = None,
    scope: Any = None,
    initial_state_attention: bool = False,
) -> Result:
    """`attention_decoder` on learned embeddings of ids. `feed_previous` feeds back the best id."""
    with variable_scope(scope or "embedding_attention_decoder", dtype=dtype):
        inputs, loop_function = _embedded(
            decoder_inputs, num_symbols, embedding_size, output_projection, feed_previous, update_embedding_for_previous
        )
        return attention_decoder(
            inputs,
            initial_state,
            attention_states,
            cell,
            output_size,
            num_heads,
            loop_function,
            initial_state_attention=initial_state_attention,
        )


def _either_way(feed_previous: Any, decode: Callable[..., Result]) -> Result:
    """`decode(feed_previous=..., update_embedding_for_previous=...)`, in two branches if the choice is a tensor."""

    def branch(feeds: bool) -> Result:
        with variable_scope(get_variable_scope(), reuse=not feeds):
            return decode(feed_previous=feeds, update_embedding_for_previous=False)

    if not isinstance(feed_previous, TensorLike):
        return decode(feed_previous=feed_previous, update_embedding_for_previous=True)
    return cond(feed_previous, lambda: branch(True), lambda: branch(False), strict=True)


def _encoded(cell: Any, inputs: Any, num_symbols: int, embedding_size: int) -> Result:
    return static_rnn(EmbeddingWrapper(cell, num_symbols, embedding_size), inputs, dtype=get_variable_scope().dtype)


def _with_logits(cell: Any, output_projection: Any, num_symbols: int) -> Any:
    return OutputProjectionWrapper(cell, num_symbols) if output_projection is None else cell


def embedding_rnn_seq2seq(
    encoder_inputs: Any,
    decoder_inputs: Any,
    cell: Any,
    num_encoder_symbols: int,
    num_decoder_symbols: int,
    embedding_size: int,
    output_projection: Any = None,
    feed_previous: Any = False,
    dtype: Any = None,
    scope: Any = None,
) -> Result:
    """`basic_rnn_seq2seq` on learned embeddings of ids. `feed_previous` feeds back the best id."""
    with variable_scope(scope or "embedding_rnn_seq2seq", dtype=dtype):
        _, state = _encoded(copy.deepcopy(cell), encoder_inputs, num_encoder_symbols, embedding_size)
        return _either_way(
            feed_previous,
            partial(
                embedding_rnn_decoder,
                decoder_inputs,
                state,
                _with_logits(cell, output_projection, num_decoder_symbols),
                num_decoder_symbols,
                embedding_size,
                output_projection,
            ),
        )


def embedding_tied_rnn_seq2seq(
    encoder_inputs: Any,
    decoder_inputs: Any,
    cell: Any,
    num_symbols: int,
    embedding_size: int,
    num_decoder_symbols: int | None = None,
    output_projection: Any = None,
    feed_previous: Any = False,
    dtype: Any = None,
    scope: Any = None,
) -> Result:
    """`tied_rnn_seq2seq` on learned embeddings of ids. `feed_previous` feeds back the best id."""

    def decode(feed_previous: bool, update_embedding_for_previous: bool) -> Result:
        loop = extract_argmax_and_embed(embedding, output_projection, update_embedding_for_previous)
        return tied_rnn_seq2seq(sources, targets, cell, loop if feed_previous else None, entered.dtype)

    with variable_scope(scope or "embedding_tied_rnn_seq2seq", dtype=dtype) as entered:
        embedding = get_variable("embedding", [num_symbols, embedding_size])
        sources, targets = (
            [embedding_lookup(embedding, ids) for ids in side] for side in (encoder_inputs, decoder_inputs)
        )
        cell = _with_logits(cell, output_projection, num_decoder_symbols or num_symbols)
        return _either_way(feed_previous, decode)


def embedding_attention_seq2seq(
    encoder_inputs: Any,
    decoder_inputs: Any,
    cell: Any,
    num_encoder_symbols: int,
    num_decoder_symbols: int,
    embedding_size: int,
    num_heads: int = 1,
    output_projection: Any = None,
    feed_previous: Any = False,
    dtype: Any = None,
    scope: Any = None,
    initial_state_attention: bool = False,
) -> Result:
    """As `embedding_rnn_seq2seq`, with a decoder that attends to the encoder's outputs."""
    with variable_scope(scope or "embedding_attention_seq2seq", dtype=dtype):
        outputs, state = _encoded(copy.deepcopy(cell), encoder_inputs, num_encoder_symbols, embedding_size)
        return _either_way(
            feed_previous,
            partial(
                embedding_attention_decoder,
                decoder_inputs,
                state,
                stack(outputs, 1),
                _with_logits(cell, output_projection, num_decoder_symbols),
                num_decoder_symbols,
                embedding_size,
                num_heads,
                output_projection=output_projection,
                initial_state_attention=initial_state_attention,
            ),
        )


def one2many_rnn_seq2seq(
    encoder_inputs: Any,
    decoder_inputs_dict: Any,
    enc_cell: Any,
    dec_cells_dict: Any,
    num_encoder_symbols: int,
    num_decoder_symbols_dict: Any,
    embedding_size: int,
    feed_previous: Any = False,
    dtype: Any = None,
    scope: Any = None,
) -> tuple[Any, Any]:
    """As `embedding_rnn_seq2seq`, with one encoder and a dict of decoders."""
    outputs, states = {}, {}
    with variable_scope(scope or "one2many_rnn_seq2seq", dtype=dtype):
        _, state = _encoded(enc_cell, encoder_inputs, num_encoder_symbols, embedding_size)
        for name, inputs in decoder_inputs_dict.items():
            count = num_decoder_symbols_dict[name]
            with variable_scope(f"one2many_decoder_{name}"):
                outputs[name], states[name] = _either_way(
                    feed_previous,
                    partial(
                        embedding_rnn_decoder,
                        inputs,
                        state,
                        OutputProjectionWrapper(dec_cells_dict[name], count),
                        count,
                        embedding_size,
                    ),
                )
    return outputs, states


def sequence_loss_by_example(
    logits: Any,
    targets: Any,
    weights: Any,
    average_across_timesteps: bool = True,
    softmax_loss_function: Any = None,
    name: str | None = None,
) -> Tensor:
    """The weighted cross entropy of a list of logits for each example, by default averaged over the steps."""
    if not len(logits) == len(targets) == len(weights):
        raise ValueError(
            f"Lengths of logits, weights, and targets must be the same: {len(logits)}, {len(weights)}, {len(targets)}."
        )
    with name_scope(name, "sequence_loss_by_example", [*logits, *targets, *weights]):
        total = add_n(
            [
                weight
                * (
                    softmax_loss_function(labels=target, logits=logit)
                    if softmax_loss_function
                    else sparse_softmax_cross_entropy_with_logits(labels=reshape(target, [-1]), logits=logit)
                )
                for logit, target, weight in zip(logits, targets, weights)
            ]
        )
        return total / (add_n([convert(weight) for weight in weights]) + 1e-12) if average_across_timesteps else total


def sequence_loss(
    logits: Any,
    targets: Any,
    weights: Any,
    average_across_timesteps: bool = True,
    average_across_batch: bool = True,
    softmax_loss_function: Any = None,
    name: str | None = None,
) -> Tensor:
    """The weighted cross entropy of a list of logits, by default averaged over the steps and the batch."""
    with name_scope(name, "sequence_loss", [*logits, *targets, *weights]):
        cost = reduce_sum(
            sequence_loss_by_example(logits, targets, weights, average_across_timesteps, softmax_loss_function)
        )
        return cost / cast(shape_of(targets[0])[0], cost.dtype) if average_across_batch else cost


def model_with_buckets(
    encoder_inputs: Any,
    decoder_inputs: Any,
    targets: Any,
    weights: Any,
    buckets: Any,
    seq2seq: Any,
    softmax_loss_function: Any = None,
    per_example_loss: bool = False,
    name: str | None = None,
) -> tuple[list[Any], list[Tensor]]:
    """The outputs and the loss of `seq2seq` for each pair of lengths in `buckets`, with shared variables."""
    if len(encoder_inputs) < buckets[-1][0] or min(len(targets), len(weights)) < buckets[-1][1]:
        raise ValueError(f"The inputs, targets and weights must be at least as long as the last bucket, {buckets[-1]}.")
    loss: Any = sequence_loss_by_example if per_example_loss else sequence_loss
    outputs, losses = [], []
    with name_scope(name, "model_with_buckets"):
        for position, (read, written) in enumerate(buckets):
            with variable_scope(get_variable_scope(), reuse=position > 0):
                outputs.append(seq2seq(encoder_inputs[:read], decoder_inputs[:written])[0])
                losses.append(
                    loss(outputs[-1], targets[:written], weights[:written], softmax_loss_function=softmax_loss_function)
                )
    return outputs, losses
