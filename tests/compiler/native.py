"""Looking at what the compiler did, without timing it."""

import os
from contextlib import contextmanager
from unittest import mock

import numpy as np

import eddyflow.v1 as tf
from eddyflow.compiler.backends.cpu import backend
from eddyflow.compiler.ir.nodes import HostCall
from eddyflow.graph import nest


def session(mode, threads=0):
    with mock.patch.dict(os.environ, EDDYFLOW_MODE=mode):
        made = tf.Session(config=tf.ConfigProto(intra_op_parallelism_threads=threads))
    for variable in tf.global_variables():
        made.run(variable.initializer)
    return made


@contextmanager
def compiled_units():
    """Yields a list that gets each unit as it is compiled."""
    units, real = [], backend.image_of
    with mock.patch.object(backend, "image_of", lambda unit, *rest: units.append(unit) or real(unit, *rest)):
        yield units


def host_calls_in_loops(unit):
    return [site.source.type for site in unit.sites if site.loops and isinstance(site.node, HostCall)]


def assert_close(found, expected, tolerance=1e-5):
    for a, b in zip(nest.flatten(found), nest.flatten(expected), strict=True):
        if b is not None:
            assert np.shape(a) == np.shape(b)
            np.testing.assert_allclose(a, b, rtol=tolerance, atol=tolerance * np.abs(b).max(initial=0))


def agree(fetches, feeds=None, tolerance=1e-5):
    """Check native code against the interpreter, and return its unit."""
    interpreted, compiled = session("interpret"), session("compile")
    with compiled_units() as units:
        assert_close(compiled.run(fetches, feeds), interpreted.run(fetches, feeds), tolerance)
    return units[-1]


def fed(*shape, dtype=np.float32, known=True):
    value = np.random.default_rng(shape).normal(size=shape).astype(dtype)
    tensor = tf.placeholder(dtype, shape if known else [None] * len(shape))
    return tensor, {tensor: value}
