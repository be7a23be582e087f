"""`eddyflow export`."""

import re
import warnings
from importlib.util import find_spec

import click

from eddyflow.exporting import session as exporting
from eddyflow.exporting.comparing import largest_differences
from eddyflow.exporting.models import Model, likely_outputs, open_model
from eddyflow.graph import Tensor, errors, shapes

_ENTRY = re.compile(r"\s*(?:(?P<name>[^=,\[]+)=)?(?P<tensor>[^=,\[\s]+)(?:\[(?P<shape>[^\]]*)\])?\s*(?:,|$)")
_OPEN_SIZES = ("?", "None", "-1")


@click.command()
@click.option("--inputs", metavar="[NAME=]TENSOR[SHAPE],...", help="The inputs, such as 'x:0' or 'image=x:0[?,28,28]'.")
@click.option("--outputs", metavar="[NAME=]TENSOR,...", help="The outputs.")
@click.option("--signature", help="The signature of a SavedModel. The default is its only one, or serving_default.")
@click.argument("path", metavar="MODEL")
@click.argument("out")
def export(path: str, out: str, inputs: str | None, outputs: str | None, signature: str | None) -> None:
    """Write a frozen graph, a checkpoint with its .meta, a SavedModel or a Keras file as OUT.onnx or OUT.mlir.

    Inputs and outputs that are not given come from the signature, or else from the graph.
    """
    try:
        with warnings.catch_warnings(record=True) as notes:
            model = open_model(path, signature)
            given, wanted = _ends(model, inputs, outputs)
            exporting.export(model.session, given, wanted, out)
    except (errors.OpError, ImportError, KeyError, NotImplementedError, OSError, TypeError, ValueError) as error:
        raise click.ClickException(_printable(error.args[0] if isinstance(error, KeyError) else str(error))) from None
    for note in notes:
        click.echo(_printable(f"Warning: {note.message}"), err=True)
    click.echo(f"Wrote {out}")
    for role, tensors in (("input ", given), ("output", wanted)):
        for name, tensor in tensors.items():
            click.echo(_printable(f"  {role}  {name}  {tensor.dtype.base_dtype.name} {shapes.show(tensor.dims)}"))
    if out.endswith(".onnx"):
        click.echo(_printable(_comparison(model, given, wanted, out)))


def _printable(text: str) -> str:
    """Names come from the file, and must not be able to drive the terminal."""
    return "".join(char if char.isprintable() or char == "\n" else "?" for char in text)


def _parsed(model: Model, text: str) -> dict[str, Tensor]:
    """A tensor goes by its name in the graph, or by its name in the signature."""
    found, known, at = {}, {**model.inputs, **model.outputs}, 0
    while at < len(text):
        entry = _ENTRY.match(text, at)
        if entry is None:
            raise ValueError(f"Cannot read '{text[at:]}' as [NAME=]TENSOR[SHAPE]")
        given, at = entry["tensor"], entry.end()
        if given in known:
            tensor = known[given]
        else:
            tensor = model.session.graph.get_tensor_by_name(given if ":" in given else f"{given}:0")
        if entry["shape"] is not None:
            sizes = entry["shape"].replace(",", " ").split()
            tensor.set_shape([None if size in _OPEN_SIZES else int(size) for size in sizes])
        found[entry["name"] or given] = tensor
    return found


def _ends(model: Model, inputs: str | None, outputs: str | None) -> tuple[dict[str, Tensor], dict[str, Tensor]]:
    wanted = model.outputs if outputs is None else _parsed(model, outputs)
    wanted = wanted or {tensor.name: tensor for tensor in likely_outputs(model)}
    if not wanted:
        raise ValueError("Nothing in the graph looks like an output. Name one with --outputs.")
    if inputs is not None:
        given = _parsed(model, inputs)
    else:
        named = list(model.inputs.values())
        others = exporting.needed_placeholders(list(wanted.values()), named)
        given = {**model.inputs, **{tensor.name: tensor for tensor in others}}
    # A signature may use one name on both sides.
    return given, {f"{name}_output" if name in given else name: tensor for name, tensor in wanted.items()}


def _comparison(model: Model, inputs: dict[str, Tensor], outputs: dict[str, Tensor], path: str) -> str:
    if find_spec("onnxruntime") is None:
        return "Install onnxruntime to have the result compared with eddyflow's."
    try:
        differences = largest_differences(model.session, inputs, outputs, path)
    except errors.OpError as error:
        return f"Not compared on ONNX Runtime, as the graph does not take made-up inputs: {error.message}"
    except RuntimeError as error:
        raise click.ClickException(_printable(str(error))) from None
    worst = max(differences, key=lambda name: differences[name])
    return f"Largest difference from eddyflow on ONNX Runtime, with sample inputs: {differences[worst]:.2g} ({worst})"
