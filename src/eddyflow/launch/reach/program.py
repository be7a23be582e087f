"""A whole program under the walk: its modules, and the problems that each module and function would meet.

A module or function is walked once for each set of arguments, and its problems are kept. A function that is handed to
code that we cannot follow, or a method whose name is used on an unknown object, *may* run, and is walked at the end.
"""

from __future__ import annotations

import ast
import warnings
from collections import ChainMap, Counter, deque
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from eddyflow.launch.failures import PYTHON2_ADVICE, is_python2
from eddyflow.launch.reach.finding import find_module
from eddyflow.launch.reach.values import Class, Constant, Function, Instance, Method, Module, Place, Problem, Value

if TYPE_CHECKING:
    from eddyflow.launch.reach.walker import Walker

_MAX_WALKS = 6  # Of one function with known arguments. Later calls share a walk in which they are unknown.


def merged(problems: Iterable[Problem]) -> list[Problem]:
    """Each problem once, by a certain path if there is one."""
    found: dict[tuple[Place, str], Problem] = {}
    for problem in problems:
        key = problem.place, problem.message
        if key not in found or (problem.is_certain and not found[key].is_certain):
            found.pop(key, None)
            found[key] = problem
    return list(found.values())


class Program:
    def __init__(self, script: Path, walker: Callable[[Program, Module, ChainMap[str, Value]], Walker]) -> None:
        self._walker, self.home = walker, script.resolve().parent
        self.main = Module("__main__", script.resolve(), None, is_own=True)
        self.modules = {"__main__": self.main}
        self.extends_path = False  # It changes sys.path, so a module that we do not find may be there all the same.
        self.patched: set[str] = set()  # The external names to which it assigns.
        self.computed_imports: list[Place] = []  # Where the project imports a module by a name in a string.
        self._loaded: dict[Module, list[Problem]] = {}
        self._calls: dict[tuple[ast.AST, str], tuple[Value, list[Problem]]] = {}
        self._walks = Counter[ast.AST]()
        self._pending: deque[tuple[Function, Value, Place]] = deque()
        self._escaped: set[ast.AST] = set()
        self._used_names: set[str] = set()
        self._used_classes: dict[Class, Place] = {}

    def run(self) -> list[Problem]:
        problems = list(self.load(self.main))
        while self._add_possible_calls():
            while self._pending:
                function, receiver, place = self._pending.popleft()
                first = {each.arg: receiver for each in function.node.args.args[:1]}
                _, found = self.call(function, first)
                problems += [each._replace(is_certain=False, trail=(place, *each.trail)) for each in found]
        return merged(problems)

    def find(self, name: str) -> Module | None:
        if name not in self.modules:
            package = name.rpartition(".")[0]
            parent = self.find(package) if package else None
            module = None if package and parent is None else find_module(name, parent, self.home)
            if module is None and not package and self.extends_path:
                module = self._find_nearby(name)
            if module is None:
                return None
            self.modules[name] = module
        return self.modules[name]

    def _find_nearby(self, name: str) -> Module | None:
        """Scripts mostly add a folder above their own, or one beside it."""
        above = [self.home, *self.home.parents[:2]]
        folders = [*above, *(each for folder in above[:2] for each in sorted(folder.glob("*/")))]
        return next(filter(None, (find_module(name, None, folder) for folder in folders)), None)

    def load(self, module: Module) -> list[Problem]:
        """The problems that importing a module meets."""
        if module not in self._loaded:
            self._loaded[module] = []  # For an import in a circle.
            if module.file is not None and module.is_followed:
                self._loaded[module] = self._walk_module(module, module.file)
        return self._loaded[module]

    def _walk_module(self, module: Module, file: Path) -> list[Problem]:
        try:
            with warnings.catch_warnings(action="ignore"):
                tree = ast.parse(source := file.read_bytes(), str(file))
        except SyntaxError as error:
            message = PYTHON2_ADVICE if is_python2(error) else f"Bad syntax: {error.msg}"
            return [Problem(Place(file, error.lineno or 1), message, SyntaxError)]
        except (OSError, ValueError) as error:
            return [Problem(Place(file, 1), f"Cannot be read: {error}", OSError)]
        if b"global " in source or b"nonlocal " in source:
            declarations = (node for node in ast.walk(tree) if isinstance(node, (ast.Global, ast.Nonlocal)))
            module.reassigned.update(name for node in declarations for name in node.names)
        module.names["__name__"] = Constant(module.name)
        walker = self._walker(self, module, ChainMap(module.names))
        walker.block(tree.body)
        return merged(walker.problems)

    def call(self, function: Function, arguments: dict[str, Value]) -> tuple[Value, list[Problem]]:
        """What a call gives, and the problems that it meets."""
        node = function.node
        if self._walks[node] >= _MAX_WALKS:
            arguments = {}
        key = node, repr([(name, _identity(value)) for name, value in arguments.items() if value is not None])
        if key not in self._calls:
            self._calls[key] = None, []  # For recursion.
            self._walks[node] += 1
            names = [each.arg for each in ast.iter_child_nodes(node.args) if isinstance(each, ast.arg)]
            walker = self._walker(self, function.module, function.scope.new_child(dict.fromkeys(names) | arguments))
            result = walker.function(function)
            self._calls[key] = result, merged(walker.problems)
        return self._calls[key]

    # What may run

    def escape(self, value: Value, place: Place) -> None:
        """Note that a value has gone where we cannot see what is done with it."""
        if isinstance(value, Function) and value.node not in self._escaped:
            self._escaped.add(value.node)
            self._pending.append((value, None, place))
        elif isinstance(value, Method) and value.function.node not in self._escaped:
            self._escaped.add(value.function.node)
            self._pending.append((value.function, value.receiver, place))
        elif isinstance(value, Class):
            self._used_classes.setdefault(value, place)

    def use_name(self, name: str) -> None:
        """Note that an attribute of an unknown object is used, which may be any method of that name."""
        self._used_names.add(name)

    def _add_possible_calls(self) -> bool:
        if self.computed_imports:  # Then any of the project's functions may be called by its name.
            for value in [value for each in self.modules.values() if each.is_own for value in each.names.values()]:
                if isinstance(value, Class) or (isinstance(value, Function) and value.module.is_own):
                    self.escape(value, self.computed_imports[0])
        for used, place in list(self._used_classes.items()):
            is_called_from_outside = any(base is not None for base in used.foreign_bases())
            for name in [name for each in used.lineage() for name in each.names]:
                member = used.find(name)
                may_run = name in self._used_names or name.endswith("__") or is_called_from_outside
                if may_run and isinstance(member, Function):
                    self.escape(Method(member, Instance(used)), place)
        return bool(self._pending)


def _identity(value: Value) -> object:
    if isinstance(value, Instance):
        return "instance", id(value.of)
    if isinstance(value, (Function, Method)):
        return id(value.node if isinstance(value, Function) else value.function.node)
    return id(value) if isinstance(value, (Class, Module)) else value
