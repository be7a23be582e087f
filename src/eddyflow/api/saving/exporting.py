"""The steps of exporting a model as a SavedModel, which Estimator takes from `saved_model.model_utils`."""

from __future__ import annotations

import os
import time
from collections.abc import Mapping
from typing import Any

from eddyflow.api.platform import logs
from eddyflow.api.saving import saved_models, signatures
from eddyflow.api.saving.export_outputs import EvalOutput, ExportOutput, Outputs, PredictOutput, TrainOutput
from eddyflow.api.saving.signatures import DEFAULT_SERVING_SIGNATURE_DEF_KEY
from eddyflow.graph import Tensor

SINGLE_FEATURE_DEFAULT_NAME, SINGLE_LABEL_DEFAULT_NAME, SINGLE_RECEIVER_DEFAULT_NAME = "feature", "label", "input"

Receivers = Tensor | Mapping[str, Tensor]


class ModeKeys:
    """What an Estimator calls its model function for."""

    TRAIN, EVAL, PREDICT = "train", "eval", "infer"


class KerasModeKeys:
    """Keras's words for the same three modes."""

    TRAIN, TEST, PREDICT = "train", "test", "predict"


def is_train(mode: str) -> bool:
    """Whether `mode` is training, in Estimator's words or Keras's."""
    return mode == ModeKeys.TRAIN


def is_eval(mode: str) -> bool:
    """Whether `mode` is evaluation, in Estimator's words or Keras's."""
    return mode in (ModeKeys.EVAL, KerasModeKeys.TEST)


def is_predict(mode: str) -> bool:
    """Whether `mode` is prediction, in Estimator's words or Keras's."""
    return mode in (ModeKeys.PREDICT, KerasModeKeys.PREDICT)


def _by_mode(train: Any, evaluate: Any, predict: Any) -> dict[str, Any]:
    return {
        ModeKeys.TRAIN: train,
        ModeKeys.EVAL: evaluate,
        KerasModeKeys.TEST: evaluate,
        ModeKeys.PREDICT: predict,
        KerasModeKeys.PREDICT: predict,
    }


EXPORT_TAG_MAP = _by_mode([saved_models.TRAINING], [saved_models.EVAL], [saved_models.SERVING])
SIGNATURE_KEY_MAP = _by_mode(
    signatures.DEFAULT_TRAIN_SIGNATURE_DEF_KEY,
    signatures.DEFAULT_EVAL_SIGNATURE_DEF_KEY,
    DEFAULT_SERVING_SIGNATURE_DEF_KEY,
)


def get_export_outputs(export_outputs: dict[str, ExportOutput] | None, predictions: Any) -> dict[str, ExportOutput]:
    """The outputs to serve: those given, of which a lone one is also the default, or else the predictions."""
    if export_outputs is None:
        return {DEFAULT_SERVING_SIGNATURE_DEF_KEY: PredictOutput(predictions)}
    if not isinstance(export_outputs, dict) or not all(isinstance(v, ExportOutput) for v in export_outputs.values()):
        raise TypeError(f"export_outputs must be a dict of ExportOutput objects, not {export_outputs!r}")
    if len(export_outputs) == 1:
        export_outputs.setdefault(DEFAULT_SERVING_SIGNATURE_DEF_KEY, *export_outputs.values())
    if export_outputs and DEFAULT_SERVING_SIGNATURE_DEF_KEY not in export_outputs:
        raise ValueError(
            f"Of several export_outputs, one must have the key '{DEFAULT_SERVING_SIGNATURE_DEF_KEY}': "
            f"{sorted(export_outputs)}"
        )
    return export_outputs


def export_outputs_for_mode(
    mode: str,
    serving_export_outputs: dict[str, ExportOutput] | None = None,
    predictions: Outputs | None = None,
    loss: Outputs | None = None,
    metrics: Any = None,
) -> dict[str, ExportOutput]:
    """The outputs to export for one mode, by the keys of their signatures."""
    if mode not in SIGNATURE_KEY_MAP:
        raise ValueError(f"Cannot export the mode {mode!r}, only {sorted(SIGNATURE_KEY_MAP)}")
    if is_predict(mode):
        return get_export_outputs(serving_export_outputs, predictions)
    kind = TrainOutput if is_train(mode) else EvalOutput
    return {SIGNATURE_KEY_MAP[mode]: kind(loss, predictions, metrics)}


def build_all_signature_defs(
    receiver_tensors: Receivers,
    export_outputs: dict[str, ExportOutput],
    receiver_tensors_alternatives: Mapping[str, Receivers] | None = None,
    serving_only: bool = True,
) -> dict[str, Any]:
    """A signature for each pair of inputs and output that fit together. The others are logged and left out."""
    if not isinstance(export_outputs, dict):
        raise ValueError(f"export_outputs must be a dict, not {export_outputs!r}")
    alternatives = (receiver_tensors_alternatives or {}).items()
    found = {}
    for prefix, receivers in [("", receiver_tensors), *((f"{name or None}:", each) for name, each in alternatives)]:
        inputs = receivers if isinstance(receivers, Mapping) else {SINGLE_RECEIVER_DEFAULT_NAME: receivers}
        for key, output in export_outputs.items():
            try:
                found[f"{prefix}{key or None}"] = output.as_signature_def(inputs)
            except ValueError as error:
                logs.info("The signature '%s%s' cannot be served, and is left out: %s", prefix, key, error)
    if serving_only:
        found = {key: signature for key, signature in found.items() if signatures.is_valid_signature(signature)}
        if DEFAULT_SERVING_SIGNATURE_DEF_KEY not in found:
            logs.warning("The export has no default signature, only %s", sorted(found))
    return found


def get_timestamped_export_dir(export_dir_base: str | bytes | os.PathLike[str]) -> bytes:
    """A path that is not in use, named by the time in seconds: later exports sort after earlier ones."""
    while os.path.exists(path := os.path.join(os.fsencode(export_dir_base), b"%d" % time.time())):
        time.sleep(1 - time.time() % 1)
    return path


def get_temp_export_dir(timestamped_export_dir: str | bytes) -> bytes:
    """Where to build an export, under a name that a server watching for new ones passes over."""
    folder, name = os.path.split(os.fsencode(timestamped_export_dir))
    return os.path.join(folder, b"temp-" + name)
