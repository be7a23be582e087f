"""Writing a whole program from a seed: loops, branches and the frame around them.

A program is Python text that builds a graph when `tf` is eddyflow, and computes its answer at once when `tf` is
the reference. The two agree because each block's results wait for all of its assigns.
"""

from random_programs.statements import STATEMENTS, add_rows, binary, other_rows, rebuild_with_row, statement
from random_programs.writer import Value, Writer, is_filled, listed

_MAX_DEPTH = 3
_UPDATES = (add_rows, other_rows, rebuild_with_row, binary)


def generate(seed):
    w = Writer(seed)
    inputs = [w.declare(w.any_dims(ranks), prefix="x") for ranks in ([1, 2], [2], [0, 1, 2, 3])]
    fixed = [size for size in w.sizes if isinstance(size, int)]
    w.variables = [w.declare(w.any_dims(sizes=fixed), prefix="w") for _ in range(w.choice([0, 1, 1, 2]))]
    w.blocks[0].values.append(Value("steps", (), "INDEX"))
    given = list(w.blocks[0].values)
    while w.budget > 0:
        _write_statements(w, 1)
    outputs = [value for value in w.blocks[0].loose_ends() if value not in given]
    return "\n".join(
        [
            f"SEED, GRADIENT_ORDER = {seed}, {w.choice([0, 0, 1, 1, 2])}",
            f"FLOAT, INDEX = {w.choice(['float32', 'float64'])!r}, 'int32'",
            f"LARGEST = { ({name: w.largest[name] for name in 'nm'}) }",
            f"INPUTS = { ({x.name: x.dims for x in inputs}) }",
            f"VARIABLES = { ({v.name: v.dims for v in w.variables}) }",
            "",
            "",
            f"def program(tf, history, n, m, steps, pick, divisor, size, {', '.join(map(str, inputs + w.variables))}):",
            *w.lines,
            f"    return {listed(outputs)}, {listed(w.blocks[0].effects)}",
            "",
        ]
    )


def _write_statements(w, count):
    for _ in range(count):
        write, accepts = w.choice(STATEMENTS)
        if (operand := w.find(accepts)) is not None and w.budget > 0:
            w.budget -= 1
            write(w, operand)


def _can_nest(w):
    return len(w.blocks) <= _MAX_DEPTH


def _next_value(w, old):
    """A block's result of the same type as `old`. Most are squashed, so that iterating keeps them in range."""
    new = w.shaped(old.dims, old.dtype)
    if old.dtype != "FLOAT":
        return f"({new} + 1) % 6"
    return w.choice(["{}", "{}", "tf.tanh({})", "tf.sin({}) * 0.5 + {} * 0.5"]).format(new, old)


def _tied_up(w, block, result):
    """`result`, plus the block's unused values and after its assigns, so that all of the block is needed."""
    terms = [
        f"tf.reduce_sum(tf.cast({value}, FLOAT))" if value.dtype != "FLOAT" else f"tf.reduce_sum({value})"
        for value in block.loose_ends()
    ]
    if terms:
        result = f"{result} + tf.sin(0.1 * ({' + '.join(terms)}))"
    if not block.effects:
        return result
    w.line(f"with tf.control_dependencies({listed(block.effects)}):")
    w.line(f"    tied = tf.identity({result})")
    return "tied"


def _bind(w, names, expression, blocks):
    """Name a construct's results. The first waits for the assigns in its blocks."""
    w.line(f"{', '.join(value.name for value in names)} = {expression}")
    if any(block.effects for block in blocks):
        w.blocks[-1].effects.append(names[0].name)
    if any(block.watched for block in blocks):
        w.watch(names[0])


def _with_dims(expression, dims):
    """With no iterations, nothing tells the shape of what they would have made."""
    return expression if is_filled(dims[0]) else f"tf.reshape({expression}, {listed(dims)})"


def _some_values(w):
    return [w.find(dtype=w.choice(["FLOAT", "FLOAT", "FLOAT", "INDEX"])) for _ in range(w.randint(1, 2))]


@statement(7)
def branch(w, a):
    if not _can_nest(w):
        return
    wanted, names, blocks = [a, *_some_values(w)], [w.name("arm") for _ in range(w.choice([2, 2, 2, 3]))], []
    for name in names:
        with w.function(name) as block:
            _write_statements(w, w.randint(0, 4))
            results = [_next_value(w, value) for value in wanted]
            w.line(f"return {listed([_tied_up(w, block, results[0]), *results[1:]])}")
        blocks.append(block)
    if len(names) > 2:
        chosen = f"tf.switch_case({w.integer()}, {listed(names)})"
    else:
        test = f"{w.index(3)} < 1" if w.chance(0.5) else f"tf.reduce_sum({w.find()}) > {w.number()}"
        chosen = f"tf.cond({test}, {names[0]}, {names[1]})"
    _bind(w, [w.declare(value.dims, value.dtype) for value in wanted], chosen, blocks)


