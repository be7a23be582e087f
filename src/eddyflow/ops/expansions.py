"""Op types that are built from other ops, and so get their gradients, their native code and their export.

They serve `tf.raw_ops` and files from other writers. No graph holds one.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache
from importlib import import_module
from typing import Any

from eddyflow.graph import Op, Tensor, register

Attrs = Mapping[str, Any]
# (attributes, *inputs, with lists laid flat) -> the output, or a flat sequence of them.
Expand = Callable[..., Any]

_REVISIONS: dict[str, tuple[str, str | None, Expand]] = {}


class Expansion(Op):
    def __init__(self, type: str, signature: str, attrs: str, expand: Expand) -> None:
        self.type, self.signature, self.attrs, self.expand = type, signature, attrs, expand

    def build(self, attrs: dict[str, Any], inputs: Sequence[Tensor]) -> list[Tensor]:
        """Add the ops that do this one's work, and give its outputs."""
        result = self.expand(self.spec.complete(attrs, [tensor.dtype for tensor in inputs]), *inputs)
        return [result] if isinstance(result, Tensor) else list(result)


def expansion(type: str, signature: str, attrs: str = "") -> Callable[[Expand], Expand]:
    """Decorates the function that builds an op type from others."""

    def define(expand: Expand) -> Expand:
        register(Expansion(type, signature, attrs, expand))
        return expand

    return define


def revision(type: str, later_attrs: str, signature: str | None = None) -> Callable[[Expand], Expand]:
    """As `expansion`, for one of our ops with attributes that it gained after TensorFlow 1.15.

    The op itself does not declare them, since TensorFlow 1.15 would refuse the files that we write.
    """

    def define(expand: Expand) -> Expand:
        _REVISIONS[type] = later_attrs, signature, expand
        return expand

    return define


def revised(definition: Op, attr_names: Iterable[str]) -> Op:
    """The later version of an op, if it has one and `attr_names` call for it. Otherwise the op as it is."""
    if all(name in definition.spec.attrs for name in attr_names):
        return definition
    return _later_version(definition)


@cache
def _later_version(definition: Op) -> Op:
    import_module("eddyflow.ops.versions.attributes")
    if definition.type not in _REVISIONS:
        return definition
    attrs, signature, expand = _REVISIONS[definition.type]
    return Expansion(definition.type, signature or definition.signature, f"{definition.attrs}; {attrs}", expand)
