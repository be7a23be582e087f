"""`tf.keras.estimator`."""

from __future__ import annotations

from typing import Any

import eddyflow.v1 as tf


def model_to_estimator(
    keras_model: Any = None,
    keras_model_path: str | None = None,
    custom_objects: dict[str, Any] | None = None,
    model_dir: str | None = None,
    config: Any = None,
    checkpoint_format: str = "saver",
) -> Any:
    """An Estimator that starts from a compiled model's weights. Its checkpoints are a Saver's, by name."""
    if checkpoint_format == "checkpoint":
        raise NotImplementedError("checkpoint_format='checkpoint' is not supported. Use the default, 'saver'.")
    convert = tf.python.estimator.keras.model_to_estimator
    return convert(keras_model, keras_model_path, custom_objects, model_dir, config, checkpoint_format)
