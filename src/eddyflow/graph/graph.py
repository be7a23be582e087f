"""The Graph: ops in creation order, their names, collections, and the context in which new ops are made."""

from __future__ import annotations

import re
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from itertools import takewhile
from typing import Any

from eddyflow.graph import defaults, definition, edges, shapes, upward
from eddyflow.graph.blocks import Block, Branch
from eddyflow.graph.building import Building, ControlDependencies, NameScope, Using, check_name
from eddyflow.graph.dtypes import as_dtype
from eddyflow.graph.journal import Journal
from eddyflow.graph.origin import user_line
from eddyflow.graph.tensor import Operation, Tensor


def _output_shapes(op: Operation) -> Any:
    try:
        return list(op.definition.shapes(op))
    except ValueError:
        if not any(isinstance(block.owner, Branch) for block in op.block.chain()):
            raise
    # TensorFlow works out no values across the edge of a branch, and programs rely on that in a branch that is not
    # taken. So try again without the computed values; the op then fails only if it runs.
    known = {tensor: vars(tensor)["_static"] for tensor in op.inputs if "_static" in vars(tensor)}
    try:
        for tensor in known:
            vars(tensor)["_static"] = None
        return list(op.definition.shapes(op))
    finally:
        for tensor, value in known.items():
            vars(tensor)["_static"] = value


