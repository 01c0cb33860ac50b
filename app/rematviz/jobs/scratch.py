"""The folder in which a pool's workers give compilers their input. It must not outlive the pool."""

import fcntl
import os
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path

_PREFIX = "rematviz-pool-"
_LOCK = "lock"


class Scratch:
    """It is locked while its pool lives, so a later pool can tell one that a killed server left."""

    def __init__(self) -> None:
        _remove_abandoned()
        self._path = Path(tempfile.mkdtemp(prefix=_PREFIX))
        self._lock = (self._path / f"{_LOCK}.new").open("wb")
        fcntl.flock(self._lock, fcntl.LOCK_EX)
        Path(self._lock.name).rename(self._path / _LOCK)

    def ready(self) -> Path:
        """Some systems sweep old temporary folders away."""
        self._path.mkdir(mode=0o700, exist_ok=True)
        return self._path

    def remove(self) -> None:
        self._lock.close()
        shutil.rmtree(self._path, ignore_errors=True)


def _remove_abandoned() -> None:
    for lock in Path(tempfile.gettempdir()).glob(f"{_PREFIX}*/{_LOCK}"):
        with suppress(OSError):
            if lock.parent.lstat().st_uid == os.getuid():
                with lock.open("rb") as file:
                    fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    shutil.rmtree(lock.parent)
