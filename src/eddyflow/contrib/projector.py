"""The configuration file of TensorBoard's embedding projector."""

from __future__ import annotations

import json
import os
from dataclasses import asdict, dataclass, field
from typing import Any

from eddyflow.formats.atomic import write_file


@dataclass(slots=True)
class SpriteMetadata:
    """The image that holds a thumbnail for each embedding, and the size of one thumbnail."""

    image_path: str = ""
    single_image_dim: list[int] = field(default_factory=list)


@dataclass(slots=True)
class EmbeddingInfo:
    """Names one tensor of embeddings for the projector, and the files that label its rows."""

    tensor_name: str = ""
    metadata_path: str = ""
    bookmarks_path: str = ""
    tensor_shape: list[int] = field(default_factory=list)
    sprite: SpriteMetadata = field(default_factory=SpriteMetadata)
    tensor_path: str = ""


class _Embeddings(list[EmbeddingInfo]):
    def add(self, **fields: Any) -> EmbeddingInfo:
        self.append(EmbeddingInfo(**fields))
        return self[-1]


@dataclass(slots=True)
class ProjectorConfig:
    """The embeddings that the projector shows, and their checkpoint. It is a dataclass, not a protobuf message."""

    model_checkpoint_path: str = ""
    embeddings: _Embeddings = field(default_factory=_Embeddings)
    model_checkpoint_dir: str = ""


def _as_text(fields: dict[str, Any]) -> str:
    """Protobuf's text format."""
    text = ""
    for name, values in fields.items():
        for value in values if isinstance(values, list) else [values]:
            if isinstance(value, dict):
                text += f"{name} {{\n{inner}}}\n" if (inner := _as_text(value)) else ""
            elif value != "":
                text += f"{name}: {json.dumps(value, ensure_ascii=False, default=int)}\n"
    return text


def visualize_embeddings(summary_writer: Any, config: ProjectorConfig) -> None:
    """Write the configuration of TensorBoard's embedding projector to a summary writer's folder."""
    folder = summary_writer.get_logdir() if hasattr(summary_writer, "get_logdir") else summary_writer
    write_file(os.path.join(folder, "projector_config.pbtxt"), _as_text(asdict(config)))
