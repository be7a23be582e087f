"""The text file, usually named `checkpoint`, that lists a folder's checkpoints."""

from __future__ import annotations

import logging
import ntpath
import os
from collections.abc import Sequence
from typing import Any

from eddyflow.formats import checkpoints, messages, protos
from eddyflow.graph import errors
from eddyflow.ops.paths import local_path

_log = logging.getLogger("tensorflow")


def state_path(folder: Any, latest_filename: str | None = None) -> str:
    return os.path.join(local_path(folder), latest_filename or "checkpoint")


def generate_checkpoint_state_proto(
    save_dir: str,
    model_checkpoint_path: str,
    all_model_checkpoint_paths: Sequence[str] | None = None,
    all_model_checkpoint_timestamps: Sequence[float] | None = None,
    last_preserved_timestamp: float | None = None,
) -> Any:
    """A CheckpointState that names the latest checkpoint and the others that are kept."""
    paths = list(all_model_checkpoint_paths or [])
    if paths[-1:] != [model_checkpoint_path]:
        paths.append(model_checkpoint_path)
    if all_model_checkpoint_timestamps and len(all_model_checkpoint_timestamps) != len(paths):
        raise ValueError(f"There must be one timestamp for each of the checkpoints {paths}")
    if not os.path.isabs(save_dir):
        paths = [path if os.path.isabs(path) else os.path.relpath(path, save_dir or ".") for path in paths]
    return protos.CheckpointState(
        model_checkpoint_path=paths[-1],
        all_model_checkpoint_paths=paths,
        all_model_checkpoint_timestamps=all_model_checkpoint_timestamps,
        last_preserved_timestamp=last_preserved_timestamp,
    )


def update_checkpoint_state(
    save_dir: str,
    model_checkpoint_path: str,
    all_model_checkpoint_paths: Sequence[str] | None = None,
    latest_filename: str | None = None,
    all_model_checkpoint_timestamps: Sequence[float] | None = None,
    last_preserved_timestamp: float | None = None,
    save_relative_paths: bool = False,
) -> None:
    """Write the state file that names a folder's latest checkpoint and the others that are kept."""
    save_dir, model_checkpoint_path = local_path(save_dir), local_path(model_checkpoint_path)
    all_model_checkpoint_paths = [local_path(each) for each in all_model_checkpoint_paths or ()]
    path = state_path(save_dir, latest_filename)
    # A checkpoint of version 2 has only files whose names are longer than its path.
    if path == model_checkpoint_path and not os.path.exists(f"{path}.index"):
        raise RuntimeError(f"The save path '{path}' is that of the file which lists the checkpoints. Choose another.")
    state = generate_checkpoint_state_proto(
        save_dir,
        model_checkpoint_path,
        all_model_checkpoint_paths,
        all_model_checkpoint_timestamps,
        last_preserved_timestamp,
    )
    if save_relative_paths:
        _rewrite(state, lambda each: os.path.relpath(each, save_dir or ".") if os.path.isabs(each) else each)
    messages.write_message(path, state, as_text=True)


def _rewrite(state: Any, change: Any) -> None:
    state.model_checkpoint_path = change(state.model_checkpoint_path)
    state.all_model_checkpoint_paths[:] = [change(path) for path in state.all_model_checkpoint_paths]


def get_checkpoint_state(checkpoint_dir: Any, latest_filename: str | None = None) -> Any:
    """The folder's CheckpointState with usable paths, or None if it has no readable one."""
    path, folder = state_path(checkpoint_dir, latest_filename), local_path(checkpoint_dir)
    if not os.path.exists(path):
        return None
    try:
        state = messages.read_message(path, protos.CheckpointState)
    except (OSError, ValueError) as error:
        _log.warning("Ignoring the list of checkpoints in %s: %s", path, error)
        return None
    if not state.model_checkpoint_path:
        raise ValueError(f"{path} names no checkpoint")
    _rewrite(state, lambda listed: _located(folder, listed))
    return state


def _located(folder: str, listed: str) -> str:
    """A listed checkpoint. If the folder was moved, even from another system, it is the one of that name in it."""
    moved = os.path.join(folder, ntpath.basename(listed))
    try:
        path = os.path.join(folder, local_path(listed))
    except errors.UnimplementedError:  # It was downloaded from a bucket.
        return moved
    return moved if not checkpoints.exists(path) and checkpoints.exists(moved) else path


def latest_checkpoint(checkpoint_dir: Any, latest_filename: str | None = None) -> str | None:
    """The path prefix of the newest checkpoint that a folder's state file names, or None."""
    state = get_checkpoint_state(checkpoint_dir, latest_filename)
    if state is None:
        return None
    if not checkpoints.exists(state.model_checkpoint_path):
        _log.error("The latest checkpoint, %s, has no files", state.model_checkpoint_path)
        return None
    return state.model_checkpoint_path
