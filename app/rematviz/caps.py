"""Limits that a worker or a compiler puts on its own process, where the system offers them."""

import ctypes
import resource
import signal
import sys
from contextlib import suppress

_PR_SET_PDEATHSIG = 1

# Looked up now: after a fork, the loader's lock may be held by a thread that is gone.
_prctl = ctypes.CDLL(None).prctl if sys.platform == "linux" else None


def cap_memory(most_mib: int) -> None:
    """Sets the soft limit only, so that a worker's compiler can have a cap of its own."""
    most_bytes = most_mib * 2**20
    _, hard = resource.getrlimit(resource.RLIMIT_AS)
    soft = most_bytes if hard < 0 else min(most_bytes, hard)
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_AS, (soft, hard))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))


def cap_file_size(most_bytes: int) -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (most_bytes if soft < 0 else min(most_bytes, soft), hard))


def die_with_parent() -> None:
    if _prctl:
        _prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
