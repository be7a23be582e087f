"""Sampling classes for sampled losses."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from eddyflow.graph import Context, Dims, Op, Operation, Value, errors, register, shapes
from eddyflow.ops.paths import local_path
from eddyflow.ops.sampling import philox
from eddyflow.ops.sampling.random import SEEDS


class Classes:
    """A session's distribution over the classes of one op. This one is uniform."""

    words_each = 2

    def __init__(self, attrs: dict[str, Any]) -> None:
        self.state = philox.new_state(attrs["seed"], attrs["seed2"])
        self.count = attrs.get("range_max", attrs["num_sampled"])
        self.possible = self.count  # How many classes can be drawn at all.

    def draw(self, bits: Value) -> Value:
        return philox.joined(bits) % self.count

    def probability(self, classes: Value) -> Value:
        return np.full(classes.shape, 1 / self.count)

    def observe(self, classes: Value) -> None:
        """Learn from a batch's true classes."""


class AllClasses(Classes):
    def draw(self, bits: Value) -> Value:
        return np.arange(self.count)


class LogUniformClasses(Classes):
    def draw(self, bits: Value) -> Value:
        return (np.exp(philox.uniform(bits, np.float64) * np.log1p(self.count)).astype(np.int64) - 1) % self.count

    def probability(self, classes: Value) -> Value:
        return np.log((classes + 2) / (classes + 1)) / np.log1p(self.count)


class LearnedClasses(Classes):
    words_each = 1

    def __init__(self, attrs: dict[str, Any]) -> None:
        super().__init__(attrs)
        self.weights = np.ones(self.count, np.int64)

    def draw(self, bits: Value) -> Value:
        totals = self.weights.cumsum()
        return totals.searchsorted(bits % totals[-1], "right")

    def probability(self, classes: Value) -> Value:
        if (classes < 0).any():
            raise ValueError(f"The class {classes.min()} is out of range [0, {self.count})")
        return self.weights[classes] / self.weights.sum()

    def observe(self, classes: Value) -> None:
        np.add.at(self.weights, classes, 1)


class FixedClasses(Classes):
    """Drawn by Walker's alias method: a uniform slot, then either that class or its alias."""

    def __init__(self, attrs: dict[str, Any]) -> None:
        super().__init__(attrs)
        counts = np.array(_read_counts(attrs["vocab_file"]) if attrs["vocab_file"] else attrs["unigrams"])
        weights = np.concatenate([np.zeros(attrs["num_reserved_ids"]), counts ** attrs["distortion"]])
        weights = weights[attrs["shard"] :: attrs["num_shards"]].astype(np.float32)
        if len(weights) != self.count:
            raise ValueError(f"range_max is {self.count}, but there are {len(weights)} weights")
        self.shares, self.possible = weights / weights.sum(dtype=float), np.count_nonzero(weights)
        keep, alias = (self.shares * self.count).tolist(), list(range(self.count))
        light, heavy = [i for i in alias if keep[i] < 1], [i for i in alias if keep[i] >= 1]
        while light and heavy:
            slot, donor = light.pop(), heavy.pop()
            alias[slot] = donor
            keep[donor] -= 1 - keep[slot]
            (light if keep[donor] < 1 else heavy).append(donor)
        self.keep, self.alias = np.array(keep), np.array(alias)

    def draw(self, bits: Value) -> Value:
        slots = bits[1::2] % self.count
        return np.where(philox.uniform(bits[0::2], np.float32) < self.keep[slots], slots, self.alias[slots])

    def probability(self, classes: Value) -> Value:
        return np.where((classes >= 0) & (classes < self.count), self.shares.take(classes, mode="clip"), 0)


def _read_counts(path: str) -> list[float]:
    """The last comma-separated field of each line."""
    try:
        lines = Path(local_path(path)).read_bytes().splitlines()
    except FileNotFoundError:
        raise errors.NotFoundError.of(f"The vocabulary file {path} does not exist") from None
    return [float(line.rpartition(b",")[2]) for line in lines if line]


class CandidateSampler(Op):
    signature = (
        "true_classes: int64 -> sampled_candidates: int64, true_expected_count: float32, "
        "sampled_expected_count: float32"
    )
    effect = True
    differentiable = False

    def __init__(self, kind: str, classes: type[Classes], attrs: str = "range_max: int") -> None:
        self.type, self.classes = f"{kind}CandidateSampler", classes
        self.attrs = f"num_true: int; num_sampled: int; unique: bool; {attrs}; {SEEDS}"

    def shapes(self, op: Operation) -> Sequence[Dims]:
        sampled = (op.attrs["num_sampled"],)
        return sampled, (shapes.with_rank(op.inputs[0].dims, 2)[0], op.attrs["num_true"]), sampled

    def run(self, context: Context, op: Operation, true_classes: Value) -> Any:
        shapes.merge(true_classes.shape, (None, op.attrs["num_true"]))
        classes, wanted = context.resource(op, lambda: self.classes(op.attrs)), op.attrs["num_sampled"]
        sampled, tries = _sample(classes, wanted, op.attrs["unique"])
        classes.state = philox.advanced(classes.state, 512 * wanted)
        chances = [classes.probability(each) for each in (true_classes, sampled)]
        classes.observe(true_classes)
        return sampled, *(p * tries if tries == wanted else -np.expm1(tries * np.log1p(-p)) for p in chances)


def _sample(classes: Classes, wanted: int, unique: bool) -> tuple[Value, int]:
    """The classes, and the number of draws that it took to find them."""
    if unique and wanted > classes.possible:
        raise ValueError(f"Cannot draw {wanted} different classes out of {classes.possible}")
    tries = wanted
    while True:
        drawn = classes.draw(philox.words(classes.state, tries * classes.words_each))
        firsts = np.sort(np.unique(drawn, return_index=True)[1])[:wanted] if unique else np.arange(wanted)
        if len(firsts) == wanted:
            return drawn[firsts].astype(np.int64), int(firsts[-1]) + 1
        tries *= 2


register(CandidateSampler("Uniform", Classes))
register(CandidateSampler("All", AllClasses, ""))
register(CandidateSampler("LogUniform", LogUniformClasses))
register(CandidateSampler("LearnedUnigram", LearnedClasses))
register(CandidateSampler("ThreadUnsafeUnigram", LearnedClasses))
register(
    CandidateSampler(
        "FixedUnigram",
        FixedClasses,
        """range_max: int; vocab_file: string = '';
    distortion: float = 1.0; num_reserved_ids: int = 0; num_shards: int = 1; shard: int = 0;
    unigrams: list(float) = []""",
    )
)


@register
class ComputeAccidentalHits(Op):
    signature = "true_classes: int64, sampled_candidates: int64 -> indices: int32, ids: int64, weights: float32"
    attrs = f"num_true: int; {SEEDS}"
    differentiable = False

    def shape(self, op: Operation) -> Dims:
        return (None,)

    def kernel(self, op: Operation, true_classes: Value, sampled: Value) -> Any:
        """A class that was sampled twice is reported at its last place."""
        shapes.merge(true_classes.shape, (None, op.attrs["num_true"]))
        shapes.with_rank(sampled.shape, 1)
        rows, columns = np.nonzero(np.isin(true_classes, sampled))
        order = np.argsort(sampled, kind="stable")
        places = order[sampled[order].searchsorted(true_classes[rows, columns], "right") - 1]
        return rows, places, np.full(len(rows), np.finfo(np.float32).min)
