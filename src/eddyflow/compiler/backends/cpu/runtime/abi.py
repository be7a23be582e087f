"""The words through which Python and a compiled plan talk during one run."""

from __future__ import annotations

from dataclasses import dataclass

from eddyflow.compiler.ir.nodes import Check, HostCall
from eddyflow.compiler.ir.values import REF, Value, static_count
from eddyflow.graph import Operation

# Set by Python: a callable, the most threads to use, and the address of the table of constants and cells.
CALLBACK, THREADS, TABLE = 0, 1, 2
# NO_FAILURE, or the earliest iteration (of a parallel loop; else 0) that failed. -1 once Python has raised in a poll.
FAILED_ORDER = 3
THREAD, FLOAT_MODE, NEXT_POLL = 4, 5, 6
# Set before a poll: a site in the loop that polls, and the iteration of the outermost loop around it.
POLLED_SITE, POLLED_ITERATION = 7, 8
# Set by Python if the run can time out; and the count of closed sessions that the run last saw.
HAS_DEADLINE, CLOSINGS = 9, 10
# After a failure: the site's number, the values for its message, and the iteration of each loop around it.
DETAILS, SHOWN_VALUES, SHOWN_LOOPS = 11, 3, 12
DETAIL_WORDS = 1 + SHOWN_VALUES + SHOWN_LOOPS
# Then one word for each of the root's params: a size, the id of an array, or a slot. Then the results.
ARGUMENTS = DETAILS + DETAIL_WORDS

NO_FAILURE = 2**63 - 1
PLAIN, SLOTS, PYTHON = range(3)  # The kinds of buffer.
ARRAY_DATA = object.__basicsize__  # Where in an ndarray the address of its data lies, by NumPy's C interface.

_MAX_COPIED_RESULT = 2**15


def is_preallocated(value: Value) -> bool:
    """Python makes the array for a small result and passes its id. Any other comes back in `passing_words`."""
    count = static_count(value.shape)
    return value.dtype != REF and count is not None and count * value.dtype.itemsize <= _MAX_COPIED_RESULT


def passing_words(value: Value) -> int:
    """A number is one word, and an object one slot. A tensor is a slot, the address of its data, and its sizes."""
    return 2 + value.rank if value.shape else 1


@dataclass
class Site:
    """A place where a run can fail or call Python."""

    node: Check | HostCall | None  # None for an allocation or a poll.
    source: Operation | None
    loops: list[str | None]
