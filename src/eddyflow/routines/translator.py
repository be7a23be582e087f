"""From a routine's source to LLVM text.

The subset: assignments, `if`, `while`, `for` over `range(stop)` or `range(start, stop)`, `break`, `continue` and
`return`; arithmetic, comparisons, `and`, `or` and `not`; subscripts of array parameters; the module's integer
constants; and calls of `float`, `wrapped`, `copy_bytes` and other functions in the subset. Integers have 64 bits, and
a variable keeps the type of its first value. Arithmetic on items of `Floats` stays in 32 bits.
`array[at : at + 3]`, with any constant count, is a vector of 32-bit floats, which only the native form computes with.
"""

from __future__ import annotations

import ast
import inspect
import itertools
from collections.abc import Callable
from typing import Any, NamedTuple

from eddyflow.routines.language import parameter_types

_ITEM_TYPES = {"Bytes": "i8", "Ints": "i64", "Floats": "float", "Doubles": "double"}
_ON_INTEGERS = {
    ast.Add: "add",
    ast.Sub: "sub",
    ast.Mult: "mul",
    ast.BitAnd: "and",
    ast.BitOr: "or",
    ast.LShift: "shl",
    ast.RShift: "ashr",
}
_ON_FLOATS = {ast.Add: "fadd", ast.Sub: "fsub", ast.Mult: "fmul", ast.Div: "fdiv"}
_COMPARISONS = {ast.Eq: "eq", ast.NotEq: "ne", ast.Lt: "slt", ast.LtE: "sle", ast.Gt: "sgt", ast.GtE: "sge"}


class _Value(NamedTuple):
    type: str
    text: str

    def __str__(self) -> str:
        return f"{self.type} {self.text}"


def translate(function: Callable[..., int], types: dict[str, str]) -> tuple[str, list[str]]:
    """The text of a module with `function` and all that it calls, and the functions' names, `function`'s first."""
    functions, texts = [function], []
    for each in functions:
        writer = _FunctionWriter(each, types if each is function else parameter_types(each))
        texts.append(writer.text(exported=each is function))
        functions += [callee for callee in writer.callees if callee not in functions]
    return "\n".join(texts), [each.__name__ for each in functions]


