"""Variable scopes: the names and settings that `get_variable` uses."""

from __future__ import annotations

import copy
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

from eddyflow.api.state import variable_store
from eddyflow.api.state.creation import hooks_of
from eddyflow.api.state.variable_store import AUTO_REUSE
from eddyflow.api.state.variables import VariableAggregation, VariableSynchronization, default_trainable
from eddyflow.graph import Graph, GraphKeys, dtypes, get_default_graph, graph_of

__all__ = ["AUTO_REUSE", "VariableScope", "get_local_variable", "get_variable", "get_variable_scope", "variable_scope"]


class VariableScope:
    """A prefix for the names of variables, with the defaults and the reuse setting for `get_variable`."""

    _dropped = False  # Opened by a trace of a loop body that was then dropped.

    def __init__(
        self,
        reuse: Any,
        name: str = "",
        initializer: Any = None,
        regularizer: Any = None,
        caching_device: Any = None,
        partitioner: Any = None,
        custom_getter: Any = None,
        name_scope: str = "",
        dtype: Any = dtypes.float32,
        use_resource: bool | None = None,
        constraint: Any = None,
    ) -> None:
        self._reuse, self._name, self._name_scope = reuse, name, name_scope
        self.initializer, self.regularizer, self.caching_device = initializer, regularizer, caching_device
        self.partitioner, self.custom_getter, self.dtype = partitioner, custom_getter, dtype
        self.use_resource, self.constraint = use_resource, constraint

    @property
    def name(self) -> str:
        return self._name

    @property
    def reuse(self) -> Any:
        return self._reuse

    @property
    def original_name_scope(self) -> str:
        return self._name_scope

    def reuse_variables(self) -> None:
        self._reuse = True

    def set_initializer(self, initializer: Any) -> None:
        self.initializer = initializer

    def set_regularizer(self, regularizer: Any) -> None:
        self.regularizer = regularizer

    def set_caching_device(self, caching_device: Any) -> None:
        self.caching_device = caching_device

    def set_partitioner(self, partitioner: Any) -> None:
        self.partitioner = partitioner

    def set_custom_getter(self, custom_getter: Any) -> None:
        self.custom_getter = custom_getter

    def set_dtype(self, dtype: Any) -> None:
        self.dtype = dtype

    def set_use_resource(self, use_resource: bool | None) -> None:
        self.use_resource = use_resource

    def get_collection(self, name: str) -> list[Any]:
        return get_default_graph().get_collection(name, self.name and self.name + "/")

    def trainable_variables(self) -> list[Any]:
        return self.get_collection(GraphKeys.TRAINABLE_VARIABLES)

    def global_variables(self) -> list[Any]:
        return self.get_collection(GraphKeys.GLOBAL_VARIABLES)

    def local_variables(self) -> list[Any]:
        return self.get_collection(GraphKeys.LOCAL_VARIABLES)

    def get_variable(
        self,
        var_store: variable_store.VariableStore,
        name: str,
        shape: Any = None,
        dtype: Any = None,
        initializer: Any = None,
        regularizer: Any = None,
        reuse: Any = None,
        trainable: bool | None = None,
        collections: Any = None,
        caching_device: Any = None,
        partitioner: Any = None,
        validate_shape: bool = True,
        use_resource: bool | None = None,
        custom_getter: Any = None,
        constraint: Any = None,
        synchronization: Any = VariableSynchronization.AUTO,
        aggregation: Any = VariableAggregation.NONE,
    ) -> Any:
        if not isinstance(name, str):
            raise TypeError(f"A variable's name must be a string, not {name!r}")
        inherited = {
            "dtype": dtype,
            "initializer": initializer,
            "regularizer": regularizer,
            "reuse": reuse,
            "caching_device": caching_device,
            "partitioner": partitioner,
            "use_resource": use_resource,
            "custom_getter": custom_getter,
            "constraint": constraint,
        }
        options = {key: getattr(self, key) if value is None else value for key, value in inherited.items()}
        options.update(
            name=_inside(self.name, name),
            shape=shape,
            collections=collections,
            aggregation=aggregation,
            trainable=default_trainable(trainable, synchronization),
            validate_shape=validate_shape,
            synchronization=synchronization,
            dtype=dtypes.as_dtype(options["dtype"]).base_dtype,
        )
        with get_default_graph().name_scope(None):
            if dtype is not None:
                variable_store.check_initial_dtype(initializer, options["dtype"])
            getter = options.pop("custom_getter")
            if getter is None:
                return var_store.get_variable(**options)
            if not callable(getter):
                raise ValueError(f"The custom_getter {getter} is not callable.")
            if not variable_store.accepts(getter, "constraint"):
                del options["constraint"]
            return getter(getter=var_store.get_variable, **options)


