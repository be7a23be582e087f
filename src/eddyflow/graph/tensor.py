"""Operations and the tensors that they produce. Tensor's operators are added by `ops/operators.py`."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from eddyflow.graph import defaults, shapes, upward
from eddyflow.graph.dtypes import DType
from eddyflow.graph.errors import OperatorNotAllowedInGraphError
from eddyflow.graph.shapes import Dims, TensorShape

if TYPE_CHECKING:
    from eddyflow.graph.blocks import Block
    from eddyflow.graph.definition import Op
    from eddyflow.graph.graph import Graph


_INDEXING = " To index a list or array by a tensor, write tf.gather(items, index) or tf.constant(items)[index]."

_BINARY_OPERATORS = "add and div floordiv matmul mod mul or pow sub truediv xor"


@dataclass(frozen=True)
class Element:
    """What is known of the items of a list tensor. `element` describes theirs, if they are lists too."""

    dtype: DType
    dims: Dims
    element: Element | None = None


class Reference:
    """A key for a dict or a set, which equals another if both refer to the same tensor or variable."""

    def __init__(self, target: TensorLike) -> None:
        self._target = target

    def deref(self) -> TensorLike:
        return self._target

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Reference) and other._target is self._target

    def __hash__(self) -> int:
        return id(self._target)


class TensorLike:
    """The base of things that stand for a tensor."""

    def ref(self) -> Reference:
        """A hashable key for this object, which programs for TensorFlow 2 need since its tensors are none."""
        return Reference(self)

    experimental_ref = ref

    def __index__(self) -> int:
        raise OperatorNotAllowedInGraphError(
            f"{self!r} has no value yet, so it cannot be used as a Python number.{_INDEXING} "
            "To pick one of several functions use tf.switch_case, and to count up to a tensor, tf.range."
        )

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...
        def __getitem__(self, key: Any) -> Any: ...

        __add__: Any
        __radd__: Any
        __sub__: Any
        __rsub__: Any
        __mul__: Any
        __rmul__: Any  # noqa: E702
        __truediv__: Any
        __rtruediv__: Any
        __floordiv__: Any
        __rfloordiv__: Any
        __mod__: Any  # noqa: E702
        __rmod__: Any
        __pow__: Any
        __rpow__: Any
        __matmul__: Any
        __rmatmul__: Any
        __neg__: Any  # noqa: E702
        __and__: Any
        __rand__: Any
        __or__: Any
        __ror__: Any
        __xor__: Any
        __invert__: Any  # noqa: E702
        __lt__: Any
        __le__: Any
        __gt__: Any
        __ge__: Any
        __abs__: Any  # noqa: E702


class Tensor(TensorLike):
    """One output of an op."""

    __array_priority__ = 100  # NumPy then leaves `array + tensor` to our reflected operator.

    # Libraries give their own tensor-like classes each of these.
    OVERLOADABLE_OPERATORS = {
        *(f"__{side}{name}__" for name in _BINARY_OPERATORS.split() for side in ("", "r")),
        *(f"__{name}__" for name in "abs eq ge getitem gt invert le lt ne neg".split()),
    }
    _USE_EQUALITY = False  # `==` compares identity.

    element: Any = None  # For a list: its Element.
    variable_op: Any = None  # The variable that an assign to this tensor writes.
    is_live = False  # It stands for that variable itself, which is read when a consumer runs.

    def __init__(self, op: Operation, value_index: int, dtype: DType) -> None:
        self.op, self.value_index, self.dtype = op, value_index, dtype
        self.dims: Dims = None
        self._consumers: list[Operation] = []

    @property
    def name(self) -> str:
        return f"{self.op.name}:{self.value_index}"

    @property
    def graph(self) -> Graph:
        return self.op.graph

    @property
    def device(self) -> str:
        return self.op.device

    @property
    def shape(self) -> TensorShape:
        return TensorShape(self.dims)

    _shape = shape
    _op = property(lambda self: self.op)
    _dtype = property(lambda self: self.dtype)
    _value_index = property(lambda self: self.value_index)

    @property
    def rank(self) -> Any:
        return None if self.dims is None else len(self.dims)

    def get_shape(self) -> TensorShape:
        return self.shape

    def _shape_as_list(self) -> list[int | None] | None:
        return None if self.dims is None else list(self.dims)

    def _shape_tuple(self) -> Dims:
        return self.dims

    def _as_tf_output(self) -> Tensor:
        """What TensorFlow's C API takes for a tensor."""
        return self

    def _rank(self) -> int | None:
        return self.rank

    def set_shape(self, shape: Any) -> None:
        self.dims = shapes.merge(self.dims, shapes.as_dims(shape))

    def consumers(self) -> list[Operation]:
        return list(self._consumers)

    def eval(self, feed_dict: Any = None, session: Any = None) -> Any:
        return _session_for(self, session).run(self, feed_dict)

    def __iter__(self) -> Iterator[Tensor]:
        if not self.dims or self.dims[0] is None:
            raise OperatorNotAllowedInGraphError(
                f"Cannot iterate over {self}, whose length is not known. Use tf.map_fn."
            )
        return (self[i] for i in range(self.dims[0]))

    def __bool__(self) -> bool:
        raise OperatorNotAllowedInGraphError(
            f"The tensor '{self.name}' has no value yet, so it is not allowed as a Python `bool`. Use `is not "
            "None` to test for a tensor, and tf.cond or tf.function to branch on its value."
        )

    __nonzero__ = __bool__

    @classmethod
    def _override_operator(cls, operator: str, func: Callable[..., Any]) -> None:
        if operator not in cls.OVERLOADABLE_OPERATORS:
            raise ValueError(f"Overriding {operator} is disallowed")
        setattr(cls, operator, func)

    def __array__(self, dtype: Any = None, copy: Any = None) -> Any:
        advice = _INDEXING if self.dtype.is_integer else ""
        raise NotImplementedError(f"Cannot convert the symbolic tensor '{self.name}' to a NumPy array.{advice}")

    def __copy__(self) -> Tensor:
        return self

    def __str__(self) -> str:
        shape = "" if self.dims is None else f", shape={self.shape}"
        device = f", device={self.device}" if self.device else ""
        return f'Tensor("{self.name}"{shape}, dtype={self.dtype.name}{device})'

    def __repr__(self) -> str:
        return f"<tf.Tensor '{self.name}' shape={self.shape} dtype={self.dtype.name}>"


