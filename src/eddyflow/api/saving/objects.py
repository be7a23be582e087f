"""`tf.train.Checkpoint`: checkpoints that find variables by their place among Python objects, and not by name."""

from __future__ import annotations

import os
import sys
import time
from collections.abc import Iterator
from typing import Any

from typing_extensions import override

from eddyflow.api.saving import saveables
from eddyflow.api.saving.saver import Saver, remove_checkpoint
from eddyflow.api.state.variables import Variable
from eddyflow.formats import checkpoints, protos
from eddyflow.formats.checkpoints import state
from eddyflow.formats.checkpoints.reader import reading
from eddyflow.graph import dtypes, get_default_graph, get_default_session
from eddyflow.ops import constant, convert, raw
from eddyflow.ops.paths import local_path

OBJECT_GRAPH_KEY = "_CHECKPOINTABLE_OBJECT_GRAPH"
_VALUE = "VARIABLE_VALUE"


def _is_optimizer(item: Any) -> bool:
    return hasattr(item, "get_slot_names")


def _slot(optimizer: Any, variable: Variable, name: str) -> Variable | None:
    try:
        return optimizer.get_slot(variable, name)
    except KeyError:  # Those of tf.train give None.
        return None


def _attribute(item: Any) -> str | None:
    """The name under which a checkpoint has the value of a variable or a mutable table. Other objects have none."""
    if isinstance(item, Variable):
        return _VALUE
    return "table" if hasattr(item, "_saveable") else None


def _holds_state(item: Any) -> bool:
    if isinstance(item, (dict, list, tuple)):
        return any(map(_holds_state, item.values() if isinstance(item, dict) else item))
    owner = hasattr(type(item), "weights") or hasattr(type(item), "variables")
    is_tracked = isinstance(item, Checkpoint) or hasattr(type(item), "_checkpoint_dependencies")
    return owner or is_tracked or _attribute(item) is not None


def _children(item: Any) -> list[tuple[str, Any]]:
    """What `item` holds, under the names that TensorFlow gives those edges."""
    if _attribute(item):
        return []
    if isinstance(item, (dict, list, tuple)):
        named = [(str(key), value) for key, value in (item.items() if isinstance(item, dict) else enumerate(item))]
    elif hasattr(type(item), "_checkpoint_dependencies"):  # The objects of tf.keras name their own.
        named = item._checkpoint_dependencies
    elif _is_optimizer(item):
        named = [(name, variable) for (name, _), variable in item._non_slot_dict.items()]
    else:
        weights = [*vars(item).get("_trainable_weights", []), *vars(item).get("_non_trainable_weights", [])]
        weighted = [layer for layer in vars(item).get("_layers", []) if layer.weights]
        named = [(weight.op.name.rpartition("/")[2], weight) for weight in weights]
        named += [(f"layer_with_weights-{number}", layer) for number, layer in enumerate(weighted)]
        named += [(name, value) for name, value in vars(item).items() if not name.endswith(("_weights", "_layers"))]
        if not any(_holds_state(value) for _, value in named):
            named = [(variable.op.name, variable) for variable in getattr(item, "weights", [])]
    return [(name, child) for name, child in dict(named).items() if _holds_state(child)]


def _plain_name(item: Any) -> str:
    return item.name.removesuffix(":0")


def _escaped(name: str) -> str:
    return name.replace(".", "..").replace("/", ".S")


def _object_graph(root: Any) -> tuple[Any, dict[str, Variable]]:
    """The description of everything that `root` reaches, and the variables among that by their keys."""
    items, paths, numbers, graph = [root], [""], {id(root): 0}, protos.TrackableObjectGraph()

    def number_of(item: Any, path: str) -> int:
        if numbers.setdefault(id(item), len(items)) == len(items):
            items.append(item)
            paths.append(path)
        return numbers[id(item)]

    for item, path in zip(items, paths):  # Both grow meanwhile, so each object gets its shortest path.
        graph.nodes.add(
            children=[
                {"local_name": name, "node_id": number_of(child, f"{path}{_escaped(name)}/")}
                for name, child in _children(item)
            ]
        )
    reached = list(enumerate(items))
    for (owner, optimizer), (number, variable) in ((a, b) for a in reached if _is_optimizer(a[1]) for b in reached):
        for name in optimizer.get_slot_names() if isinstance(variable, Variable) else []:
            if (slot := _slot(optimizer, variable, name)) is not None:
                place = number_of(slot, f"{paths[number]}.OPTIMIZER_SLOT/{paths[owner]}{_escaped(name)}/")
                graph.nodes[owner].slot_variables.add(
                    original_variable_node_id=number, slot_name=name, slot_variable_node_id=place
                )
    graph.nodes.extend(type(graph.nodes[0])() for _ in items[len(graph.nodes) :])
    variables = {}
    for node, item, path in zip(graph.nodes, items, paths):
        if attribute := _attribute(item):
            variables[key := f"{path}.ATTRIBUTES/{attribute}"] = item
            node.attributes.add(name=attribute, full_name=_plain_name(item), checkpoint_key=key)
    return graph, variables


