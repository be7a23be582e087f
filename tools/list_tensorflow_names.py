"""Regenerate src/eddyflow/v1/tensorflow_names.txt. Run it with a Python that has the real TensorFlow 1.15.

Each line is a module's path below `tensorflow`, a colon, and the names in it.
"""

import ast
import inspect
from pathlib import Path

import tensorflow as tf
import tensorflow_core

OUTPUT = Path(__file__).parents[1] / "src/eddyflow/v1/tensorflow_names.txt"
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
PRIVATE_FOLDERS = ["python", "core", "examples/tutorials/mnist", "contrib/tensorboard"] + [
    f"contrib/{name}/python"
    for name in """crf cudnn_rnn data distributions eager factorization framework image layers learn
    legacy_seq2seq losses metrics nn opt quantize rnn seq2seq signal slim tensor_forest tpu training""".split()
]
# Programs reach for the underscored functions of these too.
OPEN_FOLDERS = ("python/ops/rnn", "python/framework/ops", "contrib/rnn/", "contrib/seq2seq/", "contrib/legacy_seq2seq/")
SKIPPED = (
    "test_",
    "_test.",
    "kernel_tests",
    "benchmark",
    "/api/",
    "/pyct/",
    "/converters/",
    "pywrap_tensorflow_internal",
    "/debug/cli/",
    "_grad.py",
    "python/estimator/canned",
)


def add_public(found, module, path):
    names = found.setdefault(path, set())
    for name in dir(module):
        if name.startswith("_") or name in NOT_API or not hasattr(module, name):
            continue
        member, child = getattr(module, name), f"{path}.{name}".lstrip(".")
        if not inspect.ismodule(member):
            names.add(name)
        elif member.__name__.startswith("tensorflow") and is_own_child(member, child):
            add_public(found, member, child)


def is_own_child(module, path):
    """tf.contrib's packages also expose the modules that they merely import."""
    parts = path.split(".")
    if parts[0] != "contrib" or len(parts) <= 2:
        return path != "contrib.quantization"  # It repeats all of the generated ops.
    return len(parts) == 3 and f"contrib.{parts[1]}." in module.__name__ and parts[1] not in ("specs", "tensor_forest")


def defined_in(file):
    for node in ast.parse(file.read_bytes()).body:
        if isinstance(node, (ast.FunctionDef, ast.ClassDef)):
            yield node.name
        elif isinstance(node, ast.Assign):
            yield from (target.id for target in node.targets if isinstance(target, ast.Name) and target.id[0] != "_")


def add_private(found, file):
    relative = file.relative_to(ROOT).as_posix()
    if any(part in relative for part in SKIPPED) and relative != "python/framework/test_util.py":
        return
    path = relative[: -len(".py")].replace("/__init__", "").replace("/", ".")
    names = found.setdefault(path, set())
    if not file.name.startswith("gen_"):
        names.update(
            name
            for name in defined_in(file)
            if name != "DESCRIPTOR" and (name[0] != "_" or relative.startswith(OPEN_FOLDERS))
        )


def main():
    found = {"python.pywrap_tensorflow": set(), "contrib.quantization": set()}
    add_public(found, tf, "")
    for folder in PRIVATE_FOLDERS:
        for file in (ROOT / folder).rglob("*.py"):
            add_private(found, file)
    OUTPUT.write_text("".join(" ".join([path + ":", *sorted(found[path])]) + "\n" for path in sorted(found)))


if __name__ == "__main__":
    main()
