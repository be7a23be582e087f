"""Activations, initializers and regularizers that layers take as strings, as in Keras."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from eddyflow.api.nn.activations import elu, relu, selu, softmax, softplus, softsign
from eddyflow.api.numerical.clipping import clip_by_value
from eddyflow.api.numerical.math import square
from eddyflow.api.numerical.reductions import reduce_sum
from eddyflow.api.state.initializers import GlorotNormal as glorot_normal_initializer
from eddyflow.api.state.initializers import GlorotUniform as glorot_uniform_initializer
from eddyflow.api.state.initializers import Ones as ones_initializer
from eddyflow.api.state.initializers import Orthogonal as orthogonal_initializer
from eddyflow.api.state.initializers import RandomNormal as random_normal_initializer
from eddyflow.api.state.initializers import RandomUniform as random_uniform_initializer
from eddyflow.api.state.initializers import TruncatedNormal as truncated_normal_initializer
from eddyflow.api.state.initializers import VarianceScaling as variance_scaling_initializer
from eddyflow.api.state.initializers import Zeros as zeros_initializer
from eddyflow.graph import Tensor
from eddyflow.ops import raw

_DEFAULT_PENALTY = 0.01
_ACTIVATIONS: dict[str, Any] = {
    "linear": None,
    "relu": relu,
    "elu": elu,
    "selu": selu,
    "softplus": softplus,
    "softsign": softsign,
    "softmax": softmax,
    "tanh": raw.Tanh,
    "sigmoid": raw.Sigmoid,
    "exponential": raw.Exp,
    "hard_sigmoid": lambda x: clip_by_value(0.2 * x + 0.5, 0.0, 1.0),
}
_INITIALIZERS: dict[str, Callable[[], Any]] = {
    "zeros": zeros_initializer,
    "zero": zeros_initializer,
    "ones": ones_initializer,
    "one": ones_initializer,
    "orthogonal": orthogonal_initializer,
    "glorot_uniform": glorot_uniform_initializer,
    "glorot_normal": glorot_normal_initializer,
    "he_normal": lambda: variance_scaling_initializer(2.0),
    "he_uniform": lambda: variance_scaling_initializer(2.0, distribution="uniform"),
    "lecun_normal": variance_scaling_initializer,
    "lecun_uniform": lambda: variance_scaling_initializer(distribution="uniform"),
    "truncated_normal": lambda: truncated_normal_initializer(stddev=0.05),
    **dict.fromkeys(("normal", "random_normal"), lambda: random_normal_initializer(stddev=0.05)),
    **dict.fromkeys(("uniform", "random_uniform"), lambda: random_uniform_initializer(-0.05, 0.05)),
}
_REGULARIZERS: dict[str, Callable[..., Tensor]] = {
    "l1": lambda x: _DEFAULT_PENALTY * reduce_sum(raw.Abs(x)),
    "l2": lambda x: _DEFAULT_PENALTY * reduce_sum(square(x)),
    "l1_l2": lambda x: _DEFAULT_PENALTY * reduce_sum(raw.Abs(x) + square(x)),
}


def _named(table: dict[str, Any], name: str, what: str) -> Any:
    if snake := {key.replace("_", ""): key for key in table}.get(name.lower().replace("_", "")):
        return table[snake]
    raise ValueError(f"Unknown {what}: {name}")


def as_activation(value: Any) -> Any:
    return _named(_ACTIVATIONS, value, "activation function") if isinstance(value, str) else value


def as_initializer(value: Any) -> Any:
    return _named(_INITIALIZERS, value, "initializer")() if isinstance(value, str) else value


def as_regularizer(value: Any) -> Any:
    return _named(_REGULARIZERS, value, "regularizer") if isinstance(value, str) else value
