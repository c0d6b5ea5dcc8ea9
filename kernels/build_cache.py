"""Compiled files, kept under a digest of all that went into them."""

import fcntl
import hashlib
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path

from ..core import settings
from ..core.errors import UnavailableError

# Each is told when a build starts (True) and ends (False), so that its time is not taken for a hang.
listeners: list[Callable[[bool], None]] = []


def built(ingredients: Iterable[str], build: Callable[[Path], None]) -> Path:
    """The folder that `build` fills. It runs once for the same ingredients, even across processes."""
    digest = hashlib.sha256("\0".join(ingredients).encode(errors="replace")).hexdigest()[:32]
    folder = settings.cache_folder() / "builds" / digest
    if folder.exists():
        return folder
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        lock = folder.with_suffix(".lock").open("w")
    except OSError as error:
        raise UnavailableError(
            f"cannot write to {folder.parent}: {error.strerror}; set NORMWATCH_CACHE_DIR to another folder"
        ) from None
    _announce(True)
    try:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not folder.exists():
            with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
                draft = Path(scratch) / "draft"
                draft.mkdir()
                build(draft)
                draft.rename(folder)
    finally:
        lock.close()
        _announce(False)
    return folder


def _announce(building: bool) -> None:
    for listener in listeners:
        listener(building)
