"""The errors that a run can raise: `tf.errors`."""

from __future__ import annotations

from typing import Any

(
    OK,
    CANCELLED,
    UNKNOWN,
    INVALID_ARGUMENT,
    DEADLINE_EXCEEDED,
    NOT_FOUND,
    ALREADY_EXISTS,
    PERMISSION_DENIED,
    RESOURCE_EXHAUSTED,
    FAILED_PRECONDITION,
    ABORTED,
    OUT_OF_RANGE,
    UNIMPLEMENTED,
    INTERNAL,
    UNAVAILABLE,
    DATA_LOSS,
    UNAUTHENTICATED,
) = range(17)


class OperatorNotAllowedInGraphError(TypeError):
    """Python needs the value of a tensor, as for an `if`, while the graph is being built."""


class OpError(Exception):
    """A failure at run time. Kernels raise `Kind.of(message)`; the engine adds the op and the iteration."""

    error_code = UNKNOWN

    def __init__(self, node_def: Any, op: Any, message: str, error_code: int | None = None) -> None:
        super().__init__(node_def, op, message)
        self._node_def, self.op, self.message = node_def, op, message
        self.iterations: list[tuple[str, int]] = []  # The enclosing loops' names and positions, outermost first.
        if error_code is not None:
            self.error_code = error_code

    @classmethod
    def of(cls, message: str, op: Any = None) -> OpError:
        return cls(None, op, message)

    @property
    def node_def(self) -> Any:
        return self.op.node_def if self._node_def is None and self.op is not None else self._node_def

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (None, None, str(self), self.error_code)

    def __str__(self) -> str:
        lines = [self.message]
        if hasattr(self.op, "where"):
            lines.append(f"  in {self.op.type} '{self.op.name}', created at {self.op.where}")
            forward = self.op
            while (forward := forward.gradient_of) is not None:
                lines.append(f"  in the gradient of {forward.type} '{forward.name}', created at {forward.where}")
        lines += [f"  in iteration {number} of '{loop}'" for loop, number in self.iterations]
        return "\n".join(lines)


class CancelledError(OpError):
    """The session or queue was closed under the op."""

    error_code = CANCELLED


class UnknownError(OpError):
    """A Python callback failed in some other way."""

    error_code = UNKNOWN


class InvalidArgumentError(OpError):
    """A value, shape or index is not one that the op takes."""

    error_code = INVALID_ARGUMENT


class DeadlineExceededError(OpError):
    """The run took longer than its timeout."""

    error_code = DEADLINE_EXCEEDED


class NotFoundError(OpError):
    """A file, key or resource does not exist."""

    error_code = NOT_FOUND


class AlreadyExistsError(OpError):
    """A file or resource is there already."""

    error_code = ALREADY_EXISTS


class PermissionDeniedError(OpError):
    """The operating system refused access."""

    error_code = PERMISSION_DENIED


class ResourceExhaustedError(OpError):
    """Memory or disk space ran out."""

    error_code = RESOURCE_EXHAUSTED


class FailedPreconditionError(OpError):
    """State is not ready, such as a variable that was never initialised."""

    error_code = FAILED_PRECONDITION


class AbortedError(OpError):
    """A concurrent action stopped the op."""

    error_code = ABORTED


class OutOfRangeError(OpError):
    """An input has no more elements."""

    error_code = OUT_OF_RANGE


class UnimplementedError(OpError):
    """The op or argument is not supported."""

    error_code = UNIMPLEMENTED


class InternalError(OpError):
    """The engine broke one of its own rules."""

    error_code = INTERNAL


class UnavailableError(OpError):
    """A service cannot be reached."""

    error_code = UNAVAILABLE


class DataLossError(OpError):
    """A file is truncated or corrupt."""

    error_code = DATA_LOSS


class UnauthenticatedError(OpError):
    """Credentials are missing."""

    error_code = UNAUTHENTICATED


def out_of_memory(cause: str, op: Any = None) -> OpError:
    return ResourceExhaustedError.of(
        f"Out of memory: {cause}. Look for shapes that broadcast by mistake, or use "
        "smaller batches or fewer iterations under one gradient.",
        op,
    )


_BY_CODE = {kind.error_code: kind for kind in OpError.__subclasses__()}


def exception_type_from_error_code(error_code: int) -> type[OpError]:
    return _BY_CODE[error_code]


def error_code_from_exception_type(cls: type[OpError]) -> int:
    return cls.error_code
