"""Choosing a file's format, and writing it so that a failure leaves the old file."""

from __future__ import annotations

import io
import os
import pickle
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from eddyflow.formats import atomic
from eddyflow.keras.engine.nodes import original_of
from eddyflow.keras.saving import checkpoints, hdf5, saved_models
from eddyflow.keras.serialization import CustomObjectScope
from eddyflow.launch.shims.keras import HOW_TO_INSTALL
from eddyflow.ops.paths import local_path

_HDF5_ENDINGS = (".h5", ".hdf5", ".keras")
_FORMATS = {"h5": "h5", "hdf5": "h5", "keras": "h5", "tf": "tf", "tensorflow": "tf"}


def _h5py() -> Any:
    try:
        import h5py
    except ImportError:
        raise ImportError(f"HDF5 files need h5py. {HOW_TO_INSTALL}") from None
    return h5py


def _is_path(place: Any) -> bool:
    return isinstance(place, (str, bytes, os.PathLike))


@contextmanager
def _reading(place: Any) -> Iterator[Any]:
    """`place` is a path, an open file or an HDF5 group."""
    if isinstance(place, _h5py().Group):
        yield place
        return
    with _h5py().File(local_path(place) if _is_path(place) else place, "r") as f:
        yield f


@contextmanager
def _writing(place: Any) -> Iterator[Any]:
    if isinstance(place, _h5py().Group):
        yield place
        place.file.flush()
    elif not _is_path(place):
        with _h5py().File(place, "w") as f:
            yield f
    else:
        path = os.path.realpath(local_path(place))
        draft = atomic.temporary_name(path)
        try:
            with _h5py().File(draft, "w") as f:
                yield f
            os.replace(draft, path)
        finally:
            atomic.discard(draft)


def ask_to_proceed_with_overwrite(filepath: str) -> bool:
    """Asks on the terminal until the answer is y or n."""
    answer = input(f"[WARNING] {filepath} already exists - overwrite? [y/n]").strip().lower()
    while answer not in ("y", "n"):
        answer = input('Enter "y" (overwrite) or "n" (cancel).').strip().lower()
    return answer == "y"


def _may_write(place: Any, overwrite: bool, ending: str = "") -> bool:
    if overwrite or not _is_path(place) or not os.path.exists(local_path(place) + ending):
        return True
    return ask_to_proceed_with_overwrite(local_path(place) + ending)


def _chosen_format(save_format: str | None, default: str) -> str:
    chosen = default if save_format is None else _FORMATS.get(save_format.lower().strip())
    if chosen is None:
        raise ValueError(f"Unknown save_format '{save_format}': choose 'tf' or 'h5'.")
    return chosen


def _has_hdf5_name(place: Any) -> bool:
    return not _is_path(place) or local_path(place).endswith(_HDF5_ENDINGS)


def save_weights(model: Any, filepath: Any, overwrite: bool, save_format: str | None) -> None:
    """See `Model.save_weights`."""
    if _chosen_format(save_format, "h5" if _has_hdf5_name(filepath) else "tf") == "h5":
        if _may_write(filepath, overwrite):
            with _writing(filepath) as f:
                hdf5.save_weights(f, model)
    elif _has_hdf5_name(filepath):
        raise ValueError(f"save_format='tf' conflicts with the HDF5 suffix of '{filepath}'. Change one of them.")
    elif _may_write(filepath, overwrite, ".index"):
        checkpoints.save(model, local_path(filepath))


def load_weights(model: Any, filepath: Any, by_name: bool, skip_mismatch: bool) -> Any:
    """See `Model.load_weights`. What is on the disk decides the format, whatever the name."""
    if skip_mismatch and not by_name:
        raise ValueError("When calling model.load_weights, skip_mismatch can only be set to True when by_name is True.")
    if filepath is None:
        raise ValueError(
            "There is no file to load: the path is None, as `latest_checkpoint` gives for an empty folder."
        )
    if _is_path(filepath):
        path = local_path(filepath)
        is_checkpoint = os.path.exists(path + ".index") or not (os.path.exists(path) or _has_hdf5_name(path))
        if os.path.isdir(path) and saved_models.is_saved_model(path):
            path, is_checkpoint = saved_models.variables_prefix(path), True
        if is_checkpoint and by_name:
            raise NotImplementedError("Weights may only be loaded by name from HDF5, and not from a checkpoint.")
        if is_checkpoint:
            return checkpoints.load(model, path)
    if not model.built and not model.weights:
        raise ValueError(
            "This subclassed model has no variables yet for the HDF5 weights to go into. Call it once before "
            "`load_weights`."
        )
    with _reading(filepath) as f:
        hdf5.load_weights(f, model, by_name, skip_mismatch)
    return None