class _FunctionWriter:
    """Each variable is a stack slot, which LLVM's optimiser turns into a register."""

    def __init__(self, function: Callable[..., int], parameters: dict[str, str]) -> None:
        self.function, self.parameters = function, parameters
        self.callees: dict[Callable[..., int], None] = {}
        self.lines: list[str] = []
        self.variables: dict[str, str] = {}  # Each one's type.
        self.loops: list[tuple[str, str]] = []  # Where `continue` and `break` go.
        self.numbers = itertools.count()

    def text(self, exported: bool) -> str:
        (definition,) = ast.parse(inspect.getsource(self.function)).body
        assert isinstance(definition, ast.FunctionDef)
        arguments = [
            _Value("ptr" if kind in _ITEM_TYPES else "i64", f"%{name}.given") for name, kind in self.parameters.items()
        ]
        for name, argument in zip(self.parameters, arguments):
            self.set(name, argument)
        self.statements(definition.body)
        return "\n".join(
            [
                f"define {'' if exported else 'internal '}i64 @{definition.name}({', '.join(map(str, arguments))}) {{",
                *(f"%{name} = alloca {kind}" for name, kind in self.variables.items()),
                *self.lines,
                "unreachable\n}",
            ]
        )

    def fresh(self) -> str:
        return f"t.{next(self.numbers)}"

    def emit(self, kind: str, instruction: str) -> _Value:
        result = _Value(kind, f"%{self.fresh()}")
        self.lines.append(f"{result.text} = {instruction}")
        return result

    def end_block(self, terminator: str, next_label: str = "") -> None:
        self.lines += [terminator, f"{next_label or self.fresh()}:"]

    def jump(self, label: str, next_label: str = "") -> None:
        self.end_block(f"br label %{label}", next_label)

    def refuse(self, node: ast.AST) -> NotImplementedError:
        return NotImplementedError(f"The routine {self.function.__name__} cannot hold `{ast.unparse(node)}`")

    # Variables and arrays

    def set(self, name: str, value: _Value) -> None:
        if self.variables.setdefault(name, value.type) != value.type:
            raise TypeError(f"The variable '{name}' of the routine {self.function.__name__} changes its type")
        self.lines.append(f"store {value}, ptr %{name}")

    def get(self, name: str) -> _Value:
        if name in self.variables:
            return self.emit(self.variables[name], f"load {self.variables[name]}, ptr %{name}")
        return _Value("i64", str(int(self.function.__globals__[name])))

    def address(self, array: Any, index: ast.expr) -> tuple[str, _Value]:
        item = _ITEM_TYPES[self.parameters[array.id]]
        return item, self.emit("ptr", f"getelementptr {item}, {self.get(array.id)}, {self.value(index)}")

    def assign(self, target: ast.expr, value: _Value) -> None:
        match target:
            case ast.Name(name):
                self.set(name, value)
            case ast.Subscript(array, ast.Slice(ast.expr() as start)):
                self.lines.append(f"store {value}, {self.address(array, start)[1]}, align 4")
            case ast.Subscript(array, index):
                item, address = self.address(array, index)
                self.lines.append(f"store {self.converted(value, item)}, {address}")
            case _:
                raise self.refuse(target)

    def converted(self, value: _Value, kind: str) -> _Value:
        if value.type == kind:
            return value
        if kind.startswith("<"):
            first = self.emit(kind, f"insertelement {kind} poison, {value}, i64 0")
            return self.emit(
                kind, f"shufflevector {first}, {kind} poison, {kind.replace('float', 'i32')} zeroinitializer"
            )
        instruction = {"i8": "trunc", "i64": "zext"}.get(kind, "sitofp")
        return self.emit(kind, f"{instruction} {value} to {kind}")

    # Statements

    def statements(self, nodes: list[ast.stmt]) -> None:
        for node in nodes:
            self.statement(node)

    def statement(self, node: ast.stmt) -> None:
        match node:
            case ast.Assign([target], value):
                self.assign(target, self.value(value))
            case ast.AugAssign(target, operator, value):
                self.assign(target, self.value(ast.BinOp(target, operator, value)))
            case ast.If(test, body, otherwise):
                yes, no, after = self.fresh(), self.fresh(), self.fresh()
                self.branch(test, yes, no, next_label=yes)
                self.statements(body)
                self.jump(after, no)
                self.statements(otherwise)
                self.jump(after, after)
            case ast.While(test, body, []):
                self.loop(test, body, [])
            case ast.For(ast.Name(name) as counter, ast.Call(ast.Name("range"), [*start, stop]), body, []):
                limit = self.fresh()
                self.set(limit, self.value(stop))
                self.set(name, self.value(start[0]) if start else _Value("i64", "0"))
                step = ast.AugAssign(counter, ast.Add(), ast.Constant(1))
                self.loop(ast.Compare(counter, [ast.Lt()], [ast.Name(limit)]), body, [step])
            case ast.Continue():
                self.jump(self.loops[-1][0])
            case ast.Break():
                self.jump(self.loops[-1][1])
            case ast.Return(ast.expr() as result):
                self.end_block(f"ret {self.value(result)}")
            case ast.Expr(ast.Call(ast.Name("copy_bytes"), [target, at, source, start, count])):
                to, origin = self.address(target, at)[1], self.address(source, start)[1]
                self.lines.append(f"call void @llvm.memcpy.p0.p0.i64({to}, {origin}, {self.value(count)}, i1 false)")
            case ast.Expr(ast.Constant(str())):
                pass
            case _:
                raise self.refuse(node)

    def loop(self, test: ast.expr, body: list[ast.stmt], step: list[ast.stmt]) -> None:
        head, inside, again, after = (self.fresh() for _ in range(4))
        self.jump(head, head)
        self.branch(test, inside, after, next_label=inside)
        self.loops.append((again, after))
        self.statements(body)
        self.loops.pop()
        self.jump(again, again)
        self.statements(step)
        self.jump(head, after)

    def branch(self, test: ast.expr, yes: str, no: str, next_label: str) -> None:
        """Go to `yes` or `no`, computing no more of `test` than Python would."""
        match test:
            case ast.UnaryOp(ast.Not(), operand):
                self.branch(operand, no, yes, next_label)
            case ast.BoolOp(operator, [*others, last]):
                for operand in others:
                    undecided = self.fresh()
                    targets = (undecided, no) if isinstance(operator, ast.And) else (yes, undecided)
                    self.branch(operand, *targets, next_label=undecided)
                self.branch(last, yes, no, next_label)
            case ast.Compare(left, [operator], [right]):
                truth = self.emit(
                    "i1", f"icmp {_COMPARISONS[type(operator)]} {self.value(left)}, {self.value(right).text}"
                )
                self.end_block(f"br {truth}, label %{yes}, label %{no}", next_label)
            case ast.Compare(left, operators, rights):
                links: Any = [ast.Compare(a, [op], [b]) for a, op, b in zip([left, *rights], operators, rights)]
                self.branch(ast.BoolOp(ast.And(), links), yes, no, next_label)
            case _:
                self.branch(ast.Compare(test, [ast.NotEq()], [ast.Constant(0)]), yes, no, next_label)

    # Expressions

    def value(self, node: ast.expr) -> _Value:
        match node:
            case ast.Constant(int(number)):
                return _Value("i64", str(int(number)))
            case ast.Name(name):
                return self.get(name)
            case ast.Subscript(
                array, ast.Slice(ast.expr() as start, ast.BinOp(_, ast.Add(), ast.Constant(int(count))))
            ):
                item, address = self.address(array, start)
                stored, kind = f"<{count} x {item}>", f"<{count} x float>"
                loaded = self.emit(stored, f"load {stored}, {address}, align 1")
                return loaded if stored == kind else self.emit(kind, f"uitofp {loaded} to {kind}")
            case ast.Subscript(array, index):
                item, address = self.address(array, index)
                loaded = self.emit(item, f"load {item}, {address}")
                return self.converted(loaded, "i64") if item == "i8" else loaded
            case ast.UnaryOp(ast.USub(), operand):
                value = self.value(operand)
                return self.emit(value.type, f"sub i64 0, {value.text}" if value.type == "i64" else f"fneg {value}")
            case ast.BinOp(left, operator, right):
                first, second = self.value(left), self.value(right)
                kind = second.type if first.type == "i64" else first.type
                instruction = (_ON_INTEGERS if kind == "i64" else _ON_FLOATS)[type(operator)]
                first, second = self.converted(first, kind), self.converted(second, kind)
                return self.emit(kind, f"{instruction} {first}, {second.text}")
            case ast.Call(ast.Name("wrapped"), [operand]):
                return self.value(operand)
            case ast.Call(ast.Name("float"), [operand]):
                return self.converted(self.value(operand), "double")
            case ast.Call(ast.Name(name), arguments, []):
                self.callees[self.function.__globals__[name]] = None
                return self.emit("i64", f"call i64 @{name}({', '.join(str(self.value(each)) for each in arguments)})")
        raise self.refuse(node)
