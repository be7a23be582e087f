"""`tf.GradientTape` in a graph: tf.gradients, through only the ops that were built while it watched."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from eddyflow.api.framework.gradients import UnconnectedGradients, gradients
from eddyflow.api.functions import parallel_for
from eddyflow.api.state.variables import Variable, variable_of
from eddyflow.graph import Composite, Operation, Tensor, TensorLike, get_default_graph, name_scope, nest
from eddyflow.graph.clone import inner_ops, recorded_construct, used_tensors
from eddyflow.ops import convert, raw, shape_of, zeros_like


def _own_tensor(value: TensorLike) -> Tensor:
    """A variable goes by its op's output, whichever of its tensors an op takes."""
    tensor = value._ref() if hasattr(value, "_ref") else convert(value)
    return tensor.variable_op.outputs[0] if tensor.is_live else tensor


class GradientTape:
    """Notes the ops that are built within it, and differentiates through them.

    Unlike TensorFlow's, it watches trainable reference variables too, and its Jacobians pass through any loop.
    """

    def __init__(self, persistent: bool = False, watch_accessed_variables: bool = True) -> None:
        self._persistent, self._watches_variables = persistent, watch_accessed_variables
        self._graph = get_default_graph()
        self._ops: list[Operation] = []
        self._watched: dict[Tensor, int] = {}  # With the graph's version at the time.
        self._recording = self._is_spent = False

    def __enter__(self) -> GradientTape:
        if self._recording:
            raise ValueError("Tape is already recording.")
        if self._is_spent:
            self._ops, self._watched, self._is_spent = [], {}, False
        self._graph = get_default_graph()
        self._graph.building.recorders += (self._ops,)
        self._recording = True
        return self

    def __exit__(self, *exception: object) -> None:
        building = self._graph.building
        building.recorders = tuple(ops for ops in building.recorders if ops is not self._ops)
        self._recording = False

    def watch(self, tensor: Any) -> None:
        """Follow a tensor or variable, or a nest of them, through the ops that are built from now on."""
        for leaf in nest.flatten(tensor):
            if not isinstance(leaf, (TensorLike, Composite)):
                raise ValueError(f"Passed in object of type {type(leaf)}, expected tf.Tensor")
            for part in leaf._components() if isinstance(leaf, Composite) else [leaf]:
                self._watched.setdefault(_own_tensor(part), self._graph.version)

    @contextmanager
    def stop_recording(self) -> Iterator[None]:
        """Gradients do not pass through the ops that are built within this."""
        if not self._recording:
            raise RuntimeError("The tape is not recording, so there is nothing to stop.")
        self.__exit__()
        try:
            yield
        finally:
            self.__enter__()

    def reset(self) -> None:
        """Forget all that was recorded and watched."""
        self._ops.clear()
        self._watched.clear()

    def watched_variables(self) -> tuple[Variable, ...]:
        """The variables that it follows, in their order of creation."""
        followed = sorted((tensor for tensor in self._follow()[0] if tensor.is_live), key=lambda tensor: tensor.op._id)
        return tuple(variable for variable in map(variable_of, followed) if isinstance(variable, Variable))

    def _follow(self) -> tuple[set[Tensor], set[Tensor]]:
        """The tensors that depend on a watched one through recorded ops, and those at which gradients must stop."""
        since, recorded = dict(self._watched), set(self._ops)
        inner = {each for op in self._ops for each in inner_ops(op)}
        stops = {output for op in inner - recorded if not _is_bookkeeping(op) for output in op.outputs}
        taken: set[Operation] = set()
        used: set[Tensor] = set()
        for op in self._ops:
            if op in inner or any(block.is_discarded for block in op.block.chain()):
                continue
            inputs = [_own_tensor(tensor) for tensor in _origins(used_tensors(op))]
            if self._watches_variables:
                since.update({t: 0 for t in inputs if t.is_live and getattr(variable_of(t), "trainable", False)})
            if any(since.get(tensor, op._id) < op._id for tensor in inputs):
                taken.add(op)
                used.update(inputs)
                since.update({output: 0 for each in (op, *inner_ops(op)) for output in each.outputs})
        stops.update(tensor for tensor in used.union(since) if tensor.op not in taken and tensor.op not in inner)
        return set(since), stops

    def _pullback(self, sources: Sequence[Any]) -> Any:
        """A function from targets and their incoming gradients to the gradient, or None, of each source."""
        if self._is_spent:
            raise RuntimeError("`gradient` can only be called once, unless the tape is made with `persistent=True`.")
        if not self._persistent:
            self.__exit__()
            self._is_spent = True
        followed, stops = self._follow()
        wanted = [k for k, source in enumerate(sources) if _own_tensor(source) in followed]

        def pullback(targets: Any, seeds: Any) -> list[Any]:
            pairs = [(convert(y), seed) for y, seed in zip(nest.flatten(targets), nest.flatten(seeds), strict=True)]
            pairs = [(y, seed) for y, seed in pairs if _own_tensor(y) in followed and y.dtype.kind in "fc"]
            ys, weights = [y for y, _ in pairs], [seed for _, seed in pairs]
            found = gradients(ys, [sources[k] for k in wanted], weights, stop_gradients=list(stops)) if ys else []
            by_position = dict(zip(wanted, found))
            return [by_position.get(k) for k in range(len(sources))]

        return pullback

    def gradient(
        self,
        target: Any,
        sources: Any,
        output_gradients: Any = None,
        unconnected_gradients: UnconnectedGradients | str = UnconnectedGradients.NONE,
    ) -> Any:
        """The gradient of the sum of the targets for each of a nest of sources."""
        wants_zeros = UnconnectedGradients(unconnected_gradients) is UnconnectedGradients.ZERO
        targets, flat = nest.flatten(target), nest.flatten(sources)
        seeds = [None] * len(targets) if output_gradients is None else output_gradients
        if len(targets) == 1 and not nest.is_nested(target) and len(nest.flatten(seeds)) != 1:
            seeds = convert(seeds, preferred_dtype=target.dtype)
        found = self._pullback(flat)(targets, seeds)
        return nest.pack_sequence_as(
            sources, [zeros_like(x) if grad is None and wants_zeros else grad for x, grad in zip(flat, found)]
        )

    def jacobian(
        self,
        target: Tensor,
        sources: Any,
        unconnected_gradients: UnconnectedGradients | str = UnconnectedGradients.NONE,
        parallel_iterations: int | None = None,
        experimental_use_pfor: bool = True,
    ) -> Any:
        """The gradient of each element of the target, for each of a nest of sources."""
        del parallel_iterations, experimental_use_pfor  # Hints: the compiler decides how many rows to take at once.
        flat = nest.flatten(sources)
        with name_scope(None, "jacobian", [target]):
            found = parallel_for.jacobians(target, flat, self._pullback(flat))
            if UnconnectedGradients(unconnected_gradients) is UnconnectedGradients.ZERO:
                found = [_zeros(target, x, 0) if rows is None else rows for x, rows in zip(flat, found)]
        return nest.pack_sequence_as(sources, found)

    def batch_jacobian(
        self,
        target: Tensor,
        source: TensorLike,
        unconnected_gradients: UnconnectedGradients | str = UnconnectedGradients.NONE,
        parallel_iterations: int | None = None,
        experimental_use_pfor: bool = True,
    ) -> Tensor | None:
        """The Jacobian of `target[k]` for `source[k]`, for each k."""
        del parallel_iterations, experimental_use_pfor  # Hints: the compiler decides how many rows to take at once.
        with name_scope(None, "batch_jacobian", [target]):
            found = parallel_for.batched_jacobian(target, source, self._pullback([source]))
            wants_zeros = UnconnectedGradients(unconnected_gradients) is UnconnectedGradients.ZERO
            return _zeros(target, source, 1) if found is None and wants_zeros else found


def _is_bookkeeping(op: Operation) -> bool:
    """An op that a gradient adds to reach a forward value, whenever that happens to be first asked for."""
    return recorded_construct(op) is not None or "reader" in op.attrs


def _origins(tensors: Sequence[Tensor]) -> Iterator[Tensor]:
    for tensor in tensors:
        yield from _origins(tensor.op.inputs) if _is_bookkeeping(tensor.op) else [tensor]


def _zeros(target: Tensor, source: TensorLike, shared_axes: int) -> Tensor:
    value = convert(source)
    return raw.Fill(raw.ConcatV2([shape_of(target), shape_of(value)[shared_axes:]], 0), convert(0, value.dtype))