@statement(5, least_rank=1)
def over_rows(w, a):
    if not _can_nest(w) or w.most(a.dims[0]) > (40 if len(w.blocks) == 1 else 5):
        return
    kind, name, start = w.choice(["map_fn", "scan", "scan", "foldl", "foldr"]), w.name("step"), w.find()
    if not w.fits((a.dims[0], *start.dims)):
        return
    state, current = Value(w.name("c"), start.dims), Value(w.name("r"), a.dims[1:])
    with w.function(name, *([current] if kind == "map_fn" else [state, current])) as block:
        _write_statements(w, w.randint(0, 4))
        w.line(f"return {_tied_up(w, block, _next_value(w, start if kind == 'map_fn' else state))}")
    extra = "" if kind == "map_fn" else f", {start}" + ", reverse=True" * (kind == "scan" and w.chance(0.3))
    call, dims = f"tf.{kind}({name}, {a}{extra})", start.dims
    if not kind.startswith("fold"):
        dims = (a.dims[0], *dims)
        call = _with_dims(call, dims)
    _bind(w, [w.declare(dims)], call, [block])


class _Collector:
    """One way for a loop to keep something from each iteration. `param` is its loop variable, if it has one."""

    def __init__(self, w, limit, exact):
        self.w, self.like = w, w.find(lambda dims: w.fits((w.most(limit) + 1, *dims))) or w.shaped(())
        self.kind = w.choice(["history", "grown", "dynamic", "ragged", "recurrent"] + ["fixed"] * 2 * exact)
        self.limit, self.name = limit, w.name("kept")
        self.param = Value(self.name, (), "array")
        self.start = {
            "history": None,
            "grown": f"{self.like}[None]",
            "dynamic": "tf.TensorArray(FLOAT, 0, dynamic_size=True)",
            "ragged": "tf.TensorArray(FLOAT, 0, dynamic_size=True, infer_shape=False)",
            "recurrent": f"tf.TensorArray(FLOAT, 1, dynamic_size=True, clear_after_read=False).write(0, {self.like})",
            "fixed": f"tf.TensorArray(FLOAT, {limit})",
        }[self.kind]
        if self.kind == "history":
            w.line(f"{self.name} = []")

    def begin(self, i):
        w, dims = self.w, self.like.dims
        if self.kind == "recurrent":
            w.let(f"{self.name}.read({w.choice([i.name, w.index(f'({i.name} + 1)')])})", dims)
        elif self.kind == "grown":
            w.let(w.choice(["{}[-1]", "tf.reduce_sum({}, 0) * 0.3"]).format(self.name), dims)

    def end(self, i):
        item = self.w.let(f"tf.sin({self.w.shaped(self.like.dims)})", self.like.dims)
        if self.kind == "history":
            return self.w.line(f"{self.name}.append({item})")
        return {
            "grown": f"tf.concat([{self.name}, {item}[None]], 0)",
            "ragged": f"{self.name}.write({i.name}, tf.reshape({item}, [-1])[:{i.name} + 1])",
            "recurrent": f"{self.name}.write({i.name} + 1, {item})",
        }.get(self.kind, f"{self.name}.write({i.name}, {item})")

    def collect(self, trips):
        w, dims, most = self.w, self.like.dims, self.w.most(self.limit) + 1
        if self.kind == "ragged":
            w.let_resized(f"tf.reshape({self.name}.concat(), [-1])", (0,), 0, most * most)
        elif self.kind in ("grown", "recurrent"):
            w.let_resized(self.name + ".stack()" * (self.kind == "recurrent"), (0, *dims), 0, most)
        else:
            stacked = f"history({self.name})" if self.kind == "history" else f"{self.name}.stack()"
            w.let(_with_dims(stacked, (trips, *dims)), (trips, *dims))