class Graph:
    """A program's ops and collections.

    A loop or branch is one While or If op here, in place of TensorFlow's Switch and Merge nodes.
    """

    building_function = False

    def __init__(self) -> None:
        self.root = Block()
        self.building = Building(self.root)
        self.journal = Journal()
        self.seed: int | None = None
        self.extras: dict[Any, Any] = {}  # Per-graph state of higher layers, such as the variable store.
        self.edits = 0  # Counts changes to existing ops, which outdate the sessions' plans.
        self.finalized = False
        self._ops: dict[str, Operation] = {}
        self._last_id = 0
        self._names_in_use: dict[str, int] = {}
        self._collections: dict[Any, list[Any]] = {}
        self._unfeedable: set[Tensor] = set()
        self._unfetchable: set[Operation] = set()
        self._lock = threading.RLock()

    # Ops

    def create_op(
        self,
        op_type: str,
        inputs: Sequence[Tensor],
        dtypes: Any = None,
        input_types: Any = None,
        name: str | None = None,
        attrs: Any = None,
        op_def: Any = None,
        compute_shapes: bool = True,
        compute_device: bool = True,
    ) -> Operation:
        """Add an op of a registered type. `attrs` may hold AttrValue protobufs, as `node_def.attr` does."""
        del dtypes, input_types, op_def, compute_shapes  # The op's definition gives its types and shapes.
        del compute_device  # Everything runs on one device.
        found = definition.find(op_type)
        if found is None:
            raise NotImplementedError(f"The op {op_type} is not supported")
        for position, tensor in enumerate(inputs):
            if not isinstance(tensor, Tensor):
                raise TypeError(f"Input {position} of {op_type} is not a tensor: {tensor!r}")
        plain = {
            key: upward.call("attr_from_proto", value) if hasattr(value, "WhichOneof") else value
            for key, value in dict(attrs or {}).items()
        }
        return self.add_op(found, op_type, inputs, found.with_python_attrs(self, plain), name)

    def add_op(
        self,
        found: definition.Op,
        op_type: str,
        inputs: Sequence[Tensor],
        attrs: dict[str, Any],
        name: str | None = None,
        dtypes: Any = None,
        capture: bool = True,
    ) -> Operation:
        """Add an op here. A name that ends in a slash is used as it stands.

        `dtypes` gives the outputs of an op whose signature does not. Without `capture`, inputs are taken
        as they are, even from a block that this one cannot see.
        """
        self._check_not_finalized()
        building, name = self.building, name or op_type
        name = name.decode() if isinstance(name, bytes) else name
        block = building.block
        name = name[:-1] if name.endswith("/") else self.unique_name(name)
        check_name(name, "node")
        inputs = [self.visible(tensor) for tensor in inputs] if capture else list(inputs)
        op = Operation(self, found, op_type, name, inputs, attrs, block, user_line())
        try:
            if dtypes is None:
                op.attrs = found.spec.complete(attrs, [tensor.dtype for tensor in inputs])
                dtypes = [dtype for arg in found.spec.outputs for dtype in arg.dtypes(op.attrs)]
            if building.container and op.attrs.get("container") == "":
                op.attrs["container"] = building.container
            op.outputs = [Tensor(op, i, as_dtype(dtype)) for i, dtype in enumerate(dtypes)]
            for tensor, dims in zip(op.outputs, _output_shapes(op)):
                tensor.dims = dims if dims is None else tuple(None if size is None else int(size) for size in dims)
            found.created(op)
        except (TypeError, ValueError, IndexError) as error:
            given = ", ".join(shapes.show(tensor.dims) for tensor in inputs)
            kind = TypeError if isinstance(error, TypeError) else ValueError
            raise kind(f"{error}, for '{name}' (op: '{op_type}') with input shapes: {given}.") from None
        op.control_inputs = list(building.controls)
        if op_type in building.overrides:
            op.gradient_override = building.overrides[op_type]
        if building.gradient_of is not None:
            op.gradient_of = building.gradient_of
        if building.devices:
            self._apply_device_functions(op)
        self._insert(op)
        for recorded in building.recorders:
            recorded.append(op)
        return op

    def _get_control_flow_context(self) -> Any:
        return self.building.block.owner

    def _set_control_flow_context(self, ctx: Any) -> None:
        if ctx is not self._get_control_flow_context():
            raise NotImplementedError("The control flow context cannot be changed. Use tf.init_scope() to leave it.")

    def visible(self, tensor: Tensor) -> Tensor:
        """`tensor`, or its stand-in if it lies in a block that the current one cannot see."""
        if tensor.op.graph is not self:
            raise ValueError(f"{tensor} and the op that uses it are not from the same graph.")
        building = self.building
        if building.stand_in is not None:
            tensor = building.stand_in(tensor)
        home, here = tensor.op.block, building.block
        return tensor if home is here or home.encloses(here) else upward.call("visible_value", tensor, here)

    def _insert(self, op: Operation) -> None:
        with self._lock:
            if op.name in self._ops:
                raise ValueError(f"Duplicate node name in graph: '{op.name}'")
            self._last_id = op._id = self._last_id + 1
            self._ops[op.name] = op
            self._names_in_use.setdefault(op.name.lower(), 1)
        op.block.ops.append(op)
        for tensor in op.inputs:
            tensor._consumers.append(op)

    def move_to_end(self, op: Operation) -> None:
        """Count `op` as the one that was made last."""
        with self._lock:
            self._last_id = op._id = self._last_id + 1
            self._ops[op.name] = self._ops.pop(op.name)
        op.block.ops.remove(op)
        op.block.ops.append(op)

    def discard(self, block: Block) -> None:
        """Remove a block that is being traced again, with all that was built in it."""
        block.is_discarded = True
        self.forget(set(block.all_ops()))

    def forget(self, gone: set[Operation]) -> None:
        """Take ops that nothing else uses out of the graph's lists."""
        gone = {op for op in gone if self._ops.get(op.name) is op}
        for op in gone:
            del self._ops[op.name]
        for tensor in {tensor for op in gone for tensor in op.inputs}:
            tensor._consumers = [op for op in tensor._consumers if op not in gone]

    def add_control_edge(self, second: Operation, first: Operation) -> None:
        """Make `second` wait for `first`, unless that would close a cycle."""
        self._check_not_finalized()
        if second.graph is not self or first.graph is not self:
            raise ValueError(f"'{first.name}' and '{second.name}' must be from the same graph.")
        with self._lock:
            if first not in second.control_inputs:
                edges.check_acyclic(second, first)
                second.control_inputs.append(first)
                self.edits += 1

    def get_operations(self) -> list[Operation]:
        return list(self._ops.values())

    def operations_since(self, version: int) -> list[Operation]:
        with self._lock:
            return list(takewhile(lambda op: op._id > version, reversed(self._ops.values())))[::-1]

    def get_operation_by_name(self, name: str) -> Operation:
        if not isinstance(name, str):
            raise TypeError(f"Operation names are strings, not {type(name).__name__}.")
        return self.as_graph_element(name, allow_tensor=False)

    def get_tensor_by_name(self, name: str) -> Tensor:
        if not isinstance(name, str):
            raise TypeError(f"Tensor names are strings, not {type(name).__name__}.")
        return self.as_graph_element(name, allow_operation=False)

    def as_graph_element(self, obj: Any, allow_tensor: bool = True, allow_operation: bool = True) -> Any:
        """The Tensor or Operation of this graph that `obj` is, names or stands for."""
        if hasattr(obj, "_as_graph_element"):
            obj = obj._as_graph_element()
        if isinstance(obj, (str, bytes)):
            return self._named(obj.decode() if isinstance(obj, bytes) else obj, allow_tensor, allow_operation)
        if (isinstance(obj, Tensor) and allow_tensor) or (isinstance(obj, Operation) and allow_operation):
            if obj.graph is not self:
                raise ValueError(f"{obj!r} is not an element of the graph in use.")
            return obj
        wanted = " or ".join(["Tensor"] * allow_tensor + ["Operation"] * allow_operation)
        raise TypeError(f"Can not convert a {type(obj).__name__} into a {wanted}.")

    def _named(self, name: str, allow_tensor: bool, allow_operation: bool) -> Tensor | Operation:
        op_name, colon, index = name.partition(":")
        if colon and not (allow_tensor and index.isdigit()):
            raise ValueError(f"The name '{name}' is not that of {'a Tensor' if allow_tensor else 'an Operation'}.")
        if not colon and not allow_operation:
            raise ValueError(f"'{name}' names an Operation. For its Tensor, write '{name}:0'.")
        op = self._ops.get(op_name)
        if op is None or (colon and int(index) >= len(op.outputs)):
            raise KeyError(
                f"The name '{name}' refers to {'a Tensor' if colon else 'an Operation'} "
                "that does not exist in the graph."
            )
        return op.outputs[int(index)] if colon else op

    @property
    def version(self) -> int:
        return self._last_id

    _c_graph = property(lambda self: self)  # What TensorFlow's C API takes for a graph.

    @property
    def _nodes_by_name(self) -> dict[str, Operation]:
        return self._ops

    @property
    def graph_def_versions(self) -> Any:
        return self.as_graph_def().versions

    def as_graph_def(self, from_version: Any = None, add_shapes: bool = False) -> Any:
        del from_version  # TensorFlow ignores it too.
        return upward.call("graph_def", self, add_shapes)

    def finalize(self) -> None:
        self.finalized = True

    def _unsafe_unfinalize(self) -> None:
        self.finalized = False

    def _check_not_finalized(self) -> None:
        if self.finalized:
            raise RuntimeError("Graph is finalized, so it takes no more changes.")

    def prevent_feeding(self, tensor: Tensor) -> None:
        self._unfeedable.add(tensor)

    def is_feedable(self, tensor: Tensor) -> bool:
        return tensor.op.block.enclosing_loop() is None and tensor not in self._unfeedable

    def prevent_fetching(self, op: Operation) -> None:
        self._unfetchable.add(op)

    def is_fetchable(self, tensor_or_op: Tensor | Operation) -> bool:
        op = tensor_or_op.op if isinstance(tensor_or_op, Tensor) else tensor_or_op
        return op not in self._unfetchable and all(b.owner is None or b.owner.fetchable for b in op.block.chain())

    # Names

    def unique_name(self, name: str, mark_as_used: bool = True) -> str:
        if self.building.scope:
            name = f"{self.building.scope}/{name}"
        with self._lock:
            used, key, chosen = self._names_in_use, name.lower(), name
            count = used.get(key, 0)
            # An op that outlived a rolled-back trace keeps its name.
            while (count and chosen is name) or chosen.lower() in used or chosen in self._ops:
                count = max(count, 1)
                chosen, count = f"{name}_{count}", count + 1
            if mark_as_used:
                self.journal.put(used, key, max(count, 1))
                if chosen is not name:
                    self.journal.put(used, chosen.lower(), 1)
        return chosen

    def free_name(self, name: str) -> str:
        """The full name `name`, in the form that `add_op` uses as it stands, with a suffix if an op has it."""
        with Using(self, scope=""):
            return (self.unique_name(name) if name in self._ops else name) + "/"

    def get_name_scope(self) -> str:
        return self.building.scope

    @property
    def _name_stack(self) -> str:
        return self.building.scope

    def name_scope(self, name: str | None) -> AbstractContextManager[str]:
        return NameScope(self, name)

    # Contexts

    def as_default(self) -> AbstractContextManager[Graph]:
        return defaults.pushed(defaults.stacks.graphs, self)

    def inside(self, block: Block) -> AbstractContextManager[None]:
        """Build in `block`. Control dependencies in force apply to the construct, not to each op in it."""
        return Using(self, block=block, controls=())

    @contextmanager
    def init_scope(self) -> Iterator[None]:
        """Build outside all loops, branches and control dependencies. Tracing a body again keeps this work."""
        with Using(self, block=self.root, controls=(), recorders=()), self.journal.paused():
            yield

    def control_dependencies(self, control_inputs: Iterable[Any] | None) -> AbstractContextManager[None]:
        if control_inputs is None:
            return Using(self, controls=())
        found = dict.fromkeys(self.building.controls)
        for item in control_inputs:
            if hasattr(item, "_components"):
                item = item._components()[0]
            element = self.as_graph_element(item)
            found[element.op if isinstance(element, Tensor) else element] = None
        return ControlDependencies(self, controls=tuple(found))

    def gradient_override_map(self, op_type_map: dict[str, str]) -> AbstractContextManager[None]:
        if not isinstance(op_type_map, dict) or not all(isinstance(s, str) for p in op_type_map.items() for s in p):
            raise TypeError("op_type_map must be a dictionary from op type names to gradient names")
        return Using(self, overrides={**self.building.overrides, **op_type_map})

    def device(self, device_name_or_function: Any) -> AbstractContextManager[None]:
        """Label new ops with a device. A session with a GPU keeps those that ask for the CPU off it."""
        if device_name_or_function is None:
            return Using(self, devices=())
        return Using(self, devices=(*self.building.devices, device_name_or_function))

    def _apply_device_functions(self, op: Any) -> None:
        for device in reversed(self.building.devices):
            chosen = device(op) if callable(device) else device
            text = chosen.to_string() if hasattr(chosen, "to_string") else chosen or ""
            op._set_device(text if callable(device) else _merged_device(text, getattr(op, "device", "")))

    def switch_to_thread_local(self) -> None:
        """Give each thread its own device, colocation and control scopes, which here it always has."""

    def colocate_with(self, op: Any, ignore_existing: bool = False) -> AbstractContextManager[None]:
        del op, ignore_existing  # Everything runs on one device.
        return nullcontext()

    def container(self, container_name: str | None) -> AbstractContextManager[None]:
        """Resources made within are apart from those of the same `shared_name` in other containers."""
        return Using(self, container=container_name or "")

    # Collections

    @property
    def collections(self) -> list[Any]:
        return list(self._collections)

    def get_all_collection_keys(self) -> list[str]:
        return [key for key in self._collections if isinstance(key, str)]

    def add_to_collection(self, name: Any, value: Any) -> None:
        self._check_not_finalized()
        self.journal.append(self.get_collection_ref(name), value)

    def add_to_collections(self, names: Any, value: Any) -> None:
        for name in [names] if isinstance(names, str) else dict.fromkeys(names):
            self.add_to_collection(name, value)

    def get_collection_ref(self, name: Any) -> list[Any]:
        return self._collections.setdefault(name, [])

    def get_collection(self, name: Any, scope: str | None = None) -> list[Any]:
        items = self._collections.get(name, [])
        if scope is None:
            return list(items)
        matches: Callable[[str], Any] = re.compile(scope).match
        return [item for item in items if hasattr(item, "name") and matches(item.name)]

    def clear_collection(self, name: Any) -> None:
        self._check_not_finalized()
        self._collections.pop(name, None)


