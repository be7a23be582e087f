"""Running one program on each tier, with several feeds, against the reference."""

import linecache
import os
import warnings
from types import SimpleNamespace
from unittest import mock

import numpy as np

import eddyflow
import eddyflow.v1 as tf
from eddyflow.runtime import runner
from random_programs import reference
from random_programs.forcing import any_layout, batching_every_loop, cutting_every_loop, recomputing_small_maps
from random_programs.jets import Fragile, Jet

# A second word is a budget for tapes in MB, so small that every loop's gradient is recomputed from checkpoints.
TIERS = ("interpret", "compile", "auto", "interpret 0", "compile 0.0001")
XLA_TIERS = ("xla", "xla 0.0001")  # Slow to compile, so only run when asked for.
_SCALARS = ("n", "m", "steps", "pick", "divisor", "size")
_BAD_SCALARS = [{"pick": 1000}, {"pick": -1000}, {"pick": 2**31 - 1}, {"divisor": 0}, {"size": -1}, {"size": -(2**31)}]
_TOLERANCE = {"float32": 1e-4, "float64": 1e-10}


class Disagreement(AssertionError):
    """The first line says which tier and what kind of fault, and stays the same as a program is reduced."""


def compare(source, tiers=TIERS):
    """Raise if a tier disagrees. Returns how many runs were checked against the reference."""
    spec = {}
    name = f"<program {hash(source)}>"
    linecache.cache[name] = len(source), None, source.splitlines(keepends=True), name  # tf.function reads it.
    exec(compile(source, name, "exec"), spec)
    spec = SimpleNamespace(**spec)
    random = np.random.default_rng(spec.SEED)
    start = {name: random.uniform(-1, 1, dims).astype(spec.FLOAT) for name, dims in spec.VARIABLES.items()}
    trials = _trials(spec, random, start)
    tiers = [tier for tier in tiers if spec.GRADIENT_ORDER == 1 or " " not in tier]  # Others keep whole tapes.
    with tf.Graph().as_default():
        model = _Model(spec, start)
    # Little patience, so that in the mode `auto` native code takes over at some point in these short runs.
    with mock.patch.multiple(runner, _WORK_TO_COMPILE=int(random.integers(100, 3000)), _WORK_PER_STEP=0):
        with warnings.catch_warnings(action="error", category=RuntimeWarning), cutting_every_loop(random):
            with any_layout(random, 0.5), batching_every_loop(random), recomputing_small_maps(random):
                outcomes = [_run_tier(model, tier, trials) for tier in tiers]
    for tier, outcome in zip(tiers[1:], outcomes[1:]):
        if outcome != outcomes[0]:
            raise Disagreement(f"{tier}: other errors\n{list(zip(_BAD_SCALARS, outcomes[0], outcome))}")
    return len(trials)


def _trials(spec, random, state):
    """Feeds of several shapes with their right answers. Each run starts with the variables that the last one left."""
    trials, largest, eps = [], spec.LARGEST, float(np.finfo(spec.FLOAT).eps)
    noise = max(eps / 1000, np.finfo(float).eps)  # Smaller than real rounding, whose effect a sine could hide.
    for n in (largest["n"], largest["n"], 0, 1, *random.integers(0, largest["n"] + 1, 2)):
        m = largest["m"] if n == largest["n"] else int(random.integers(1, largest["m"] + 1))
        feeds = {
            "n": int(n),
            "m": m,
            "steps": int(random.integers(0, 6)),
            "pick": 0,
            "divisor": int(random.choice([-3, -1, 2])),
            "size": int(random.integers(0, 6)),
        }
        for name, dims in spec.INPUTS.items():
            feeds[name] = random.uniform(-1, 1, [feeds.get(size, size) for size in dims]).astype(spec.FLOAT)
        try:
            exact, noisy = (_evaluate(spec, feeds, state, noise) for noise in (0.0, noise))
        except Fragile:
            continue
        pairs = zip(*([*each.outputs, *each.state.values(), *each.slopes] for each in (exact, noisy)))
        if all(a.shape == b.shape and np.all(np.abs(a - b) * (eps / noise) < exact.tolerance / 4) for a, b in pairs):
            trials.append(exact)
            state = exact.state
    return trials


def _evaluate(spec, feeds, state, noise):
    Jet.peak, Jet.margin, Jet.noise = 1.0, _TOLERANCE[spec.FLOAT] / 10, float(noise)
    Jet.work_left = 5000
    random = np.random.default_rng([spec.SEED, feeds["n"], feeds["steps"]])
    points = {**{name: feeds[name] for name in spec.INPUTS}, **state}
    u, v = (
        {
            name: random.uniform(-1, 1, np.shape(point)).astype(spec.FLOAT) * (spec.GRADIENT_ORDER > order)
            for name, point in points.items()
        }
        for order in range(2)
    )
    values = {
        name: (reference.Variable if name in state else Jet)(point, u[name], v[name]) for name, point in points.items()
    }
    outputs, _ = spec.program(
        reference, reference.history, **{name: np.int64(feeds[name]) for name in _SCALARS}, **values
    )
    loss = sum((reference.reduce_sum(reference.sin(y)) for y in outputs if isinstance(y, Jet)), Jet(0.0))
    return SimpleNamespace(
        feeds=feeds,
        u=u,
        v=v,
        start=state,
        state={name: values[name].value.astype(spec.FLOAT) for name in state},
        outputs=[y.value if isinstance(y, Jet) else np.asarray(y) for y in outputs],
        slopes=[loss.parts[1], loss.parts[3]],
        tolerance=_TOLERANCE[spec.FLOAT] * Jet.peak,
    )


