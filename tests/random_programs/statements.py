"""Statements without blocks. Each takes the writer and a float value, and writes nothing if that does not suit it."""

from random_programs.writer import is_filled, listed

STATEMENTS = []


def statement(weight, least_rank=0, filled=False):
    """`filled` asks for a value whose first axis is never empty."""

    def accepts(dims):
        return len(dims) >= max(least_rank, filled) and (not filled or is_filled(dims[0]))

    def add(function):
        STATEMENTS.extend([(function, accepts)] * weight)
        return function

    return add


def without(dims, axis):
    return dims[:axis] + dims[axis + 1 :]


def replaced(dims, axis, size):
    return (*dims[:axis], size, *dims[axis + 1 :])


@statement(8)
def unary(w, a):
    w.let(
        w.choice(
            [
                "tf.tanh({0})",
                "tf.sin({0})",
                "tf.sigmoid({0})",
                "-{0}",
                "tf.square(tf.sin({0}))",
                "tf.exp(tf.tanh({0}))",
                "tf.log(1.0 + {0} * {0})",
                "tf.sqrt(1.0 + tf.square({0}))",
                "tf.nn.relu({0} + {1})",
                "tf.maximum({0}, {1})",
                "tf.identity({0})",
                "{0} * {1} + 0.5",
                "tf.stop_gradient({0}) * {1} + {0}",
                "tf.nn.softplus({0})",
                "tf.abs({0} + {1})",
                "tf.clip_by_value({0}, -0.303, 0.707)",
                "tf.pow(1.5 + tf.sin({0}), {1})",
                "tf.cast(tf.sin(tf.cast({0}, 'float64')), FLOAT)",
            ]
        ).format(a, w.number()),
        a.dims,
    )


@statement(9)
def binary(w, a):
    dims = a.dims
    if w.chance(0.4):
        dims = [1 if w.chance(0.2) else size for size in dims[w.randint(0, len(dims)) :]]
    operands = w.sample([a, w.shaped(dims)], 2)
    w.let(w.choice(["{} + {}", "{} - {}", "{} * {}", "{} / (1.0 + tf.square({}))"]).format(*operands), a.dims)


@statement(1)
def outer_product(w, a):
    b = w.shaped(w.any_dims([1]))
    if w.fits(a.dims + b.dims):
        w.let(f"{a}[..., None] * {b}", a.dims + b.dims)


@statement(2)
def select(w, a):
    w.let(f"tf.where({w.shaped(a.dims)} > {w.number()}, {a}, {w.shaped(a.dims)} * 0.5)", a.dims)


@statement(4)
def integers(w, a):
    dtype = w.choice(["INDEX", "INDEX", "'int64'"])
    k = w.find(dtype=dtype) or w.shaped(a.dims[:1], dtype)
    other = w.shaped(w.choice([(), k.dims]), dtype)
    w.let(
        w.choice(["({} * 3 + {}) % 7", "({} - {}) % 9 - 4", "{} // ({} % 3 + 1)", "{} % (-1 - {} % 4)"]).format(
            k, other
        ),
        k.dims,
        dtype,
    )


@statement(1)
def narrow_integers(w, a):
    k, dtype = w.find(dtype="INDEX"), w.choice(["int8", "uint8", "int16"])
    w.let(f"tf.cast(tf.cast({k} * 37, {dtype!r}) * 5 + 100, INDEX) % 11", k.dims, "INDEX")


@statement(2, filled=True)
def mask(w, a):
    size, ones = a.dims[0], ", None" * (len(a.dims) - 1)
    kind = w.choice(["one_hot", "sequence_mask", "where", "boolean_mask"])
    if kind == "boolean_mask":
        w.let_resized(f"tf.boolean_mask({a}, (tf.range({size}) + {w.integer()}) % 3 > 0)", a.dims, 0, w.most(size))
    elif kind == "where":
        rows = f"tf.broadcast_to((tf.range({size}) < {w.integer()})[:{ones}], {listed(a.dims)})"
        w.let(f"tf.where({rows}, {a}, {w.shaped(a.dims)})", a.dims)
    else:
        w.let(f"{a} * tf.{kind}({w.index(size)}, {size}, dtype=FLOAT)[:{ones}]", a.dims)


@statement(2, filled=True)
def other_rows(w, a):
    i, rest = w.index(a.dims[0]), a.dims[1:]
    if w.chance(0.4):
        w.let(f"tf.tensor_scatter_update({a}, [[{i}]], {w.shaped(rest)}[None])", a.dims)
    elif w.chance(0.5):
        w.let(f"tf.slice({a}, {listed([i] + [0] * len(rest))}, {[1] + [-1] * len(rest)})", (1, *rest))
    else:
        w.let(f"tf.gather_nd({a}, [[{i}], [0]])", (2, *rest))


