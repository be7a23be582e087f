"""Blocks: the regions that While and If own. An op may use any tensor of its own or an enclosing block."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from eddyflow.graph.tensor import Operation, Tensor


class Block:
    def __init__(self, parent: Block | None = None, owner: Construct | None = None) -> None:
        self.parent, self.owner = parent, owner
        self.depth: int = parent.depth + 1 if parent else 0
        self.ops: list[Operation] = []
        self.results: list[Tensor] = []
        self.is_discarded = False
        self.residuals: Any = None  # In a gradient's block: its link to the forward one (autodiff/residuals.py).

    def chain(self) -> Iterator[Block]:
        """This block and those around it, innermost first."""
        block: Block | None = self
        while block is not None:
            yield block
            block = block.parent

    def encloses(self, other: Block) -> bool:
        block: Any = other
        while block.depth > self.depth:
            block = block.parent
        return block is self

    def enclosing_loop(self) -> Loop | None:
        return next((block.owner for block in self.chain() if isinstance(block.owner, Loop)), None)

    def all_ops(self) -> Iterator[Operation]:
        """The ops here and in every block inside."""
        pending = [self]
        while pending:
            for op in pending.pop().ops:
                yield op
                if op.construct is not None:
                    pending += op.construct.blocks


class Construct:
    """The blocks of one While or If. `op` is made last, once they are complete."""

    blocks: tuple[Block, ...]

    def __init__(self, parent: Block, name: str) -> None:
        self.parent, self.name = parent, name
        self.op: Any = None
        self.tapes: dict[Tensor, Tensor] = {}  # An inner tensor, and the list of its values, seen from outside.
        self.fetchable = False  # Imported graphs let a run fetch a tensor of a branch that it takes.

    def AddValue(self, value: Tensor) -> Tensor:
        """Libraries bring an outer tensor into TensorFlow's control flow contexts so. A block sees it as it is."""
        return value


class Loop(Construct):
    """A While. Its op takes the first value of each carry, and gives the last ones and then the trip count.

    `params` and `index` (the iteration number) belong to `test`. `body` lies inside `test`, since it may
    use what the condition computed, and `body.results` are the carries' next values.
    """

    def __init__(self, parent: Block, name: str) -> None:
        super().__init__(parent, name)
        self.test = Block(parent, self)
        self.body = Block(self.test, self)
        self.blocks = (self.test, self.body)
        self.params: list[Tensor] = []
        self.index: Any = None
        self.predicate: Any = None
        self.back_prop = True


class Branch(Construct):
    """An If. Its op takes the predicate, and gives the results of `blocks[0]` if true and `blocks[1]` if not."""

    def __init__(self, parent: Block, name: str) -> None:
        super().__init__(parent, name)
        self.blocks = (Block(parent, self), Block(parent, self))
