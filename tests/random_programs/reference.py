"""The part of `tf` that random programs use, evaluated at once in plain Python. It shares no code with eddyflow."""

import contextlib
import copy
from types import SimpleNamespace

import numpy as np

from random_programs.jets import Jet, bilinear, check_apart, jet, linear


def identity(x):
    return jet(x) if isinstance(x, Jet) else x


def function(python_function):
    return python_function


def stop_gradient(x):
    return Jet(x.value)


def control_dependencies(unused):
    return contextlib.nullcontext()


def shape(x):
    return np.array(np.shape(x.value if isinstance(x, Jet) else x))


def constant(value, dtype):
    return cast(np.asarray(value), dtype)


def cast(x, dtype):
    return jet(x) if dtype.startswith("float") else np.asarray(x).astype(dtype)


def zeros(dims, dtype):
    return cast(np.zeros(dims), dtype)


range = np.arange


# Elementwise


def _smooth(derivatives):
    return lambda x: x.through(*derivatives(x.value))


sin = _smooth(lambda x: (np.sin(x), np.cos(x), -np.sin(x)))
exp = _smooth(lambda x: (np.exp(x),) * 3)
log = _smooth(lambda x: (np.log(x), 1 / x, -1 / x**2))
sqrt = _smooth(lambda x: (x**0.5, 0.5 * x**-0.5, -0.25 * x**-1.5))
square = _smooth(lambda x: (x * x, 2 * x, 2.0))
tanh = _smooth(lambda x: (t := np.tanh(x), 1 - t * t, -2 * t * (1 - t * t)))


def pow(x, exponent):
    return exp(log(x) * exponent)


def abs(x):
    return where(x > 0.0, x, -x)


def clip_by_value(x, low, high):
    return -maximum(-maximum(x, low), -high)


def sigmoid(x):
    return tanh(x * 0.5) * 0.5 + 0.5


def where(condition, a, b):
    return linear(lambda x, y: np.where(condition, x, y), a, b)


def maximum(x, bound):
    return where(x > bound, x, bound)


def _softmax(x):
    powers = exp(x - x.value.max(-1, keepdims=True))
    return powers / reduce_sum(powers, -1, keepdims=True)


