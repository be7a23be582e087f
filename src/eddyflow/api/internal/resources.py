"""`resources`: state other than variables that must be created before it is used."""

from __future__ import annotations

from typing import Any, NamedTuple

from eddyflow.api.framework.graphs import add_to_collection, get_collection, group
from eddyflow.graph import GraphKeys, Operation, Tensor, dtypes, name_scope
from eddyflow.ops import constant, convert
from eddyflow.ops.subscript import boolean_mask


class Resource(NamedTuple):
    """A handle, the op that creates what it stands for, and a tensor that says whether that has been done."""

    handle: Tensor
    create: Operation
    is_initialized: Tensor


def register_resource(handle: Tensor, create_op: Any, is_initialized_op: Tensor, is_shared: bool = True) -> None:
    """Add a resource to the graph's shared ones, or else to its local ones."""
    key = GraphKeys.RESOURCES if is_shared else GraphKeys.LOCAL_RESOURCES
    add_to_collection(key, Resource(handle, create_op, is_initialized_op))


def shared_resources() -> list[Resource]:
    """The resources that were registered as shared."""
    return get_collection(GraphKeys.RESOURCES)


def local_resources() -> list[Resource]:
    """The resources that were registered as local."""
    return get_collection(GraphKeys.LOCAL_RESOURCES)


def initialize_resources(resource_list: list[Resource], name: str = "init") -> Operation:
    """An op that creates the resources."""
    return group([resource.create for resource in resource_list], name=name)


def report_uninitialized_resources(
    resource_list: list[Resource] | None = None, name: str = "report_uninitialized_resources"
) -> Tensor:
    """The names of the resources, by default of all, that have not been created."""
    resources = shared_resources() + local_resources() if resource_list is None else resource_list
    with name_scope(name):
        names = constant([resource.handle.name for resource in resources], dtypes.string)
        return boolean_mask(names, ~convert([resource.is_initialized for resource in resources], dtypes.bool))