@statement(1, least_rank=1)
def take_apart(w, a):
    axis = w.randrange(len(a.dims))
    if a.dims[axis] in (2, 3, 4):
        parts = [w.declare(without(a.dims, axis)) for _ in range(a.dims[axis])]
        w.line(f"{', '.join(part.name for part in parts)} = tf.unstack({a}, {len(parts)}, {axis})")


@statement(2, least_rank=3)
def convolve(w, a):
    kernel = (w.choice([1, 3]), a.dims[2], w.sizes[0])
    if isinstance(a.dims[2], int) and is_filled(a.dims[1]) and w.fits(kernel):
        w.let(f"tf.nn.conv1d({a}, {w.shaped(kernel)}, 1, 'SAME') * 0.3", (*a.dims[:2], kernel[2]))


@statement(2)
def integers_as_floats(w, a):
    k = w.find(dtype=w.choice(["INDEX", "'int64'"])) or w.integer()
    w.let(f"tf.cast({k}, FLOAT) * 0.11", k.dims)


@statement(1, least_rank=1)
def count(w, a):
    axis = w.randrange(len(a.dims))
    if isinstance(a.dims[axis], int) and a.dims[axis] > 1:
        w.let(f"tf.argmax({a}, {axis}, output_type=INDEX) % 8", without(a.dims, axis), "INDEX")
    else:
        w.let(f"tf.reduce_sum(tf.cast({a} > {w.number()}, INDEX)) % 5", (), "INDEX")


@statement(5, least_rank=1)
def reduce(w, a):
    axis, keep = w.randrange(len(a.dims)), w.chance(0.3)
    kind = w.choice(["sum", "mean", "max", "logsumexp"]) if all(map(is_filled, a.dims)) else "sum"
    if w.chance(0.25):
        w.let(f"tf.reduce_{kind}({a}) * 0.1", ())
    else:
        w.let(
            f"tf.reduce_{kind}({a}, {axis}, keepdims={keep})",
            replaced(a.dims, axis, 1) if keep else without(a.dims, axis),
        )


@statement(2, least_rank=1)
def along_axis(w, a):
    axis = w.randrange(len(a.dims))
    forms = [
        f"tf.cumsum({a}, {axis}, reverse={w.chance(0.3)}) * 0.2",
        f"tf.reverse({a}, [{axis}])",
        f"{a}[::-1]",
        f"tf.roll({a}, {w.integer().name}, {axis})",
    ]
    w.let(w.choice(forms + [f"tf.nn.softmax({a})"] * is_filled(a.dims[-1])), a.dims)


@statement(5, least_rank=2)
def matmul(w, a):
    turn_a, turn_b = w.chance(0.25), w.chance(0.25)
    batch, (rows, inner), columns = a.dims[:-2], a.dims[-2:][:: -1 if turn_a else 1], w.choice(w.sizes)
    if w.fits((*batch, inner, columns)) and w.fits((*batch, rows, columns)):
        b = w.shaped(batch + (inner, columns)[:: -1 if turn_b else 1])
        flags = ", transpose_a=True" * turn_a + ", transpose_b=True" * turn_b
        w.let(
            f"tf.matmul({a}, {b}{flags}) * {round(w.most(inner) ** -0.5, 2) if w.most(inner) else 1.0}",
            (*batch, rows, columns),
        )


@statement(3, least_rank=2)
def rearrange(w, a):
    order = w.sample(range(len(a.dims)), len(a.dims))
    dims = [a.dims[axis] for axis in order]
    w.let(f"tf.transpose({a}, {order})" if w.chance(0.6) else f"tf.reshape({a}, {listed(dims)})", dims)


@statement(2)
def new_axis(w, a):
    axis, size = w.randint(0, len(a.dims)), w.choice(w.sizes)
    forms = [
        (f"tf.expand_dims({a.name}, {axis})", (*a.dims[:axis], 1, *a.dims[axis:])),
        (f"tf.stack([{a.name}, -{a.name}], {axis})", (*a.dims[:axis], 2, *a.dims[axis:])),
        (f"tf.broadcast_to({a.name}, {listed((size, *a.dims))})", (size, *a.dims)),
    ]
    expression, dims = w.choice(forms)
    if w.fits(dims):
        a.used = True
        w.let(expression, dims)


@statement(5, least_rank=1)
def row(w, a):
    axis = w.choice([0, w.randrange(len(a.dims))])
    if is_filled(a.dims[axis]):
        index = w.choice(["{}", "{}", "-1 - {}"]).format(w.index(a.dims[axis]))
        w.let(f"{a}[{':, ' * axis}{index}]", without(a.dims, axis))


@statement(4, least_rank=1)
def window(w, a):
    axis = w.randrange(len(a.dims))
    start, stop = (w.choice(["", w.randint(-3, 3), w.integer().name]) for _ in range(2))
    step = w.choice(["", "", "", ":2", ":-1"])
    w.let_resized(f"{a}[{':, ' * axis}{start}:{stop}{step}]", a.dims, axis, w.most(a.dims[axis]))


