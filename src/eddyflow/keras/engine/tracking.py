"""Finding the layers and variables in a layer's attributes, in the order in which they were assigned."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any, TypeVar

from eddyflow.api.state.partitioned import PartitionedVariable
from eddyflow.api.state.variables import Variable
from eddyflow.keras.backend.sessions import track_variable
from eddyflow.keras.engine.nodes import as_own_layer

T = TypeVar("T")
_CONTAINERS = (list, tuple, dict)


def unique(items: Iterable[T]) -> list[T]:
    """Each object once, in the order in which they first appear."""
    return list({id(item): item for item in items}.values())


def has_weights(value: Any) -> bool:
    """Whether `value` is a layer, of tf.keras or of anything else that lists its weights in the same way."""
    return hasattr(type(value), "trainable_weights") and hasattr(type(value), "non_trainable_weights")


def leaves(value: Any) -> Iterator[Any]:
    """What lists, tuples and dictionaries hold, the last in the order of their keys."""
    if isinstance(value, dict):
        try:
            keys = sorted(value)
        except TypeError:
            keys = list(value)
        value = [value[key] for key in keys]
    if isinstance(value, (list, tuple, PartitionedVariable)):
        for item in value:
            yield from leaves(item)
    else:
        yield value


class Tracking:
    """Owns the variables and layers that are assigned to its attributes, also in lists and dictionaries."""

    # The engine's own attributes, which mention layers and variables that they do not own.
    _untracked = frozenset({"_trainable_weights", "_non_trainable_weights", "_layers", "_plain_call"})

    def _own(self, name: str, empty: Any) -> Any:
        """One of the engine's records. Subclasses may assign attributes before they call `__init__`."""
        return vars(self).setdefault(name, empty)

    @property
    def _tracked(self) -> dict[str, Any]:
        """By the names that they have in a checkpoint."""
        return self._own("_tracked_by_name", {})

    def __setattr__(self, name: str, value: Any) -> None:
        if name in self._untracked or isinstance(getattr(type(self), name, None), property):
            super().__setattr__(name, value)
            return
        if self._tracked.get(name) is not value:
            self._forget(name)
            if isinstance(value, (*_CONTAINERS, Variable, PartitionedVariable)) or _is_trackable(value):
                self._tracked[name] = value
        for leaf in leaves(value):
            if isinstance(leaf, Variable):
                self._adopt(leaf, leaf.trainable)
        super().__setattr__(name, value)

    def __delattr__(self, name: str) -> None:
        super().__delattr__(name)
        self._forget(name)

    def _weight_lists(self) -> tuple[list[Variable], list[Variable]]:
        return self._own("_trainable_weights", []), self._own("_non_trainable_weights", [])

    def _adopt(self, variable: Variable, trainable: bool) -> None:
        trained, untrained = self._weight_lists()
        if not any(variable is each for each in (*trained, *untrained)):
            (trained if trainable else untrained).append(variable)
            track_variable(variable)

    def _forget(self, name: str) -> None:
        """A variable stops being a weight when the last attribute that holds it is given something else."""
        if name not in vars(self):
            return
        old = self._tracked.pop(name, None)
        if isinstance(old, Variable) and not any(value is old for key, value in vars(self).items() if key != name):
            for weights in self._weight_lists():
                weights[:] = [weight for weight in weights if weight is not old]
            for key in [key for key, value in self._tracked.items() if value is old]:
                del self._tracked[key]

    def _track_trackable(self, trackable: T, name: str, overwrite: bool = False) -> T:
        """Save `trackable` in checkpoints of this object, under `name`."""
        if overwrite or name not in self._tracked:
            self._tracked[name] = trackable
        return trackable

    def _held(self) -> Iterator[Any]:
        return (leaf for name, value in self._tracked.items() if name in vars(self) for leaf in leaves(value))

    def _sublayers(self) -> list[Any]:
        return unique(as_own_layer(leaf) for leaf in self._held() if has_weights(leaf))

    def _own_weights(self, trainable: bool) -> list[Variable]:
        """With those that were put into a list or dictionary after it was assigned."""
        for leaf in self._held():
            if isinstance(leaf, Variable):
                self._adopt(leaf, leaf.trainable)
        trained, untrained = self._weight_lists()
        return list(trained if trainable else untrained)

    @property
    def _checkpoint_dependencies(self) -> list[tuple[str, Any]]:
        """What a checkpoint saves with this object, by name."""
        named = self._tracked.items()
        return [(name, list(value) if isinstance(value, PartitionedVariable) else value) for name, value in named]


def _is_trackable(value: Any) -> bool:
    kind = type(value)
    marks = ("get_slot_names", "submodules", "_checkpoint_dependencies")  # Optimizers, modules, and our wrappers.
    return has_weights(value) or any(hasattr(kind, mark) for mark in marks)
