"""Listing variables, with a model's weights apart from what only training needs."""

from __future__ import annotations

import math
import re
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from eddyflow.graph import Dims, shapes
from eddyflow.inspect.show.report import Report

_OPTIMIZER = (
    r"(Adam|AdamW|AdaMax|Adamax|Nadam|Adadelta|Adagrad|AdagradDA|ProximalAdagrad|Ftrl|Momentum|MomentumW|RMSProp"
    r"|RMSprop|SGD|LARSOptimizer|ExponentialMovingAverage)(_\d+)?"
)
_TRAINING_STATE = re.compile(
    rf""".+/({_OPTIMIZER}|adam_[mv])$
    | (.*/)?(beta[12]_power|global_step)(_\d+)?$
    | (training(_\d+)?/)?{_OPTIMIZER}/
    | .*/\.OPTIMIZER_SLOT/ | (.*/)?(optimizer/.*|save_counter)/\.ATTRIBUTES/""",
    re.VERBOSE,
)
_NOT_A_VARIABLE = re.compile(r"_CHECKPOINTABLE_OBJECT_GRAPH|.*/OBJECT_CONFIG_JSON")


class Variable(NamedTuple):
    name: str
    dtype: str
    dims: Dims
    remark: str = ""
    suffix: str = ""  # ":0" in a graph, where the name is also a tensor's.


def add_variables(report: Report, variables: Sequence[Variable], trainable: Collection[str] = ()) -> None:
    """`trainable` names variables that are known to be weights, whatever they are called."""
    dims = {each.name: each.dims for each in variables}
    weights, state = [], []
    for each in variables:
        if each.name not in trainable and (_TRAINING_STATE.match(each.name) or _is_slot(each.name, dims, trainable)):
            state.append(each)
        elif trainable and each.dims == () and each.dtype.startswith("int"):  # A count of steps by another name.
            state.append(each)
        elif not _NOT_A_VARIABLE.fullmatch(each.name):
            weights.append(each)
    add_tables(report, weights, state)


def _is_slot(name: str, dims: Mapping[str, Dims], trainable: Collection[str]) -> bool:
    """An optimizer with a name of its own still puts each slot under its variable, with that one's shape."""
    owner, _, last = name.rpartition("/")
    if owner not in dims or dims[owner] != dims[name]:
        return False
    return owner in trainable or last.endswith("_1") or f"{name}_1" in dims


def add_tables(report: Report, weights: Sequence[Variable], state: Sequence[Variable]) -> None:
    report.add(_heading("Variables", weights), map(_row, weights))
    report.add_if_any(_heading("Optimizer slots and other training state", state), map(_row, state))


def _heading(title: str, variables: Sequence[Variable]) -> str:
    if not variables:
        return title
    sizes = [math.prod(each.dims) for each in variables if each.dims is not None and None not in each.dims]
    bound = "" if len(sizes) == len(variables) else "at least "
    return f"{title} ({len(variables)}, with {bound}{sum(sizes):,} values)"


def _row(variable: Variable) -> list[str]:
    return [variable.name + variable.suffix, variable.dtype, shapes.show(variable.dims), variable.remark]
