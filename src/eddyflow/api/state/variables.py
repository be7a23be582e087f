"""`tf.Variable`. Both kinds are a VariableV2 op with its `/read` and `/Assign`; they differ in what they report."""

from __future__ import annotations

import enum
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from importlib import import_module
from typing import Any

from eddyflow.api.state import assign, bank_names
from eddyflow.api.state.creation import hooks_of
from eddyflow.api.state.hoisting import Hoister
from eddyflow.graph import (
    DType,
    Graph,
    GraphKeys,
    Operation,
    Tensor,
    TensorLike,
    TensorShape,
    get_default_graph,
    get_default_session,
    graph_of,
    shapes,
)
from eddyflow.ops import IndexedSlices, convert, operators, raw
from eddyflow.ops.core.control import BranchBuilder


class VariableSynchronization(enum.Enum):
    """When replicas would agree on a variable. ON_READ also makes it untrainable by default."""

    AUTO, NONE, ON_WRITE, ON_READ = range(4)


class VariableAggregation(enum.Enum):
    """How the updates of several replicas to a variable would be combined."""

    NONE, SUM, MEAN, ONLY_FIRST_REPLICA = range(4)
    ONLY_FIRST_TOWER = ONLY_FIRST_REPLICA


class SaveSliceInfo:
    """Where one part of a partitioned variable lies in the whole."""

    def __init__(
        self,
        full_name: Any = None,
        full_shape: Any = None,
        var_offset: Any = None,
        var_shape: Any = None,
        save_slice_info_def: Any = None,
        import_scope: str | None = None,
    ) -> None:
        if (proto := save_slice_info_def) is not None:
            full_name = _within(proto.full_name, import_scope)
            full_shape, var_offset, var_shape = proto.full_shape, proto.var_offset, proto.var_shape
        self.full_name = full_name
        self.full_shape, self.var_offset, self.var_shape = list(full_shape), list(var_offset), list(var_shape)

    @property
    def spec(self) -> str:
        extents = ":".join(f"{start},{size}" for start, size in zip(self.var_offset, self.var_shape))
        return " ".join([*map(str, self.full_shape), extents])


class _Creators(threading.local):
    stack: tuple[Callable[..., Any], ...] = ()


_creators = _Creators()
_defaults = {"use_resource": False}
_ARGUMENTS = {
    "initial_value": None,
    "trainable": None,
    "collections": None,
    "validate_shape": True,
    "caching_device": None,
    "name": None,
    "variable_def": None,
    "dtype": None,
    "expected_shape": None,
    "import_scope": None,
    "constraint": None,
    "use_resource": None,
    "synchronization": VariableSynchronization.AUTO,
    "aggregation": VariableAggregation.NONE,
    "shape": None,
}


class _Creating(type):
    """Calling `Variable` itself asks the creators in force, and may give an object that already exists."""

    def __call__(cls, *args: Any, **kwargs: Any) -> Any:
        if cls is not Variable:
            return super().__call__(*args, **kwargs)
        positional = dict(zip(_ARGUMENTS, args))
        if len(args) > len(_ARGUMENTS) or positional.keys() & kwargs.keys():
            raise TypeError(f"Variable takes each of these arguments at most once: {', '.join(_ARGUMENTS)}")
        create: Callable[..., Any] = _create
        for creator in _creators.stack:
            create = partial(creator, create)
        return create(**{**_ARGUMENTS, **positional, **kwargs})


