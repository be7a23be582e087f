"""Looking into checkpoints, and starting a new model from one."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Iterator
from typing import Any

from eddyflow.api.saving import saveables
from eddyflow.api.state.variables import former_names, variable_of
from eddyflow.formats import checkpoints
from eddyflow.formats.checkpoints.reader import Reader
from eddyflow.formats.checkpoints.state import latest_checkpoint
from eddyflow.graph import GraphKeys, errors, get_default_graph
from eddyflow.ops.paths import local_path


def NewCheckpointReader(filepattern: Any) -> Reader:
    """A reader of the tensors in the checkpoint with this path prefix."""
    return checkpoints.open_checkpoint(filepattern)


def load_checkpoint(ckpt_dir_or_file: Any) -> Reader:
    """A reader of a checkpoint, or of the latest one in a folder."""
    path = local_path(ckpt_dir_or_file)
    prefix = latest_checkpoint(path) if os.path.isdir(path) else path
    if prefix is None:
        raise ValueError(f"There is no checkpoint in the directory {ckpt_dir_or_file}")
    return checkpoints.open_checkpoint(prefix)


def load_variable(ckpt_dir_or_file: Any, name: str) -> Any:
    """The value of one tensor of a checkpoint, as a NumPy array."""
    return load_checkpoint(ckpt_dir_or_file).get_tensor(name.removesuffix(":0"))


def list_variables(ckpt_dir_or_file: Any) -> list[tuple[str, list[int]]]:
    """The name and shape of each tensor in a checkpoint, or in the latest one in a folder."""
    return sorted(load_checkpoint(ckpt_dir_or_file).get_variable_to_shape_map().items())


def print_tensors_in_checkpoint_file(
    file_name: Any, tensor_name: str | None, all_tensors: bool, all_tensor_names: bool = False
) -> None:
    reader = NewCheckpointReader(file_name)
    if not (all_tensors or all_tensor_names or tensor_name):
        print(reader.debug_string().decode())
        return
    for name in sorted(reader.tensors) if all_tensors or all_tensor_names else [str(tensor_name)]:
        print("tensor_name: ", name)
        if all_tensors or not all_tensor_names:
            print(reader.get_tensor(name))


def wait_for_new_checkpoint(
    checkpoint_dir: Any, last_checkpoint: str | None = None, seconds_to_sleep: float = 1, timeout: float | None = None
) -> str | None:
    """The path of a checkpoint other than `last_checkpoint` once there is one, or None after `timeout`."""
    started = time.monotonic()
    while (found := latest_checkpoint(checkpoint_dir)) in (None, last_checkpoint):
        if timeout is not None and time.monotonic() - started + seconds_to_sleep > timeout:
            return None
        time.sleep(seconds_to_sleep)
    return found


def checkpoints_iterator(
    checkpoint_dir: Any,
    min_interval_secs: float = 0,
    timeout: float | None = None,
    timeout_fn: Callable[[], bool] | None = None,
) -> Iterator[str]:
    """Each new latest checkpoint of a folder, until none has come for `timeout` seconds."""
    last = None
    while True:
        if (found := wait_for_new_checkpoint(checkpoint_dir, last, timeout=timeout)) is not None:
            last, due = found, time.monotonic() + min_interval_secs
            yield found
            time.sleep(max(0, due - time.monotonic()))
        elif timeout_fn is None or timeout_fn():
            return


def init_from_checkpoint(ckpt_dir_or_file: Any, assignment_map: dict[str, Any]) -> None:
    """Make variables' initializers read a checkpoint.

    A key is a name or a `scope/` in the checkpoint, and its value a variable, a variable's name or a `scope/` here.
    """
    reader = load_checkpoint(ckpt_dir_or_file)
    graph = get_default_graph()
    known = saveables.op_list_to_dict(
        [
            variable
            for key in (GraphKeys.GLOBAL_VARIABLES, GraphKeys.LOCAL_VARIABLES)
            for variable in graph.get_collection(key)
        ]
    )
    pairs = []
    for source, target in sorted(assignment_map.items(), key=lambda item: item[0]):
        if not isinstance(target, str) or target in known:
            pairs.append((source, known[target] if isinstance(target, str) else target))
        elif not source.endswith("/"):
            raise ValueError(f"'{target}' is no variable, and to map it as a scope '{source}' must end in a slash")
        else:
            scope = target[: target.rfind("/") + 1].lstrip("/")
            pairs += [
                (source.lstrip("/") + name.removeprefix(scope), variable)
                for name, variable in known.items()
                if name.startswith(scope)
            ]
    start_from(reader, pairs)


def start_from(reader: Reader, pairs: list[tuple[str, Any]]) -> None:
    """Make the initializer of each pair's variable, or list of parts, read the name that is beside it."""
    sources = []
    for name, target in pairs:
        if not reader.has_tensor(name):
            name = former_names(get_default_graph()).get(name, name)
        if isinstance(target, list) and len(target) == 1 and not target[0]._save_slice_info:
            target = target[0]
        if getattr(target, "_save_slice_info", None):
            target = [target]
        for saveable in saveables.saveables_for(name, target):
            info = getattr(saveable.op, "_save_slice_info", None)
            for spec in saveable.specs:
                try:
                    reader.check(spec.name, spec.dtype.base_dtype, tuple(info.full_shape) if info else spec.tensor.dims)
                except errors.OpError as error:
                    raise ValueError(error.message) from None
            sources.append(saveable)
    for saveable in sources:
        variable = variable_of(saveable.op)
        with variable.graph.as_default(), variable.graph.init_scope():
            with variable.graph.name_scope("checkpoint_initializer"):
                variable._initializer_op = saveables.restore_op(reader.prefix, [saveable])[0].op
        variable._initial_value = variable._initializer_op.inputs[1]
        variable._initial_value.set_shape(variable.dims)
