"""Limits that a worker or a compiler puts on its own process, where the system offers them."""

import ctypes
import os
import signal
import sys
from contextlib import suppress

_PR_SET_PDEATHSIG = 1

if os.name == "posix":
    import resource


def cap_memory(most_mib: int) -> None:
    """Sets the soft limit only, so that a worker's compiler can have a cap of its own."""
    if os.name == "posix":
        most_bytes = most_mib * 2**20
        _, hard = resource.getrlimit(resource.RLIMIT_AS)
        soft = most_bytes if hard < 0 else min(most_bytes, hard)
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_AS, (soft, hard))
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))


def die_with_parent() -> None:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
