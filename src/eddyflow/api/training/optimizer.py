"""`tf.train.Optimizer`: from a loss to updates, and the protocol that subclasses follow."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from eddyflow.api.framework import graphs
from eddyflow.api.state import assign, banks
from eddyflow.api.state.partitioned import parts_of
from eddyflow.api.state.variables import ResourceVariable, Variable, variable_of
from eddyflow.api.training import slots
from eddyflow.graph import DType, GraphKeys, Operation, Tensor, dtypes, get_default_graph, graph_of, name_scope, nest
from eddyflow.ops import IndexedSlices, convert, raw, shape_of


def summed_by_row(grad: IndexedSlices) -> IndexedSlices:
    """The same gradient with each row occurring once."""
    indices = convert(grad.indices)
    if indices.dims == (1,):
        return grad
    rows, positions = raw.Unique(indices)
    return IndexedSlices(raw.UnsortedSegmentSum(grad.values, positions, shape_of(rows)[0]), rows, grad.dense_shape)


def _target(variable: Any) -> Any:
    """What an entry of `var_list` stands for: a Variable, or else a tensor."""
    if not isinstance(variable, (Variable, Tensor)):
        raise NotImplementedError(f"Trying to optimize unsupported type {variable!r}")
    is_variable = isinstance(variable, Variable) or variable.is_live
    return banks.whole(variable_of(variable)) if is_variable else variable


class Optimizer:
    """Subclasses define `_apply_dense` and `_apply_sparse`, and often `_create_slots`, `_prepare` and `_finish`."""

    GATE_NONE, GATE_OP, GATE_GRAPH = range(3)

    def __init__(self, use_locking: bool, name: str) -> None:
        if not name:
            raise ValueError("Must specify the optimizer name")
        self._use_locking, self._name = use_locking, name
        self._slots: dict[str, dict[Any, Variable]] = {}
        self._non_slot_dict: dict[Any, Variable] = {}

    def get_name(self) -> str:
        return self._name

    def minimize(
        self,
        loss: Any,
        global_step: Any = None,
        var_list: Any = None,
        gate_gradients: int = GATE_OP,
        aggregation_method: Any = None,
        colocate_gradients_with_ops: bool = False,
        name: str | None = None,
        grad_loss: Any = None,
    ) -> Operation:
        pairs = self.compute_gradients(
            loss,
            var_list=var_list,
            gate_gradients=gate_gradients,
            grad_loss=grad_loss,
            aggregation_method=aggregation_method,
            colocate_gradients_with_ops=colocate_gradients_with_ops,
        )
        if all(grad is None for grad, _ in pairs):
            raise ValueError(
                f"No gradients provided for any variable: the loss {loss} does not depend, through "
                f"differentiable ops, on any of {[variable.name for _, variable in pairs]}."
            )
        return self.apply_gradients(pairs, global_step=global_step, name=name)

    def compute_gradients(
        self,
        loss: Any,
        var_list: Any = None,
        gate_gradients: int = GATE_OP,
        aggregation_method: Any = None,
        colocate_gradients_with_ops: bool = False,
        grad_loss: Any = None,
    ) -> list[tuple[Any, Any]]:
        """Pairs of a gradient (or None) and a variable. Gating changes nothing, since gradients never race."""
        del aggregation_method  # Gradients use the values that the forward pass read, and their sums have one order.
        del colocate_gradients_with_ops  # Everything runs on one device.
        from eddyflow.api.framework.gradients import gradients

        if gate_gradients not in (self.GATE_NONE, self.GATE_OP, self.GATE_GRAPH):
            raise ValueError(f"gate_gradients must be GATE_NONE, GATE_OP or GATE_GRAPH, not {gate_gradients}")
        loss = loss() if callable(loss) else loss
        self._assert_valid_dtypes([loss] if grad_loss is None else [loss, grad_loss])
        if var_list is None:
            keys = (GraphKeys.TRAINABLE_VARIABLES, GraphKeys.TRAINABLE_RESOURCE_VARIABLES)
            var_list = [variable for key in keys for variable in loss.graph.get_collection(key)]
        given = nest.flatten(var_list if nest.is_nested(var_list) or hasattr(var_list, "dtype") else list(var_list))
        parts = [part for each in given for part in parts_of(each)]
        variables = [each for each in parts if not isinstance(each, banks.Member)]
        variables += dict.fromkeys(each.bank for each in parts if isinstance(each, banks.Member))
        if not variables:
            raise ValueError("No variables to optimize.")
        grads = gradients(loss, [_target(each) for each in variables], grad_ys=grad_loss)
        self._assert_valid_dtypes([variable for grad, variable in zip(grads, variables) if grad is not None])
        return list(zip(grads, variables))

    def apply_gradients(self, grads_and_vars: Any, global_step: Any = None, name: str | None = None) -> Operation:
        given = [(grad, _target(variable)) for grad, variable in grads_and_vars]
        if not given:
            raise ValueError("No variables provided.")
        graph = graph_of([variable for _, variable in given])
        with graph.as_default():
            pairs = [
                (graphs.convert_to_tensor_or_indexed_slices(grad), variable)
                for grad, variable in given
                if grad is not None
            ]
            if not pairs:
                raise ValueError(f"No gradients provided for any variable: {[variable.name for _, variable in given]}.")
            self._create_slots([variable for _, variable in pairs])
            with name_scope(name, self._name) as scope:
                self._prepare()
                updates = [self._update(grad, variable) for grad, variable in pairs]
                if global_step is None:
                    train = self._finish(updates, scope)
                else:
                    with graph.control_dependencies([self._finish(updates, "update")]):
                        train = assign.assign_add(global_step, 1, name=scope)
        train = train.op if isinstance(train, Tensor) else train
        if train not in graph.get_collection_ref(GraphKeys.TRAIN_OP):
            graph.add_to_collection(GraphKeys.TRAIN_OP, train)
        return train

    def _update(self, grad: Any, variable: Any) -> Any:
        if not isinstance(variable, Variable):
            raise NotImplementedError(f"Trying to update a Tensor that is not a variable: {variable!r}")
        is_resource, is_bank = isinstance(variable, ResourceVariable), hasattr(variable, "bank_members")
        with name_scope("update_" + variable.op.name):
            if not isinstance(grad, IndexedSlices):
                update = (self._resource_apply_dense if is_resource else self._apply_dense)(grad, variable)
            elif variable.constraint is not None and not is_bank:
                raise RuntimeError("A variable with a constraint cannot take a sparse update.")
            elif is_resource:
                update = self._resource_apply_sparse_duplicate_indices(grad.values, variable, grad.indices)
            else:
                update = self._apply_sparse_duplicate_indices(grad, variable)
            if variable.constraint is None:
                return update
            with graphs.control_dependencies([update]):
                constrained = banks.map_members(variable.constraint, variable) if is_bank else None
                return variable.assign(variable.constraint(variable) if constrained is None else constrained)

    def get_slot(self, var: Any, name: str) -> Variable | None:
        slot = self._slots.get(name, {}).get(var.op)
        return banks.Member(slot, var.place) if slot is not None and isinstance(var, banks.Member) else slot

    def get_slot_names(self) -> list[str]:
        return sorted(self._slots)

    def variables(self) -> list[Variable]:
        """This optimizer's state in the default graph, by name."""
        state = [*self._non_slot_variables(), *(slot for named in self._slots.values() for slot in named.values())]
        return sorted((each for each in state if each.graph is get_default_graph()), key=lambda each: each.name)

    # What subclasses define

    def _create_slots(self, var_list: list[Variable]) -> None:
        pass

    def _prepare(self) -> None:
        pass

    def _apply_dense(self, grad: Tensor, var: Variable) -> Any:
        raise NotImplementedError(f"{type(self).__name__} does not define _apply_dense")

    def _apply_sparse(self, grad: IndexedSlices, var: Variable) -> Any:
        raise NotImplementedError(f"{type(self).__name__} does not define _apply_sparse")

    def _apply_sparse_duplicate_indices(self, grad: IndexedSlices, var: Variable) -> Any:
        return self._apply_sparse(summed_by_row(grad), var)

    def _resource_apply_dense(self, grad: Tensor, handle: Variable) -> Any:
        return self._apply_dense(grad, handle)

    def _resource_apply_sparse(self, grad: Tensor, handle: Variable, indices: Tensor) -> Any:
        return self._apply_sparse(IndexedSlices(grad, indices, shape_of(handle)), handle)

    def _resource_apply_sparse_duplicate_indices(self, grad: Tensor, handle: Variable, indices: Tensor) -> Any:
        sparse = IndexedSlices(grad, indices, shape_of(handle))
        if type(self)._resource_apply_sparse is Optimizer._resource_apply_sparse:
            return self._apply_sparse_duplicate_indices(sparse, handle)
        sparse = summed_by_row(sparse)
        return self._resource_apply_sparse(sparse.values, handle, sparse.indices)

    def _finish(self, update_ops: list[Any], name_scope: str) -> Any:
        return graphs.group(*update_ops, name=name_scope)

    def _valid_dtypes(self) -> set[DType]:
        return {dtypes.float16, dtypes.bfloat16, dtypes.float32, dtypes.float64}

    # What subclasses use

    def _assert_valid_dtypes(self, tensors: list[Any]) -> None:
        valid = self._valid_dtypes()
        for tensor in tensors:
            if tensor.dtype.base_dtype not in valid:
                raise ValueError(
                    f"Invalid type {tensor.dtype.base_dtype!r} for {tensor.name}, "
                    f"expected one of {sorted(dtype.name for dtype in valid)}."
                )

    def _call_if_callable(self, param: Any) -> Any:
        return param() if callable(param) else param

    def _slot_dict(self, slot_name: str) -> dict[Any, Variable]:
        return self._slots.setdefault(slot_name, {})

    def _slot(self, var: Variable, slot_name: str, create: Callable[[], Variable]) -> Variable:
        return _kept(self._slot_dict(slot_name), var.op, create)

    def _get_or_make_slot(self, var: Variable, val: Any, slot_name: str, op_name: str) -> Variable:
        return self._slot(var, slot_name, lambda: slots.create_slot(var, val, op_name))

    def _get_or_make_slot_with_initializer(
        self, var: Variable, initializer: Any, shape: Any, dtype: Any, slot_name: str, op_name: str
    ) -> Variable:
        return self._slot(
            var, slot_name, lambda: slots.create_slot_with_initializer(var, initializer, shape, dtype, op_name)
        )

    def _zeros_slot(self, var: Variable, slot_name: str, op_name: str) -> Variable:
        return self._slot(var, slot_name, lambda: slots.create_zeros_slot(var, op_name))

    def _create_non_slot_variable(self, initial_value: Any, name: str, colocate_with: Any) -> Variable:
        use_resource = isinstance(colocate_with, ResourceVariable)
        return _kept(
            self._non_slot_dict,
            (name, colocate_with.graph),
            lambda: Variable(initial_value, name=name, trainable=False, use_resource=use_resource),
        )

    def _get_non_slot_variable(self, name: str, graph: Any = None) -> Any:
        return self._non_slot_dict.get((name, graph or get_default_graph()))

    def _non_slot_variables(self) -> list[Variable]:
        return list(self._non_slot_dict.values())


def _kept(table: dict[Any, Variable], key: Any, create: Callable[[], Variable]) -> Variable:
    """The entry is forgotten with a dropped trace, so that the next trace asks for the variable again."""
    if key not in table:
        variable = create()
        variable.graph.journal.put(table, key, variable)
    return table[key]
