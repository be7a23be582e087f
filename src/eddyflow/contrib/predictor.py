"""`tf.contrib.predictor`: a SavedModel or an Estimator as a function from arrays to arrays."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import eddyflow.v1 as tf


class Predictor:
    """Maps a dict of input arrays to a dict of output arrays, in a session of its own."""

    graph: Any
    session: Any

    def _serve(self, input_names: dict[str, str], output_names: dict[str, str]) -> None:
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


def _tensor_names(signature: Any) -> list[dict[str, str]]:
    return [{label: info.name for label, info in part.items()} for part in (signature.inputs, signature.outputs)]


class EstimatorPredictor(Predictor):
    """Serves an Estimator's latest checkpoint, without exporting it."""

    def __init__(
        self,
        estimator: Any,
        serving_input_receiver_fn: Callable[[], Any],
        output_key: str | None = None,
        graph: Any = None,
        config: Any = None,
    ) -> None:
        self.graph, key = graph or tf.Graph(), output_key or "serving_default"
        with self.graph.as_default():
            receiver = serving_input_receiver_fn()
            spec = estimator.model_fn(receiver.features, None, tf.estimator.ModeKeys.PREDICT, estimator.config)
            if key not in spec.export_outputs:
                raise KeyError(f"The model has no output '{key}', only {sorted(spec.export_outputs)}")
            self._serve(*_tensor_names(spec.export_outputs[key].as_signature_def(receiver.receiver_tensors)))
            creator = tf.train.ChiefSessionCreator(config=config, checkpoint_dir=estimator.model_dir)
            self.session = tf.train.MonitoredSession(creator)


class SavedModelPredictor(Predictor):
    """Serves one signature of a SavedModel."""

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
            input_names, output_names = _tensor_names(signature_def or signatures[key])
        self._serve(input_names, output_names)