class _Opened:
    """The scope names that have been entered, as a tree with a level for each part of a name.

    A node is a dict of its children, with the key None if the scope itself has been entered.
    """

    def __init__(self, graph: Graph) -> None:
        self.journal = graph.journal
        self.root: dict[Any, Any] = {}

    def place(self, name: str) -> tuple[dict[Any, Any], str]:
        """The parent of the node for `name`, and its key there."""
        *parents, key = f"/{name}".rstrip("/").split("/")
        node = self.root
        for part in parents:
            node = node.setdefault(part, {})
        node.setdefault(key, {})
        return node, key

    def __contains__(self, name: str) -> bool:
        parent, key = self.place(name)
        return None in parent[key]

    def mark(self, name: str) -> None:
        parent, key = self.place(name)
        self.journal.put(parent[key], None, {})

    @contextmanager
    def entered(self, name: str, revisit: bool) -> Iterator[None]:
        """On leaving, the scopes inside are forgotten; a revisit instead leaves everything as it found it."""
        parent, key = self.place(name)
        after = _copied(parent[key]) if revisit else {None: {}}
        self.mark(name)
        try:
            yield
        finally:
            self.journal.put(parent, key, after)


def _copied(node: dict[Any, Any]) -> dict[Any, Any]:
    return {key: _copied(child) for key, child in node.items()}


class _ScopeState(threading.local):
    def __init__(self, graph: Graph) -> None:
        self.current_scope = VariableScope(False)
        self.opened = _Opened(graph)


def _state() -> _ScopeState:
    graph = get_default_graph()
    if _ScopeState not in graph.extras:
        graph.extras[_ScopeState] = _ScopeState(graph)
        hooks_of(graph).use_resource = lambda: get_variable_scope().use_resource
    return graph.extras[_ScopeState]


def _inside(scope: str, name: str) -> str:
    return f"{scope}/{name}" if scope else name


def get_variable_scope() -> VariableScope:
    """The VariableScope in force in this thread for the default graph."""
    return _state().current_scope


def unique_scope_name(prefix: str) -> str:
    """`prefix`, with a number if a scope of that name has been entered in the current one."""
    state, name, number = _state(), prefix, 0
    while _inside(state.current_scope.name, name) in state.opened:
        number += 1
        name = f"{prefix}_{number}"
    return name