class Variable(TensorLike, metaclass=_Creating):
    """State that lasts from one run to the next. Wherever it is built, it is created outside all loops and branches."""

    SaveSliceInfo = SaveSliceInfo
    __array_priority__ = 100
    _in_graph_mode = True
    _save_slice_info: Any = None
    _is_resizable = False  # An assign need only fit the declared shape, and not the one that the value has now.
    _synchronization, _aggregation = VariableSynchronization.AUTO, VariableAggregation.NONE

    def __init__(
        self,
        initial_value: Any = None,
        trainable: bool | None = None,
        collections: Any = None,
        validate_shape: bool = True,
        caching_device: Any = None,
        name: str | None = None,
        variable_def: Any = None,
        dtype: Any = None,
        expected_shape: Any = None,
        import_scope: str | None = None,
        constraint: Any = None,
        use_resource: bool | None = None,
        synchronization: Any = None,
        aggregation: Any = None,
        shape: Any = None,
    ) -> None:
        del caching_device  # Everything runs on one device.
        del expected_shape  # TensorFlow ignores it too.
        del use_resource  # It has chosen the class by now.
        if constraint is not None and not callable(constraint):
            raise ValueError("`constraint` is not callable.")
        self._constraint = constraint
        self._synchronization = synchronization or VariableSynchronization.AUTO
        self._aggregation = aggregation or VariableAggregation.NONE
        self._trainable = default_trainable(trainable, synchronization)
        if variable_def is not None:
            if initial_value is not None:
                raise ValueError("variable_def and initial_value are mutually exclusive.")
            self._wrap(variable_def, import_scope)
        elif initial_value is None:
            raise ValueError("initial_value must be specified.")
        elif collections is not None and not isinstance(collections, (list, tuple, set)):
            raise ValueError(f"`collections` takes its keys in a list, a tuple or a set, not as {collections!r}")
        else:
            graph = graph_of([initial_value])
            keys = [GraphKeys.GLOBAL_VARIABLES] if collections is None else list(collections)
            with graph.as_default(), graph.init_scope(), graph.name_scope(name or "Variable") as scope:
                self._build(initial_value, dtype, shape, validate_shape, scope)
                graph.add_to_collections(keys + [GraphKeys.TRAINABLE_VARIABLES] * self._trainable, self)
        _by_op(self.graph)[self.op] = self

    def _build(self, initial_value: Any, dtype: Any, shape: Any, validate_shape: bool, scope: str) -> None:
        graph = get_default_graph()
        if callable(initial_value):
            with graph.name_scope("Initializer"):
                initial_value = initial_value()
        value = convert(initial_value, dtype, "initial_value")
        hoister = graph.extras.setdefault(Hoister, Hoister(safe_read))
        self._initial_value = value = hoister.hoist(value, scope[:-1])
        if shape is not None:
            shapes.merge(shapes.as_dims(shape), value.dims)
            self._is_resizable = not shapes.is_known(shapes.as_dims(shape))
        elif not validate_shape:
            self._is_resizable = isinstance(self, ResourceVariable)
        else:
            if not shapes.is_known(value.dims):
                raise ValueError(f"initial_value must have a shape specified: {value}")
            shape = value.dims
        self._variable: Tensor = raw.VariableV2(shape=shape, dtype=value.dtype, name=scope)
        self._initializer_op = raw.Assign(
            self._variable, value, validate_shape=validate_shape and not self._is_resizable, name=scope + "Assign/"
        ).op
        self._snapshot: Tensor = raw.Identity(self._variable, name=scope + "read/")

    def _wrap(self, proto: Any, import_scope: str | None) -> None:
        """Stand for a variable that an imported graph holds."""
        graph = get_default_graph()

        def element(name: str) -> Any:
            return graph.as_graph_element(_within(name, import_scope)) if name else None

        self._snapshot = self._variable = element(proto.variable_name)
        snapshot = element(proto.snapshot_name)
        if snapshot is not None and snapshot.is_live:
            self._snapshot = snapshot
        initializer = element(proto.initializer_name)
        self._initializer_op = initializer.op if isinstance(initializer, Tensor) else initializer
        self._initial_value = element(proto.initial_value_name)
        self._trainable = proto.trainable
        if proto.HasField("save_slice_info_def"):
            self._save_slice_info = SaveSliceInfo(
                save_slice_info_def=proto.save_slice_info_def, import_scope=import_scope
            )

    @staticmethod
    def from_proto(variable_def: Any, import_scope: str | None = None) -> Variable:
        return Variable(variable_def=variable_def, import_scope=import_scope)

    def proto_fields(self, export_scope: str | None = None) -> dict[str, Any] | None:
        """The fields of this variable's VariableDef, or None if it lies outside `export_scope`."""
        if export_scope and not self.name.startswith(export_scope):
            return None

        def short(name: str) -> str:
            return name.removeprefix(export_scope.rstrip("/") + "/") if export_scope else name

        parts = {
            "variable_name": self._variable,
            "snapshot_name": self._snapshot,
            "initializer_name": self._initializer_op,
            "initial_value_name": self._initial_value,
        }
        fields: dict[str, Any] = {key: short(part.name) for key, part in parts.items() if part is not None}
        if (info := self._save_slice_info) is not None:
            fields["save_slice_info_def"] = {**vars(info), "full_name": short(info.full_name)}
        return {**fields, "trainable": self._trainable, "is_resource": self.op.type == "VarHandleOp"}

    def to_proto(self, export_scope: str | None = None) -> Any:
        fields = self.proto_fields(export_scope)
        return fields and import_module("eddyflow.formats.protos").VariableDef(**fields)

    # What it reports

    @property
    def op(self) -> Operation:
        return self._variable.op

    @property
    def graph(self) -> Graph:
        return self.op.graph

    @property
    def name(self) -> str:
        return self._variable.name

    @property
    def _shared_name(self) -> str:
        return self.op.name

    @property
    def device(self) -> str:
        return self.op.device

    @property
    def dtype(self) -> DType:
        return self._variable.dtype

    @property
    def shape(self) -> TensorShape:
        return self._variable.shape

    @property
    def dims(self) -> Any:
        return shapes.as_dims(self.shape)

    @property
    def rank(self) -> int | None:
        return self.shape.ndims

    @property
    def trainable(self) -> bool:
        return self._trainable

    @property
    def constraint(self) -> Any:
        return self._constraint

    @property
    def synchronization(self) -> VariableSynchronization:
        return self._synchronization

    @property
    def aggregation(self) -> VariableAggregation:
        return self._aggregation

    @property
    def initializer(self) -> Operation:
        return self._initializer_op

    @property
    def initial_value(self) -> Tensor:
        return self._initial_value

    @property
    def bank_members(self) -> Callable[[], list[tuple[str, tuple[int, ...]]]]:
        """Only a bank has this method. It gives each member's checkpoint name and its index in the bank."""
        counts = bank_names.counts(self.op.name)
        if not counts or (self.dims or ())[: len(counts)] != counts:
            raise AttributeError("bank_members")
        return partial(bank_names.members, self.op.name)

    def get_shape(self) -> TensorShape:
        return self.shape

    def set_shape(self, shape: Any) -> None:
        self._variable.set_shape(shape)
        self._snapshot.set_shape(shape)

    def _get_save_slice_info(self) -> Any:
        return self._save_slice_info

    def _set_save_slice_info(self, save_slice_info: Any) -> None:
        self._save_slice_info = save_slice_info

    def __repr__(self) -> str:
        return f"<tf.Variable '{self.name}' shape={self.shape} dtype={self.dtype.name}>"

    def __iter__(self) -> Iterator[Any]:
        raise TypeError("'Variable' object is not iterable.")

    # Reading

    def _as_tensor(self) -> Tensor:
        return self._snapshot

    def _ref(self) -> Tensor:
        return self._variable

    def _as_graph_element(self) -> Tensor:
        return self._variable

    def value(self) -> Tensor:
        return self._as_tensor()

    def read_value(self) -> Tensor:
        """The value at this point. Later writes do not show through."""
        return raw.Identity(self._as_tensor(), name="read")

    def is_initialized(self, name: str | None = None) -> Tensor:
        return raw.IsVariableInitialized(self._variable, name=name)

    def initialized_value(self) -> Tensor:
        """The variable's value if it has one, and else its initial value."""
        graph = self.graph
        with graph.as_default(), graph.init_scope(), graph.name_scope("cond") as scope:
            ready, builder = self.is_initialized(), BranchBuilder(graph, scope)
            with builder.arm(True):
                current = self.read_value()
            with builder.arm(False):
                initial = raw.Identity(self.initial_value)
            # An Identity, since `load` feeds this tensor and TensorFlow ignores a feed of an exported If.
            return raw.Identity(builder.finish(ready, [current], [initial]).outputs[0], name="Merge")

    def sparse_read(self, indices: Any, name: str | None = None) -> Tensor:
        return raw.GatherV2(self, indices, 0, name=name or "Gather")

    def gather_nd(self, indices: Any, name: str | None = None) -> Tensor:
        return raw.GatherNd(self, indices, name=name)

    def eval(self, session: Any = None) -> Any:
        return self._as_graph_element().eval(session=session)

    def numpy(self) -> Any:
        raise NotImplementedError("numpy() needs eager execution. Use `session.run(variable)`.")

    # Writing

    def load(self, value: Any, session: Any = None) -> None:
        """Set the value without adding an op to the graph."""
        session = session or get_default_session()
        if session is None:
            raise ValueError("Either pass a session, or make one the default.")
        session.run(self.initializer, {self.initializer.inputs[1]: value})

    def assign(self, value: Any, use_locking: Any = False, name: str | None = None, read_value: bool = True) -> Any:
        return _result(assign.assign(self, value, None, use_locking, name), read_value)

    def assign_add(self, delta: Any, use_locking: Any = False, name: str | None = None, read_value: bool = True) -> Any:
        return _result(assign.assign_add(self, delta, use_locking, name), read_value)

    def assign_sub(self, delta: Any, use_locking: Any = False, name: str | None = None, read_value: bool = True) -> Any:
        return _result(assign.assign_sub(self, delta, use_locking, name), read_value)

    def count_up_to(self, limit: int) -> Tensor:
        return assign.count_up_to(self, limit)

    def scatter_nd_update(self, indices: Any, updates: Any, name: str | None = None) -> Tensor:
        return assign.scatter_nd_update(self, indices, updates, name=name)

    def scatter_nd_add(self, indices: Any, updates: Any, name: str | None = None) -> Tensor:
        return assign.scatter_nd_add(self, indices, updates, name=name)

    def scatter_nd_sub(self, indices: Any, updates: Any, name: str | None = None) -> Tensor:
        return assign.scatter_nd_sub(self, indices, updates, name=name)


