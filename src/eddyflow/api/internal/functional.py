"""`functional_ops`: control flow over functions that take their tensors as arguments, such as those of `Defun`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from eddyflow.api.control_flow.branches import cond as branch
from eddyflow.api.control_flow.loops import while_loop
from eddyflow.api.framework.gradients import gradients
from eddyflow.graph import Tensor, dtypes, name_scope, nest
from eddyflow.ops import convert, raw

Function = Callable[..., Any]


def _results(function: Function, arguments: Sequence[Any]) -> list[Tensor]:
    results = function(*arguments)
    return [] if results is None else [convert(result) for result in nest.flatten(results)]


def If(
    cond: Any, inputs: Sequence[Any], then_branch: Function, else_branch: Function, name: str | None = None
) -> list[Tensor]:
    """The results of one of two functions of `inputs`. `cond` is true if it is not zero or empty."""
    holds = raw.ToBool(cond)
    return branch(holds, lambda: _results(then_branch, inputs), lambda: _results(else_branch, inputs), True, name)


def While(
    input_: Sequence[Any], cond: Function, body: Function, name: str | None = None, hostmem: Any = None
) -> list[Tensor]:
    """The tensors `input_`, replaced by the results of `body` for as long as `cond` of them is not zero or empty."""
    del hostmem  # All memory is the host's.
    return while_loop(
        lambda *state: raw.ToBool(*_results(cond, state)),
        lambda *state: _results(body, state),
        [convert(each) for each in input_],
        name=name,
        return_same_structure=True,
    )


def For(
    start: Any,
    limit: Any,
    delta: Any,
    inputs: Sequence[Any],
    body: Function,
    name: str | None = None,
    hostmem: Any = None,
    rewrite_with_while: bool | None = None,
) -> list[Tensor]:
    """`inputs`, replaced by the results of `body(i, *inputs)` for each `i` of `range(start, limit, delta)`."""
    del hostmem, rewrite_with_while  # All memory is the host's, and every loop is a While.
    with name_scope(name, "For", [start, limit, delta]):
        steps = raw.Range(*(convert(each, dtypes.int32) for each in (start, limit, delta)))
        _, *results = While(
            [0, *inputs],
            lambda count, *_: count < raw.Size(steps),
            lambda count, *state: [count + 1, *_results(body, [steps[count], *state])],
        )
        return results


def Gradient(inputs: Sequence[Any], f: Function, name: str | None = None) -> list[Tensor]:
    """The gradients of the arguments of `f`, which has one result. `inputs` are those and the result's gradient."""
    with name_scope(name, "SymbolicGradient", inputs):
        *arguments, incoming = (raw.Identity(each) for each in inputs)
        return gradients(f(*arguments), arguments, incoming, stop_gradients=arguments, unconnected_gradients="zero")


def partitioned_call(
    args: Sequence[Any],
    f: Function,
    tout: Any = None,
    executing_eagerly: Any = None,
    config: Any = None,
    executor_type: Any = None,
) -> list[Tensor]:
    """The results of `f(*args)`, as a list."""
    del tout, executing_eagerly, config, executor_type  # The function's ops are built in place, and give their types.
    return _results(f, args)
