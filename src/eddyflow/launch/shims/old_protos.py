"""Importing `*_pb2.py` files from protoc before 3.19, which build their descriptors in a way that protobuf now refuses.

Such a file starts with its imports and the whole schema in serialized form. That is all that today's protobuf needs.
"""

from __future__ import annotations

import ast
import sys
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType
from typing import Any


def _is_file_descriptor(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.Assign) and ast.unparse(statement.targets[0]) == "DESCRIPTOR"


class _Loader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        from google.protobuf import descriptor_pool
        from google.protobuf.internal import builder

        statements = ast.parse(self.get_data(self.path), self.path).body
        end = next(i for i, statement in enumerate(statements) if _is_file_descriptor(statement))
        names = vars(module)
        exec(compile(ast.Module(statements[:end], []), self.path, "exec"), names)
        schema = next(
            node.value
            for node in ast.walk(statements[end])
            if isinstance(node, ast.keyword) and node.arg == "serialized_pb"
        )
        serialized = eval(compile(ast.Expression(schema), self.path, "eval"), names)
        descriptor = names["DESCRIPTOR"] = descriptor_pool.Default().AddSerializedFile(serialized)
        builder.BuildMessageAndEnumDescriptors(descriptor, names)
        builder.BuildTopDescriptorsAndMessages(descriptor, module.__name__, names)


class _Finder:
    def find_spec(self, fullname: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        del target  # The full name decides.
        spec = PathFinder.find_spec(fullname, path) if fullname.endswith("_pb2") else None
        if spec is None or not isinstance(spec.loader, SourceFileLoader):
            return None
        if b"\nDESCRIPTOR = _descriptor.FileDescriptor(" not in spec.loader.get_data(spec.loader.path):
            return None
        spec.loader = _Loader(fullname, spec.loader.path)
        return spec


def allow() -> None:
    sys.meta_path.insert(sys.meta_path.index(PathFinder), _Finder())
