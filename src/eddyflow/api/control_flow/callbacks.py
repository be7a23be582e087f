"""Calling Python from a graph, and printing."""

from __future__ import annotations

import itertools
import pprint
import sys
from collections.abc import Callable
from typing import Any

from eddyflow.api.array.sparse_tensor import SparseTensor
from eddyflow.graph import Operation, Tensor, TensorLike, dtypes, graph_of, name_scope, nest
from eddyflow.ops import convert, raw

_tokens = itertools.count()
_LEVELS = {"info": "log(info)", "warn": "log(warning)", "warning": "log(warning)", "error": "log(error)"}


def call_python(op_type: str, function: Callable[..., Any], inputs: Any, types: Any, name: str | None) -> Any:
    """An op that calls `function`: its output, a list of them if `types` is one, or the op if there are none."""
    if not callable(function):
        raise ValueError(f"Expected func to be callable, got {function!r}")
    many = isinstance(types, (list, tuple))
    graph = graph_of([inputs])
    with graph.as_default(), graph.name_scope(name or op_type) as scope:
        if not isinstance(inputs, (list, tuple)):
            raise TypeError(f"inp must be a list of tensors, not {inputs!r}")
        tensors = [convert(value, name=f"input_{position}") for position, value in enumerate(inputs)]
        attrs = {"token": f"pyfunc_{next(_tokens)}", "Tout": types if many else [types], "function": function}
        op = graph.create_op(op_type, tensors, name=scope, attrs=attrs)
    return (list(op.outputs) or op) if many else op.outputs[0]


def py_func(func: Callable[..., Any], inp: Any, Tout: Any, stateful: bool = True, name: str | None = None) -> Any:
    """Call `func` on the NumPy values of `inp` as the graph runs, for results of the dtypes `Tout`.

    The results have no gradient. Calls follow data and control edges, and then the order in which they were made.
    """
    return call_python("PyFunc" if stateful else "PyFuncStateless", func, inp, Tout, name)


def numpy_function(func: Callable[..., Any], inp: Any, Tout: Any, name: str | None = None) -> Any:
    """Call `func` on the NumPy values of `inp` as the graph runs. Its results have no gradient."""
    return py_func(func, inp, Tout, name=name)


def timestamp(name: str | None = None) -> Tensor:
    """The time at which the op runs, in seconds since 1970, as a float64 scalar."""
    return raw.Timestamp(name=name)


def Print(
    input_: Any,
    data: Any,
    message: str | None = None,
    first_n: int | None = None,
    summarize: int | None = None,
    name: str | None = None,
) -> Tensor:
    """The value of `input_`, which also prints `message` and `data` to standard error when it is computed."""
    return raw.Print(input_, data, message=message, first_n=first_n, summarize=summarize, name=name)


def string_format(
    template: str, inputs: Any, placeholder: str = "{}", summarize: int = 3, name: str | None = None
) -> Tensor:
    """A string tensor: `template` with a summary of one of `inputs` at each placeholder."""
    tensors = [inputs] if isinstance(inputs, TensorLike) else inputs
    return raw.StringFormat(tensors, template=template, placeholder=placeholder, summarize=summarize, name=name)


class _Slot(str):
    """Text that `pprint` shows without quotes."""

    def __repr__(self) -> str:
        return str(self)


def _stream_name(stream: Any) -> str:
    if isinstance(stream, str) and (stream in ("stdout", "stderr") or stream.startswith("file://")):
        return stream
    if stream in (None, sys.stderr, sys.__stderr__):
        return "stderr"
    if stream in (sys.stdout, sys.__stdout__):
        return "stdout"
    if (level := getattr(stream, "__name__", "")) in _LEVELS:
        return _LEVELS[level]
    raise ValueError(f"output_stream must be sys.stdout, sys.stderr, a logging level or 'file://PATH', not {stream!r}")


def print_v2(
    *inputs: Any,
    output_stream: Any = None,
    summarize: int = 3,
    sep: str = " ",
    end: str = "\n",
    name: str | None = None,
) -> Operation:
    """An op that prints tensors and Python values when it runs."""
    slot, tensors = "\0tensor\0", []

    def replaced(leaf: Any) -> Any:
        if isinstance(leaf, SparseTensor):
            tensors.extend(leaf._components())
            return _Slot(f"'SparseTensor(indices={slot}, values={slot}, shape={slot})'")
        if not isinstance(leaf, TensorLike):
            return leaf
        tensors.append(convert(leaf))
        return _Slot(slot)

    with name_scope(name, "PrintV2", nest.flatten(inputs)) as scope:
        parts = [nest.map_structure(replaced, item) for item in inputs]
        template = sep.join(part if isinstance(part, str) else pprint.pformat(part) for part in parts)
        bare = template == slot and tensors[0].dtype.base_dtype is dtypes.string and tensors[0].rank == 0
        text = tensors[0] if bare else string_format(template, tensors, slot, summarize)
        return raw.PrintV2(text, output_stream=_stream_name(output_stream), end=end, name=scope)
