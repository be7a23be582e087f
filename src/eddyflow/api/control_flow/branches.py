"""`tf.cond`, `tf.case` and `tf.switch_case`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from eddyflow.api.control_flow.structures import DTypeMismatch, as_leaf, components, is_same_kind, own_output, rebuilt
from eddyflow.graph import Composite, Operation, dtypes, get_default_graph, name_scope, nest, shapes
from eddyflow.ops import IndexedSlices, cast, constant, convert, raw
from eddyflow.ops.core.control import BranchBuilder, passed_on


def cond(
    pred: Any,
    true_fn: Any = None,
    false_fn: Any = None,
    strict: bool = False,
    name: str | None = None,
    fn1: Any = None,
    fn2: Any = None,
) -> Any:
    """The result of `true_fn` if `pred` holds, else of `false_fn`. Only the chosen one's ops run."""
    if None not in (true_fn, fn1) or None not in (false_fn, fn2):
        raise TypeError("fn1 and fn2 are old names for true_fn and false_fn, so give only one of each.")
    true_fn, false_fn = true_fn if fn1 is None else fn1, false_fn if fn2 is None else fn2
    if not callable(true_fn) or not callable(false_fn):
        raise TypeError("true_fn and false_fn must be callable.")
    if isinstance(pred, bool):
        raise TypeError("`pred` is a Python bool. Pass a tensor, or use a plain `if`.")
    with name_scope(name or None, "cond", [pred]) as scope:
        predicate = convert(pred, name="pred")
        if predicate.dtype.base_dtype is not dtypes.bool:
            raise TypeError(f"pred must be of type bool, but is {predicate}")
        if shapes.element_count(predicate.dims) not in (1, None):
            raise ValueError(f"pred must be a scalar, but is {predicate}")
        builder = BranchBuilder(get_default_graph(), scope)
        with builder.arm(True):
            structure, if_true = _traced(true_fn, "true_fn", True, strict)
        with builder.arm(False):
            other, if_false = _traced(false_fn, "false_fn", False, strict)
        try:
            nest.assert_same_structure(structure, other, check_types=False)
        except (TypeError, ValueError) as error:
            raise type(error)(f"true_fn and false_fn of '{scope[:-1]}' return different structures. {error}") from None
        for position, pair in enumerate(zip(if_true, if_false)):
            if_true[position], if_false[position] = _matched(builder, *pair)
        op = builder.finish(predicate, components(if_true), components(if_false))
        leaves = rebuilt(if_true, [own_output(output, "Merge") for output in op.outputs])
    return nest.pack_sequence_as(structure, leaves)


def _traced(function: Callable[[], Any], label: str, taken_when: bool, strict: bool) -> tuple[Any, list[Any]]:
    result = function()
    if result is None:
        raise ValueError(f"{label} must have a return value.")
    for _ in range(2):  # TensorFlow unwraps two levels.
        if not strict and isinstance(result, (list, tuple)) and len(result) == 1:
            result = result[0]
    leaves = []
    for leaf in nest.flatten(result):
        if isinstance(leaf, Operation):
            # As in TensorFlow, an op stands for the predicate's value once the op has run.
            with leaf.graph.control_dependencies([leaf]):
                leaf = constant(taken_when)
        leaves.append(as_leaf(leaf))
    return result, leaves


def _matched(builder: BranchBuilder, a: Any, b: Any) -> tuple[Any, Any]:
    """One result of each branch, in a common form."""
    if isinstance(a, IndexedSlices) != isinstance(b, IndexedSlices):
        with builder.arm(isinstance(a, IndexedSlices)):
            a, b = convert(a), convert(b)
    elif isinstance(a, IndexedSlices) and a.indices.dtype != b.indices.dtype:
        a, b = _with_wide_indices(builder, True, a), _with_wide_indices(builder, False, b)
    if (isinstance(a, Composite) or isinstance(b, Composite)) and type(a) is not type(b):
        raise TypeError(f"The branches of '{builder.branch.name}' return a {type(a).__name__} and a {type(b).__name__}")
    if not is_same_kind(a, b):
        raise DTypeMismatch(f"The branches of '{builder.branch.name}' must return the same types, but give {a} and {b}")
    return a._either(b) if isinstance(a, Composite) else a, b