def _merged_device(outer: str, inner: str) -> str:
    """The canonical form of two device strings together, the inner one's fields winning."""
    fields: dict[str, str] = {}
    for part in f"{outer}/{inner}".split("/"):
        key, _, value = part.partition(":")
        if key.lower() in ("cpu", "gpu"):
            key, value = "device", f"{key.upper()}:{value or '*'}"
        if key and key not in ("job", "replica", "task", "device"):
            raise ValueError(f"Unknown attribute '{key}' in the device '{outer}'")
        fields[key] = value
    return "".join(f"/{key}:{fields[key]}" for key in ("job", "replica", "task", "device") if key in fields)


_global_graph = Graph()


def get_default_graph() -> Graph:
    """The graph to which this thread's new ops go."""
    graphs = defaults.stacks.graphs
    return graphs[-1] if graphs else _global_graph


def reset_default_graph() -> None:
    """Replace the global default graph by an empty one."""
    global _global_graph
    if defaults.stacks.graphs:
        raise AssertionError("tf.reset_default_graph() cannot be used inside `with graph.as_default()` or a session.")
    _global_graph = Graph()


def graph_of(values: Iterable[Any]) -> Graph:
    """The graph of the first tensor, variable or op among `values` and the lists in them, else the default one."""
    pending = [iter(values)]
    while pending:
        for value in pending[-1]:
            if isinstance(value, (list, tuple)):
                if value and not isinstance(value[-1], (int, float)) or len(value) < 16:
                    pending.append(iter(value))
                    break
            elif isinstance(graph := getattr(value, "graph", None), Graph):
                return graph
        else:
            pending.pop()
    return get_default_graph()


class name_scope:
    """`tf.name_scope`: also makes the graph of `values` the default."""

    def __init__(self, name: str | None, default_name: str | None = None, values: Any = None) -> None:
        if default_name is not None and not isinstance(default_name, str):
            raise TypeError(f"default_name must be a string, not {default_name!r}. Pass tensors as `values`.")
        if name is None and default_name is None and values is not None:
            raise ValueError("A scope needs a `name` or a `default_name`.")
        self.name, self._values = default_name if name is None else name, values
        self._entered: list[tuple[Any, Any]] = []

    def __enter__(self) -> str:
        graph = get_default_graph() if self._values is None else graph_of(self._values)
        names, default = graph.name_scope(self.name), graph.as_default()
        scope = names.__enter__()
        default.__enter__()
        self._entered.append((default, names))
        return scope

    def __exit__(self, *exception: Any) -> None:
        for context in self._entered.pop():
            context.__exit__(*exception)
