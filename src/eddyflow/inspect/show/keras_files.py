"""Describing the HDF5 files of Keras. The model is not built, so no code in the file is run."""

from __future__ import annotations

import json
from collections.abc import Iterator
from typing import Any

from eddyflow.graph import shapes
from eddyflow.inspect.show.report import Report
from eddyflow.inspect.show.variables import Variable, add_tables

MAGIC = b"\x89HDF\r\n\x1a\n"


def describe_keras(path: str) -> Report:
    try:
        import h5py
    except ImportError:
        raise ValueError(f"{path} is an HDF5 file, as Keras writes. Install eddyflow[keras] to read it.") from None
    try:
        with h5py.File(path, "r") as file:
            return _describe(path, file)
    except (OSError, KeyError, TypeError, AttributeError, json.JSONDecodeError) as error:
        raise ValueError(f"{path} is an HDF5 file, but is damaged or not as Keras writes it: {error}") from None


def _describe(path: str, file: Any) -> Report:
    weights = file.get("model_weights", file)
    if not any(key.startswith("layer_names") for key in weights.attrs) and "model_config" not in file.attrs:
        raise ValueError(f"{path} is an HDF5 file that holds no Keras model and no Keras weights")
    kind = "Keras model" if "model_config" in file.attrs else "Keras weights"
    version = file.attrs.get("keras_version", "")
    version = version.decode() if isinstance(version, bytes) else version
    report = Report(f"{kind} {path}, from Keras {version}" if version else f"{kind} {path}")
    if "model_config" in file.attrs:
        _add_model(report, json.loads(file.attrs["model_config"]))
    if "training_config" in file.attrs:
        training = json.loads(file.attrs["training_config"])
        optimizer = training.get("optimizer_config") or training.get("optimizer") or {}
        report.add("Training", [["optimizer", optimizer.get("class_name", "")], ["loss", str(training.get("loss"))]])
    add_tables(report, _arrays(weights), _arrays(file["optimizer_weights"]) if "optimizer_weights" in file else [])
    return report


def _layers(model: dict[str, Any]) -> list[dict[str, Any]]:
    config = model.get("config", {})
    return config if isinstance(config, list) else config.get("layers", [])  # Old Sequential models are a list.


def _layer_rows(model: dict[str, Any], indent: str = "") -> Iterator[list[str]]:
    for layer in _layers(model):
        config = layer["config"] if isinstance(layer["config"], dict) else {}
        settings = [f"{key}={config[key]}" for key in ("units", "filters", "output_dim", "activation") if key in config]
        yield [indent + config.get("name", ""), layer["class_name"], ", ".join(settings)]
        yield from _layer_rows(layer, indent + "  ")


def _add_model(report: Report, model: dict[str, Any]) -> None:
    configs = [layer["config"] for layer in _layers(model) if isinstance(layer["config"], dict)]
    ends = model["config"] if isinstance(model.get("config"), dict) else {}
    if "input_layers" in ends:
        inputs = [layer["config"] for layer in _layers(model) if layer["class_name"] == "InputLayer"]
        outputs = _layer_names(ends["output_layers"])
    else:
        inputs, outputs = configs[:1], [config.get("name", "") for config in configs[-1:]]
    report.add("Inputs", [[each.get("name", ""), str(each.get("dtype") or ""), _input_shape(each)] for each in inputs])
    report.add("Outputs", [[name] for name in outputs])
    report.add(f"Layers of the {model['class_name']}", _layer_rows(model))


def _layer_names(ends: Any) -> list[str]:
    """The layers in a structure of [layer, node, tensor] entries."""
    if isinstance(ends, dict):
        ends = list(ends.values())
    if ends and isinstance(ends[0], str):
        return ends[:1]
    return [name for each in ends for name in _layer_names(each)]


def _input_shape(config: dict[str, Any]) -> str:
    sizes = config.get("batch_input_shape") or config.get("batch_shape")
    return shapes.show(tuple(sizes) if sizes else None)


def _arrays(group: Any) -> list[Variable]:
    found = []

    def visit(name: str, member: Any) -> None:
        if hasattr(member, "dtype"):
            layer, _, rest = name.partition("/")  # A layer's weights repeat its name.
            found.append(Variable(rest if rest.startswith(layer) else name, member.dtype.name, member.shape))

    group.visititems(visit)
    return found
