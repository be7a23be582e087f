"""The table that `Model.summary` prints."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from eddyflow.keras.engine.nodes import as_own_layer
from eddyflow.keras.engine.tracking import unique


def count_params(weights: Iterable[Any]) -> int:
    """The number of elements in these variables, each counted once."""
    return sum(weight.shape.num_elements() for weight in unique(weights))


def _is_chain(model: Any) -> bool:
    """Whether each layer simply follows the one before, so that the table need not say what it is called on."""
    if not model._is_graph_network or hasattr(model, "pop"):
        return True
    nodes = model._nodes
    are_in_line = all(len(each) == 1 for each in model._nodes_by_depth.values())
    return are_in_line and len(nodes) == len(model._layers) and all(len(node.origins) <= 1 for node in nodes)


def _output_shape(layer: Any) -> Any:
    try:
        shape = layer.output_shape
    except AttributeError:
        return "multiple"
    return [shape] if hasattr(layer, "is_placeholder") else shape


def _sources(model: Any, layer: Any) -> list[str]:
    own = set(model._nodes)
    calls = [node for node in layer._inbound_nodes if node in own]
    return [
        f"{source.name}[{number}][{place}]" for node in calls for source, number, place, _ in node.iterate_inbound()
    ]


def print_summary(
    model: Any,
    line_length: int | None = None,
    positions: Sequence[float] | None = None,
    print_fn: Callable[[str], Any] | None = None,
) -> None:
    """Print the table. `positions` are the columns' ends, in characters or as shares of `line_length`."""
    show, is_chain = print_fn or print, _is_chain(model)
    length = line_length or (65 if is_chain else 98)
    positions = positions or ([0.45, 0.85, 1.0] if is_chain else [0.33, 0.55, 0.67, 1.0])
    ends = [int(length * end) if positions[-1] <= 1 else int(end) for end in positions]

    def show_row(*fields: Any) -> None:
        line = ""
        for field, end in zip(fields, ends):
            line = ((line and line[:-1] + " ") + str(field))[:end].ljust(end)
        show(line)

    show(f'Model: "{model.name}"')
    show("_" * length)
    show_row("Layer (type)", "Output Shape", "Param #", "Connected to")
    show("=" * length)
    for layer in model.layers:
        first, *others = [""] if is_chain else _sources(model, as_own_layer(layer)) or [""]
        show_row(f"{layer.name} ({type(layer).__name__})", _output_shape(layer), count_params(layer.weights), first)
        for other in others:
            show_row("", "", "", other)
        show(("=" if layer is model.layers[-1] else "_") * length)
    trained = count_params(getattr(model, "_collected_trainable_weights", model.trainable_weights))
    untrained = count_params(model.non_trainable_weights)
    show(f"Total params: {trained + untrained:,}")
    show(f"Trainable params: {trained:,}")
    show(f"Non-trainable params: {untrained:,}")
    show("_" * length)