def save_model(
    model: Any,
    filepath: Any,
    overwrite: bool = True,
    include_optimizer: bool = True,
    save_format: str | None = None,
    signatures: Any = None,
) -> None:
    """Write a whole model as HDF5. With `save_format='tf'` it writes the SavedModel of `export_saved_model`."""
    if signatures is not None:
        raise NotImplementedError(
            "`signatures` are not supported. Use tf.saved_model.simple_save on the model's tensors."
        )
    if not _may_write(filepath, overwrite):
        return
    if _chosen_format(save_format, "h5") == "tf" and not _has_hdf5_name(filepath):
        _replace_saved_model(model, local_path(filepath), include_optimizer)
        return
    if not model._is_graph_network and not hasattr(model, "pop"):
        raise NotImplementedError(
            "An HDF5 file can describe only functional and Sequential models, not a subclassed one, whose `call` "
            "is Python. Use `save_weights`."
        )
    with _writing(filepath) as f:
        hdf5.save_model(f, model, include_optimizer)


def _replace_saved_model(model: Any, path: str, include_optimizer: bool) -> None:
    draft = atomic.temporary_name(path.rstrip(os.sep))
    try:
        saved_models.export_saved_model(model, draft, serving_only=not include_optimizer)
        shutil.copytree(draft, path, dirs_exist_ok=True)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def load_model(filepath: Any, custom_objects: dict[str, Any] | None = None, compile: bool = True) -> Any:
    """The model in an HDF5 file, or in a SavedModel that `save_model` or `export_saved_model` wrote."""
    if _is_path(filepath) and os.path.isdir(local_path(filepath)):
        return saved_models.load_from_saved_model(filepath, custom_objects, compile)
    if _is_path(filepath) and not os.path.exists(local_path(filepath)):
        raise FileNotFoundError(f"SavedModel file does not exist at: {local_path(filepath)}")
    with _reading(filepath) as f:
        return hdf5.load_model(f, custom_objects, compile)


def pickled(model: Any) -> dict[str, Any]:
    """A model's state for pickle: its HDF5 file, and the classes of its layers that are not stock ones."""
    content = io.BytesIO()
    save_model(model, content)
    kinds = {type(original_of(each)) for each in model._family()}
    return {
        "hdf5": content.getvalue(),
        "classes": [kind for kind in kinds if not kind.__module__.startswith("eddyflow.")],
    }


def _copy_tree(tree: dict[str, Any], group: Any) -> None:
    """eddyflow 0.1.0 pickled a model as Keras does: the content of its HDF5 file, as nested dictionaries."""
    for key, value in tree.items():
        key = key.decode() if isinstance(key, bytes) else key
        value = pickle.loads(value) if f"_{key}_pickled" in tree else value
        if isinstance(value, dict):
            _copy_tree(value, group.create_group(key))
        elif isinstance(value, list):
            hdf5.save_attributes_to_hdf5_group(group, key, value)
        elif isinstance(value, (np.ndarray, np.generic)):
            group.create_dataset(key, data=value)
        elif not key.startswith("_"):
            group.attrs[key] = value


def unpickle_into(model: Any, state: dict[str, Any]) -> None:
    """The inverse of `pickled`."""
    content = io.BytesIO(state.get("hdf5", b""))
    if "hdf5" not in state:
        with _writing(content) as f:
            _copy_tree(state, f)
    with CustomObjectScope({kind.__name__: kind for kind in state.get("classes", ())}), _reading(content) as f:
        loaded = hdf5.load_model(f, compile="training_config" in f.attrs)
    vars(model).update(vars(loaded))
    for node in model._inbound_nodes:
        node.outbound_layer = model
    if hasattr(model, "_trainable_when_compiled"):
        model._trainable_when_compiled[0] = model, model.trainable
