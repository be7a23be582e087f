"""Templates: functions that create their variables at the first call and reuse them afterwards."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from eddyflow.api.state.variable_scope import VariableScope, variable_scope
from eddyflow.graph import GraphKeys, get_default_graph


class Template:
    def __init__(
        self,
        name: str,
        func: Callable[..., Any],
        create_scope_now: bool = False,
        unique_name: str | None = None,
        custom_getter: Any = None,
    ) -> None:
        if name is None:
            raise ValueError("name cannot be None.")
        self.name, self.func = name, func
        self.variable_scope: VariableScope | None = None
        self._new_scope = partial(variable_scope, unique_name, name, custom_getter=custom_getter)
        self._variables_created = False
        if create_scope_now:
            with self._new_scope(auxiliary_name_scope=False) as self.variable_scope:
                pass

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        scope, trainable = self.variable_scope, get_default_graph().get_collection_ref(GraphKeys.TRAINABLE_VARIABLES)
        before = len(trainable)
        with self._new_scope() if scope is None else variable_scope(scope, reuse=self._variables_created) as entered:
            self.variable_scope = scope or entered
            result = self.func(*args, **kwargs)
        if self._variables_created and len(trainable) > before:
            raise ValueError(
                f"The template '{self.name}' created the trainable variables {trainable[before:]} after "
                "its first call. Use tf.get_variable in place of tf.Variable."
            )
        if not self._variables_created:
            self._variables_created = True
            get_default_graph().journal.on_rollback(partial(setattr, self, "_variables_created", False))
        return result

    @property
    def var_scope(self) -> VariableScope | None:
        return self.variable_scope

    @property
    def variable_scope_name(self) -> str | None:
        return None if self.variable_scope is None else self.variable_scope.name and self.variable_scope.name + "/"

    def _collection(self, key: str) -> list[Any]:
        return get_default_graph().get_collection(key, self.variable_scope_name) if self._variables_created else []

    @property
    def global_variables(self) -> list[Any]:
        return self._collection(GraphKeys.GLOBAL_VARIABLES)

    @property
    def local_variables(self) -> list[Any]:
        return self._collection(GraphKeys.LOCAL_VARIABLES)

    @property
    def trainable_variables(self) -> list[Any]:
        return self._collection(GraphKeys.TRAINABLE_VARIABLES)

    @property
    def variables(self) -> list[Any]:
        return self.global_variables + self.local_variables

    @property
    def non_trainable_variables(self) -> list[Any]:
        trainable = set(self.trainable_variables)
        return [variable for variable in self.global_variables if variable not in trainable]

    weights, trainable_weights, non_trainable_weights = variables, trainable_variables, non_trainable_variables


def make_template(
    name_: str,
    func_: Callable[..., Any],
    create_scope_now_: bool = False,
    unique_name_: str | None = None,
    custom_getter_: Any = None,
    **kwargs: Any,
) -> Template:
    """Wrap a function so that its first call makes its variables and later calls reuse them."""
    return Template(
        name_, partial(func_, **kwargs) if kwargs else func_, create_scope_now_, unique_name_, custom_getter_
    )
