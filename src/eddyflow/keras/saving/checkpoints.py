"""A model's weights as an object-based checkpoint, whose root is the model."""

from __future__ import annotations

import os
from typing import Any

import eddyflow.v1 as tf
from eddyflow.api.saving.objects import Checkpoint, LoadStatus, variables_by_key
from eddyflow.formats.checkpoints import state
from eddyflow.keras.backend import sessions


class _ModelCheckpoint(Checkpoint):
    """Holds what the model holds, and no count of saves."""

    save_counter = None  # type: ignore[assignment]

    def __init__(self, model: Any) -> None:
        super().__init__()
        self._model = model

    @property
    def _checkpoint_dependencies(self) -> list[tuple[str, Any]]:
        return self._model._checkpoint_dependencies


def _checkpoint_of(model: Any) -> _ModelCheckpoint:
    """One for each model, so that saving again adds no ops."""
    if "_checkpoint" not in vars(model):
        vars(model)["_checkpoint"] = _ModelCheckpoint(model)
    return vars(model)["_checkpoint"]


def save(model: Any, prefix: str) -> None:
    """Write the checkpoint, and make it the latest in its folder."""
    folder = os.path.dirname(prefix)
    os.makedirs(folder or ".", exist_ok=True)
    _checkpoint_of(model).write(prefix, sessions.get_session([model._graph_anchor]))
    state.update_checkpoint_state(folder, prefix, [prefix], save_relative_paths=True)


class Restoration(LoadStatus):
    """Gives each value of a checkpoint, once, to the variable that it is for, as soon as that exists."""

    def __init__(self, model: Any, prefix: str) -> None:
        super().__init__(_checkpoint_of(model), prefix)
        self._model = model
        self._restored: set[str] = set()
        sessions.get_session([model._graph_anchor])
        self._restore(None)
        vars(model)["_restoration"] = self
        sessions.on_new_variables(model._graph, self._restore_new)

    def _restore_new(self, session: Any, variables: list[Any]) -> None:
        del session  # It is the one that `batch_set_value` uses.
        if vars(self._model)["_restoration"] is self:
            self._restore({id(variable) for variable in variables})

    def _restore(self, only: set[int] | None) -> None:
        assignments = {}
        for key, variable in self._matched().items():
            if key not in self._restored and (only is None or id(variable) in only):
                value = self._reader.get_tensor(key)  # type: ignore[union-attr]
                if not variable.shape.is_compatible_with(getattr(value, "shape", ())):
                    raise ValueError(
                        f"Shapes {variable.shape} and {value.shape} are incompatible, for {variable.name} and the "
                        f"checkpoint's {key}."
                    )
                assignments[key] = variable, value
        self._restored.update(assignments)
        sessions.batch_set_value(assignments.values())

    def run_restore_ops(self, session: Any = None) -> None:
        """Nothing is left to do, but for variables that are newer than the last run."""
        sessions.initialize_variables(session or sessions.get_session([self._model._graph_anchor]))

    initialize_or_restore = run_restore_ops


def load(model: Any, prefix: str) -> Restoration:
    """Read the checkpoint. A model with weights must find at least one of them there."""
    restoration = Restoration(model, prefix)
    return restoration.assert_nontrivial_match() if model.weights else restoration  # type: ignore[return-value]


def saver_for(model: Any) -> Any:
    """A Saver that uses the checkpoint's keys, for a SavedModel."""
    return tf.train.Saver(variables_by_key(_checkpoint_of(model)), allow_empty=True)
