"""`tf.logging`: Python's logger named "tensorflow"."""

from __future__ import annotations

import collections
import functools
import logging
import sys
from logging import DEBUG, ERROR, FATAL, INFO, WARN
from typing import Any

_calls: collections.Counter[tuple[str, int]] = collections.Counter()


@functools.cache
def get_logger() -> logging.Logger:
    """The Python logger named "tensorflow", to which `tf.logging` writes."""
    logger = logging.getLogger("tensorflow")
    if not logging.getLogger().handlers:
        handler = logging.StreamHandler()
        handler.setFormatter(logging.Formatter(logging.BASIC_FORMAT))
        # Once the root logger has a handler, as it does under absl, each line would appear twice.
        handler.addFilter(lambda record: not (logger.propagate and _root_prints(record)))
        logger.addHandler(handler)
    return logger


def _root_prints(record: logging.LogRecord) -> bool:
    return any(
        record.levelno >= handler.level
        and (type(handler).__name__ == "ABSLHandler" or getattr(handler, "stream", None) is sys.stderr)
        for handler in logging.getLogger().handlers
    )


def log(level: int, msg: Any, *args: Any, **kwargs: Any) -> None:
    """Log `msg % args` at `level`."""
    get_logger().log(level, msg, *args, **{"stacklevel": 2, **kwargs})


vlog = log
_log = log  # Earlier pickles of the logging functions refer to this name.


def debug(msg: object, *args: object, **kwargs: Any) -> None:
    """Log `msg % args` at the level DEBUG."""
    get_logger().log(DEBUG, msg, *args, **{"stacklevel": 2, **kwargs})


def info(msg: object, *args: object, **kwargs: Any) -> None:
    """Log `msg % args` at the level INFO."""
    get_logger().log(INFO, msg, *args, **{"stacklevel": 2, **kwargs})


def warning(msg: object, *args: object, **kwargs: Any) -> None:
    """Log `msg % args` at the level WARN."""
    get_logger().log(WARN, msg, *args, **{"stacklevel": 2, **kwargs})


def error(msg: object, *args: object, **kwargs: Any) -> None:
    """Log `msg % args` at the level ERROR."""
    get_logger().log(ERROR, msg, *args, **{"stacklevel": 2, **kwargs})


def fatal(msg: object, *args: object, **kwargs: Any) -> None:
    """Log `msg % args` at the level FATAL."""
    get_logger().log(FATAL, msg, *args, **{"stacklevel": 2, **kwargs})


def _count_call() -> int:
    """How many times the caller's caller has reached this line before."""
    frame = sys._getframe(2)
    place = (frame.f_code.co_filename, frame.f_lineno)
    _calls[place] += 1
    return _calls[place] - 1


def log_if(level: int, msg: Any, condition: Any, *args: Any) -> None:
    """Log a message only if `condition` is true."""
    if condition:
        log(level, msg, *args)


def log_every_n(level: int, msg: Any, n: int, *args: Any) -> None:
    """Log a message once in every `n` times that the calling line runs."""
    log_if(level, msg, _count_call() % n == 0, *args)


def log_first_n(level: int, msg: Any, n: int, *args: Any) -> None:
    """Log a message only the first `n` times that the calling line runs."""
    log_if(level, msg, _count_call() < n, *args)


def set_verbosity(v: int | str) -> None:
    """Set the lowest level of message that is logged."""
    get_logger().setLevel(v)


def get_verbosity() -> int:
    """The lowest level of message that is logged."""
    return get_logger().getEffectiveLevel()


def flush() -> None:
    """Write out whatever the logger's handlers still hold."""
    for handler in get_logger().handlers:
        handler.flush()
