"""Reading the configurations of tf.keras 2.3 and later.

They have settings that 1.15 lacks. One that is at the value that 1.15 implies is dropped, and any other is refused.
"""

from __future__ import annotations

from typing import Any

from eddyflow.keras.serialization import Config, get_custom_objects

# Each setting, with the values at which it changes nothing.
_NEUTRAL: dict[str, tuple[Any, ...]] = {
    "groups": (1,),
    "keepdims": (False,),
    "synchronized": (False,),
    "sparse": (False,),
    "optional": (False,),
    "dropout": (0,),
    "score_mode": ("dot",),
    "axis": (-1,),
    "ignore_class": (None,),
    "multi_label": (False,),
    "label_weights": (None,),
    "num_labels": (None,),
    "from_logits": (False,),
    "weight_decay": (None, 0),
    "global_clipnorm": (None,),
    "use_ema": (False,),
}
# Settings that mean nothing by themselves, or in a layer that ignores them.
_UNUSED = {"ema_momentum", "ema_overwrite_frequency", "jit_compile", "is_legacy_optimizer", "fn"}
_KNOWN_TO = {
    "sparse": ("InputLayer",),
    "dropout": ("RNN", "LSTM", "GRU"),
    "axis": ("Normalization", "Concatenate", "Softmax", "Cosine"),
    "from_logits": ("Crossentropy",),
}


def _without_neutral(entry: Config) -> Config:
    name, kept = entry["class_name"], {}
    for key, value in entry["config"].items():
        is_ours = key not in _NEUTRAL or any(part in name for part in _KNOWN_TO.get(key, ()))
        if is_ours and key not in _UNUSED:
            kept[key] = value
        elif not is_ours and value not in _NEUTRAL[key]:
            raise ValueError(f"The file's {name} has {key}={value!r}, which tf.keras 1.15 lacks.")
    return {**entry, "config": kept}


def _plain(value: Any) -> Any:
    """Without the wrappers in which newer files keep tuples, shapes and types."""
    if isinstance(value, list):
        return [_plain(item) for item in value]
    if not isinstance(value, dict):
        return value
    kind = value.get("class_name")
    if kind in ("__tuple__", "TensorShape") and "items" in value:
        return tuple(_plain(value["items"] or ()))
    if kind == "Policy":  # Mixed precision keeps its weights in float32.
        return "float32" if value["config"]["name"].startswith("mixed_") else value["config"]["name"]
    plain = {key: _plain(item) for key, item in value.items()}
    return value if all(plain[key] is value[key] for key in value) else plain


def upgraded_layer(entry: Config, stock_classes: Any) -> Config:
    """A layer's class name and configuration, as 1.15 would have written them."""
    if not isinstance(entry, dict) or not isinstance(entry.get("config"), dict):
        return entry
    name = entry.get("class_name", "")
    if name in get_custom_objects() or stock_classes.get(name) is None:
        own = {key: _plain(value) if key == "dtype" else value for key, value in entry["config"].items()}
        return {**entry, "config": own}
    config = entry["config"] if name == "Lambda" else _plain(entry["config"])
    if name == "Conv3DTranspose" and tuple(config.get("dilation_rate", (1, 1, 1))) == (1, 1, 1):
        config = {key: value for key, value in config.items() if key != "dilation_rate"}
    if name in ("Model", "Network", "Functional", "Sequential", "Lambda", "TFOpLambda", "SlicingOpLambda"):
        return {**entry, "config": config}
    return _without_neutral({**entry, "config": config})


def _upgraded_objects(saved: Any) -> Any:
    if isinstance(saved, list):
        return [_upgraded_objects(item) for item in saved]
    if not isinstance(saved, dict):
        return saved
    if not isinstance(saved.get("config"), dict):
        return {key: _upgraded_objects(item) for key, item in saved.items()}
    if saved["class_name"] == "MeanMetricWrapper" or saved["class_name"] in get_custom_objects():
        return saved
    return _without_neutral(saved)


def upgraded_training(config: Config) -> Config:
    """The arguments of `compile`, as 1.15 would have written them."""
    return {key: _upgraded_objects(value) for key, value in _plain(config).items()}


def optimizer_weights_in_order(optimizer: Any, names: list[str], values: list[Any]) -> list[Any]:
    """Since 2.11, the slots are named `<slot>/<variable>` and are listed variable by variable, not slot by slot."""
    count = len(getattr(optimizer, "get_slot_names", list)())
    if count < 2 or not names or not names[0].endswith("iteration:0") or (len(values) - 1) % count:
        return values
    return [values[0], *(value for slot in range(count) for value in values[1 + slot :: count])]
