"""Python functions as text, which is how files hold the function of a `Lambda` layer."""

from __future__ import annotations

import base64
import marshal
import opcode
import struct
import sys
import types
from typing import Any

# Since Python 3.11, a marshalled code object starts with its type, five integers, and its instructions as bytes.
_HEADER = struct.Struct("<B5iBi")
_TYPE_MASK = 0x7F
_OTHER_PYTHON = (
    "The function of a Lambda layer was saved as the bytecode of another version of Python than "
    f"{sys.version_info.major}.{sys.version_info.minor}, so it cannot run here. Build the model in code and call "
    "`load_weights`."
)


def func_dump(func: Any) -> tuple[str, Any, Any]:
    """A function's code, defaults and closure."""
    code = base64.encodebytes(marshal.dumps(func.__code__)).decode("ascii")
    closure = tuple(cell.cell_contents for cell in func.__closure__) if func.__closure__ else None
    return code, func.__defaults__, closure


def _cache_count(number: int) -> int:
    counts = vars(opcode)["_inline_cache_entries"]
    return counts.get(opcode.opname[number], 0) if isinstance(counts, dict) else counts[number]


def _are_our_instructions(numbers: bytes) -> bool:
    """Each version numbers the instructions in its own way, and follows each with its own count of empty slots."""
    position = 0
    while position < len(numbers):
        if not numbers[position] or opcode.opname[numbers[position]] not in opcode.opmap:
            return False
        following = position + 1 + _cache_count(numbers[position])
        if following > len(numbers) or any(numbers[position + 1 : following]):
            return False
        position = following
    return opcode.opmap["RESUME"] in numbers


def checked_bytecode(text: str) -> bytes:
    """The marshalled code in `text`, if it is this Python's. Even to unmarshal another's can crash the process."""
    try:
        data = base64.b64decode(text)
        kind, *_, instructions_kind, length = _HEADER.unpack_from(data)
    except (ValueError, struct.error):
        raise ValueError(_OTHER_PYTHON) from None
    has_our_layout = (kind & _TYPE_MASK, instructions_kind & _TYPE_MASK) == (ord("c"), ord("s"))
    if not has_our_layout or not _are_our_instructions(data[_HEADER.size : _HEADER.size + length : 2]):
        raise ValueError(_OTHER_PYTHON)
    return data


def func_load(code: Any, defaults: Any = None, closure: Any = None, globs: dict[str, Any] | None = None) -> Any:
    """The inverse of `func_dump`. Code from another version of Python is a ValueError."""
    if isinstance(code, (tuple, list)):
        code, defaults, closure = code
    loaded = marshal.loads(checked_bytecode(code))
    cells = tuple(each if isinstance(each, types.CellType) else types.CellType(each) for each in closure or ())
    return types.FunctionType(loaded, {} if globs is None else globs, None, tuple(defaults or ()) or None, cells)
