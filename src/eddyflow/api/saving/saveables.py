"""What a Saver stores, and the ops that store it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from eddyflow.api.framework.graphs import group, placeholder_with_default, with_dependencies
from eddyflow.api.state import bank_names, banks
from eddyflow.api.state.partitioned import PartitionedVariable
from eddyflow.api.state.variables import Variable
from eddyflow.formats import protos
from eddyflow.graph import Tensor, name_scope, shapes
from eddyflow.ops import raw


class SaveSpec:
    """One tensor in a checkpoint. `slice_spec` places it within a larger one."""

    def __init__(self, tensor: Any, slice_spec: str, name: str, dtype: Any = None) -> None:
        self._tensor, self.slice_spec, self.name = tensor, slice_spec, name
        self.dtype = dtype or tensor.dtype

    @property
    def tensor(self) -> Tensor:
        return self._tensor() if callable(self._tensor) else self._tensor


class SaveableObject:
    """State that is saved as the tensors in `specs`. Subclasses say how to restore it."""

    def __init__(self, op: Any, specs: Sequence[SaveSpec], name: str) -> None:
        self.op, self.specs, self.name = op, specs, name

    def restore(self, restored_tensors: Sequence[Tensor], restored_shapes: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} must define `restore`")


class VariableSaveable(SaveableObject):
    def __init__(self, variable: Any, slice_spec: str, name: str) -> None:
        super().__init__(variable, [SaveSpec(variable, slice_spec, name)], name)

    def restore(self, restored_tensors: Sequence[Tensor], restored_shapes: Any) -> Any:
        value = restored_tensors[0]
        if isinstance(self.op, banks.Member):
            return self.op.assign(value)
        if restored_shapes is not None:
            value = raw.Reshape(value, restored_shapes[0])
        return raw.Assign(self.op, value, validate_shape=shapes.is_known(self.op.dims))


class BankSaveable(SaveableObject):
    """Each member goes under its own name, so that an unrolled model can share the checkpoint."""

    def __init__(self, bank: Any, name: str) -> None:
        names = [member for member, _ in bank_names.members(name)]
        self.member_dims = bank.dims[len(bank_names.counts(name)) :]
        members = raw.Unpack(raw.Reshape(bank, [len(names), *self.member_dims]), num=len(names))
        super().__init__(bank, [SaveSpec(member, "", key) for member, key in zip(members, names)], name)

    def restore(self, restored_tensors: Sequence[Tensor], restored_shapes: Any) -> Any:
        if restored_shapes is not None:
            restored_tensors = [raw.Reshape(tensor, shape) for tensor, shape in zip(restored_tensors, restored_shapes)]
        for tensor in restored_tensors:
            tensor.set_shape(self.member_dims)
        return raw.Assign(self.op, raw.Reshape(raw.Pack(list(restored_tensors)), self.op.dims))


def is_variable(value: Any) -> bool:
    return isinstance(value, Variable) or (isinstance(value, Tensor) and value.is_live)


def op_list_to_dict(op_list: Any, convert_variable_to_tensor: bool = True) -> dict[str, Any]:
    """Variables by the names that a checkpoint gives them. The parts of a partitioned one share a list."""
    del convert_variable_to_tensor  # A variable serves wherever its tensor does.
    if not isinstance(op_list, (list, tuple, set)):
        raise TypeError(f"Give the variables to save as a list or a dict, not as {op_list}")
    named: dict[str, Any] = {}
    for item in op_list:
        item = getattr(item, "_saveable", item)  # A mutable table.
        if isinstance(item, (list, tuple, PartitionedVariable)):
            pending = list(item)
        elif isinstance(item, SaveableObject) or is_variable(item):
            pending = [banks.whole(item)]
        else:
            raise TypeError(f"Cannot save {item!r}, which is not a variable.")
        for each in pending:
            if info := getattr(each, "_save_slice_info", None):
                name, parts = info.full_name, named.setdefault(info.full_name, [])
                clash = not isinstance(parts, list)
                if not clash and all(part is not each for part in parts):
                    parts.append(each)
            else:
                name = each.name if isinstance(each, SaveableObject) else each.op.name
                clash = named.setdefault(name, each) is not each
            if clash:
                raise ValueError(f"The name {name} belongs to more than one of the variables to save.")
    return named


def saveables_for(name: str, item: Any) -> Iterator[SaveableObject]:
    if not isinstance(name, str):
        raise TypeError(f"The names of saved variables must be strings, not {name!r}")
    if isinstance(item, SaveableObject):
        yield item
    elif hasattr(item, "_saveable"):
        yield type(item._saveable)(item, name)
    elif isinstance(item, (list, tuple, PartitionedVariable)):
        infos: list[Any] = [getattr(part, "_save_slice_info", None) for part in item]
        if not all(infos) or len({info.full_name for info in infos}) > 1:
            raise ValueError(f"The list saved as '{name}' must hold the parts of one partitioned variable")
        yield from (VariableSaveable(part, info.spec, name) for part, info in zip(item, infos))
    elif not is_variable(item):
        raise TypeError(f"What is saved as '{name}' must be a variable, not {item!r}")
    elif counts := bank_names.counts(name):
        bank = banks.whole(item)
        if bank.dims[: len(counts)] != counts:
            raise ValueError(f"'{name}' is the name of a bank, which {item!r} does not fit")
        yield BankSaveable(bank, name)
    else:
        yield VariableSaveable(item, "", name)


def saved(path: Tensor, saveables: Sequence[SaveableObject], is_v1: bool = False) -> Tensor:
    """`path`, once a checkpoint has been written there."""
    specs = [spec for saveable in saveables for spec in saveable.specs]
    written = (raw.SaveSlices if is_v1 else raw.SaveV2)(
        path, [spec.name for spec in specs], [spec.slice_spec for spec in specs], [spec.tensor for spec in specs]
    )
    return with_dependencies([written], path)


def restore_op(filename: Any, saveables: Sequence[SaveableObject], reshape: bool = False) -> list[Any]:
    """What restores each of `saveables`. One op reads all the values, so a bad file changes nothing."""
    specs = [spec for saveable in saveables for spec in saveable.specs]
    values = iter(
        raw.RestoreV2(
            filename,
            [spec.name for spec in specs],
            [spec.slice_spec for spec in specs],
            dtypes=[spec.dtype.base_dtype for spec in specs],
        )
    )
    return [
        saveable.restore(
            [next(values) for _ in saveable.specs], [spec.tensor.shape for spec in saveable.specs] if reshape else None
        )
        for saveable in saveables
    ]


def build_saver_ops(var_list: Any, name: str | None, filename: str, reshape: bool, version: int) -> Any:
    """Add the ops of a Saver, and return the SaverDef that names them."""
    named = var_list if isinstance(var_list, dict) else op_list_to_dict(var_list)
    with name_scope(name, "save", list(named.values())):
        saveables = [each for key in sorted(named) for each in saveables_for(key, named[key])]
        if len({id(saveable.op) for saveable in saveables}) < len(saveables):
            raise ValueError("One saveable is listed under two names")
        path = placeholder_with_default(placeholder_with_default(filename, (), "filename"), (), "Const")
        return protos.SaverDef(
            filename_tensor_name=path.name,
            version=version,
            save_tensor_name=saved(path, saveables, is_v1=version == protos.SaverDef.V1).name,
            restore_op_name=group(restore_op(path, saveables, reshape), name="restore_all").name,
        )
