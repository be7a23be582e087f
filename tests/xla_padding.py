"""Making the XLA back end pad every size from the first run on, with values that show if a mask is missing."""

import os
from contextlib import contextmanager
from unittest import mock

import numpy as np

from eddyflow.runtime import specialize


@contextmanager
def on_xla(padded):
    from eddyflow.compiler.backends.xla.program import XlaProgram

    def spoiled(program, array, param):
        shape = program._capacities.shape(param)
        result = np.full(shape, np.nan if array.dtype.kind in "fc" else 101, array.dtype)
        result[tuple(map(slice, array.shape))] = array
        return result

    with (
        mock.patch.dict(os.environ, EDDYFLOW_BACKEND="xla", EDDYFLOW_MODE="compile"),
        mock.patch.object(specialize, "_MAX_STATIC_VALUES", 0 if padded else specialize._MAX_STATIC_VALUES),
        mock.patch.object(XlaProgram, "_padded", spoiled),
    ):
        yield
