"""Copying a part of a graph."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from eddyflow.contrib.graph_editor.selection import SubGraphView, make_view, outermost
from eddyflow.graph import DType, Graph, Operation, Tensor, TensorLike, nest
from eddyflow.graph.clone import Cloner
from eddyflow.ops import convert, raw

_PLACEHOLDER = "geph"


class TransformerInfo:
    """Which op or tensor is the copy of which."""

    def __init__(self, cloner: Cloner) -> None:
        self._transformed_ops, self._transformed_ts = dict(cloner.ops), dict(cloner.tensors)

    def transformed(self, original: Any, missing_fn: Callable[[Any], Any] | None = None) -> Any:
        """The copies of a nest of ops, tensors or their names. Anything else gives `missing_fn` of it, or None."""
        return _looked_up({**self._transformed_ops, **self._transformed_ts}, original, missing_fn)

    def original(self, transformed: Any, missing_fn: Callable[[Any], Any] | None = None) -> Any:
        """The reverse of `transformed`."""
        pairs = [*self._transformed_ops.items(), *self._transformed_ts.items()]
        return _looked_up({new: old for old, new in pairs}, transformed, missing_fn)


def _looked_up(table: Mapping[Any, Any], keys: Any, missing_fn: Callable[[Any], Any] | None) -> Any:
    table = {**table, **{key.name: value for key, value in table.items()}}

    def one(key: Operation | Tensor | str) -> Any:
        if key in table or missing_fn is None:
            return table.get(key)
        return missing_fn(key)

    return nest.map_structure(one, keys)


def _cloner(graph: Graph, replacements: Mapping[Any, Any], dst_scope: str, src_scope: str, reuse: bool) -> Cloner:
    """Its copies have full names, so it is used outside all name scopes."""
    dst_scope, src_scope = dst_scope.rstrip("/"), src_scope.rstrip("/")
    if dst_scope and not reuse:
        dst_scope = graph.unique_name(dst_scope)

    def rename(name: str) -> str:
        if src_scope and not name.startswith(src_scope + "/"):
            raise ValueError(f"'{name}' does not lie in src_scope, which is '{src_scope}'.")
        return f"{dst_scope}/{name.removeprefix(src_scope + '/')}".lstrip("/")

    with graph.as_default():
        pairs = {convert(old): convert(new, preferred_dtype=old.dtype) for old, new in replacements.items()}
    return Cloner(graph, pairs, rename, keeps_waiting_for=lambda first: first.graph is graph)


def graph_replace(
    target_ts: Any,
    replacement_ts: Mapping[Any, Any],
    dst_scope: str = "",
    src_scope: str = "",
    reuse_dst_scope: bool = False,
) -> Any:
    """The targets computed again, with each key of `replacement_ts` exchanged for its value."""
    targets = [target for target in nest.flatten(target_ts) if isinstance(target, Tensor)]
    if not targets:
        raise ValueError(f"The targets hold no tensor: {target_ts!r}")
    graph = targets[0].graph
    with graph.name_scope(None):
        cloner = _cloner(graph, replacement_ts, dst_scope, src_scope, reuse_dst_scope)
        new = dict(zip(targets, cloner.rebuild(targets)))
    if all(new[target] is target for target in targets):
        raise ValueError("The targets do not depend on the tensors to be replaced.")
    return nest.map_structure(lambda target: new.get(target, target), target_ts)


def copy_with_input_replacements(
    sgv: Any,
    replacement_ts: Mapping[Any, Any],
    dst_graph: Graph | None = None,
    dst_scope: str = "",
    src_scope: str = "",
    reuse_dst_scope: bool = False,
) -> tuple[SubGraphView, TransformerInfo]:
    """Copy a view's ops onto new inputs. Those that are not replaced stay, or in another graph become placeholders."""
    view = make_view(sgv)
    graph = dst_graph or view.graph
    if graph is None:
        raise ValueError("There is nothing to copy: the view is empty.")
    entering = set(view.inputs)
    replacements = {old: new for old, new in replacement_ts.items() if convert(old) in entering}
    with graph.as_default(), graph.name_scope(None):
        cloner = _cloner(graph, replacements, dst_scope, src_scope, reuse_dst_scope)
        for tensor in view.inputs:
            if tensor.graph is not graph and tensor not in cloner.tensors:
                cloner.replace(tensor, make_placeholder_from_tensor(tensor, dst_scope))
        cloner.copy(outermost(view.ops))
    _copy_collection_entries(view, cloner)
    copied = SubGraphView([cloner.ops[op] for op in view.ops if op in cloner.ops])
    copied.inputs, copied.outputs = [cloner[t] for t in view.inputs], [cloner[t] for t in view.outputs]
    return copied, TransformerInfo(cloner)


def _copy_collection_entries(view: SubGraphView, cloner: Cloner) -> None:
    """A copy of a loss or an update is one too."""
    copies: dict[Any, Any] = {op: cloner.ops[op] for op in view.ops if op in cloner.ops}
    copies.update({tensor: cloner[tensor] for op in list(copies) for tensor in op.outputs})
    for key in view.graph.get_all_collection_keys() if view.graph else ():
        for item in view.graph.get_collection(key) if view.graph and not key.startswith("eddyflow_") else ():
            if isinstance(item, (Operation, Tensor)) and item in copies:
                cloner.graph.add_to_collection(key, copies[item])


def copy(
    sgv: Any, dst_graph: Graph | None = None, dst_scope: str = "", src_scope: str = "", reuse_dst_scope: bool = False
) -> tuple[SubGraphView, TransformerInfo]:
    """Copy a view's ops, with a new placeholder for each of its inputs."""
    view = make_view(sgv)
    graph = dst_graph or view.graph
    if graph is None:
        raise ValueError("There is nothing to copy: the view is empty.")
    with graph.as_default():
        placeholders = {tensor: make_placeholder_from_tensor(tensor, dst_scope) for tensor in view.inputs}
    return copy_with_input_replacements(view, placeholders, graph, dst_scope, src_scope, reuse_dst_scope)


def make_placeholder_from_dtype_and_shape(
    dtype: DType, shape: Any = None, scope: str | None = None, prefix: str = _PLACEHOLDER
) -> Tensor:
    """A placeholder whose name marks it as the editor's."""
    return raw.Placeholder(dtype=dtype, shape=shape, name=f"{(scope or '').rstrip('/')}/{prefix}".lstrip("/"))


def make_placeholder_from_tensor(t: TensorLike, scope: str | None = None, prefix: str = _PLACEHOLDER) -> Tensor:
    """A placeholder of the tensor's type and shape, named after it."""
    name = f"{prefix}__{t.name.rpartition('/')[2].replace(':', '_')}"
    return make_placeholder_from_dtype_and_shape(t.dtype.base_dtype, t.shape, scope, name)