def _conv1d(x, kernel, stride, padding):
    """Only for an odd width, a stride of 1 and SAME padding."""
    width, length = shape(kernel)[0], shape(x)[1]
    padded = pad(x, [[0, 0], [width // 2] * 2, [0, 0]])
    return sum(matmul(padded[:, k : k + length], kernel[k]) for k in range(width))


nn = SimpleNamespace(
    relu=lambda x: maximum(x, 0.0), softmax=_softmax, softplus=lambda x: log(1.0 + exp(x)), conv1d=_conv1d
)


# Reductions and products


def reduce_sum(x, axis=None, keepdims=False):
    return linear(lambda part: part.sum(axis, keepdims=keepdims), x)


def reduce_mean(x, axis=None, keepdims=False):
    return linear(lambda part: part.mean(axis, keepdims=keepdims), x)


def reduce_max(x, axis=None, keepdims=False):
    gaps = x.value.max(axis, keepdims=True) - x.value
    best = gaps < Jet.margin * Jet.peak
    result = reduce_sum(x * (best / best.sum(axis, keepdims=True)), axis, True)
    # Ties are harmless between copies of one number, which agree in their derivatives too.
    if any(np.abs(part * best).max() > Jet.margin for part in (x - result).parts):
        check_apart(0.0)
    return result if keepdims else linear(lambda part: part.squeeze(axis), result)


def reduce_logsumexp(x, axis=None, keepdims=False):
    return log(reduce_sum(exp(x), axis, keepdims))


def argmax(x, axis, output_type):
    check_apart(np.diff(np.sort(x.value, axis).take([-2, -1], axis, mode="wrap"), axis=axis))
    return x.value.argmax(axis)


def cumsum(x, axis, reverse=False):
    flip = (lambda part: np.flip(part, axis)) if reverse else (lambda part: part)
    return linear(lambda part: flip(flip(part).cumsum(axis)), x)


def matmul(a, b, transpose_a=False, transpose_b=False):
    return bilinear(lambda x, y: (x.mT if transpose_a else x) @ (y.mT if transpose_b else y), a, b)


# Moving entries


def _mover(function):
    return lambda x, *args, **options: linear(lambda part: function(part, *args, **options), x)


reshape, transpose, expand_dims, reverse = map(_mover, (np.reshape, np.transpose, np.expand_dims, np.flip))
tile, pad, broadcast_to = map(_mover, (np.tile, np.pad, np.broadcast_to))
gather = _mover(lambda part, indices, axis=0: part.take(indices, axis))


roll = _mover(np.roll)
boolean_mask = _mover(lambda part, mask: part[mask])
slice = _mover(lambda part, begin, size: part[begin[0] : begin[0] + size[0]])  # Only along the first axis.
gather_nd = _mover(lambda part, indices: part[tuple(np.moveaxis(np.asarray(indices), -1, 0))])


def one_hot(indices, depth, dtype):
    return cast(np.asarray(indices)[..., None] == range(depth), dtype)


def sequence_mask(lengths, width, dtype):
    return cast(np.asarray(lengths)[..., None] > range(width), dtype)


def unstack(x, num, axis):
    return [gather(x, k, axis) for k in range(num)]


def concat(values, axis):
    return linear(lambda *parts: np.concatenate(parts, axis), *values)


def stack(values, axis=0):
    return linear(lambda *parts: np.stack(parts, axis), *values) if values else Jet(np.zeros(0))


def _added_rows(table, indices, rows):
    table = table.copy()
    np.add.at(table, indices, rows)
    return table


def unsorted_segment_sum(rows, indices, count):
    return linear(lambda part: _added_rows(np.zeros((count, *part.shape[1:])), indices, part), rows)


def tensor_scatter_add(table, indices, rows):
    return linear(lambda a, b: _added_rows(a, np.asarray(indices)[:, 0], b), table, rows)


def tensor_scatter_update(table, indices, rows):
    def updated(old, new):
        old = old.copy()
        old[np.asarray(indices)[:, 0]] = new
        return old

    return linear(updated, table, rows)


# Variables


class Variable(Jet):
    """Every read counts towards the variable's gradient, and none passes through an assign."""

    def __getitem__(self, key):
        part = super().__getitem__(key)
        part.assign = lambda value: self.put(key, value.value)
        return part

    def put(self, key, value):
        changed = self.value.copy()
        changed[key] = value
        self.parts = [changed, *self.parts[1:]]
        return Jet(changed)


def assign(variable, value):
    return variable.put(..., value.value)


def assign_add(variable, value):
    return variable.put(..., variable.value + value.value)


def scatter_update(variable, indices, rows):
    return variable.put(np.asarray(indices), rows.value)


def scatter_add(variable, indices, rows):
    return variable.put(..., _added_rows(variable.value, indices, rows.value))


# Control flow


def while_loop(cond, body, state, maximum_iterations=np.inf):
    state, count = [identity(x) for x in state], 0
    while count < maximum_iterations and cond(*state):
        state, count = [identity(x) for x in body(*state)], count + 1
    return state


def cond(predicate, if_true, if_false):
    return [identity(x) for x in (if_true if predicate else if_false)()]


def switch_case(index, branches):
    return [identity(x) for x in branches[index if 0 <= index < len(branches) else -1]()]


def _rows(x):
    x = identity(x)
    return [x[i] for i in range(shape(x)[0])]


def map_fn(function, elems):
    return stack([identity(function(row)) for row in _rows(elems)])


def _states(function, elems, state, backwards):
    states = [identity(state)]
    for row in _rows(elems)[:: -1 if backwards else 1]:
        states.append(identity(function(states[-1], row)))
    return states


def scan(function, elems, initializer, reverse=False):
    return stack(_states(function, elems, initializer, reverse)[1:][:: -1 if reverse else 1])


def foldl(function, elems, initializer):
    return _states(function, elems, initializer, False)[-1]


def foldr(function, elems, initializer):
    return _states(function, elems, initializer, True)[-1]


history = stack


class TensorArray:
    def __init__(self, dtype, size, **unused):
        self.items = [None] * int(size)

    def write(self, index, value):
        other = copy.copy(self)
        other.items = self.items + [None] * (int(index) + 1 - len(self.items))
        other.items[int(index)] = identity(value)
        return other

    def scatter(self, indices, value):
        array = self
        for index, row in zip(indices, _rows(value)):
            array = array.write(index, row)
        return array

    def unstack(self, value):
        return self.scatter(range(shape(value)[0]), value)

    def read(self, index):
        return self.items[int(index)]

    def gather(self, indices):
        return stack([self.read(index) for index in indices])

    def stack(self):
        return stack(self.items)

    def concat(self):
        return concat(self.items, 0) if self.items else stack([])
