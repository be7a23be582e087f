"""`tf.contrib.predictor`: a SavedModel as a function from arrays to arrays."""

from __future__ import annotations

from typing import Any

import eddyflow.v1 as tf


class SavedModelPredictor:
    """A SavedModel's signature as a function from a dict of arrays to a dict of arrays."""

    def __init__(
        self,
        export_dir: Any,
        signature_def_key: str | None = None,
        signature_def: Any = None,
        input_names: Any = None,
        output_names: Any = None,
        tags: str | None = None,
        graph: Any = None,
        config: Any = None,
    ) -> None:
        if (input_names is None) != (output_names is None) or sum(
            map(bool, (signature_def_key, signature_def, input_names))
        ) > 1:
            raise ValueError("Give at most one of signature_def_key, signature_def, and input_names with output_names.")
        self.graph = graph or tf.Graph()
        self.session = tf.Session(graph=self.graph, config=config)
        with self.graph.as_default():
            signatures = tf.saved_model.load(self.session, (tags or "serve").split(","), export_dir).signature_def
        if input_names is None:
            key = signature_def_key or "serving_default"
            if signature_def is None and key not in signatures:
                raise ValueError(f"The model has no signature '{key}', only {sorted(signatures)}")
            chosen = signature_def or signatures[key]
            input_names, output_names = (
                {label: info.name for label, info in part.items()} for part in (chosen.inputs, chosen.outputs)
            )
        self.feed_tensors, self.fetch_tensors = (
            {label: self.graph.get_tensor_by_name(name) for label, name in names.items()}
            for names in (input_names, output_names)
        )

    def __call__(self, input_dict: dict[str, Any]) -> dict[str, Any]:
        if unknown := input_dict.keys() - self.feed_tensors.keys():
            raise ValueError(f"The model has no inputs {sorted(unknown)}, only {sorted(self.feed_tensors)}")
        return self.session.run(
            self.fetch_tensors, {self.feed_tensors[key]: value for key, value in input_dict.items()}
        )