def _chained(inner: Callable[..., Any], outer: Callable[..., Any]) -> Callable[..., Any]:
    def custom_getter(getter: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        return inner(partial(outer, getter), *args, **kwargs)

    return custom_getter


class variable_scope:
    """A context that names variables, and sets how `get_variable` makes or reuses them."""

    def __init__(
        self,
        name_or_scope: Any,
        default_name: str | None = None,
        values: Any = None,
        initializer: Any = None,
        regularizer: Any = None,
        caching_device: Any = None,
        partitioner: Any = None,
        custom_getter: Any = None,
        reuse: Any = None,
        dtype: Any = None,
        use_resource: bool | None = None,
        constraint: Any = None,
        auxiliary_name_scope: bool = True,
    ) -> None:
        if name_or_scope is None and default_name is None:
            raise TypeError("A variable scope needs a `name_or_scope` or a `default_name`.")
        if name_or_scope is not None and not isinstance(name_or_scope, (str, VariableScope)):
            raise TypeError(f"name_or_scope must be a string or a VariableScope, not {name_or_scope!r}")
        if not isinstance(auxiliary_name_scope, bool):
            raise TypeError(f"auxiliary_name_scope must be True or False, not {auxiliary_name_scope!r}")
        self._target: Any = name_or_scope
        self._default_name, self._values = default_name or "", [] if values is None else values
        self._reuse, self._custom_getter, self._names_ops = reuse, custom_getter, auxiliary_name_scope
        self._settings = {
            "initializer": initializer,
            "regularizer": regularizer,
            "caching_device": caching_device,
            "partitioner": partitioner,
            "dtype": dtype,
            "use_resource": use_resource,
            "constraint": constraint,
        }
        self._exits: list[tuple[VariableScope, Any, ExitStack]] = []

    def __enter__(self) -> VariableScope:
        with ExitStack() as stack:
            graph = stack.enter_context(graph_of([self._values]).as_default())
            state, target = _state(), self._target
            revisit = isinstance(target, VariableScope)
            if target is None and self._reuse:
                raise ValueError("`reuse=True` needs a `name_or_scope` to say which scope to reuse.")
            label = self._default_name if target is None else target.name.rpartition("/")[2] if revisit else target
            if label and self._names_ops:
                stack.enter_context(graph.name_scope(label))
            scope = copy.copy(target if revisit else state.current_scope)
            if not revisit:
                scope._name = _inside(scope.name, unique_scope_name(label) if target is None else label)
                scope._name_scope = graph.get_name_scope() and graph.get_name_scope() + "/"
                scope._dropped = False
                graph.journal.on_rollback(partial(setattr, scope, "_dropped", True))
            elif target._dropped:
                # A layer that outlived the dropped trace takes its name back, so that no other layer gets it.
                state.opened.mark(scope.name)
            self._configure(scope)
            stack.enter_context(state.opened.entered(scope.name, revisit))
            stack.callback(setattr, state, "current_scope", state.current_scope)
            state.current_scope = scope
            self._exits.append((scope, state, stack.pop_all()))
        return scope

    def __exit__(self, *error: Any) -> None:
        scope, state, exits = self._exits[-1]
        if state.current_scope is not scope and not any(error):
            raise RuntimeError(f"Improper nesting of variable_scope: '{state.current_scope.name}' is still open")
        self._exits.pop()
        exits.close()

    def _configure(self, scope: VariableScope) -> None:
        scope._reuse = self._reuse or scope.reuse
        vars(scope).update({key: value for key, value in self._settings.items() if value is not None})
        if self._custom_getter is not None:
            outer = scope.custom_getter
            scope.custom_getter = self._custom_getter if outer is None else _chained(self._custom_getter, outer)


def pure_variable_scope(name_or_scope: Any, reuse: Any = None, **settings: Any) -> variable_scope:
    """A variable scope that leaves the names of ops alone."""
    return variable_scope(name_or_scope, reuse=reuse, auxiliary_name_scope=False, **settings)


def variable_op_scope(
    values: Any, name_or_scope: Any, default_name: str | None = None, *args: Any, **kwargs: Any
) -> variable_scope:
    """`variable_scope` with its arguments in their older order."""
    return variable_scope(name_or_scope, default_name, values, *args, **kwargs)


def get_variable(
    name: str,
    shape: Any = None,
    dtype: Any = None,
    initializer: Any = None,
    regularizer: Any = None,
    trainable: bool | None = None,
    collections: Any = None,
    caching_device: Any = None,
    partitioner: Any = None,
    validate_shape: bool = True,
    use_resource: bool | None = None,
    custom_getter: Any = None,
    constraint: Any = None,
    synchronization: Any = VariableSynchronization.AUTO,
    aggregation: Any = VariableAggregation.NONE,
) -> Any:
    """Make the variable `name` in the current scope, or find it if the scope reuses variables.

    Unlike in TensorFlow, it may be called in a loop or branch: the variable is made once, outside.
    """
    return get_variable_scope().get_variable(
        variable_store.default_store(),
        name,
        shape,
        dtype,
        initializer,
        regularizer,
        None,
        trainable,
        collections,
        caching_device,
        partitioner,
        validate_shape,
        use_resource,
        custom_getter,
        constraint,
        synchronization,
        aggregation,
    )


def get_local_variable(
    name: str,
    shape: Any = None,
    dtype: Any = None,
    initializer: Any = None,
    regularizer: Any = None,
    trainable: bool = False,
    collections: Any = None,
    *args: Any,
    **kwargs: Any,
) -> Any:
    """`get_variable` for a variable that is local, and so neither trained nor saved."""
    del trainable  # As in TensorFlow, a local variable is never trained.
    keys = [*(collections or ()), GraphKeys.LOCAL_VARIABLES]
    return get_variable(name, shape, dtype, initializer, regularizer, False, keys, *args, **kwargs)


def create_partitioned_variables(
    shape: Any,
    slicing: list[int],
    initializer: Any,
    dtype: Any = dtypes.float32,
    trainable: bool = True,
    collections: Any = None,
    name: str | None = None,
    reuse: Any = None,
) -> list[Any]:
    """The parts of a variable that is cut into `slicing[axis]` pieces along one axis. They take the scope's name."""
    if not len(shape) == len(slicing) > 0:
        raise ValueError(f"slicing must have an entry for each of one or more axes, but is {slicing} for {shape}")
    with variable_scope(name, "PartitionedVariable", reuse=reuse) as scope:
        variable = variable_store.default_store().get_variable(
            scope.name,
            shape,
            dtype,
            initializer,
            scope.regularizer,
            scope.reuse,
            trainable,
            collections,
            partitioner=lambda **_: slicing,
            use_resource=scope.use_resource,
        )
    return list(variable)


def no_regularizer(_: Any) -> None:
    """Pass this to keep a scope's regularizer off one variable."""
