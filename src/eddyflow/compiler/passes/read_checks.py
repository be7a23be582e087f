"""Dropping the check that no item of a TensorArray is read twice, where the loop's counter shows that none is.

    marks = empty(zeroed);  for i < n { seen = mark(marks, i); check(!seen) }    =>    for i < n { seen = False; ... }

A mark is an effect, so a loop without one can be partitioned or batched.
"""

from __future__ import annotations

from eddyflow.compiler.ir.builder import Insertion, constant
from eddyflow.compiler.ir.nodes import Assume, Empty, Mark, Program, While
from eddyflow.compiler.ir.uses import is_own_row, users_in


def drop_read_checks(program: Program) -> None:
    marks = program.all_of(Mark)
    users = users_in(program) if marks else {}
    for mark in marks:
        if not isinstance(mark.marks.node, Empty) or len(users[mark.marks]) > 1:
            continue
        loops = [
            each.owner for each in mark.region.chain() if each.kind == "test" and each.depth > mark.marks.region.depth
        ]
        if len(loops) == 1 and isinstance(loops[0], While) and is_own_row(mark.index, loops[0]):
            made = Insertion.near(mark)
            made.define(mark.out, Assume(constant(False)))
            made.replace(mark)
