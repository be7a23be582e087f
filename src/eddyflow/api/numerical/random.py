"""Seeds and random tensors."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from eddyflow.api.framework.annotations import DTypeInput, TensorInput
from eddyflow.graph import Tensor, as_dtype, dtypes, get_default_graph, name_scope, static_dims
from eddyflow.ops import convert, raw, shape_of
from eddyflow.ops.build import apply, dtype_of

DEFAULT_GRAPH_SEED = 87654321
_MODULUS = 2**31 - 1

# Builds the stateful op of the given type, or its stateless twin.
Draw = Callable[..., Tensor]
_STATELESS = {"RandomStandardNormal": "StatelessRandomNormal"}


def set_random_seed(seed: int | None) -> None:
    """Make the default graph's random ops repeat from one session to the next.

    An op with its own seed draws TensorFlow's numbers. With only this seed, the numbers differ from TensorFlow's.
    """
    get_default_graph().seed = seed


def get_seed(op_seed: int | None) -> tuple[int | None, int | None]:
    """The two seeds of a new random op. Both are None if neither the graph nor the op has one."""
    graph = get_default_graph()
    if graph.seed is None and op_seed is None:
        return None, None
    first = DEFAULT_GRAPH_SEED if graph.seed is None else graph.seed
    seeds = int(first) % _MODULUS, int(graph.version if op_seed is None else op_seed) % _MODULUS
    return (0, _MODULUS) if seeds == (0, 0) else seeds  # Two zeros would ask for fresh entropy.


def seeded(seed: int | None) -> Callable[..., Any]:
    def draw(op_type: str, *inputs: Any, **attrs: Any) -> Any:
        first, second = get_seed(seed)
        return apply(op_type, *inputs, seed=first, seed2=second, **attrs)

    return draw


def _stateless(seed: Any) -> Draw:
    def draw(op_type: str, *inputs: Any, **attrs: Any) -> Tensor:
        place = 2 if op_type == "Multinomial" else 1
        return apply(_STATELESS.get(op_type, f"Stateless{op_type}"), *inputs[:place], seed, *inputs[place:], **attrs)

    return draw


def _shape(shape: Any) -> Tensor:
    return convert(shape, name="shape", preferred_dtype=dtypes.int32)


def _uniform(draw: Draw, shape: Any, minval: Any, maxval: Any, dtype: Any, name: str | None, default: str) -> Tensor:
    dtype = as_dtype(dtype).base_dtype
    if dtype not in (dtypes.float16, dtypes.float32, dtypes.float64, dtypes.int32, dtypes.int64):
        raise ValueError(f"Invalid dtype {dtype!r}")
    if maxval is None and dtype.is_integer:
        raise ValueError(f"Must specify maxval for integer dtype {dtype!r}")
    with name_scope(name, default, [shape, minval, maxval]) as scope:
        shape, low = _shape(shape), convert(minval, dtype, "min")
        high = convert(1 if maxval is None else maxval, dtype, "max")
        if dtype.is_integer:
            return draw("RandomUniformInt", shape, low, high, name=scope)
        return raw.Add(draw("RandomUniform", shape, dtype=dtype) * (high - low), low, name=scope)


def random_uniform(
    shape: Any,
    minval: Any = 0,
    maxval: Any = None,
    dtype: Any = dtypes.float32,
    seed: int | None = None,
    name: str | None = None,
) -> Tensor:
    """Draws spread evenly from `minval` up to, but not including, `maxval`."""
    return _uniform(seeded(seed), shape, minval, maxval, dtype, name, "random_uniform")


def stateless_uniform(
    shape: Any, seed: Any, minval: Any = 0, maxval: Any = None, dtype: Any = dtypes.float32, name: str | None = None
) -> Tensor:
    """As `random_uniform`, but the draws depend only on `seed`, a tensor of two integers."""
    return _uniform(_stateless(seed), shape, minval, maxval, dtype, name, "stateless_random_uniform")


def _bell(op_type: str, draw: Draw, shape: Any, mean: Any, stddev: Any, dtype: Any, name: str) -> Tensor:
    """Draws from a standard distribution, moved to `mean` and scaled by `stddev`."""
    with name_scope(name, None, [shape, mean, stddev]) as scope:
        shape, mean, stddev = _shape(shape), convert(mean, dtype, "mean"), convert(stddev, dtype, "stddev")
        return raw.Add(draw(op_type, shape, dtype=dtype) * stddev, mean, name=scope)


def random_normal(
    shape: TensorInput,
    mean: TensorInput = 0.0,
    stddev: TensorInput = 1.0,
    dtype: DTypeInput = dtypes.float32,
    seed: int | None = None,
    name: str | None = None,
) -> Tensor:
    """Draws from the normal distribution with the given mean and standard deviation."""
    return _bell("RandomStandardNormal", seeded(seed), shape, mean, stddev, dtype, name or "random_normal")


def stateless_normal(
    shape: TensorInput,
    seed: TensorInput,
    mean: TensorInput = 0.0,
    stddev: TensorInput = 1.0,
    dtype: DTypeInput = dtypes.float32,
    name: str | None = None,
) -> Tensor:
    """As `random_normal`, but the draws depend only on `seed`, a tensor of two integers."""
    return _bell(
        "RandomStandardNormal", _stateless(seed), shape, mean, stddev, dtype, name or "stateless_random_normal"
    )


def truncated_normal(
    shape: TensorInput,
    mean: TensorInput = 0.0,
    stddev: TensorInput = 1.0,
    dtype: DTypeInput = dtypes.float32,
    seed: int | None = None,
    name: str | None = None,
) -> Tensor:
    """Normal draws, of which any more than two deviations from the mean are drawn again."""
    return _bell("TruncatedNormal", seeded(seed), shape, mean, stddev, dtype, name or "truncated_normal")


def stateless_truncated_normal(
    shape: TensorInput,
    seed: TensorInput,
    mean: TensorInput = 0.0,
    stddev: TensorInput = 1.0,
    dtype: DTypeInput = dtypes.float32,
    name: str | None = None,
) -> Tensor:
    """As `truncated_normal`, but the draws depend only on `seed`, a tensor of two integers."""
    return _bell("TruncatedNormal", _stateless(seed), shape, mean, stddev, dtype, name or "stateless_truncated_normal")


def _classes(draw: Draw, logits: Any, num_samples: Any, dtype: Any, name: str) -> Tensor:
    with name_scope(name, None, [logits]):
        return draw("Multinomial", convert(logits, name="logits"), num_samples, output_dtype=dtype)


def multinomial(
    logits: Any, num_samples: Any, seed: int | None = None, name: str | None = None, output_dtype: Any = None
) -> Tensor:
    """`num_samples` class numbers for each row of `logits`, drawn with the probabilities `softmax(logits)`.

    With a seed, the draws are those that TensorFlow makes on one thread.
    """
    return _classes(seeded(seed), logits, num_samples, output_dtype, name or "multinomial")


def categorical(
    logits: Any, num_samples: Any, dtype: Any = None, seed: int | None = None, name: str | None = None
) -> Tensor:
    """`num_samples` class numbers for each row of `logits`, drawn with the probabilities `softmax(logits)`.

    With a seed, the draws are those that TensorFlow makes on one thread.
    """
    return _classes(seeded(seed), logits, num_samples, dtype, name or "categorical")


def stateless_categorical(
    logits: Any, num_samples: Any, seed: Any, dtype: Any = dtypes.int64, name: str | None = None
) -> Tensor:
    """As `categorical`, but the draws depend only on `seed`, a tensor of two integers."""
    return _classes(_stateless(seed), logits, num_samples, dtype, name or "stateless_categorical")


def stateless_multinomial(
    logits: Any, num_samples: Any, seed: Any, output_dtype: Any = dtypes.int64, name: str | None = None
) -> Tensor:
    """As `multinomial`, but the draws depend only on `seed`, a tensor of two integers."""
    return stateless_categorical(logits, num_samples, seed, output_dtype, name or "stateless_multinomial")


def random_shuffle(value: Any, seed: int | None = None, name: str | None = None) -> Tensor:
    """`value` with its rows in random order."""
    return seeded(seed)("RandomShuffle", value, name=name)


def random_gamma(
    shape: Any,
    alpha: Any,
    beta: Any = None,
    dtype: Any = dtypes.float32,
    seed: int | None = None,
    name: str | None = None,
) -> Tensor:
    """Draws of `shape` from each of the gamma distributions with shape `alpha` and rate `beta`."""
    with name_scope(name, "random_gamma", [shape, alpha, beta]):
        alpha, beta = convert(alpha, dtype, "alpha"), convert(1 if beta is None else beta, dtype, "beta")
        values = seeded(seed)("RandomGamma", _shape(shape), alpha + raw.ZerosLike(beta)) / beta
        return raw.Maximum(values, np.finfo(alpha.dtype.numpy).tiny)


def random_poisson(
    lam: Any, shape: Any, dtype: Any = dtypes.float32, seed: int | None = None, name: str | None = None
) -> Tensor:
    """Draws of `shape` from each of the Poisson distributions with mean `lam`."""
    with name_scope(name, "random_poisson", [lam, shape]):
        return seeded(seed)("RandomPoissonV2", _shape(shape), lam, dtype=dtype)


def random_crop(value: Any, size: Any, seed: int | None = None, name: str | None = None) -> Tensor:
    """A block of shape `size` from a random place in `value`."""
    with name_scope(name, "random_crop", [value, size]) as scope:
        value, size = convert(value, name="value"), convert(size, dtype_of(size) or dtypes.int32, "size")
        # A size that is too large leaves one choice of offset, for which the slice then reports it.
        choices = raw.Maximum(shape_of(value, size.dtype) - size, 0) + 1
        offset = random_uniform(shape_of(choices), maxval=size.dtype.max, dtype=size.dtype, seed=seed) % choices
        result = raw.Slice(value, offset, size, name=scope)
        result.set_shape(static_dims(size))
        return result


def uniform_candidate_sampler(
    true_classes: TensorInput,
    num_true: int,
    num_sampled: int,
    unique: bool,
    range_max: int,
    seed: int | None = None,
    name: str | None = None,
) -> tuple[Tensor, ...]:
    """Classes drawn with equal probability, and the expected counts of the true and the drawn ones."""
    counts = {"num_true": num_true, "num_sampled": num_sampled, "range_max": range_max}
    return tuple(seeded(seed)("UniformCandidateSampler", true_classes, unique=unique, name=name, **counts))


def log_uniform_candidate_sampler(
    true_classes: TensorInput,
    num_true: int,
    num_sampled: int,
    unique: bool,
    range_max: int,
    seed: int | None = None,
    name: str | None = None,
) -> tuple[Tensor, ...]:
    """Classes drawn by Zipf's law, and the expected counts of the true and the drawn ones."""
    counts = {"num_true": num_true, "num_sampled": num_sampled, "range_max": range_max}
    return tuple(seeded(seed)("LogUniformCandidateSampler", true_classes, unique=unique, name=name, **counts))


