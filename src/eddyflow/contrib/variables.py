"""Making, finding and restoring variables, as tf.contrib.framework and slim do."""

from __future__ import annotations

import logging
import re
from collections.abc import Callable
from typing import Any

import numpy as np

import eddyflow.v1 as tf
from eddyflow.api.framework.wrapping import keyword_aliases
from eddyflow.api.saving import checkpoint_utils
from eddyflow.api.saving.saveables import op_list_to_dict
from eddyflow.api.state.partitioned import PartitionedVariable
from eddyflow.api.state.variables import Variable
from eddyflow.contrib.arg_scope import add_arg_scope
from eddyflow.graph import GraphKeys, dtypes

_log = logging.getLogger("tensorflow")


@add_arg_scope
def variable(
    name: str,
    shape: Any = None,
    dtype: Any = None,
    initializer: Any = None,
    regularizer: Any = None,
    trainable: bool = True,
    collections: Any = None,
    caching_device: Any = None,
    device: Any = None,
    partitioner: Any = None,
    custom_getter: Any = None,
    **options: Any,
) -> Any:
    """`tf.get_variable` with defaults that `arg_scope` can set."""
    collections = list(dict.fromkeys([GraphKeys.GLOBAL_VARIABLES] if collections is None else collections))
    with tf.device(device or ""):
        return tf.get_variable(
            name,
            shape,
            dtype,
            initializer,
            regularizer,
            trainable,
            collections,
            caching_device,
            partitioner,
            custom_getter=custom_getter,
            **options,
        )


@add_arg_scope
def model_variable(
    name: str,
    shape: Any = None,
    dtype: Any = dtypes.float32,
    initializer: Any = None,
    regularizer: Any = None,
    trainable: bool = True,
    collections: Any = None,
    **options: Any,
) -> Any:
    """`variable` that also joins the collection of model variables."""
    collections = [*(collections or ()), GraphKeys.GLOBAL_VARIABLES, GraphKeys.MODEL_VARIABLES]
    return variable(
        name,
        shape=shape,
        dtype=dtype,
        initializer=initializer,
        regularizer=regularizer,
        trainable=trainable,
        collections=collections,
        **options,
    )


def local_variable(
    initial_value: Any, validate_shape: bool = True, name: str | None = None, use_resource: bool | None = None
) -> tf.Variable:
    """An untrainable variable in the collection of local variables."""
    return tf.Variable(
        initial_value,
        trainable=False,
        collections=[GraphKeys.LOCAL_VARIABLES],
        validate_shape=validate_shape,
        name=name,
        use_resource=use_resource,
    )


def global_variable(
    initial_value: Any, validate_shape: bool = True, name: str | None = None, use_resource: bool | None = None
) -> tf.Variable:
    """An untrainable variable in the collection of global variables."""
    return tf.Variable(
        initial_value,
        trainable=False,
        collections=[GraphKeys.GLOBAL_VARIABLES],
        validate_shape=validate_shape,
        name=name,
        use_resource=use_resource,
    )


def add_model_variable(var: Any) -> None:
    """Put a variable in the collection of model variables, unless it is there."""
    if var not in tf.get_collection(GraphKeys.MODEL_VARIABLES):
        tf.add_to_collection(GraphKeys.MODEL_VARIABLES, var)


def get_variables(scope: Any = None, suffix: str | None = None, collection: str = GraphKeys.GLOBAL_VARIABLES) -> Any:
    """The variables of a collection, filtered by the start and the end of their names."""
    pattern = getattr(scope, "name", scope)
    if suffix is not None:
        pattern = f"{pattern or ''}.*{suffix}{'' if ':' in suffix else ':'}"
    return tf.get_collection(collection, pattern)


def get_model_variables(scope: Any = None, suffix: str | None = None) -> Any:
    """`get_variables` for the model variables."""
    return get_variables(scope, suffix, GraphKeys.MODEL_VARIABLES)


def get_local_variables(scope: Any = None, suffix: str | None = None) -> Any:
    """`get_variables` for the local variables."""
    return get_variables(scope, suffix, GraphKeys.LOCAL_VARIABLES)


def get_trainable_variables(scope: Any = None, suffix: str | None = None) -> Any:
    """`get_variables` for the trainable variables."""
    return get_variables(scope, suffix, GraphKeys.TRAINABLE_VARIABLES)


def get_variables_by_suffix(suffix: str, scope: Any = None) -> Any:
    """The variables whose names end in `suffix`."""
    return get_variables(scope, suffix)


def get_variables_by_name(given_name: str, scope: Any = None) -> Any:
    """The variables whose names end in the part `given_name`."""
    return get_variables(scope, f"/{given_name}:|^{given_name}:")


def get_unique_variable(var_op_name: str) -> Any:
    """The one variable whose op has exactly this name."""
    for candidate in get_variables(var_op_name):
        if candidate.op.name == var_op_name:
            return candidate
    raise ValueError(f"There is no variable named {var_op_name}")


def get_variables_to_restore(include: Any = None, exclude: Any = None) -> list[Any]:
    """The global variables in the scopes `include`, or all of them, without those in `exclude`."""
    for label, scopes in (("include", include), ("exclude", exclude)):
        if scopes is not None and not isinstance(scopes, (list, tuple)):
            raise TypeError(f"`{label}` takes scopes in a list or a tuple, not {scopes!r}")
    excluded = {each for scope in exclude or () for each in get_variables(scope)}
    return [
        each
        for scope in ([None] if include is None else include)
        for each in get_variables(scope)
        if each not in excluded
    ]