class Operation:
    """One node of a graph. Made by `Graph.create_op`."""

    construct: Any = None  # For While and If: the Loop or Branch.
    gradient_override: Any = None  # The name of a registered gradient, or a function (op, *grads).
    gradient_of: Operation | None = None  # For an op that tf.gradients made: the op that it was differentiating.
    recompute_region: object = None  # Shared by the ops of one call of a `recompute_grad` function.
    imported_as = ""  # For an op that stands for a node of a file: that node's type, which may not be the op's.
    device = ""

    def __init__(
        self,
        graph: Graph,
        definition: Op,
        type: str,
        name: str,
        inputs: list[Tensor],
        attrs: dict[str, Any],
        block: Block,
        origin: tuple[str, int],
    ) -> None:
        self.graph, self.definition, self.type, self.name = graph, definition, type, name
        self.inputs, self.attrs, self.block, self.origin = inputs, attrs, block, origin
        self.outputs: list[Tensor] = []
        self.control_inputs: list[Operation] = []
        self._id = 0  # The place in creation order.

    @property
    def where(self) -> str:
        """The user's `file.py:LINE` that made this op."""
        return f"{os.path.basename(self.origin[0])}:{self.origin[1]}"

    @property
    def traceback(self) -> list[tuple[str, int, str, None]]:
        return [(*self.origin, "", None)]

    @property
    def node_def(self) -> Any:
        return upward.call("node_def", self)

    @property
    def op_def(self) -> Any:
        return upward.call("op_def", self)

    def values(self) -> tuple[Tensor, ...]:
        return tuple(self.outputs)

    def get_attr(self, name: str) -> Any:
        """An attribute as TensorFlow gives it: text as bytes, shapes and tensors as protobufs."""
        if name not in self.attrs:
            raise ValueError(f"Operation '{self.name}' has no attr named '{name}'.")
        value, declared = self.attrs[name], self.definition.spec.attrs.get(name)
        if declared is not None and declared.kind in ("shape", "tensor"):
            return getattr(self.node_def.attr[name], declared.kind)
        if isinstance(value, list):
            return [_as_bytes(item) for item in value]
        return _as_bytes(value)

    def run(self, feed_dict: Any = None, session: Any = None) -> None:
        _session_for(self, session).run(self, feed_dict)

    @property
    def _input_types(self) -> list[DType]:
        return [tensor.dtype for tensor in self.inputs]

    _graph = property(lambda self: self.graph)
    _outputs = property(lambda self: self.outputs)

    def colocation_groups(self) -> list[bytes]:
        return [b"loc:@" + self.name.encode()]

    def _set_device(self, device: Any) -> None:
        self.device = device.to_string() if hasattr(device, "to_string") else device or ""

    def _get_control_flow_context(self) -> Any:
        return self.block.owner

    _control_flow_context = property(_get_control_flow_context)

    def _add_control_input(self, op: Operation) -> None:
        self.graph.add_control_edge(self, op)

    def _add_control_inputs(self, ops: Iterable[Operation]) -> None:
        for op in ops:
            self._add_control_input(op)

    def __str__(self) -> str:
        return str(self.node_def)

    def __repr__(self) -> str:
        return f"<tf.Operation '{self.name}' type={self.type}>"


class Composite:
    """A value made of several tensors, which loops, branches and sessions take apart and rebuild."""

    def _components(self) -> list[Tensor]:
        raise NotImplementedError

    def _with_components(self, tensors: list[Tensor]) -> Any:
        raise NotImplementedError

    def _invariants(self, declared: Any) -> list[Dims]:
        """The components' shapes in a loop, given this value's entry in `shape_invariants`."""
        raise NotImplementedError

    def _either(self, other: Any) -> Any:
        """This value, knowing only what also holds of `other`, which the other branch gives in its place."""
        del other  # It is for subclasses.
        return self

    def _fetched(self, values: list[Any]) -> Any:
        """What `Session.run` returns, from the components' values."""
        del values  # It is for subclasses.
        raise TypeError(f"A {type(self).__name__} cannot be fetched")

    def _fed(self, value: Any) -> list[Any]:
        """The components' values, from what the user fed."""
        del value  # It is for subclasses.
        raise TypeError(f"A {type(self).__name__} cannot be fed")


def _as_bytes(value: Any) -> Any:
    return value.encode(errors="surrogateescape") if isinstance(value, str) else value


def _session_for(item: Tensor | Operation, session: Any) -> Any:
    session = session or defaults.get_default_session()
    if session is None:
        raise ValueError(
            f"Cannot run '{item.name}': there is no default session. "
            "Use `with sess.as_default():` or pass `session=sess`."
        )
    if session.graph is not item.graph:
        raise ValueError(f"Cannot run '{item.name}': it belongs to another graph than the session's.")
    return session