def learned_unigram_candidate_sampler(
    true_classes: TensorInput,
    num_true: int,
    num_sampled: int,
    unique: bool,
    range_max: int,
    seed: int | None = None,
    name: str | None = None,
) -> tuple[Tensor, ...]:
    """Classes drawn as often as they have been seen, and the expected counts of the true and the drawn ones."""
    counts = {"num_true": num_true, "num_sampled": num_sampled, "range_max": range_max}
    return tuple(seeded(seed)("LearnedUnigramCandidateSampler", true_classes, unique=unique, name=name, **counts))


def fixed_unigram_candidate_sampler(
    true_classes: Any,
    num_true: int,
    num_sampled: int,
    unique: bool,
    range_max: int,
    vocab_file: str = "",
    distortion: float = 1.0,
    num_reserved_ids: int = 0,
    num_shards: int = 1,
    shard: int = 0,
    unigrams: Any = (),
    seed: int | None = None,
    name: str | None = None,
) -> Any:
    """Classes drawn with given frequencies, and the expected counts of the true and the drawn ones."""
    if bool(vocab_file) == bool(len(unigrams)):
        raise ValueError("Give exactly one of vocab_file and unigrams")
    return tuple(
        seeded(seed)(
            "FixedUnigramCandidateSampler",
            true_classes,
            num_true=num_true,
            num_sampled=num_sampled,
            unique=unique,
            range_max=range_max,
            vocab_file=vocab_file,
            distortion=distortion,
            num_reserved_ids=num_reserved_ids,
            num_shards=num_shards,
            shard=shard,
            unigrams=unigrams,
            name=name,
        )
    )


def all_candidate_sampler(
    true_classes: Any, num_true: int, num_sampled: int, unique: bool, seed: int | None = None, name: str | None = None
) -> Any:
    """Every class below `num_sampled` as a candidate, with the expected counts that samplers give."""
    return tuple(
        seeded(seed)(
            "AllCandidateSampler", true_classes, num_true=num_true, num_sampled=num_sampled, unique=unique, name=name
        )
    )


def compute_accidental_hits(
    true_classes: Any, sampled_candidates: Any, num_true: int, seed: int | None = None, name: str | None = None
) -> Any:
    """Where sampled classes equal true ones: the rows, the sample's positions, and a very low logit for each."""
    return tuple(seeded(seed)("ComputeAccidentalHits", true_classes, sampled_candidates, num_true=num_true, name=name))