def filter_variables(
    var_list: Any, include_patterns: Any = None, exclude_patterns: Any = None, reg_search: bool = True
) -> list[Any]:
    """The variables whose names match one of `include_patterns` and none of `exclude_patterns`."""

    def matches(var: Any, patterns: Any) -> bool:
        return any((re.search if reg_search else re.match)(pattern, var.name) for pattern in patterns)

    return [
        var
        for var in var_list
        if (include_patterns is None or matches(var, include_patterns)) and not matches(var, exclude_patterns or ())
    ]


def get_variable_full_name(var: Any) -> str:
    """The name under which a variable is saved: for a shard, that of the whole variable."""
    part = getattr(var, "_save_slice_info", None)
    return part.full_name if part else var.op.name


def assign_from_values(var_names_to_values: dict[str, Any]) -> tuple[Any, dict[Any, Any]]:
    """An op that sets the named variables, and its feeds."""
    pairs = []
    for name, value in var_names_to_values.items():
        found = get_variables(name)
        exact = [var for var in found if name in (var.name, var.op.name)] or found
        if len(exact) != 1:
            raise ValueError(f"{len(exact)} variables match the name {name}; it must match one.")
        pairs.append((exact[0], value))
    return _assignment(pairs)


def _assignment(pairs: list[tuple[Any, Any]]) -> tuple[Any, dict[Any, Any]]:
    assigns, feeds = [], {}
    for var, value in pairs:
        source = tf.placeholder(var.dtype.base_dtype, var.shape, f"placeholder/{var.op.name}")
        feeds[source] = np.reshape(value, var.shape.as_list())
        assigns.append(var.assign(source))
    return tf.group(*assigns), feeds


def assign_from_values_fn(var_names_to_values: dict[str, Any]) -> Callable[[Any], Any]:
    """A function of a session that sets variables to the values in a dict by name."""
    op, feeds = assign_from_values(var_names_to_values)
    return lambda session: session.run(op, feeds)


def _stored(reader: Any, model_path: str, var_list: Any, ignore_missing: bool) -> dict[str, Any]:
    """The variables by their names in the checkpoint."""
    named = dict(var_list) if isinstance(var_list, dict) else op_list_to_dict(list(var_list))
    for name in [name for name in named if not reader.has_tensor(name)]:
        if not ignore_missing:
            raise ValueError(f"The checkpoint {model_path} has no variable {name}")
        _log.warning("The checkpoint %s has no variable %s", model_path, name)
        del named[name]
    return named


def assign_from_checkpoint(model_path: str, var_list: Any, ignore_missing_vars: bool = False) -> Any:
    """An op and its feeds that set variables to their values in a checkpoint."""
    reader = tf.train.NewCheckpointReader(model_path)
    stored = _stored(reader, model_path, var_list, ignore_missing_vars)
    pairs = []
    for name, targets in stored.items():
        value = reader.get_tensor(name)
        parts = targets if isinstance(targets, (list, tuple, PartitionedVariable)) else [targets]
        pairs += [(var, _share_of(value, var)) for var in parts]
    return _assignment(pairs)


def _share_of(value: np.ndarray, var: Variable) -> np.ndarray:
    """What belongs to a variable that may be one part of a partitioned one."""
    if (part := getattr(var, "_save_slice_info", None)) is None:
        return value
    places = (slice(start, start + size) for start, size in zip(part.var_offset, part.var_shape))
    return np.reshape(value, part.full_shape)[tuple(places)]


def assign_from_checkpoint_fn(
    model_path: str, var_list: Any, ignore_missing_vars: bool = False, reshape_variables: bool = False
) -> Callable[[Any], None] | None:
    """A function of a session that sets variables to their values in a checkpoint."""
    if not var_list:
        raise ValueError("var_list cannot be empty")
    if ignore_missing_vars:
        var_list = _stored(tf.train.NewCheckpointReader(model_path), model_path, var_list, True)
        if not var_list:
            return None
    saver = tf.train.Saver(var_list, reshape=reshape_variables)
    return lambda session: saver.restore(session, model_path)


def assert_or_get_global_step(graph: Any = None, global_step_tensor: Any = None) -> Any:
    """The given step counter after a check, or else the graph's own."""
    if global_step_tensor is None:
        return tf.train.get_global_step(graph)
    tf.train.assert_global_step(global_step_tensor)
    return global_step_tensor


@keyword_aliases(ckpt_dir_or_file="checkpoint_dir", filepattern="checkpoint_dir")
def init_from_checkpoint(checkpoint_dir: Any, assignment_map: dict[str, Any]) -> None:
    """Make variables start from tensors of a checkpoint, as `assignment_map` pairs them."""
    checkpoint_utils.init_from_checkpoint(checkpoint_dir, assignment_map)


@keyword_aliases(ckpt_dir_or_file="checkpoint_dir", filepattern="checkpoint_dir")
def list_variables(checkpoint_dir: Any) -> list[tuple[str, list[int]]]:
    """The name and shape of each tensor in a checkpoint, or in the latest one in a folder."""
    return checkpoint_utils.list_variables(checkpoint_dir)


@keyword_aliases(ckpt_dir_or_file="filepattern", checkpoint_dir="filepattern")
def load_checkpoint(filepattern: Any) -> Any:
    """A reader of a checkpoint, or of the latest one in a folder."""
    return checkpoint_utils.load_checkpoint(filepattern)


@keyword_aliases(ckpt_dir_or_file="checkpoint_dir", filepattern="checkpoint_dir")
def load_variable(checkpoint_dir: Any, name: str) -> Any:
    """The value of one tensor of a checkpoint, as a NumPy array."""
    return checkpoint_utils.load_variable(checkpoint_dir, name)
