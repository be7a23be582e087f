"""Where compiled code is kept between processes."""

from __future__ import annotations

import os
from pathlib import Path


def cache_folder(name: str) -> Path | None:
    """One folder of the cache, if it exists or can be made, and only this user can write to it."""
    chosen = os.environ.get("EDDYFLOW_CACHE")
    if chosen is None:
        from platformdirs import user_cache_dir

        chosen = user_cache_dir("eddyflow")
    if not chosen:
        return None
    path = Path(chosen) / name
    try:
        path.mkdir(mode=0o700, parents=True, exist_ok=True)
        status = path.stat()
    except OSError:
        return None
    return path if status.st_uid == os.geteuid() and not status.st_mode & 0o022 else None