def variables_by_key(root: Any) -> dict[str, Variable]:
    """The variables that `root` reaches, by their keys in its checkpoint."""
    return _object_graph(root)[1]


def _matches(root: Any, stored: Any) -> Iterator[tuple[str, Variable]]:
    """The variables of `root` that lie where the stored object graph has one, with their keys."""
    found, order = {0: root}, [0]
    for number in order:
        children = dict(_children(found[number]))
        for edge in stored.nodes[number].children:
            if edge.local_name in children and edge.node_id not in found:
                found[edge.node_id] = children[edge.local_name]
                order.append(edge.node_id)
    for number in order:
        for slot in stored.nodes[number].slot_variables if _is_optimizer(found[number]) else []:
            if isinstance(variable := found.get(slot.original_variable_node_id), Variable):
                found[slot.slot_variable_node_id] = _slot(found[number], variable, slot.slot_name)
    for number, item in found.items():
        attributes = stored.nodes[number].attributes
        yield from ((each.checkpoint_key, item) for each in attributes if each.name == _attribute(item))


def _session(session: Any) -> Any:
    keras = sys.modules.get("eddyflow.keras.backend.sessions")
    if session is None and keras is not None:  # It takes the default session too, and initialises a model's weights.
        return keras.get_session()
    if (session := session or get_default_session()) is None:
        raise ValueError("Either pass a session, or make one the default.")
    return session


class _Text(saveables.SaveableObject):
    def __init__(self, name: str, text: bytes) -> None:
        super().__init__(self, [saveables.SaveSpec(constant(text), "", name)], name)

    @override
    def restore(self, restored_tensors: Any, restored_shapes: Any) -> Any:
        return raw.NoOp()


class Checkpoint:
    """Saves the variables, layers, optimizers and containers of them that are given as keywords or attributes."""

    def __init__(self, **kwargs: Any) -> None:
        for name, value in sorted(kwargs.items()):
            if not (_holds_state(value) or isinstance(value, (dict, list, tuple))):
                raise ValueError(f"Checkpoint can only hold variables and objects that own some, not {name}={value!r}")
            setattr(self, name, value)
        self._savers: dict[Any, Saver] = {}
        self._counting: Any = None

    @property
    def save_counter(self) -> Variable:
        if "save_counter" not in vars(self):
            with get_default_graph().init_scope():
                counter = vars(self)["save_counter"] = Variable(0, False, name="save_counter", dtype=dtypes.int64)
                self._counting = counter.is_initialized(), counter.assign_add(1)
        return vars(self)["save_counter"]

    def _saver(self, variables: dict[str, Any], description: bytes = b"") -> Saver:
        key = (description, *((name, variable.name) for name, variable in variables.items()))
        if key not in self._savers:
            extra = {OBJECT_GRAPH_KEY: _Text(OBJECT_GRAPH_KEY, description)} if description else {}
            self._savers[key] = Saver({**variables, **extra}, allow_empty=True)
        return self._savers[key]

    def write(self, file_prefix: Any, session: Any = None) -> Any:
        """Within a `tf.function`, this gives a tensor of the path, and writes whenever that is computed."""
        if session is None and get_default_graph().building.recorders:
            graph, variables = _object_graph(self)
            items = [each for key in sorted(variables) for each in saveables.saveables_for(key, variables[key])]
            path = convert(os.fspath(file_prefix) if isinstance(file_prefix, os.PathLike) else file_prefix)
            return saveables.saved(path, [*items, _Text(OBJECT_GRAPH_KEY, graph.SerializeToString())])
        session, (graph, variables) = _session(session), _object_graph(self)
        with session.graph.as_default():
            saver = self._saver(variables, graph.SerializeToString())
        return saver.save(session, file_prefix, write_meta_graph=False, write_state=False)

    def _count_save(self, session: Any) -> int:
        with session.graph.as_default():
            counter = self.save_counter
        if not session.run(self._counting[0]):
            session.run(counter.initializer)
        return int(session.run(self._counting[1]))

    def save(self, file_prefix: Any, session: Any = None) -> str:
        if session is None and get_default_graph().building.recorders:
            raise NotImplementedError("Checkpoint.save cannot be part of a function or a loop. Use Checkpoint.write.")
        path = self.write(f"{local_path(file_prefix)}-{self._count_save(_session(session))}", session)
        state.update_checkpoint_state(os.path.dirname(path), path, save_relative_paths=True)
        return path

    def restore(self, save_path: Any) -> LoadStatus:
        """Nothing is read into the variables until `run_restore_ops` or `initialize_or_restore` of the result."""
        return LoadStatus(self, save_path)