class _Model:
    """The program's graph, with the gradient of a sum over its outputs, and the gradient of that along `u`."""

    def __init__(self, spec, start):
        self.graph = tf.get_default_graph()
        self.feeds = {name: tf.placeholder(spec.INDEX, (), name) for name in _SCALARS}
        points = {
            name: tf.placeholder(spec.FLOAT, [size if isinstance(size, int) else None for size in dims], name)
            for name, dims in spec.INPUTS.items()
        }
        self.feeds.update(points)
        self.variables = {name: tf.Variable(value, name=name) for name, value in start.items()}
        points.update(self.variables)
        self.initializer = tf.global_variables_initializer()
        outputs, effects = spec.program(tf, lambda seen: eddyflow.history(seen[-1]), **{**self.feeds, **points})
        self.u = {name: tf.placeholder(spec.FLOAT, point.shape) for name, point in points.items()}
        terms, gradients = [tf.reduce_sum(tf.sin(y)) for y in outputs if y.dtype.is_floating], []
        for _ in range(spec.GRADIENT_ORDER):
            found = tf.gradients(terms, list(points.values()), unconnected_gradients="zero")
            gradients.append(dict(zip(points, map(tf.convert_to_tensor, found))))
            terms = [tf.reduce_sum(gradients[-1][name] * self.u[name]) for name in points]
        self.fetches = outputs, gradients, self.variables, tf.group(effects)

    def run(self, session, trial, layout=np.asarray, **changes):
        feeds = {self.feeds[name]: layout(value) for name, value in {**trial.feeds, **changes}.items()}
        return session.run(self.fetches, {**feeds, **{self.u[name]: value for name, value in trial.u.items()}})


def _strided(value):
    return np.stack([value, value], -1)[..., 0]


def _read_only(value):
    value = np.array(value)
    value.flags.writeable = False
    return value


def _byte_swapped(value):
    return np.asarray(value).astype(np.asarray(value).dtype.newbyteorder())


def _column_major(value):
    return np.array(value, order="F")


def _run_tier(model, tier, trials):
    """Check every trial, and return the error class (or None) that each bad feed gave."""
    mode, _, budget = tier.partition(" ")
    settings = {"EDDYFLOW_MODE": "compile", "EDDYFLOW_BACKEND": "xla"} if mode == "xla" else {"EDDYFLOW_MODE": mode}
    with mock.patch.dict(os.environ, settings, EDDYFLOW_TAPE_MB=budget):
        session = tf.Session(graph=model.graph)
    errors = []
    with session:
        session.run(model.initializer)
        layouts = [np.asarray, np.asarray, _strided, _read_only, _byte_swapped, _column_major]
        for number, (trial, layout) in enumerate(zip(trials, layouts)):
            if number > 1:  # Rounding must not pile up from run to run.
                _load(model, session, trial.start)
            _check(model, session, tier, trial, layout)
        for changes in _BAD_SCALARS if trials else ():
            _load(model, session, trials[0].start)
            try:
                model.run(session, trials[0], **changes)
                errors.append(None)
            except tf.errors.OpError as error:
                errors.append(type(error).__name__)
        if any(errors):
            _load(model, session, trials[0].start)
            _check(model, session, tier, trials[0], np.asarray)
    return errors


def _load(model, session, state):
    for name, value in state.items():
        model.variables[name].load(value, session)


def _check(model, session, tier, trial, layout):
    scalars, before = {name: trial.feeds[name] for name in _SCALARS}, {k: np.copy(x) for k, x in trial.feeds.items()}

    def same(kind, label, actual, wanted, tolerance):
        if np.shape(actual) != np.shape(wanted) or not np.all(np.abs(actual - wanted) <= tolerance):
            raise Disagreement(
                f"{tier}: wrong {kind}\n{label} with {scalars}, {layout.__name__} feeds, is\n"
                f"{actual!r}\nbut should be\n{wanted!r}"
            )

    try:
        outputs, gradients, state, _ = model.run(session, trial, layout)
    except Exception as error:
        raise Disagreement(f"{tier}: {type(error).__name__}\nwith {scalars}: {error}") from error
    for position, (actual, wanted) in enumerate(zip(outputs, trial.outputs)):
        same("value", f"output {position}", actual, wanted, trial.tolerance if wanted.dtype.kind == "f" else 0)
    for name, wanted in trial.state.items():
        same("value", name, state[name], wanted, trial.tolerance)
    for name, wanted in before.items():
        same("feed afterwards", name, trial.feeds[name], wanted, 0)
    for order, (gradient, direction, wanted) in enumerate(zip(gradients, (trial.u, trial.v), trial.slopes), 1):
        for name in direction:
            same("gradient", f"the shape for {name}", np.array(gradient[name].shape), direction[name].shape, 0)
        terms = np.concatenate([np.ravel(gradient[name] * direction[name]) for name in direction]).astype(np.float64)
        same(
            "gradient",
            f"derivative {order}",
            terms.sum(),
            wanted,
            trial.tolerance * order * (1 + np.linalg.norm(terms)),
        )
