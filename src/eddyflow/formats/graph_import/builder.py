"""Turning the nodes of one graph, or of one call of a function, into ops."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import reduce
from typing import Any

from typing_extensions import override

from eddyflow.formats import limits
from eddyflow.formats.attrs import attr_from_proto
from eddyflow.formats.foreign import element_in, own_op_of_function, own_op_of_node
from eddyflow.formats.graph_import import arrays, calls, datasets
from eddyflow.formats.graph_import.dataflow import Region
from eddyflow.formats.graph_import.frames import Frames
from eddyflow.formats.graph_import.source import Library, Node, Ref, Source
from eddyflow.graph import DType, Graph, Operation, Tensor, definition, dtypes, errors, shapes
from eddyflow.ops import constant, raw
from eddyflow.ops.expansions import Expansion, revised

# What building an op from a strange node may raise.
FAULTS = (ValueError, TypeError, LookupError, AttributeError, ArithmeticError, NotImplementedError, errors.OpError)
_ROOTED = {"Placeholder", "PlaceholderV2", "Variable", "VariableV2", "VarHandleOp"}
_NEVER_IN_FILES = {"LoopIndex", "LoopParam", "MarkRead", "ReadMarks", "Tape", "ValueRead"}
# Ops whose stored shapes are not those of our outputs: one is a handle's, and the other's rank can differ at run time.
_MISDECLARED = ("VarHandleOp", "TensorListElementShape")
# Attributes from TensorFlow 2 that cannot change a result.
_HINTS = {"allowed_devices", "debug_name", "grad_a", "grad_b", "grad_x", "grad_y", "sparse_gradient", "validate_shape"}
_LAST_WITHOUT_SCALAR_SHAPES = 21  # Up to this version of GraphDef, a placeholder's empty shape meant any shape.


class StandIn(definition.Unsupported):
    """A node of a known type that could not be built."""

    def __init__(self, type: str, reason: str) -> None:
        super().__init__(type)
        self.reason = reason

    @override
    def formula(self, xp: Any, op: Operation, *inputs: Any, **unused: Any) -> Any:
        raise errors.UnimplementedError.of(f"The imported {self.type} cannot be run: {self.reason}")


class Refusal(Exception):
    """Stops the whole import, where other faults only leave a stand-in."""


class Import:
    """What all the builders of one import share."""

    def __init__(self, graph: Graph, graph_def: Any, op_list: Any, keep_devices: bool) -> None:
        self.graph, self.keep_devices, self.producer = graph, keep_devices, graph_def.versions.producer
        self.library = Library(graph_def, op_list)
        self.uses_our_lists = arrays.lists_go_forward(graph_def)
        self.inlined: set[str] = set()
        self.reserved: set[str] = set()
        self._calls: list[str] = []
        self._nodes_left = limits.INLINED_NODES

    def call(
        self, target: Any, arguments: Sequence[Tensor], caller: Node, scope: str, controls: Sequence[Operation] = ()
    ) -> tuple[list[Tensor], list[Operation]]:
        """Inline the function that `target` names. Returns its results, and the ops that it runs for their effects."""
        function = self.library.functions[target.name]
        self._nodes_left -= len(function.node_def) + 1
        if self._nodes_left < 0:
            raise Refusal(f"The graph's functions expand to more than the limit of {limits.INLINED_NODES} nodes")
        if target.name in self._calls or len(self._calls) >= limits.BLOCK_DEPTH:
            raise ValueError(f"{target.name} is recursive, or calls nest deeper than the limit of {limits.BLOCK_DEPTH}")
        source, results = Source.of_function(function, target.attr, self.library)
        builder = Builder(self, source, lambda name: f"{scope}/{name.removeprefix(caller.name + '/')}", controls)
        for arg, value in zip(function.signature.input_arg, arguments, strict=True):
            builder.values[arg.name, 0], builder.ops[arg.name] = value, [value.op]
        self.inlined.add(target.name)
        self._calls.append(target.name)
        try:
            with self.graph.name_scope(None):
                builder.build()
        finally:
            self._calls.pop()
        return [builder.ready(ref) for ref in results], builder.awaited([], function.control_ret.values())


class Builder:
    def __init__(
        self, shared: Import, source: Source, full_name: Callable[[str], str], controls: Sequence[Operation]
    ) -> None:
        self.shared, self.graph, self.source, self.controls = shared, shared.graph, source, list(controls)
        self.frames = Frames(source)
        self.mapped: dict[Ref, Tensor] = {}
        self.mapped_controls: dict[str, Operation] = {}
        self.values: dict[Ref, Tensor] = {}
        self.ops: dict[str, list[Operation]] = {}  # What a control edge from each node stands for.
        self.waits: dict[str, list[Operation]] = {}  # What the users of a node that was bypassed must wait for.
        self.as_lists = arrays.nodes_on_lists(source)
        self.carry_dims: dict[Node, Any] = {}
        self.names = self._reserve({name: full_name(name) for name in source.nodes})

    def _reserve(self, names: dict[str, str]) -> dict[str, str]:
        """Claim the names now, so that no op that we add takes one. Those that the graph has get a suffix."""
        graph, reserved = self.graph, self.shared.reserved
        taken = [name for name, full in names.items() if full in graph._nodes_by_name or full in reserved]
        with graph.name_scope(None):
            for full in names.values():
                if graph.unique_name(full, mark_as_used=False) == full:
                    graph.unique_name(full)
            names.update({name: graph.unique_name(names[name]) for name in taken})
        reserved.update(names.values())
        return names

    def build(self) -> None:
        try:
            Region(self, self.frames.root, self.graph.building.block).build()
        except Refusal as refusal:
            raise refusal if self.shared._calls else ValueError(str(refusal)) from None

    # Inputs

    def value(self, ref: Ref) -> Tensor:
        found = self.mapped[ref] if ref in self.mapped else self.values.get(ref)
        if found is None:
            raise ValueError(f"Node '{ref[0]}' has no output {ref[1]}")
        return found

    def awaited(self, inputs: Iterable[Ref], controls: Iterable[str]) -> list[Operation]:
        found = [op for ref in inputs if ref not in self.mapped for op in self.waits.get(ref[0], [])]
        for name in controls:
            found += [self.mapped_controls[name]] if name in self.mapped_controls else self.ops[name]
        return list(dict.fromkeys(found + self.controls))

    def ready(self, ref: Ref) -> Tensor:
        """The value at `ref` as a tensor that needs no control edges beside it."""
        value, waits = self.value(ref), self.waits.get(ref[0])
        if not waits:
            return value
        with self.graph.control_dependencies(waits):
            result = raw.Identity(value, name=self.names[ref[0]] + "/ready")
        result.variable_op = value.variable_op
        return result

    @contextmanager
    def at(self, node: Node, controls: Sequence[Operation] = ()) -> Iterator[None]:
        """Build the ops of `node` in the current block."""
        with self.graph.control_dependencies(controls), self.graph.name_scope(self.exact_name(node)):
            yield

    def exact_name(self, node: Node) -> str:
        return self.names[node.name] + "/"

    # Outputs

    def bind(self, node: Node, op: Operation) -> None:
        """Let `op`, which has the node's name, stand for it."""
        op.imported_as = node.proto.op
        self.ops[node.name] = [op]
        self.waits.pop(node.name, None)
        self.values.update({(node.name, index): tensor for index, tensor in enumerate(op.outputs)})
        attrs = node.proto.attr
        if node.proto.device and self.shared.keep_devices:
            op.device = node.proto.device
        if op.outputs and op.outputs[0].element is not None:
            op.outputs[0].element = element_in(attrs) or op.outputs[0].element
        for tensor, shape in zip(op.outputs, attrs["_output_shapes"].list.shape if "_output_shapes" in attrs else []):
            # A shape that contradicts the inputs is left from before the file was edited.
            if tensor.dtype.kind != "O" and op.type not in _MISDECLARED and not node.passes_handle:
                with suppress(ValueError):
                    tensor.dims = shapes.merge(tensor.dims, shapes.as_dims(shape))

    def named(self, node: Node, outputs: Sequence[Tensor]) -> Operation:
        """Give the node's name to tensors that were built for it."""
        name = self.exact_name(node)
        if len(outputs) == 1:
            op = raw.Identity(outputs[0], name=name).op
        else:
            op = raw.IdentityN(list(outputs), name=name)[0].op if outputs else raw.NoOp(name=name)
        for copy, tensor in zip(op.outputs, outputs):
            copy.element = tensor.element
            if node.proto.op.startswith("Ref") and not copy.is_live:
                copy.variable_op = tensor.variable_op
        self.bind(node, op)
        return op

    def bypass(self, node: Node, outputs: Sequence[Tensor]) -> None:
        """As `named`, but users get the tensors themselves. That way a variable stays one."""
        self.named(node, outputs)
        self.values.update({(node.name, index): tensor for index, tensor in enumerate(outputs)})
        self.waits[node.name] = [op for op in self.graph.building.controls if op not in self.controls]

    def stand_in(self, node: Node, reason: str | None, inputs: Sequence[Tensor] = ()) -> None:
        found = definition.Unsupported(node.proto.op) if reason is None else StandIn(node.proto.op, reason)
        attrs = {}
        for key, value in node.proto.attr.items():
            if not key.startswith("_"):
                with suppress(ValueError, TypeError):
                    attrs[key] = attr_from_proto(value)
        types = self.source.output_types(node, self.shared.library)
        # Plans and the compiler go by an op's type, and must not take a stand-in for the real thing.
        op_type = node.proto.op if reason is None else f"Unusable{node.proto.op}"
        self.bind(node, self.graph.add_op(found, op_type, inputs, attrs, self.exact_name(node), types))

    # Nodes

    def add(self, node: Node, inputs: list[Tensor]) -> None:
        """Build any node but a Switch, a Merge or a part of a loop."""
        try:
            self._add(node, inputs)
        except FAULTS as error:
            if isinstance(error, (ValueError, TypeError)) and any(ref in self.mapped for ref in node.inputs):
                raise Refusal(f"Node '{node.name}' does not fit the tensor that input_map gives it: {error}") from None
            self.stand_in(node, str(error), inputs)

    def _add(self, node: Node, inputs: list[Tensor]) -> None:
        function = self.shared.library.functions.get(node.type)
        own = own_op_of_node(node.proto) if function is None else own_op_of_function(function)
        if own is not None:
            self.shared.inlined.add(node.type)
            self._add_op(node, own.name, own.attr, inputs)
        elif function is not None or node.type in calls.TYPES:
            calls.add(self, node, inputs)
        elif node in self.as_lists or (node.type in arrays.LIST_TYPES and self.shared.uses_our_lists):
            arrays.add(self, node, inputs)
        elif node.type in ("ZerosLike", "AddN") and inputs[0].dtype is dtypes.variant:
            self.named(node, [reduce(raw.ItemsSum, inputs) if node.type == "AddN" else raw.ItemsZeros(*inputs)])
        elif node.type == "Identity" and node.passes_handle and inputs[0].is_live:
            self.bypass(node, inputs)
        elif node.type in ("Identity", "RefIdentity", "LoopCond", "NextIteration"):
            self._add_identity(node, inputs)
        elif node.proto.op == "Stack":
            self._add_op(node, node.type, node.proto.attr, [constant(-1)])
        elif node.type in _ROOTED:
            self._add_rooted(node)
        elif definition.find(node.type) is None:
            self.stand_in(node, None, inputs)
        else:
            self._add_op(node, node.type, node.proto.attr, inputs)

    def _add_identity(self, node: Node, inputs: list[Tensor]) -> None:
        (value,) = inputs
        if node.inputs[0] in self.mapped and node.attr("T", value.dtype).base_dtype is not value.dtype.base_dtype:
            raise TypeError(f"It takes {node.attr('T').name}, not {value.dtype.name}")
        result = self.named(node, inputs).outputs[0]
        if node.name == node.inputs[0][0] + "/read" and value.op is value.variable_op and not node.controls:
            result.variable_op, result.is_live = value.op, True  # Even if one of the two names got a suffix.

    def _add_rooted(self, node: Node) -> None:
        """Variables and placeholders belong outside all blocks, so a loop's next trace finds them there."""
        if node.name not in self.ops:
            with self.graph.init_scope():
                tensor = self._add_op(node, node.type, node.proto.attr, []).outputs[0]
            old = node.type == "Placeholder" and self.shared.producer <= _LAST_WITHOUT_SCALAR_SHAPES
            if tensor.dims == () and (old or node.type == "Variable"):
                tensor.dims = tensor.op.attrs["shape"] = None
                self.bind(node, tensor.op)

    def _add_op(self, node: Node, op_type: str, stored: Any, inputs: list[Tensor]) -> Operation:
        found = definition.find(op_type)
        if found is None or op_type in _NEVER_IN_FILES or (op_type in ("While", "If")):
            raise NotImplementedError("a file cannot hold this op")
        original = found
        found = revised(found, (key for key in stored if not key.startswith("_") and key not in _HINTS))
        attrs, declared = {}, found.spec.attrs
        for key, proto in stored.items():
            if not key.startswith("_"):
                value = attr_from_proto(proto)
                if key in declared:
                    attrs[key] = value
                elif key not in _HINTS and not isinstance(value, DType) and value:
                    raise NotImplementedError(f"its attribute '{key}' is not supported")
        if any(attrs.get(arg.count_attr, 0) > limits.OP_OUTPUTS for arg in found.spec.outputs):
            raise ValueError(f"it has more outputs than the limit of {limits.OP_OUTPUTS}")
        if op_type == "ListNew":
            attrs["element"] = element_in(node.proto.attr)
        if op_type == "Const" and (attrs["value"].dtype != attrs["dtype"].numpy or attrs["dtype"] is dtypes.bfloat16):
            raise TypeError(f"its value is not a usable {attrs['dtype'].name}")
        later = declared.keys() - original.spec.attrs.keys()
        if all(attrs[key] == declared[key].default for key in later & attrs.keys()):
            found, attrs = original, {key: value for key, value in attrs.items() if key not in later}
        if isinstance(found, Expansion):
            return self.named(node, found.build(attrs, inputs))
        if found.functions:
            inputs = datasets.with_functions(self, node, found, attrs, inputs)
        op = self.graph.add_op(found, op_type, inputs, attrs, self.exact_name(node))
        if op_type == "ListGetOrZeros":
            op.outputs[0].element = element_in(node.proto.attr)
        self.bind(node, op)
        return op
