"""Gradient functions as TensorFlow's private modules offer them: in a registry, and as `nn_grad._ReluGrad`."""

from __future__ import annotations

from collections.abc import Callable, Iterator, MutableMapping
from functools import cache
from typing import Any

from eddyflow import autodiff
from eddyflow.graph import Operation
from eddyflow.graph.definition import all_definitions, find
from eddyflow.ops import IndexedSlices, PartialGradient, convert, zeros_like

GradientFunction = Callable[..., Any]


@cache
def _own_gradient(op_type: str) -> GradientFunction | None:
    """Our gradient of an op type, with arguments and results as a user's gradient function has them."""
    definition = find(op_type)
    if definition is None:
        raise LookupError(f"No gradient is registered under the name '{op_type}'")

    def gradient(op: Operation, *grads: Any) -> Any:
        if not definition.takes_sparse_gradient:
            grads = tuple(convert(grad) if isinstance(grad, IndexedSlices) else grad for grad in grads)
        found = definition.gradient(op, *grads)
        whole = [
            grad.add_into(zeros_like(tensor)) if isinstance(grad, PartialGradient) else grad
            for tensor, grad in zip(op.inputs, found if isinstance(found, (list, tuple)) else [found])
        ]
        return whole[0] if len(whole) == 1 else whole

    return gradient if definition.differentiable else None


def _lookup(name: str) -> GradientFunction | None:
    return autodiff.REGISTERED[name] if name in autodiff.REGISTERED else _own_gradient(name)


def _replace(name: str, function: GradientFunction | None) -> None:
    if find(name) is not None and function is _own_gradient(name):
        autodiff.REGISTERED.pop(name, None)  # Called directly, ours keeps a loop's gradients sparse.
    else:
        autodiff.REGISTERED[name] = function


class _Entry(dict[str, Any]):
    """One name's entry. Setting its "type" replaces the gradient."""

    def __init__(self, name: str) -> None:
        super().__init__(type=_lookup(name), location=None)
        self._name = name

    def __setitem__(self, key: str, value: Any) -> None:
        super().__setitem__(key, value)
        if key == "type":
            _replace(self._name, value)


class _Entries(MutableMapping[str, dict[str, Any]]):
    def __getitem__(self, name: str) -> dict[str, Any]:
        if name not in autodiff.REGISTERED and find(name) is None:
            raise KeyError(name)
        return _Entry(name)

    def __setitem__(self, name: str, entry: dict[str, Any]) -> None:
        _replace(name, entry["type"])

    def __delitem__(self, name: str) -> None:
        """An op type's own gradient stays, and gives way to whatever is registered next."""
        if find(name) is None or name in autodiff.REGISTERED:
            del autodiff.REGISTERED[name]

    def __iter__(self) -> Iterator[str]:
        return iter({**all_definitions(), **autodiff.REGISTERED})

    def __len__(self) -> int:
        return sum(1 for _ in self)


class Registry:
    """Every gradient function by the name of its op type, or by a name for `gradient_override_map`."""

    _registry = _Entries()

    def lookup(self, name: str | bytes) -> GradientFunction | None:
        return _lookup(name.decode() if isinstance(name, bytes) else name)

    def register(self, candidate: GradientFunction | None, name: str | None = None) -> None:
        name = name or getattr(candidate, "__name__", "")
        if name in autodiff.REGISTERED:
            raise KeyError(f"A gradient is already registered under the name '{name}'")
        _replace(name, candidate)

    def list(self) -> list[str]:
        return [*self._registry]


REGISTRY = Registry()


def get_gradient_function(op: Operation) -> GradientFunction | None:
    """The function that gives the gradients of an op's inputs, or None if they get none."""
    chosen = op.gradient_override or op.type
    if not op.inputs:
        return None
    return chosen if callable(chosen) else _lookup(chosen)


def __getattr__(name: str) -> GradientFunction:
    """`_ReluGrad` is the gradient of Relu, and so on."""
    op_type = name.removeprefix("_").removesuffix("Grad")
    if name != f"_{op_type}Grad" or find(op_type) is None or (gradient := _own_gradient(op_type)) is None:
        raise AttributeError(f"There is no gradient function '{name}'")
    return gradient