def _with_wide_indices(builder: BranchBuilder, taken_when: bool, rows: IndexedSlices) -> IndexedSlices:
    with builder.arm(taken_when):
        return IndexedSlices(rows.values, cast(rows.indices, dtypes.int64), rows.dense_shape)


def case(
    pred_fn_pairs: Any, default: Any = None, exclusive: bool = False, strict: bool = False, name: str = "case"
) -> Any:
    """The result of the first function whose predicate holds, else of `default`."""
    if isinstance(pred_fn_pairs, dict):
        pairs = list(pred_fn_pairs.items())
        if type(pred_fn_pairs) is dict:
            pairs.sort(key=lambda pair: pair[0].name)
    else:
        pairs = list(pred_fn_pairs)
    for pair in pairs:
        if not isinstance(pair, tuple) or len(pair) != 2 or not callable(pair[1]):
            raise TypeError(f"Each case must be a tuple of a predicate and a callable, not {pair!r}")
    with name_scope(name, "case", [[pair[0] for pair in pairs]]):
        predicates = [convert(pair[0]) for pair in pairs]
        if any(predicate.dtype.base_dtype is not dtypes.bool for predicate in predicates):
            raise TypeError(f"The predicates of a case must be of type bool, but are {predicates}")
        functions = [pair[1] for pair in pairs] + ([] if default is None else [default])
        if not functions:
            raise ValueError("A case needs at least one pair of a predicate and a callable")
        if not pairs:
            return functions[0]()
        flags = raw.Pack([raw.Reshape(predicate, np.zeros(0, np.int32)) for predicate in predicates])
        held = raw.Sum(cast(flags, dtypes.int32), 0)
        checks = []
        if exclusive:
            checks.append(raw.Assert(held <= 1, ["More than one condition of an exclusive case is true:", flags]))
        if default is None:
            checks.append(raw.Assert(held >= 1, ["No condition is true, and the case has no default:", flags]))
        with get_default_graph().control_dependencies(checks):
            first = raw.ArgMax(cast(raw.ConcatV2([flags, [True]], 0), dtypes.int32), 0, output_type=dtypes.int32)
            if len(functions) == 1:
                return nest.map_structure(_built_anew, functions[0]())
        return _choose(first, functions, 0, strict)


def _built_anew(leaf: Any) -> Any:
    """The same result, behind ops that take the control dependencies in force."""
    if isinstance(leaf, Operation):
        with leaf.graph.control_dependencies([leaf]):
            return raw.NoOp()
    leaves = [as_leaf(leaf)]
    return rebuilt(leaves, [passed_on(part) for part in components(leaves)])[0]


def switch_case(branch_index: Any, branch_fns: Any, default: Any = None, name: str = "switch_case") -> Any:
    """The result of `branch_fns[branch_index]`. Any other index runs `default`, or else the last branch."""
    pairs = list(branch_fns.items()) if isinstance(branch_fns, dict) else list(branch_fns)
    if not pairs:
        raise ValueError("switch_case needs at least one branch")
    numbered: dict[int, Any] = dict(enumerate(pairs)) if all(map(callable, pairs)) else dict(pairs)
    if sorted(numbered) != list(range(len(pairs))):
        raise ValueError(f"The branches must be numbered from 0 to {len(pairs) - 1}, each once")
    functions = [numbered[key] for key in range(len(pairs))] + ([] if default is None else [default])
    with name_scope(name, "switch_case", [branch_index]):
        index = convert(branch_index)
        if not index.dtype.is_integer:
            raise TypeError(f"branch_index must be an integer, but is {index}")
        if len(functions) == 1:
            return nest.map_structure(_built_anew, functions[0]())
        last = constant(len(functions) - 1, index.dtype)
        return _choose(raw.SelectV2(index < 0, last, index), functions, 0, True)


def _choose(index: Any, functions: list[Any], first: int, strict: bool) -> Any:
    """Function `index - first`, or the last. Halving keeps the nesting shallow with many branches."""
    if len(functions) == 1:
        return functions[0]()
    half = len(functions) // 2
    return cond(
        index < first + half,
        lambda: _choose(index, functions[:half], first, strict),
        lambda: _choose(index, functions[half:], first + half, strict),
        strict,
    )
