"""Connectionist temporal classification."""

from __future__ import annotations

from typing import Any

from eddyflow.api.array.arrays import concat, sequence_mask, transpose
from eddyflow.api.array.sparse_tensor import SparseTensor
from eddyflow.api.framework.wrapping import either
from eddyflow.api.nn.arguments import sizes_of
from eddyflow.api.numerical.math import equal, not_equal
from eddyflow.api.numerical.reductions import reduce_sum
from eddyflow.graph import Tensor, dtypes, name_scope
from eddyflow.ops import cast, convert, raw, shape_of


def ctc_loss(
    labels: Any,
    inputs: Any = None,
    sequence_length: Any = None,
    preprocess_collapse_repeated: bool = False,
    ctc_merge_repeated: bool = True,
    ignore_longer_outputs_than_inputs: bool = False,
    time_major: bool = True,
    logits: Any = None,
) -> Tensor:
    """The negative log probability of each sparse label sequence over all alignments. The last class is the blank."""
    if not isinstance(labels, SparseTensor):
        raise TypeError("`labels` has to be a SparseTensor.")
    inputs = either("logits", logits, "inputs", inputs)
    return raw.CTCLoss(
        inputs if time_major else transpose(inputs, [1, 0, 2]),
        labels.indices,
        labels.values,
        sequence_length,
        preprocess_collapse_repeated=preprocess_collapse_repeated,
        ctc_merge_repeated=ctc_merge_repeated,
        ignore_longer_outputs_than_inputs=ignore_longer_outputs_than_inputs,
    )[0]


def _masked(values: Tensor, mask: Tensor) -> SparseTensor:
    indices = raw.Where(mask)
    return SparseTensor(indices, raw.GatherNd(values, indices), shape_of(values, dtypes.int64))


def dense_labels_to_sparse(dense: Any, length: Any) -> SparseTensor:
    """The first `length[i]` labels of each row `i`, as a sparse matrix of int32."""
    mask = sequence_mask(length)
    return _masked(cast(dense, dtypes.int32)[:, : shape_of(mask)[1]], mask)


def ctc_unique_labels(labels: Any, name: str | None = None) -> tuple[Tensor, Tensor]:
    """The distinct labels of each row in their order, padded with zeros, and each label's place among them."""
    with name_scope(name, "ctc_unique_labels", [labels]):
        labels = cast(labels, dtypes.int64)
        same = cast(equal(labels[:, :, None], labels[:, None]), dtypes.int32)
        firsts = raw.ArgMax(same, 2, output_type=dtypes.int32)
        is_first = equal(firsts, raw.Range(0, shape_of(labels)[1], 1))
        flags = cast(is_first, dtypes.int32)
        room = sequence_mask(reduce_sum(flags, 1), shape_of(labels)[1])
        distinct = raw.ScatterNd(raw.Where(room), _masked(labels, is_first).values, shape_of(labels, dtypes.int64))
        return distinct, raw.GatherV2(raw.Cumsum(flags, 1, exclusive=True), firsts, 1, batch_dims=1)


def ctc_loss_v2(
    labels: Any,
    logits: Any,
    label_length: Any,
    logit_length: Any,
    logits_time_major: bool = True,
    unique: Any = None,
    blank_index: int | None = None,
    name: str | None = None,
) -> Tensor:
    """As `ctc_loss`, but any class may be the blank, and the labels may be dense."""
    del unique  # It only speeds up TensorFlow's dense form.
    with name_scope(name, "ctc_loss", [logits]):
        if not isinstance(labels, SparseTensor):
            labels = dense_labels_to_sparse(labels, label_length)
        elif blank_index is None:
            raise ValueError("Sparse labels need a `blank_index`.")
        logits = convert(logits)
        blank, ids = (blank_index or 0) % sizes_of(logits)[2], cast(labels.values, dtypes.int32)
        logits = concat([logits[:, :, :blank], logits[:, :, blank + 1 :], logits[:, :, blank : blank + 1]], 2)
        labels = SparseTensor(labels.indices, ids - cast(ids > blank, dtypes.int32), labels.dense_shape)
        return ctc_loss(labels, logits, cast(logit_length, dtypes.int32), time_major=logits_time_major)


def ctc_greedy_decoder(inputs: Any, sequence_length: Any, merge_repeated: bool = True) -> tuple[list[Any], Tensor]:
    """The labels of the likeliest class at each step, without blanks, and their negated summed logits."""
    *parts, scores = raw.CTCGreedyDecoder(inputs, sequence_length, merge_repeated=merge_repeated)
    return [SparseTensor(*parts)], scores


def ctc_beam_search_decoder(
    inputs: Any, sequence_length: Any, beam_width: int = 100, top_paths: int = 1, merge_repeated: bool = True
) -> tuple[list[Any], Tensor]:
    """The `top_paths` likeliest label sequences by beam search, and their log probabilities."""
    *parts, scores = raw.CTCBeamSearchDecoder(
        inputs, sequence_length, beam_width=beam_width, top_paths=top_paths, merge_repeated=merge_repeated
    )
    return [SparseTensor(*parts[rank::top_paths]) for rank in range(top_paths)], scores


def ctc_beam_search_decoder_v2(
    inputs: Any, sequence_length: Any, beam_width: int = 100, top_paths: int = 1
) -> tuple[list[Any], Tensor]:
    """`ctc_beam_search_decoder` without the merging of repeated labels in its results."""
    return ctc_beam_search_decoder(inputs, sequence_length, beam_width, top_paths, False)


def collapse_repeated(labels: Any, seq_length: Any, name: str | None = None) -> tuple[Tensor, Tensor]:
    """Label sequences with each run of equal labels merged into one, and their new lengths."""
    with name_scope(name, "collapse_repeated_labels", [labels, seq_length]):
        labels, seq_length = convert(labels), convert(seq_length)
        changes = concat([equal(labels[:, :1], labels[:, :1]), not_equal(labels[:, 1:], labels[:, :-1])], 1)
        kept = changes & sequence_mask(seq_length, shape_of(labels)[1])
        lengths = reduce_sum(cast(kept, seq_length.dtype), 1)
        room = sequence_mask(lengths)
        return raw.ScatterNd(raw.Where(room), _masked(labels, kept).values, shape_of(room, dtypes.int64)), lengths
