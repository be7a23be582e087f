"""Running an exported model on ONNX Runtime, beside the session that it came from."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import numpy as np

from eddyflow.api.sessions.session import Session
from eddyflow.formats import protos
from eddyflow.graph import Tensor

_OPEN_SIZE = 3
_TIMEOUT_MS = 60_000  # A loop may never end on made-up inputs.


def _sample(tensor: Tensor, dims: list[int | str | None], random: np.random.Generator) -> np.ndarray:
    """Ids and lengths are 0 or 1. A scalar is 1 or false, as suits a keep probability or a training flag."""
    shape, dtype = [size if isinstance(size, int) else _OPEN_SIZE for size in dims], tensor.dtype.numpy
    if dtype.kind == "O":
        return np.full(shape, "text", object)
    if not shape:
        return np.asarray(dtype.kind != "b", dtype)
    return (random.uniform(0, 1, shape) if dtype.kind == "f" else random.integers(0, 2, shape)).astype(dtype)


def _largest_difference(ours: np.ndarray, theirs: np.ndarray) -> float:
    if ours.shape != theirs.shape:
        return np.inf
    if theirs.dtype.kind == "O":
        return float(any(a.decode() != b for a, b in zip(ours.ravel().tolist(), theirs.flat)))
    differs = ~np.isclose(ours, theirs, rtol=0, atol=0, equal_nan=True)
    return float(np.abs(ours[differs].astype(float) - theirs[differs]).max(initial=0))


@contextmanager
def _runtime_errors() -> Iterator[None]:
    """ONNX Runtime's errors have no base class but Exception."""
    try:
        yield
    except Exception as error:
        raise RuntimeError(f"ONNX Runtime cannot run the file: {error}") from None


def largest_differences(
    session: Session, inputs: Mapping[str, Tensor], outputs: Mapping[str, Tensor], path: str
) -> dict[str, float]:
    """For each output, on made-up inputs. Raises a tf.errors.OpError if the graph does not take those."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    with _runtime_errors():
        runtime = onnxruntime.InferenceSession(path, options)
    random = np.random.default_rng(0)
    samples = {each.name: _sample(inputs[each.name], each.shape, random) for each in runtime.get_inputs()}
    feeds = {inputs[name]: value for name, value in samples.items()}
    ours = session.run(dict(outputs), feeds, protos.RunOptions(timeout_in_ms=_TIMEOUT_MS))
    with _runtime_errors():
        theirs = dict(zip(outputs, runtime.run(list(outputs), samples)))
    return {name: _largest_difference(np.asarray(ours[name]), theirs[name]) for name in outputs}
