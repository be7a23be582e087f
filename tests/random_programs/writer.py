"""The state of a program that is being written: its lines, and the values that the next line may use."""

import itertools
import random
from contextlib import contextmanager
from dataclasses import dataclass, field

# A size is a number, or the name of an integer scalar. `m` is at least 1, and any other name may be 0.
SMALL_SIZES = (1, 2, 2, 3, 3, 4, 5)
LARGE_SIZES = (7, 8, 9, 16, 17, 31, 33, 64, 100, 259)
HUGE_SIZES = (65, 96, 130, 257)  # Enough for threads and BLAS.


@dataclass(eq=False)
class Value:
    name: str
    dims: tuple
    dtype: str = "FLOAT"  # As the program spells it.
    used: bool = False

    def __str__(self):
        self.used = True
        return self.name


@dataclass
class Block:
    values: list = field(default_factory=list)
    effects: list = field(default_factory=list)
    watched: list = field(default_factory=list)  # Results that bad feeds spoil, which must not be optimised away.

    def loose_ends(self):
        return [value for value in self.values if not value.used or value in self.watched]


def is_filled(size):
    return size == "m" or (isinstance(size, int) and size > 0)


def listed(items):
    return f"[{', '.join(map(str, items))}]"


class Writer(random.Random):
    def __init__(self, seed):
        super().__init__(seed)
        self.lines, self.blocks, self.variables = [], [Block()], []
        self.numbers = itertools.count()
        self.largest = {"n": self.choice(SMALL_SIZES + LARGE_SIZES), "m": self.choice(SMALL_SIZES + (9, 17)), "size": 5}
        self.sizes = [self.choice(SMALL_SIZES), self.choice(SMALL_SIZES), self.choice(SMALL_SIZES + LARGE_SIZES)]
        self.sizes += self.choice([[], ["m"], ["n", "m"], ["n", "m"]])
        self.budget, self.max_elements = self.choice([5, 10, 10, 16, 30]), 6000  # The budget counts statements.
        if self.chance(0.12):
            self.sizes[1:3], self.budget, self.max_elements = self.sample(HUGE_SIZES, 2), 8, 150_000

    def chance(self, probability):
        return self.random() < probability

    def name(self, prefix):
        return f"{prefix}{next(self.numbers)}"

    def line(self, text):
        self.lines.append("    " * len(self.blocks) + text)

    def declare(self, dims, dtype="FLOAT", prefix="t"):
        value = Value(self.name(prefix), tuple(dims), dtype)
        self.blocks[-1].values.append(value)
        return value

    def let(self, expression, dims, dtype="FLOAT"):
        value = self.declare(dims, dtype)
        self.line(f"{value.name} = {expression}")
        return value

    def size_of(self, expression, largest):
        name = self.name("s")
        self.line(f"{name} = {expression}")
        self.largest[name] = largest
        return name

    def let_resized(self, expression, dims, axis, largest):
        """A value like `dims`, except for a size on `axis` that only the run can tell."""
        value = self.let(expression, dims)
        size = self.size_of(f"tf.shape({value.name})[{axis}]", largest)
        value.dims = (*dims[:axis], size, *dims[axis + 1 :])
        return value

    def watch(self, value):
        self.blocks[-1].watched.append(value)

    def function(self, name, *params):
        return self.indented(f"def {name}({', '.join(param.name for param in params)}):", *params)

    @contextmanager
    def indented(self, header, *params):
        self.line(header)
        self.blocks.append(Block())
        self.blocks[-1].values += [param for param in params if param.dtype != "array"]
        yield self.blocks[-1]
        self.blocks.pop()

    def most(self, size):
        return self.largest.get(size, size)

    def fits(self, dims):
        count = 1
        for size in dims:
            count *= self.most(size)
        return len(dims) <= 3 and count <= self.max_elements

    def any_dims(self, ranks=(0, 1, 1, 2, 2, 2, 3), sizes=None):
        while not self.fits(dims := tuple(self.choice(sizes or self.sizes) for _ in range(self.choice(ranks)))):
            pass
        return dims

    def find(self, accepts=lambda dims: True, dtype="FLOAT"):
        """A visible value, more likely a recent one, or None."""
        found = [
            value for block in self.blocks for value in block.values if value.dtype == dtype and accepts(value.dims)
        ]
        if not found:
            return None
        return found[-1 - min(int(self.expovariate(0.6)), len(found) - 1)] if self.chance(0.7) else self.choice(found)

    def shaped(self, dims, dtype="FLOAT"):
        """A value of this type, made up if none is at hand."""
        dims = tuple(dims)
        if found := self.find(lambda other: other == dims, dtype):
            return found
        count = " * ".join(map(str, dims)) or "1"
        ramp = f"tf.cast(tf.reshape(tf.range({count}), {listed(dims)}), {dtype})"
        if dtype != "FLOAT":
            return self.let(ramp, dims, dtype)
        return self.let(f"tf.sin({ramp} + tf.reduce_sum({self.find()}) * 0.1)", dims)

    def integer(self):
        return self.shaped((), "INDEX")

    def index(self, size):
        return f"({self.integer()} + {self.randrange(4)}) % {size}"

    def indices(self, size):
        """A vector of indices below `size`, and its length."""
        vector = self.find(lambda dims: len(dims) == 1, "INDEX") or self.shaped(self.any_dims([1]), "INDEX")
        return f"({vector} * 2 + {self.integer()}) % {size}", vector.dims[0]

    def number(self):
        return round(self.uniform(-1, 1), 2) + 0.003
