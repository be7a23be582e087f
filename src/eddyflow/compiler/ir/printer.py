"""The IR as text. Values are numbered as they appear, so equal programs print alike."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from eddyflow.compiler.ir.nodes import HostCall, If, Node, Program, Region, Update, View, While
from eddyflow.compiler.ir.values import Size, Value

_MAX_SHOWN = 8  # Elements of a constant.


def to_text(program: Program) -> str:
    printer = _Printer()
    lines = [f"program({printer.typed(program.params)}):", *printer.nodes(program, "  ")]
    return "\n".join([*lines, f"  return {printer.names(program.outputs)}".rstrip()])


class _Printer:
    def __init__(self) -> None:
        self._numbers: dict[Value, int] = {}

    def name(self, value: Size) -> str:
        if isinstance(value, int):
            return str(value)
        if value.const is not None and not value.shape:
            return str(value.const)
        if value.const is not None and value.const.size <= _MAX_SHOWN:
            return str(value.const.tolist())
        number = self._numbers.setdefault(value, len(self._numbers))
        return f"%{number}" if value.const is None else f"const{number}:{self._type(value)}"

    def names(self, values: Sequence[Size]) -> str:
        return ", ".join(map(self.name, values))

    def _type(self, value: Value) -> str:
        element = {"b": "bool", "O": "ref"}.get(value.dtype.kind, f"{value.dtype.kind}{8 * value.dtype.itemsize}")
        return f"{element}[{self.names(value.shape)}]" if value.shape else element

    def typed(self, values: Sequence[Value]) -> str:
        return ", ".join(f"{self.name(value)}: {self._type(value)}" for value in values)

    def nodes(self, region: Region, indent: str) -> Iterator[str]:
        for node in region.nodes:
            start = f"{indent}{self.typed(node.outs)} = " if node.outs else indent
            if isinstance(node, While):
                yield from self._while(node, start, indent)
            elif isinstance(node, If):
                for header, arm in zip((f"{start}if {self.name(node.predicate)}:", f"{indent}else:"), node.arms):
                    yield header
                    yield from self._block(arm, "yield", indent)
            else:
                yield start + self._plain(node)

    def _block(self, region: Region, keyword: str, indent: str) -> Iterator[str]:
        yield from self.nodes(region, indent + "  ")
        yield f"{indent}  {keyword} {self.names(region.results)}".rstrip()

    def _while(self, loop: While, start: str, indent: str) -> Iterator[str]:
        index = self.name(loop.index)
        header = f"while {index}" if loop.trips is None else f"for {index} < {self.name(loop.trips)}"
        carries = ", ".join(f"{self.typed([carry.param])} = {self.name(carry.init)}" for carry in loop.carries)
        yield f"{start}{'parallel ' if loop.independent else ''}{header} ({carries}):"
        if loop.trips is None:
            yield from self._block(loop.test, "stop unless", indent)
        else:
            yield from self.nodes(loop.test, indent + "  ")
        yield from self._block(loop.body, "next", indent)

    def _plain(self, node: Node) -> str:
        if isinstance(node, View):
            return f"view {self._addressed(node)}"
        if isinstance(node, Update):
            return (
                f"{'store' if node.in_place else 'update'} {self._addressed(node)} {node.mode} {self.name(node.value)}"
            )
        if isinstance(node, HostCall):
            return f"host {node.source.type if node.source else ''}({self.names(node.args)})"
        attributes = {name: getattr(node, name) for name in node.ATTRIBUTES}
        words = [type(node).__name__.lower(), attributes.pop("fn", ""), self.names(node.args)]
        words += [
            f"{name}={getattr(value, '__name__', value)!r}" for name, value in attributes.items() if value is not None
        ]
        return " ".join(filter(None, words))

    def _addressed(self, node: View | Update) -> str:
        """As `base[3 + i0, 2*i1]`, where i0 and i1 run over the axes of the part."""
        base, positions = self.name(node.base), []
        for start, pairs in zip(node.starts, node.terms):
            terms = [f"i{axis}" if step == 1 else f"{step}*i{axis}" for axis, step in pairs]
            if self.name(start) != "0" or not terms:
                terms.insert(0, self.name(start))
            positions.append(" + ".join(terms))
        return f"{base}[{', '.join(positions)}]"
