"""The nodes of a graph or function in a file, checked and indexed."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from eddyflow.formats import limits, protos
from eddyflow.formats.attrs import attr_from_proto
from eddyflow.formats.foreign import definition_in_files
from eddyflow.formats.nodes import split_input
from eddyflow.graph import DType, as_dtype, dtypes
from eddyflow.graph.signature import REQUIRED, Arg

Ref = tuple[str, int]  # A node's name and one of its outputs.

_ROUTERS = ("Switch", "Merge", "Enter", "Exit", "NextIteration")
_ARRAY_OPS = ("", "Grad", "Read", "Write", "Gather", "Scatter", "Concat", "Split", "Size", "Close")
# Older forms that differ only in the type of a handle, and the forms for refs.
_NEWER = {
    "VariableShape": "Shape",
    **{f"Ref{name}": name for name in _ROUTERS},
    **{f"TensorArray{name}{version}": f"TensorArray{name}V3" for name in _ARRAY_OPS for version in ("", "V2")},
    **{f"Stack{name}": f"Stack{name}V2" for name in ("", "Push", "Pop", "Close")},
}


@dataclass(eq=False)
class Node:
    name: str
    proto: Any
    inputs: list[Ref]
    controls: list[str]

    @cached_property
    def type(self) -> str:
        return _NEWER.get(self.proto.op, self.proto.op)

    @property
    def sources(self) -> list[str]:
        return [name for name, _ in self.inputs] + self.controls

    def attr(self, name: str, default: Any = REQUIRED) -> Any:
        if name in self.proto.attr:
            return attr_from_proto(self.proto.attr[name])
        if default is REQUIRED:
            raise ValueError(f"It lacks the attribute '{name}'")
        return default

    @property
    def passes_handle(self) -> bool:
        return "T" in self.proto.attr and self.proto.attr["T"].type == int(dtypes.resource)


class Library:
    """The functions of a file, and the signatures of its op types."""

    def __init__(self, graph_def: Any, op_list: Any) -> None:
        self.functions = {function.signature.name: function for function in graph_def.library.function}
        self._op_defs = {op.name: op for op in (op_list.op if op_list else [])}
        self._op_defs.update({name: function.signature for name, function in self.functions.items()})

    def arguments(self, node: Node, outputs: bool) -> list[tuple[str, list[DType]]] | None:
        """The name and types of each input or output argument, if the node's signature is known."""
        found = None if node.type in self.functions else definition_in_files(node.type)
        try:
            if found is not None:
                args = found.spec.outputs if outputs else found.spec.inputs
                defaults = {name: attr.default for name, attr in found.spec.attrs.items()}
            else:
                op_def = self._op_defs[node.type]
                args = [
                    Arg(
                        arg.name,
                        as_dtype(arg.type) if arg.type else None,
                        arg.type_attr,
                        arg.number_attr,
                        arg.type_list_attr,
                    )
                    for arg in (op_def.output_arg if outputs else op_def.input_arg)
                ]
                defaults = {
                    attr.name: attr_from_proto(attr.default_value)
                    for attr in op_def.attr
                    if attr.HasField("default_value")
                }
            attrs = {
                key: node.attr(key, defaults.get(key, REQUIRED))
                for arg in args
                for key in (arg.type_attr, arg.count_attr, arg.type_list_attr)
                if key
            }
            if any(attrs[arg.count_attr] > limits.OP_OUTPUTS for arg in args if arg.count_attr):
                return None
            return [(arg.name, [as_dtype(dtype).base_dtype for dtype in arg.dtypes(attrs)]) for arg in args]
        except (KeyError, ValueError, TypeError, AttributeError):
            return None

    def types(self, node: Node, outputs: bool) -> list[DType] | None:
        args = self.arguments(node, outputs)
        return None if args is None else [dtype for _, types in args for dtype in types]


