"""The types that the public functions' signatures share."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from eddyflow.graph import Composite, Dimension, DType, TensorLike, TensorShape

# Whatever `tf.convert_to_tensor` takes.
TensorInput: TypeAlias = (
    TensorLike | Composite | TensorShape | Dimension | np.ndarray | np.generic | complex | str | bytes | Sequence[Any]
)
# Whatever `tf.as_dtype` takes.
DTypeInput: TypeAlias = DType | np.dtype | type | str | int