@statement(3, least_rank=1)
def lengthen(w, a):
    axis, extra = w.randrange(len(a.dims)), w.choice(w.sizes)
    largest = 2 * max(w.most(a.dims[axis]), w.most(extra)) + 3
    if w.fits(replaced(a.dims, axis, largest)):
        forms = [
            f"tf.pad({a}, {list(replaced(([0, 0],) * len(a.dims), axis, [1, 2]))})",
            f"tf.tile({a}, {list(replaced((1,) * len(a.dims), axis, 2))})",
        ]
        joined = (
            w.choice(forms)
            if w.chance(0.4)
            else (f"tf.concat([{a}, {w.shaped(replaced(a.dims, axis, extra))}], {axis})")
        )
        w.let_resized(joined, a.dims, axis, largest)


@statement(3, filled=True)
def rebuild_with_row(w, a):
    i = w.let(w.index(a.dims[0]), (), "INDEX")
    w.let(f"tf.concat([{a}[:{i}], {w.shaped(a.dims[1:])}[None], {a}[{i} + 1:]], 0)", a.dims)


@statement(3, least_rank=1)
def gather(w, a):
    axis = w.choice([0, w.randrange(len(a.dims))])
    if is_filled(a.dims[axis]):
        indices, length = w.indices(a.dims[axis])
        if w.fits(dims := replaced(a.dims, axis, length)):
            w.let(f"tf.gather({a}, {indices}, axis={axis})", dims)


@statement(2, filled=True)
def add_rows(w, a):
    indices, length = w.indices(a.dims[0])
    if w.fits(dims := replaced(a.dims, 0, length)):
        w.let(
            w.choice(
                ["tf.tensor_scatter_add({0}, ({1})[:, None], {2})", "{0} + tf.unsorted_segment_sum({2}, {1}, {3})"]
            ).format(a, indices, w.shaped(dims), a.dims[0]),
            a.dims,
        )


@statement(8)
def assign(w, unused):
    if not w.variables:
        return
    v = w.choice(w.variables)
    forms = [
        ("tf.assign({v}, tf.tanh({new}))", v.dims),
        ("tf.assign_add({v}, {new} * 0.1)", v.dims),
        ("tf.assign({v}, {new})", v.dims),
    ]
    if v.dims:
        indices, length = w.indices(v.dims[0])
        forms += [
            ("{v}[{i}].assign({new})", v.dims[1:]),
            ("{v}[{i}:].assign({new})", v.dims[1:]),
            ("tf.scatter_update({v}, [{i}], {new}[None])", v.dims[1:]),
        ]
        if w.fits(rows := (length, *v.dims[1:])):
            forms.append((f"tf.scatter_add({{v}}, {indices}, {{new}} * 0.1)", rows))
    if len(v.dims) > 1:
        forms.append((f"{{v}}[:, {w.index(v.dims[1])}].assign({{new}})", without(v.dims, 1)))
    form, dims = w.choice(forms)
    result = w.let(form.format(v=v, new=w.shaped(dims), i=v.dims and w.index(v.dims[0])), v.dims)
    result.used = True
    w.blocks[-1].effects.append(result.name)
    if w.chance(0.6):
        w.blocks[-1].values.remove(result)  # With no reader of the result, the write can be done in place.


@statement(3)
def read_variable(w, unused):
    if w.variables:
        v = w.choice(w.variables)
        w.let(w.choice(["tf.identity({})", "{} * 0.9"]).format(v), v.dims)


@statement(3, filled=True)
def through_array(w, a):
    size = a.dims[0]
    empty = f"tf.TensorArray(FLOAT, {size}, clear_after_read=False)"
    if w.chance(0.4):
        w.let(f"{empty}.unstack({a}).read({w.index(size)})", a.dims[1:])
    elif w.chance(0.5):
        w.let(f"{empty}.scatter((tf.range({size}) + {w.integer()}) % {size}, {a}).stack()", a.dims)
    else:
        w.let(f"{empty}.unstack({a}).gather([{w.index(size)}, 0])", replaced(a.dims, 0, 2))


@statement(4, filled=True)
def unchecked(w, a):
    """Uses of the feeds `pick`, `divisor` and `size` that fail when those are bad."""
    forms = [
        (f"{a.name}[pick]", a.dims[1:], "FLOAT"),
        (f"tf.gather({a.name}, pick)", a.dims[1:], "FLOAT"),
        (f"tf.TensorArray(FLOAT, {a.dims[0]}).unstack({a.name}).read(pick)", a.dims[1:], "FLOAT"),
        (f"tf.tensor_scatter_add({a.name}, [[pick]], {a.name}[:1])", a.dims, "FLOAT"),
        (f"{w.integer().name} {w.choice(['//', '%'])} divisor", (), "INDEX"),
        (f"tf.zeros([size], FLOAT) + tf.reduce_sum({a.name}) * 0.1", ("size",), "FLOAT"),
    ]
    w.watch(w.let(*w.choice(forms)))