class Source:
    def __init__(self, nodes: Iterable[Node], given: Collection[str]) -> None:
        """`given` are the names that nodes may use although no node has them."""
        self.nodes: dict[str, Node] = {}
        self.consumers: dict[str, list[Node]] = defaultdict(list)
        self.asked: set[Ref] = set()  # Outputs that are used from outside.
        for node in nodes:
            if self.nodes.setdefault(node.name, node) is not node:
                raise ValueError(f"Node '{node.name}' is not unique")
        for node in self.nodes.values():
            for name in dict.fromkeys(node.sources):
                if name not in self.nodes and name not in given:
                    raise ValueError(f"Node '{node.name}': Unknown input node '{name}'")
                self.consumers[name].append(node)
            if any(index >= limits.OP_OUTPUTS for _, index in node.inputs):
                raise ValueError(f"Node '{node.name}' uses an output beyond the limit of {limits.OP_OUTPUTS}")

    @classmethod
    def of_graph(cls, graph_def: Any, mapped: Collection[Ref]) -> Source:
        nodes = [_node(proto, map(split_input, proto.input)) for proto in graph_def.node]
        return cls(nodes, {name for name, _ in mapped})

    @classmethod
    def of_function(cls, function: Any, attrs: Any, library: Library) -> tuple[Source, list[Ref]]:
        """The body with `attrs` filled in, and its results. Arguments appear as the first output of their names."""
        nodes = [_node(_filled_in(proto, attrs), ()) for proto in function.node_def]
        by_name = {node.name: node for node in nodes}
        unknown: dict[str, dict[tuple[str, int], int]] = defaultdict(dict)

        def flat(text: str) -> Ref:
            name, *rest = text.split(":")
            if len(rest) != 2 or name not in by_name:
                return split_input(text)
            offset = 0
            args = library.arguments(by_name[name], outputs=True)
            for arg, types in args or []:
                if arg == rest[0] or len(args or []) == 1:
                    return name, offset + abs(int(rest[1]))
                offset += len(types)
            # Without a signature the op cannot run, so any numbering of its outputs will do.
            return name, offset + unknown[name].setdefault((rest[0], int(rest[1])), len(unknown[name]))

        source = cls(
            [_node(node.proto, map(flat, node.proto.input)) for node in nodes],
            {arg.name for arg in function.signature.input_arg},
        )
        results = [flat(function.ret.get(arg.name, "")) for arg in function.signature.output_arg]
        source.asked.update(results)
        return source, results

    def has(self, ref: Ref, library: Library) -> bool:
        if ref[0] not in self.nodes:
            return False
        types = library.types(self.nodes[ref[0]], outputs=True)
        return ref[1] < (limits.OP_OUTPUTS if types is None else len(types))

    def uses(self, node: Node) -> list[tuple[int, Node, int]]:
        """Each use of an output of `node`: which output, by which node, and as which of its inputs."""
        return [
            (index, user, position)
            for user in self.consumers.get(node.name, [])
            for position, (name, index) in enumerate(user.inputs)
            if name == node.name
        ]

    def output_types(self, node: Node, library: Library) -> list[DType]:
        """The types of a node's outputs. Without a signature, they are what its consumers take."""
        if (types := library.types(node, outputs=True)) is not None:
            return types
        attrs = node.proto.attr
        own = [attrs[key].type for key in ("dtype", "T") if key in attrs]
        guess = as_dtype(own[0] if own and own[0] in protos.DataType.values()[1:] else dtypes.float32).base_dtype
        found = {index: guess for name, index in self.asked if name == node.name}
        for index, user, position in self.uses(node):
            taken = library.types(user, outputs=False) or []
            found[index] = taken[position] if position < len(taken) else found.get(index, guess)
        declared = len(attrs["_output_shapes"].list.shape) if "_output_shapes" in attrs else 1
        return [found.get(index, guess) for index in range(max(declared, max(found, default=-1) + 1))]


def _node(proto: Any, refs: Iterable[Ref]) -> Node:
    refs = list(refs)
    return Node(proto.name, proto, [ref for ref in refs if ref[1] >= 0], [name for name, index in refs if index < 0])


def _filled_in(proto: Any, attrs: Any) -> Any:
    """A node of a function, with the values of the call's attributes in place of their names."""
    holes = {key: value.placeholder for key, value in proto.attr.items() if value.placeholder in attrs}
    if holes:
        proto = protos.NodeDef.FromString(proto.SerializeToString())
        for key, name in holes.items():
            proto.attr[key].CopyFrom(attrs[name])
    return proto