class LoadStatus:
    def __init__(self, root: Checkpoint, path: Any) -> None:
        self._root, self._path, self._counter = root, path, root.save_counter
        self._reader = None if path is None else checkpoints.open_checkpoint(path)

    def _matched(self) -> dict[str, Variable]:
        """By key. Variables may have been created since the call of `restore`."""
        if self._reader is None:
            return {}
        if not self._reader.has_tensor(OBJECT_GRAPH_KEY):
            return {name: each for each in self._variables() if self._reader.has_tensor(name := _plain_name(each))}
        with reading(self._reader.prefix):
            stored = protos.TrackableObjectGraph.FromString(self._reader.get_tensor(OBJECT_GRAPH_KEY))
            try:
                return dict(_matches(self._root, stored))
            except IndexError:
                raise ValueError("its description of the objects is broken") from None

    def _variables(self) -> list[Variable]:
        return list(_object_graph(self._root)[1].values())

    def _unmatched(self) -> list[Variable]:
        matched = set(map(id, self._matched().values()))
        return [variable for variable in self._variables() if id(variable) not in matched]

    def assert_nontrivial_match(self) -> LoadStatus:
        if all(variable is self._counter for variable in self._matched().values()):
            raise AssertionError(f"Nothing in the checkpoint {self._path} matches a variable")
        return self

    def assert_existing_objects_matched(self) -> LoadStatus:
        if missing := [variable.name for variable in self._unmatched() if variable is not self._counter]:
            raise AssertionError(f"The checkpoint {self._path} has no values for {missing}")
        return self

    def assert_consumed(self) -> LoadStatus:
        stored = [key for key in (self._reader.tensors if self._reader else []) if key.endswith(_VALUE)]
        if unused := sorted(set(stored) - self._matched().keys()):
            raise AssertionError(f"No variable takes these values of the checkpoint {self._path}: {unused}")
        return self.assert_existing_objects_matched()

    def expect_partial(self) -> LoadStatus:
        return self

    def run_restore_ops(self, session: Any = None) -> None:
        if self._path is None:
            raise AssertionError("No checkpoint was given, so there is nothing to restore. Use initialize_or_restore.")
        session = _session(session)
        with session.graph.as_default():
            self._root._saver(self._matched()).restore(session, self._path)

    def initialize_or_restore(self, session: Any = None) -> None:
        if self._path is not None:
            self.run_restore_ops(session)
        _session(session).run([each.initializer for each in self._unmatched() if isinstance(each, Variable)])


class CheckpointManager:
    """Saves a Checkpoint into a folder in the default session, and deletes the oldest ones, even of earlier runs."""

    def __init__(
        self,
        checkpoint: Checkpoint,
        directory: Any,
        max_to_keep: int | None,
        keep_checkpoint_every_n_hours: float | None = None,
        checkpoint_name: str = "ckpt",
    ) -> None:
        if max_to_keep is not None and max_to_keep <= 0:
            raise ValueError(f"max_to_keep must be a positive integer or None, not {max_to_keep}")
        self._checkpoint, self._directory, self._name = checkpoint, local_path(directory), checkpoint_name
        self._max_to_keep, self._hours = max_to_keep, keep_checkpoint_every_n_hours
        found = state.get_checkpoint_state(self._directory) or protos.CheckpointState()
        self.latest_checkpoint: str | None = found.model_checkpoint_path or None
        self._preserved: float = found.last_preserved_timestamp or time.time()
        self._times = dict(zip(found.all_model_checkpoint_paths, found.all_model_checkpoint_timestamps))

    @property
    def checkpoints(self) -> list[str]:
        return list(self._times)

    def save(self, checkpoint_number: Any = None) -> str:
        session = _session(None)
        count = self._checkpoint._count_save(session)
        number = session.run(checkpoint_number) if hasattr(checkpoint_number, "graph") else checkpoint_number
        name = f"{self._name}-{count if number is None else number}"
        path = self._checkpoint.write(os.path.join(self._directory, name))
        self._times.pop(path, None)
        self._times[path], self.latest_checkpoint, expired = time.time(), path, []
        for old in self.checkpoints[: -self._max_to_keep] if self._max_to_keep else []:
            written = self._times.pop(old)
            if self._hours and written >= self._preserved + self._hours * 3600:
                self._preserved = written
            else:
                expired.append(old)
        state.update_checkpoint_state(
            self._directory,
            path,
            self.checkpoints,
            None,
            list(self._times.values()),
            self._preserved,
            save_relative_paths=True,
        )
        for old in expired:
            # The list came from a file, which must not be able to name files elsewhere for deletion.
            if os.path.realpath(os.path.dirname(old)) == os.path.realpath(self._directory):
                remove_checkpoint(old)
        return path