@statement(11)
def loop(w, a):
    if not _can_nest(w):
        return
    limit = w.choice([w.randint(1, 4), w.randint(1, 4), None, None] + [w.choice([9, 20, 37])] * (len(w.blocks) == 1))
    limit = limit or w.size_of(f"{w.integer()} % 4", 3)
    starts, name, exact = [a, *_some_values(w)], w.name("body"), w.chance(0.7)
    collectors = [_Collector(w, limit, exact) for _ in range(w.choice([0, 1, 1, 2]))]
    carried = [each for each in collectors if each.start]
    params = [Value(w.name("c"), start.dims, start.dtype) for start in starts]
    i = Value(w.name("i"), (), "INDEX", used=True)
    with w.function(name, *params, i, *(each.param for each in carried)) as block:
        for each in collectors:
            each.begin(i)
        _write_statements(w, w.randint(1, 6))
        if w.chance(0.4):  # Work on one loop variable itself, which invites updates in place.
            write, accepts = w.choice([entry for entry in STATEMENTS if entry[0] in _UPDATES])
            if accepts(params[-1].dims) and params[-1].dtype == "FLOAT":
                write(w, params[-1])
                _write_statements(w, w.randint(0, 1))
        results = [_next_value(w, param) for param in params]
        kept = [text for each in collectors if (text := each.end(i))]
        w.line(f"return {listed([_tied_up(w, block, results[0]), *results[1:], f'{i} + 1', *kept])}")
    test, options = f"{i} < {limit}", ""
    if not exact:
        going = f"tf.reduce_sum({params[0]}) {w.choice('<>')} {w.number()}"
        test, options = w.choice(
            [(f"({test}) & (({going}) | ({i} < 1))", ""), (going, f", maximum_iterations={limit}")]
        )
    arguments = ", ".join([*map(str, params), i.name, *(each.name for each in carried)])
    state = listed([*starts, "tf.constant(0, INDEX)", *(each.start for each in carried)])
    outputs, trips = [w.declare(start.dims, start.dtype) for start in starts], Value(w.name("s"), ())
    w.largest[trips.name] = w.most(limit)
    _bind(
        w,
        [*outputs, trips, *(each.param for each in carried)],
        f"tf.while_loop(lambda {arguments}: {test}, {name}, {state}{options})",
        [block],
    )
    for each in collectors:
        each.collect(limit if exact else trips.name)


@statement(5)
def python_loop(w, a):
    """Python's own `for` or `while`, with `if`, `break`, `continue` and `return`, in a tf.function."""
    if len(w.blocks) > _MAX_DEPTH - 1:
        return
    name, starts = w.name("converted"), [a, *_some_values(w)]
    params = [Value(w.name("c"), start.dims, start.dtype) for start in starts]
    limit = w.choice([f"{w.integer()} % 4", f"tf.constant({w.randint(1, 4)}, INDEX)"])
    i, total, kept = Value(w.name("i"), (), "INDEX", used=True), w.name("total"), w.name("kept")
    state = ", ".join(param.name for param in params)
    appends = w.chance(0.4) and w.fits((5, *a.dims))

    def leave_sometimes():
        on_values = f"tf.reduce_sum({params[0]}) > {w.number()}"
        w.line(f"if {w.choice([f'{i} % 2 == {w.randint(0, 1)}', on_values, f'{i} > 0 and not {on_values}'])}:")
        w.line("    " + w.choice(["break", "continue", f"return {result}"]))

    result = f"{params[0].name} + tf.sin(tf.cast({total}, FLOAT))"
    result += f" + tf.reduce_sum(tf.stack({kept}), 0) * 0.2" * appends
    result = listed([result, *(param.name for param in params[1:])])
    w.line("@tf.function")
    with w.function(name, *params) as outer:
        w.line(f"{total}, {kept} = {w.choice(['0', 'tf.constant(0, FLOAT)'])}, [tf.identity({params[0].name})]")
        is_for = w.chance(0.6)
        if not is_for:
            w.line(f"{i} = tf.constant(-1, INDEX)")
        with w.indented(f"for {i} in range({limit}):" if is_for else f"while {i} + 1 < {limit}:", i) as body:
            if not is_for:
                w.line(f"{i} = {i} + 1")
            w.line(f"{total} = tf.reduce_sum({params[0]}) * 0.1 + {total}")
            for _ in range(w.randint(0, 1)):
                leave_sometimes()
            _write_statements(w, w.randint(1, 4))
            results = [_next_value(w, param) for param in params]
            results[0] = _tied_up(w, body, results[0])
            w.line(f"{state} = {', '.join(f'tf.identity({each})' for each in results)}")
            if appends:
                w.line(f"{kept}.append({params[0].name})")
            for _ in range(w.randint(0, 1)):
                leave_sometimes()
        w.line(f"return {result}")
    outputs = [w.declare(start.dims, start.dtype) for start in starts]
    _bind(w, outputs, f"{name}({', '.join(f'tf.identity({start})' for start in starts)})", [outer, body])