def _scatter_method(scatter: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def method(self: Variable, sparse_delta: Any, use_locking: bool = False, name: str | None = None) -> Tensor:
        if not isinstance(sparse_delta, IndexedSlices):
            raise TypeError(f"sparse_delta is not IndexedSlices: {sparse_delta}")
        return scatter(self, sparse_delta.indices, sparse_delta.values, use_locking, name)

    return method


operators.install(Variable)
for _name in (
    "scatter_update",
    "scatter_add",
    "scatter_sub",
    "scatter_mul",
    "scatter_div",
    "scatter_min",
    "scatter_max",
    "batch_scatter_update",
):
    setattr(Variable, _name, _scatter_method(getattr(assign, _name)))


class RefVariable(Variable):
    pass


class ResourceVariable(Variable):
    @property
    def dtype(self) -> DType:
        return self._variable.dtype.base_dtype

    @property
    def handle(self) -> Tensor:
        return self._ref()

    @property
    def create(self) -> Operation:
        return self.initializer


def _result(update: Tensor, read_value: bool) -> Any:
    return update if read_value else update.op


def _within(name: str, scope: str | None) -> str:
    return f"{scope.rstrip('/')}/{name}" if scope else name


def _by_op(graph: Graph) -> dict[Operation, Variable]:
    return graph.extras.setdefault("variable_by_op", {})


def former_names(graph: Graph) -> dict[str, str]:
    """For the names under which a graph's variables are saved, those that checkpoints of eddyflow 0.1 have."""
    return graph.extras.setdefault("former_names", {})


def variable_of(value: Any) -> Any:
    """The Variable that a tensor stands for, or else `value` itself."""
    return _by_op(value.graph).get(value.variable_op, value) if isinstance(value, Tensor) else value


def safe_read(variable_op: Operation) -> Tensor | None:
    """What an initial value reads in place of a variable, which may not be initialised yet."""
    variable = _by_op(variable_op.graph).get(variable_op)
    return None if variable is None or variable.initial_value is None else variable.initialized_value()


def default_trainable(trainable: bool | None, synchronization: Any) -> bool:
    return synchronization != VariableSynchronization.ON_READ if trainable is None else bool(trainable)


def _create(initial_value: Any = None, use_resource: bool | None = None, **options: Any) -> Variable:
    """The innermost creator."""
    if options.get("variable_def") is not None:
        return (ResourceVariable if options["variable_def"].is_resource else RefVariable)(initial_value, **options)
    if use_resource is None and (of_scope := hooks_of(get_default_graph()).use_resource):
        use_resource = of_scope()
    kind = ResourceVariable if (_defaults["use_resource"] if use_resource is None else use_resource) else RefVariable
    graph, name = graph_of([initial_value]), options.get("name") or "Variable"
    name = name if name.endswith("/") else _within(name, graph.get_name_scope())
    with graph.as_default():
        create = hooks_of(graph).create_member if bank_names.picks(name) else create_once
        if create is None:
            raise ValueError(f"The name '{name}' holds an eddyflow.index of another graph.")
        return create(kind, name, initial_value, options)


def create_once(kind: type[Variable], name: str, initial_value: Any, options: dict[str, Any]) -> Variable:
    """A new variable, or the one that a dropped trace of the same loop body made at this point."""
    graph = get_default_graph()
    if not graph.journal.tracing:
        graph.extras.pop("dropped_variables", None)
        return kind(initial_value, **options)
    dropped: list[Variable] = graph.extras.setdefault("dropped_variables", {}).setdefault(name, [])
    variable = None
    if dropped:
        wanted = convert(initial_value() if callable(initial_value) else initial_value, options.get("dtype"))
        variable = next(
            (
                old
                for old in dropped
                if old.dtype.base_dtype is wanted.dtype.base_dtype and shapes.compatible(old.dims, wanted.dims)
            ),
            None,
        )
    if variable is None:
        variable = kind(initial_value, **options)
    else:
        dropped.remove(variable)
    graph.journal.on_rollback(partial(dropped.insert, 0, variable))
    return variable


@contextmanager
def variable_creator_scope(variable_creator: Callable[..., Any]) -> Iterator[None]:
    """A context in which each variable is made by `variable_creator(next_creator, **options)`."""
    outer = _creators.stack
    _creators.stack = (*outer, variable_creator)
    try:
        yield
    finally:
        _creators.stack = outer


def enable_resource_variables() -> None:
    """Make new variables ResourceVariables by default. Both kinds are VariableV2 ops here."""
    _defaults["use_resource"] = True


def disable_resource_variables() -> None:
    """Make new variables RefVariables by default. Both kinds are VariableV2 ops here."""
    _defaults["use_resource"] = False


def resource_variables_enabled() -> bool:
    """Whether new variables are ResourceVariables by default."""
    return _defaults["use_resource"]


def is_resource_variable(var: Any) -> bool:
    return isinstance(var, ResourceVariable)
