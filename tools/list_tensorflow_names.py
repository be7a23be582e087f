"""Regenerate the two lists of TensorFlow's names in src/eddyflow/v1. Run it with a Python that has TensorFlow 1.15.

Each line is a module's path below `tensorflow`, a colon, and its entries.

- tensorflow_names.txt: the names that the module defines.
- tensorflow_spellings.txt: for a private module or one of compat.v2, the names that are another spelling of something.
  `name=path` is the object at `tf.<path>`, `name=path.` the object of the same name in the module `tf.<path>`,
  and `*path` every name of a module of generated ops.
"""

import ast
import enum
import inspect
from collections import defaultdict
from importlib import import_module
from pathlib import Path

import tensorflow as tf
import tensorflow_core

OUTPUT = Path(__file__).parents[1] / "src/eddyflow/v1"
ROOT = Path(tensorflow_core.__file__).parent
NOT_API = {
    "absolute_import",
    "division",
    "print_function",
    "python",
    "core",
    "compiler",
    "tools",
    "examples",
    "pywrap_tensorflow",
    "v1",
    "v2",
    "tf_decorator",
}
PRIVATE_FOLDERS = ["python", "core", "examples/tutorials/mnist", "tools/graph_transforms", "contrib/tensorboard"] + [
    f"contrib/{name}/python"
    for name in """crf cudnn_rnn data distributions eager estimator factorization framework image layers learn
    legacy_seq2seq losses memory_stats metrics nn opt quantize rnn seq2seq signal slim tensor_forest tpu
    training""".split()
]
SKIPPED = (
    "test_",
    "_test.",
    "kernel_tests",
    "benchmark",
    "/api/",
    "pywrap_tensorflow_internal",
    "/debug/cli/",
    "/examples/",
    "python/estimator/canned",
)


def join(path, name):
    return f"{path}.{name}".lstrip(".")


def is_own_child(module, path):
    """tf.contrib's packages also expose the modules that they merely import."""
    parts = path.split(".")
    if parts[0] != "contrib" or len(parts) <= 2:
        return path != "contrib.quantization"  # It repeats all of the generated ops.
    return len(parts) == 3 and f"contrib.{parts[1]}." in module.__name__ and parts[1] not in ("specs", "tensor_forest")


def public_members(module, path):
    """(namespace, name, object) for everything below a public module. A namespace also gives one entry of Nones."""
    yield path, None, None
    for name in dir(module):
        if name.startswith("_") or name in NOT_API or not hasattr(module, name):
            continue
        member = getattr(module, name)
        if not inspect.ismodule(member):
            yield path, name, member
        elif member.__name__.startswith("tensorflow") and is_own_child(member, join(path, name)):
            yield from public_members(member, join(path, name))


def defined_in(file):
    """Without underscored constants, which no other module reads."""
    for node in ast.parse(file.read_bytes()).body:
        if isinstance(node, (ast.FunctionDef, ast.ClassDef)):
            yield node.name
        elif isinstance(node, ast.Assign):
            yield from (target.id for target in node.targets if isinstance(target, ast.Name) and target.id[0] != "_")


def is_registered_only(file, name):
    return name[0] == "_" and file.name.endswith("_grad.py")


def private_modules():
    """(path, the names that it defines, the module or None) for each private module."""
    for file in sorted(file for folder in PRIVATE_FOLDERS for file in (ROOT / folder).rglob("*.py")):
        relative = file.relative_to(ROOT).as_posix()
        if any(part in relative for part in SKIPPED) and relative != "python/framework/test_util.py":
            continue
        path = relative[: -len(".py")].replace("/__init__", "").replace("/", ".")
        if file.name.startswith("gen_"):
            yield path, set(), None
            continue
        names = {name for name in defined_in(file) if name != "DESCRIPTOR" and not is_registered_only(file, name)}
        try:
            module = None if path.endswith("_pb2") else import_module(f"tensorflow.{path}")
        except Exception:  # It needs a package that is not installed, or defines a flag twice.
            module = None
        yield path, names, module


def has_identity(member):
    """Whether two names for this object mean the same, which is not so of numbers and strings."""
    return callable(member) or isinstance(member, (tf.DType, enum.Enum))


def best_home(homes, module, name, member):
    """The public path that suits `module`'s `name` best. compat.v2 and contrib come last."""
    fitting = [home for home in homes.get(id(member), ()) if has_identity(member) or home[1] == name]

    def remoteness(home):
        path, known_as = home
        is_elsewhere = path.partition(".")[0] not in module.split(".")
        return path.startswith("compat.v2"), path.startswith("contrib"), is_elsewhere, known_as != name, len(path), home

    return min(fitting, key=remoteness, default=None)


def spelling(name, home):
    path, known_as = home
    return f"{name}={path}." if known_as == name else f"{name}={join(path, known_as)}"


def write(file_name, entries):
    lines = (" ".join([path + ":", *sorted(entries[path])]) + "\n" for path in sorted(entries))
    (OUTPUT / file_name).write_text("".join(lines))


def main():
    names, spellings = defaultdict(set), defaultdict(set)
    names.update({"python.pywrap_tensorflow": set(), "contrib.quantization": set(), "tools": set()})
    public_homes, private_homes = defaultdict(list), defaultdict(list)
    public = [*public_members(tf, ""), *public_members(tf.compat.v2, "compat.v2")]
    for path, name, member in public:
        names[path].update([name] if name else [])
        if name and not path.endswith("raw_ops"):
            public_homes[id(member)].append((path, name))
    for path, name, member in public:
        home = best_home(public_homes, path, name, member) if name and path.startswith("compat.v2") else None
        if home and home != (path, name):
            spellings[path].add(spelling(name, home))

    private = list(private_modules())
    for path, defined, module in private:
        names[path].update(defined)
        for name in defined if module else ():
            private_homes[id(getattr(module, name, None))].append((path, name))
    for path, defined, module in private:
        for name in dir(module) if module else ():
            member = getattr(module, name, None)
            if member is None or name.startswith("__") or inspect.ismodule(member) or name.endswith("_export"):
                continue
            origin = getattr(member, "__module__", None) or ""
            home = best_home(public_homes, path, name, member)
            if home is None and name not in defined:
                home = best_home(private_homes, path, name, member)
            if home and home != (path, name):
                spellings[path].add(spelling(name, home))
            elif isinstance(origin, str) and ".gen_" in origin:
                spellings[path].add("*" + origin.partition(".")[2])
    write("tensorflow_names.txt", names)
    write("tensorflow_spellings.txt", spellings)


if __name__ == "__main__":
    main()
