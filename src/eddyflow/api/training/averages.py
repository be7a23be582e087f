"""Moving averages of variables and tensors."""

from __future__ import annotations

from typing import Any

from eddyflow.api.framework import graphs
from eddyflow.api.state import assign, banks, variable_sets
from eddyflow.api.state.initializers import Zeros
from eddyflow.api.state.variable_scope import get_variable, get_variable_scope, variable_scope
from eddyflow.api.state.variable_store import default_store
from eddyflow.api.state.variables import Variable
from eddyflow.api.training import slots
from eddyflow.graph import GraphKeys, Operation, Tensor, dtypes, graph_of, name_scope
from eddyflow.ops import cast, convert, raw


def assign_moving_average(
    variable: Any, value: Any, decay: Any, zero_debias: bool = True, name: str | None = None
) -> Tensor:
    """Move `variable` toward `value` by `1 - decay`. `zero_debias` removes the pull of a start at zero."""
    with name_scope(name, "AssignMovingAvg", [variable, value, decay]) as scope:
        rate = cast(convert(1.0 - decay, name="decay"), variable.dtype)
        if not zero_debias:
            return assign.assign_sub(variable, (variable - value) * rate, name=scope)
        with variable_scope(variable.op.name):
            biased, step = (
                get_variable(_unused(label), shape, variable.dtype, Zeros(), trainable=False)
                for label, shape in (("biased", variable.shape), ("local_step", []))
            )
            average = assign.assign_sub(biased, (biased - value) * rate)
            return assign.assign(variable, average / (1 - (1 - rate) ** assign.assign_add(step, 1)), name=scope)


def _unused(label: str) -> str:
    """`label`, numbered if a variable has that name and the scope does not reuse variables."""
    scope, name, number = get_variable_scope(), label, 0
    while not scope.reuse and default_store().holds(f"{scope.name}/{name}"):
        number += 1
        name = f"{label}_{number}"
    return name


def weighted_moving_average(
    value: Any, decay: Any, weight: Any, truediv: bool = True, collections: Any = None, name: str | None = None
) -> Tensor:
    with variable_scope(name, "WeightedMovingAvg", [value, weight, decay]):
        averages = []
        for label, tensor in (("value_x_weight", convert(value) * weight), ("weight", convert(weight))):
            variable = get_variable(label, tensor.shape, tensor.dtype, Zeros(), None, False, collections)
            averages.append(assign_moving_average(variable, tensor, decay, zero_debias=False))
        return averages[0] / averages[1] if truediv else averages[0].__div__(averages[1])


class ExponentialMovingAverage:
    """Keeps a shadow of each variable, which each update moves toward it by `1 - decay` of the gap."""

    def __init__(
        self, decay: Any, num_updates: Any = None, zero_debias: bool = False, name: str = "ExponentialMovingAverage"
    ) -> None:
        self._decay, self._num_updates, self._zero_debias, self._name = decay, num_updates, zero_debias, name
        self._averages: dict[Any, Variable] = {}

    @property
    def name(self) -> str:
        return self._name

    def apply(self, var_list: Any = None) -> Operation:
        """An op that updates the averages. That of a variable starts at its value, and that of a tensor at zero."""
        given = variable_sets.trainable_variables() if var_list is None else var_list
        items = list(dict.fromkeys(banks.whole(item) for item in given))
        graph = graph_of(items)
        with graph.as_default():
            for item in items:
                if not item.dtype.is_floating:
                    raise TypeError(f"Cannot average {item.name}, which is not floating point.")
                if item not in self._averages:
                    graph.journal.put(self._averages, item, self._new_average(item))
            with name_scope(self.name) as scope:
                decay = convert(self._decay, name="decay")
                if self._num_updates is not None:
                    updates = cast(self._num_updates, dtypes.float32, name="num_updates")
                    decay = raw.Minimum(decay, cast((1.0 + updates) / (10.0 + updates), decay.dtype))
                return graphs.group(
                    [
                        assign_moving_average(
                            self._averages[item], item, decay, self._zero_debias and not isinstance(item, Variable)
                        )
                        for item in items
                    ],
                    name=scope,
                )

    def _new_average(self, item: Any) -> Variable:
        if not isinstance(item, Variable):
            return slots.create_zeros_slot(item, self.name)
        graphs.add_to_collection(GraphKeys.MOVING_AVERAGE_VARIABLES, item)
        return slots.create_slot(item, item.initialized_value(), self.name)

    def average(self, var: Any) -> Any:
        average = self._averages.get(banks.whole(var))
        return banks.Member(average, var.place) if average is not None and isinstance(var, banks.Member) else average

    def average_name(self, var: Any) -> str:
        if (average := self.average(var)) is not None:
            return average.op.name
        return var.graph.unique_name(f"{var.op.name}/{self.name}", mark_as_used=False)

    def variables_to_restore(self, moving_avg_variables: Any = None) -> dict[str, Variable]:
        """For a Saver: each averaged variable under its average's name, and the others under their own."""
        if moving_avg_variables is None:
            moving_avg_variables = variable_sets.trainable_variables() + variable_sets.moving_average_variables()
        averaged = dict.fromkeys(moving_avg_variables)
        names = {self.average_name(variable): variable for variable in averaged}
        for variable in variable_sets.global_variables():
            if variable not in averaged:
                names.setdefault(variable.op.name, variable)
        return names
