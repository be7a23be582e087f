"""`tf.keras.utils`. What is not here is Keras's, which is the same."""

from __future__ import annotations

import os
from typing import Any

from eddyflow.keras.borrowing import borrowed
from eddyflow.keras.engine.inputs import get_source_inputs
from eddyflow.keras.engine.summary import print_summary
from eddyflow.keras.progress import Progbar
from eddyflow.keras.serialization import (
    CustomObjectScope,
    custom_object_scope,
    deserialize_keras_object,
    get_custom_objects,
    serialize_keras_object,
)
from eddyflow.ops.paths import local_path


def __getattr__(name: str) -> Any:
    return borrowed("utils.data_utils" if name == "SequenceEnqueuer" else "utils", name)


def multi_gpu_model(model: Any, gpus: Any, cpu_merge: bool = True, cpu_relocation: bool = False) -> Any:
    """Raises the ValueError that TensorFlow does on a machine without GPUs, which programs catch."""
    del model, cpu_merge, cpu_relocation  # Nothing is built.
    raise ValueError(f"`multi_gpu_model` cannot use gpus={gpus}: the only device it sees is '/cpu:0'.")


def terminate_keras_multiprocessing_pools(grace_period: float = 0.1, use_sigkill: bool = False) -> list[str]:
    """The errors in ending the loops' worker processes. There are none, since the loops start no process."""
    del grace_period, use_sigkill
    return []


def model_to_dot(
    model: Any,
    show_shapes: bool = False,
    show_layer_names: bool = True,
    rankdir: str = "TB",
    expand_nested: bool = False,
    dpi: int = 96,
    subgraph: bool = False,
) -> Any:
    """A pydot graph of the model's layers. With `expand_nested`, each model inside it is also drawn, in a frame."""
    import pydot

    dot = (
        pydot.Cluster(model.name, label=model.name, style="dashed") if subgraph else pydot.Dot(rankdir=rankdir, dpi=dpi)
    )
    layers = model._layers or model.layers
    for layer in layers:
        label = f"{layer.name}: {type(layer).__name__}" if show_layer_names else type(layer).__name__
        if show_shapes:
            label += "".join(f"\n{side}: {getattr(layer, f'{side}_shape', 'multiple')}" for side in ("input", "output"))
        dot.add_node(pydot.Node(str(id(layer)), label=label, shape="box"))
        if expand_nested and hasattr(layer, "layers"):
            dot.add_subgraph(model_to_dot(layer, show_shapes, show_layer_names, expand_nested=True, subgraph=True))
    if model._is_graph_network:
        edges = [(parent.outbound_layer, node.outbound_layer) for node in model._nodes for parent in node.parents]
    else:
        edges = list(zip(layers, layers[1:])) if hasattr(model, "pop") else []
    for source, target in dict.fromkeys(edges):
        dot.add_edge(pydot.Edge(str(id(source)), str(id(target))))
    return dot


def plot_model(
    model: Any,
    to_file: Any = "model.png",
    show_shapes: bool = False,
    show_layer_names: bool = True,
    rankdir: str = "TB",
    expand_nested: bool = False,
    dpi: int = 96,
) -> None:
    """Draw `model_to_dot` into a file, in the format that its ending names. It needs pydot and Graphviz."""
    path = local_path(to_file)
    dot = model_to_dot(model, show_shapes, show_layer_names, rankdir, expand_nested, dpi)
    dot.write(path, format=os.path.splitext(path)[1][1:] or "png")
