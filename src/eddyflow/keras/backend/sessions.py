"""The session that tf.keras runs in, which initialises variables as they appear."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

import eddyflow.v1 as tf
from eddyflow.graph import graph_of
from eddyflow.keras.backend.settings import shared_state

_lock = threading.RLock()


@dataclass
class _GraphState:
    session: Any = None
    # The variables that are in no collection, as those of metrics are.
    tracked: list[Any] = field(default_factory=list)
    set_up_ops: list[Any] = field(default_factory=list)
    # For each session, how many of the global variables, the tracked ones and the set-up ops it has seen to.
    checked: WeakKeyDictionary[Any, tuple[int, int, int]] = field(default_factory=WeakKeyDictionary)
    on_new_variables: list[Callable[[Any, list[Any]], None]] = field(default_factory=list)


def _state(graph: tf.Graph) -> _GraphState:
    if _GraphState not in graph.extras:
        graph.extras[_GraphState] = _GraphState()
    return graph.extras[_GraphState]


def get_graph() -> tf.Graph:
    """The default graph."""
    return tf.get_default_graph()


def track_variable(v: Any) -> None:
    """Let `get_session` initialise a variable that may not be among the global ones."""
    _state(v.graph).tracked.append(v)


def run_before_first_use(ops: Iterable[Any]) -> None:
    """Let `get_session` run these once, as it runs the initializers of variables."""
    for op in ops:
        _state(op.graph).set_up_ops.append(op)


def on_new_variables(graph: tf.Graph, action: Callable[[Any, list[Any]], None]) -> None:
    """Call `action(session, variables)` whenever `get_session` has initialised some."""
    _state(graph).on_new_variables.append(action)


def initialize_variables(session: Any) -> None:
    """Initialise the variables that were made since the last call and have no value yet."""
    graph, state = session.graph, _state(session.graph)
    global_variables = graph.get_collection_ref(tf.GraphKeys.GLOBAL_VARIABLES)
    with _lock:
        global_count, tracked_count, op_count = state.checked.get(session, (0, 0, 0))
        counts = len(global_variables), len(state.tracked), len(state.set_up_ops)
        if counts == (global_count, tracked_count, op_count):
            return
        new = list({id(v): v for v in (*global_variables[global_count:], *state.tracked[tracked_count:])}.values())
        with graph.as_default(), graph.init_scope(), graph.name_scope(None):
            for variable in new:
                if "_keras_has_value" not in vars(variable):
                    variable._keras_has_value = variable.is_initialized()
                variable._keras_initialized = True
        has_values = session.run([variable._keras_has_value for variable in new])
        empty = [variable for variable, has_value in zip(new, has_values) if not has_value]
        session.run([*(variable.initializer for variable in empty), *state.set_up_ops[op_count:]])
        state.checked[session] = counts
        for action in list(state.on_new_variables) if empty else []:
            action(session, empty)


def _session_for(graph: tf.Graph) -> Any:
    shared, state = shared_state(), _state(graph)
    for session in (tf.get_default_session(), shared._SESSION, state.session):
        if session is not None and session.graph is graph and not session._closed:
            return session
    state.session = tf.Session(graph=graph)
    if shared._SESSION is None or shared._SESSION._closed:
        shared._SESSION = state.session
    return state.session


def get_session(op_input_list: Iterable[Any] = ()) -> Any:
    """The default session, or else the one that tf.keras keeps for the graph of these tensors or the default graph."""
    inputs, default = list(op_input_list), tf.get_default_session()
    graph = graph_of(inputs) if inputs or default is None else default.graph
    session = _session_for(graph)
    if not shared_state()._MANUAL_VAR_INIT:
        initialize_variables(session)
    return session


def set_session(session: Any) -> None:
    """Let tf.keras run in this session."""
    shared_state()._SESSION = session
    if session is not None:
        _state(session.graph).session = session


def clear_session() -> None:
    """Start again with an empty default graph and a new session."""
    tf.reset_default_graph()
    shared = shared_state()
    shared._SESSION, shared._GRAPH_LEARNING_PHASES = None, {}


def manual_variable_initialization(value: bool) -> None:
    """With True, `get_session` leaves the initialisation of variables to the program."""
    shared_state()._MANUAL_VAR_INIT = value


def get_value(x: Any) -> Any:
    """The value of a variable or tensor. Anything else is returned as it is."""
    return get_session([x]).run(x) if tf.is_tensor(x) else x


def eval(x: Any) -> Any:
    """The value of a variable or tensor, dense even if that is sparse."""
    return get_value(tf.sparse.to_dense(x) if isinstance(x, tf.SparseTensor) else x)


def batch_get_value(tensors: Sequence[Any]) -> list[Any]:
    """The values of several variables or tensors, from one run."""
    return get_session(tensors).run(list(tensors)) if tensors else []


def set_value(x: Any, value: Any) -> None:
    """Give a variable a value."""
    batch_set_value([(x, value)])


def batch_set_value(tuples: Iterable[tuple[Any, Any]]) -> None:
    """Give each variable its value, in one run."""
    assignments, feeds = [], {}
    for variable, value in tuples:
        if "_assign_op" not in vars(variable):
            with variable.graph.as_default(), variable.graph.init_scope():
                variable._assign_placeholder = tf.placeholder(variable.dtype.base_dtype, variable.shape)
                variable._assign_op = variable.assign(variable._assign_placeholder)
        assignments.append(variable._assign_op.op)
        feeds[variable._assign_placeholder] = np.asarray(get_value(value), variable.dtype.as_numpy_dtype)
    if assignments:
        get_session(assignments).run(assignments, feeds)
