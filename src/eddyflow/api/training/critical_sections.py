"""CriticalSection, which needs no lock of its own.

A run claims all of its variables at once, and its effects happen in the order of their creation. So the ops of one
function already run together, unless the run lets go of the variables part of the way through in order to wait.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from eddyflow.api.framework import graphs
from eddyflow.graph import Operation, get_default_graph, name_scope, nest
from eddyflow.graph.definition import Role
from eddyflow.ops import convert, raw

CRITICAL_SECTIONS, CRITICAL_SECTION_EXECUTIONS = "critical_sections", "critical_section_executions"


class _Execution(NamedTuple):
    section: object
    gate: Operation  # Every op of the execution comes after this one.
    variables: frozenset[Operation]
    is_exclusive: bool


class CriticalSection:
    """Runs functions so that no other use of their variables comes between their ops."""

    def __init__(
        self,
        name: str | None = None,
        shared_name: str | None = None,
        critical_section_def: Any = None,
        import_scope: str | None = None,
    ) -> None:
        if critical_section_def is not None or import_scope is not None:
            raise ValueError("A CriticalSection cannot be made from `critical_section_def` and `import_scope`")
        self.name = get_default_graph().unique_name(name or "CriticalSection")
        self._identity = shared_name or self
        graphs.add_to_collection(CRITICAL_SECTIONS, self)

    def execute(self, fn: Callable[[], Any], exclusive_resource_access: bool = True, name: str | None = None) -> Any:
        """The results of `fn()`. Fetching any of them computes them all."""
        graph = get_default_graph()
        with name_scope(name, "critical_section_execute"):
            start = len(graph.get_operations())
            gate = graphs.no_op("enter")
            with graph.control_dependencies([gate]):
                results = fn()
            inside = graph.get_operations()[start:]
            inputs = [tensor for op in inside for tensor in op.inputs]
            variables = frozenset(tensor.variable_op for tensor in inputs if tensor.variable_op is not None)
            execution = _Execution(self._identity, gate, variables, exclusive_resource_access)
            self._check(execution, inside)
            graph.add_to_collection(CRITICAL_SECTION_EXECUTIONS, execution)
            # An input may come from a queue. The section starts only once there is nothing left to wait for.
            used = {tensor.op for tensor in inputs if not tensor.is_live}
            outside = used.union(*(op.control_inputs for op in inside)).difference(inside)
            for op in sorted(outside, key=lambda op: op.name):
                if op.definition.role in (Role.COMPUTATION, Role.GROUP, Role.LOOP, Role.BRANCH):
                    gate._add_control_input(op)
            parts = [each for each in nest.flatten(results) if each is not None]
            with graph.control_dependencies([_awaited(each) for each in parts]):
                return nest.map_structure(_passed_on, results)

    def _check(self, execution: _Execution, inside: list[Operation]) -> None:
        if waiting := next((op for op in inside if op.definition.blocks), None):
            raise NotImplementedError(
                f"The CriticalSection '{self.name}' cannot hold '{waiting.name}', since other threads may run during a "
                f"{waiting.type}. Compute it before the section."
            )
        for other in graphs.get_collection(CRITICAL_SECTION_EXECUTIONS):
            shared = sorted(op.name for op in other.variables & execution.variables)
            if other.section == execution.section:
                if other.gate in inside:
                    raise ValueError(f"The function enters the CriticalSection '{self.name}', in which it already runs")
            elif shared and (other.is_exclusive or execution.is_exclusive):
                raise ValueError(
                    f"Two CriticalSections use {shared}, and one of them requested exclusive resource access. "
                    "Use one section, or pass exclusive_resource_access=False to both."
                )


def _awaited(result: Any) -> Any:
    return result if isinstance(result, Operation) else convert(getattr(result, "flow", result))


def _passed_on(result: Any) -> Any:
    if result is None:
        return None
    if isinstance(result, Operation):
        return graphs.group(result)
    return result.identity() if hasattr(result, "flow") else raw.Identity(result)
