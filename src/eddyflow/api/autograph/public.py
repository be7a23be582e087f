"""`tf.autograph`."""

from __future__ import annotations

import enum
import functools
from collections.abc import Callable, Iterable, Sequence
from types import FunctionType, MethodType
from typing import Any

from eddyflow.api.autograph import conversion, staged_loops
from eddyflow.api.autograph.lowering import NotConvertible
from eddyflow.graph import Tensor, TensorShape, shapes


class Feature(enum.Enum):
    """Optional conversions. All are always on, except that `print` shows tensors only with BUILTIN_FUNCTIONS or ALL."""

    ALL = "ALL"
    ASSERT_STATEMENTS = "ASSERT_STATEMENTS"
    AUTO_CONTROL_DEPS = "AUTO_CONTROL_DEPS"
    BUILTIN_FUNCTIONS = "BUILTIN_FUNCTIONS"
    EQUALITY_OPERATORS = "EQUALITY_OPERATORS"
    LISTS = "LISTS"
    NAME_SCOPES = "NAME_SCOPES"

    @classmethod
    def all(cls) -> tuple[Feature, ...]:
        """Every feature."""
        return tuple(cls)

    @classmethod
    def all_but(cls, exclude: Feature | Iterable[Feature]) -> tuple[Feature, ...]:
        """Every feature except these."""
        excluded = {cls.ALL, *_listed(exclude)}
        return tuple(feature for feature in cls if feature not in excluded)


Features = Feature | Iterable[Feature] | None


class ConversionError(ValueError):
    """A function cannot be converted."""


def _listed(features: Features) -> list[Feature]:
    return [features] if isinstance(features, Feature) else [Feature(each) for each in features or ()]


def options_for(features: Features, recursive: bool = True) -> conversion.Options:
    """The options that these features ask for."""
    return conversion.Options(
        recursive, stages_print=bool({Feature.ALL, Feature.BUILTIN_FUNCTIONS} & {*_listed(features)})
    )


def _plain_function(entity: Any) -> FunctionType:
    function = entity.__func__ if isinstance(entity, MethodType) else entity
    if not isinstance(function, FunctionType):
        raise ConversionError(f"Only a function or method can be converted, not {entity!r}")
    try:
        conversion.rewritten(function)
    except NotConvertible as reason:
        raise ConversionError(f"{function.__qualname__} cannot be converted, because {reason}.") from None
    return function


def to_graph(
    entity: Callable[..., Any],
    recursive: bool = True,
    arg_values: Any = None,
    arg_types: Any = None,
    experimental_optional_features: Features = None,
) -> Callable[..., Any]:
    """A function whose control flow on tensors builds loops and branches. A method then takes `self` explicitly.

    Unlike with tf.function, an effect runs only if a result depends on it, unless AUTO_CONTROL_DEPS is asked for.
    """
    del arg_values, arg_types  # TensorFlow 1.15 ignores them too.
    features = _listed(experimental_optional_features)
    result = conversion.converted(_plain_function(entity), options_for(features, recursive))
    if Feature.AUTO_CONTROL_DEPS not in features and Feature.ALL not in features:
        return result
    from eddyflow.api.functions.calls import with_effects  # That package builds on this one.

    return functools.wraps(result)(lambda *args, **kwargs: with_effects(lambda: result(*args, **kwargs)))


def to_code(
    entity: Callable[..., Any],
    recursive: bool = True,
    arg_values: Any = None,
    arg_types: Any = None,
    indentation: str = "  ",
    experimental_optional_features: Features = None,
) -> str:
    """The source of the converted function."""
    del recursive, arg_values, arg_types, experimental_optional_features  # They act when the code runs.
    lines = conversion.rewritten(_plain_function(entity)).source.splitlines()
    return "".join(indentation * ((len(line) - len(line.lstrip())) // 4) + line.lstrip() + "\n" for line in lines)


def convert(recursive: bool = False, optional_features: Features = None) -> Callable[[Any], Callable[..., Any]]:
    """`to_graph` as a decorator."""

    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(function)
        def converted(*args: Any, **kwargs: Any) -> Any:
            return to_graph(function, recursive, experimental_optional_features=optional_features)(*args, **kwargs)

        return converted

    return decorate


def do_not_convert(func: Callable[..., Any] | None = None, *hints: Any, **named_hints: Any) -> Callable[..., Any]:
    """Keeps AutoGraph off a function and all that it calls. It may be used with or without parentheses."""
    del hints, named_hints  # Early versions took `run_as` and `return_dtypes`.
    if not callable(func):
        return do_not_convert

    @functools.wraps(func)
    def unconverted(*args: Any, **kwargs: Any) -> Any:
        return func(*args, **kwargs)

    return unconverted


def set_loop_options(
    parallel_iterations: int | None = None,
    back_prop: bool = True,
    swap_memory: bool = False,
    maximum_iterations: int | Tensor | None = None,
    shape_invariants: Sequence[tuple[Tensor, TensorShape]] = (),
) -> None:
    """In the body of a loop on tensors: options as for tf.while_loop. Only a change of rank needs a shape invariant."""
    del parallel_iterations, swap_memory  # Hints: iterations behave as if sequential, and there is one memory.
    for options in staged_loops.open_loops.loops[-1:]:
        options.back_prop, options.maximum_iterations = back_prop, maximum_iterations
        options.any_shape = [tensor for tensor, shape in shape_invariants if shapes.as_dims(shape) is None]


def trace(*args: Any) -> None:
    """Print the arguments while the graph is being built."""
    print(*args)
