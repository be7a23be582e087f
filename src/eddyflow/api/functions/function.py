"""`tf.function` in a graph."""

from __future__ import annotations

import copy
import functools
import inspect
import re
from collections.abc import Callable, Hashable, Sequence
from types import MethodType
from typing import Any

from eddyflow.api.autograph import conversion
from eddyflow.api.autograph.public import Features, options_for
from eddyflow.api.framework.specs import TensorSpec
from eddyflow.api.functions import signatures
from eddyflow.api.functions.calls import Traced
from eddyflow.api.state.variables import Variable
from eddyflow.graph import Graph, GraphKeys, Operation, Tensor, get_default_graph, graph_of, nest
from eddyflow.ops import raw

Signature = tuple[tuple[Any, ...], dict[str, Any]]  # Positional and keyword arguments, with specs for the tensors.


class Function:
    """A Python function whose control flow on tensors is converted, and whose effects all run, in program order.

    Python code runs once for each graph and signature. A later call copies the ops of that trace.
    """

    def __init__(
        self,
        python_function: Callable[..., Any],
        name: str | None = None,
        input_signature: Sequence[Any] | None = None,
        autograph: bool = True,
        experimental_autograph_options: Features = None,
    ) -> None:
        if not callable(python_function):
            raise TypeError(f"tf.function takes a callable, not {python_function!r}")
        if input_signature is not None and (
            not isinstance(input_signature, (list, tuple))
            or not all(hasattr(spec, "value_type") for spec in nest.flatten(input_signature))
        ):
            raise TypeError(f"`input_signature` takes TensorSpecs in a list or a tuple, not {input_signature!r}")
        functools.update_wrapper(self, python_function, updated=())
        self.python_function = python_function
        self.input_signature = None if input_signature is None else tuple(input_signature)
        self._name = re.sub(r"[^\w.]", "", name or getattr(python_function, "__name__", ""), flags=re.A).strip("_")
        self._options = options_for(experimental_autograph_options) if autograph else None
        self._owner: Hashable = signatures.Identity(self)  # Whose traces these are.

    def __get__(self, instance: object, owner: type | None = None) -> Function:
        if instance is None:
            return self
        bound = copy.copy(self)
        bound.python_function = vars(bound)["__wrapped__"] = MethodType(self.python_function, instance)
        bound._owner = self._owner, signatures.Identity(instance)
        return bound

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        with graph_of([args, list(kwargs.values())]).as_default():
            signature, tensors = self._signature(args, kwargs)
            if None in tensors:
                raise TypeError("A tf.function is called with tensors. Give TensorSpecs to get_concrete_function.")
            return self._call(signature, tensors)

    def get_concrete_function(self, *args: Any, **kwargs: Any) -> ConcreteFunction:
        """The trace for these arguments, among which a TensorSpec may stand for a tensor."""
        if self.input_signature is not None and not args and not kwargs:
            args = self.input_signature
        return ConcreteFunction(self, self._signature(args, kwargs)[0])

    def _bound(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Signature:
        """The same arguments, positional where they can be, so that how they are passed does not matter."""
        try:
            parameters = inspect.signature(self.python_function, follow_wrapped=False)
        except ValueError:  # A built-in function.
            return args, kwargs
        bound = parameters.bind(*args, **kwargs)
        bound.apply_defaults()
        return bound.args, bound.kwargs

    def _signature(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Signature, list[Any]]:
        declared = self.input_signature
        if declared is not None and len(args) + len(kwargs) > len(declared):
            raise TypeError(f"The input_signature has {len(declared)} arguments, but more were given.")
        args, kwargs = self._bound(args, kwargs)
        if declared is None:
            return signatures.take_apart((args, kwargs))
        try:
            given = nest.flatten_up_to(declared, args[: len(declared)])
        except (TypeError, ValueError) as error:
            raise ValueError(f"Structure of Python inputs does not match input_signature. {error}") from None
        leaves, tensors = [], []
        for value, spec in zip(given, nest.flatten(declared)):
            if not isinstance(value, TensorSpec):
                value = signatures.fitted(value, spec, "input_signature")
            elif not spec.is_compatible_with(value):
                raise ValueError(f"Python inputs incompatible with input_signature: expected {spec}, but got {value}")
            if signatures.is_dense_spec(spec):
                tensors.append(None if isinstance(value, TensorSpec) else value)
            leaves.append(spec if signatures.is_dense_spec(spec) else value)
        return ((*nest.pack_sequence_as(declared, leaves), *args[len(declared) :]), kwargs), tensors

    def _traces(self, graph: Graph) -> dict[Hashable, Traced]:
        return graph.extras.setdefault(Function, {}).setdefault(self._owner, {})

    def _call(self, signature: Signature, tensors: Sequence[Tensor]) -> Any:
        graph = get_default_graph()
        traced = self._traces(graph).get(signatures.key_of(signature))
        with graph.name_scope(self._name or "function"):
            # The function sees neither more of a shape than its signature says, nor a constant's value.
            params = [
                raw.PlaceholderWithDefault(tensor, shape=spec.shape.sizes, name="argument")
                for tensor, spec in zip(tensors, signatures.specs_in(signature), strict=True)
            ]
            if traced is not None and traced.can_be_copied():
                return traced.copy(params)
            return self._trace(signature, params).results()

    def _trace(self, signature: Signature, params: Sequence[Tensor]) -> Traced:
        graph = get_default_graph()
        traces, version = self._traces(graph), graph.version
        args, kwargs = signatures.filled(signature, params)
        if self._options is None:
            traced = Traced(lambda: self.python_function(*args, **kwargs), params)
        else:
            traced = Traced(
                functools.partial(conversion.call, self.python_function, args, kwargs, self._options), params
            )
        made = [op for op in graph.operations_since(version) if op.outputs and op.outputs[0].variable_op is op]
        if traces and made:
            raise ValueError(
                f"A tf.function may not create variables on non-first call, but this one made '{made[0].name}', "
                f"at {made[0].where}. Each trace would have its own. Create it once, and keep it."
            )
        graph.journal.put(traces, signatures.key_of(signature), traced)
        return traced


class ConcreteFunction:
    """One trace of a tf.function. Its ops lie in the default graph, between `inputs` and `outputs`."""

    def __init__(self, function: Function, signature: Signature) -> None:
        self._function, self.graph, self.name = function, get_default_graph(), function._name
        self.structured_input_signature = self._signature = _named(function.python_function, signature)
        self._specs = signatures.specs_in(self._signature)
        for spec in nest.flatten(signature):
            if isinstance(spec, TensorSpec) and not signatures.is_dense_spec(spec):
                raise NotImplementedError(f"get_concrete_function cannot make a value for {spec}. Give it one.")
        graph = self.graph
        with graph.init_scope(), graph.name_scope(self.name or "function"):
            self.inputs = [raw.Placeholder(dtype=s.dtype, shape=s.shape.sizes, name=s.name) for s in self._specs]
            version = graph.version
            result = function._call(signature, self.inputs)
        self._traced = function._traces(graph)[signatures.key_of(signature)]
        _leave_collections(graph, {op for op in self._traced.function.trace.built if op._id > version})
        self.structured_outputs = None if isinstance(result, Operation) else result
        self.outputs = [leaf for leaf in nest.flatten(result) if isinstance(leaf, Tensor)]

    @property
    def output_shapes(self) -> Any:
        return nest.map_structure(lambda leaf: getattr(leaf, "shape", None), self.structured_outputs)

    @property
    def output_dtypes(self) -> Any:
        return nest.map_structure(lambda leaf: getattr(leaf, "dtype", None), self.structured_outputs)

    @property
    def captured_inputs(self) -> list[Tensor]:
        return self._traced.function.captures

    @property
    def variables(self) -> tuple[Variable, ...]:
        used = {tensor.variable_op for tensor in self.captured_inputs}
        keys = GraphKeys.GLOBAL_VARIABLES, GraphKeys.LOCAL_VARIABLES
        return tuple(variable for key in keys for variable in self.graph.get_collection(key) if variable.op in used)

    @property
    def trainable_variables(self) -> tuple[Variable, ...]:
        return tuple(variable for variable in self.variables if variable.trainable)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """Takes the tensors, flat or nested, in order or by their specs' names. Python arguments are already fixed."""
        given = list(args) if len(args) + len(kwargs) == len(self._specs) else nest.flatten(args)
        names = [spec.name for spec in self._specs[len(given) :]]
        if len(given) > len(self._specs) or set(names) != set(kwargs):
            raise TypeError(f"{self.name} takes the tensors {[spec.name for spec in self._specs]}, each once.")
        with graph_of([args, list(kwargs.values())]).as_default():
            given += [kwargs[name] for name in names if name is not None]
            tensors = [signatures.fitted(value, spec, self.name) for value, spec in zip(given, self._specs)]
            return self._function._call(self._signature, tensors)


def _named(python_function: Callable[..., Any], signature: Signature) -> Signature:
    """The signature with each unnamed spec named after its parameter: `x`, or `x_1` for the second tensor in it."""
    parameters = inspect.signature(python_function).parameters.values()
    names = [each.name for each in parameters if each.kind in (each.POSITIONAL_ONLY, each.POSITIONAL_OR_KEYWORD)]

    def with_names(value: Any, name: str) -> Any:
        specs = [
            TensorSpec.from_spec(spec, spec.name or (f"{name}_{number}" if number else name))
            for number, spec in enumerate(signatures.specs_in(value))
        ]
        return signatures.filled(value, specs)

    args, kwargs = signature
    names += [f"args_{number}" for number in range(len(args))]
    return tuple(map(with_names, args, names)), {name: with_names(value, name) for name, value in kwargs.items()}


def _leave_collections(graph: Graph, ops: set[Operation]) -> None:
    """Nobody feeds a concrete function's inputs, so its updates and summaries must not join the graph's."""
    for key in graph.collections:
        items = graph.get_collection_ref(key)
        items[:] = [
            item for item in items if not (isinstance(item, (Operation, Tensor)) and getattr(item, "op", item) in ops)
        ]


def function(
    func: Callable[..., Any] | None = None,
    input_signature: Sequence[Any] | None = None,
    autograph: bool = True,
    experimental_autograph_options: Features = None,
    experimental_relax_shapes: bool = False,
    experimental_compile: bool | None = None,
) -> Any:
    """Make a Python function build loops and branches from its control flow on tensors, with its effects in order.

    The ops go straight into the caller's graph. Unlike in TensorFlow 1.15, `==` on tensors compares their values.
    """
    del (
        experimental_relax_shapes,
        experimental_compile,
    )  # Hints: hot code is compiled for its shapes in any case.

    def decorate(python_function: Callable[..., Any]) -> Function:
        return Function(python_function, None, input_signature, autograph, experimental_autograph_options)

    return decorate if func is None else decorate(func)


def defun(
    func: Callable[..., Any] | None = None, input_signature: Sequence[Any] | None = None, autograph: bool = True
) -> Any:
    """The older name of tf.function."""
    return function(func, input_signature, autograph)
