"""Walk a folder of inputs. A Triton kernel's folder counts as one file."""

import os
from collections.abc import Callable, Iterator
from pathlib import Path

from rematviz_engine.errors import InputError


def files_in(top: Path, is_taken: Callable[[Path], bool]) -> Iterator[Path]:
    def refuse(error: OSError) -> None:
        raise InputError(f"{error.filename} cannot be read: {error.strerror}.")

    for folder, below, names in os.walk(top, onerror=refuse, followlinks=True):
        below[:] = sorted(
            name
            for name in below
            if not name.startswith(".") and not _leads_back(Path(folder, name), top)
        )
        if any(name.endswith(".llir") and not name.startswith(".") for name in names):
            yield Path(folder)
        else:
            yield from filter(is_taken, (Path(folder, name) for name in sorted(names)))


def _leads_back(folder: Path, top: Path) -> bool:
    """Whether it is a link to a folder that the walk is inside of."""
    walked = (parent for parent in folder.parents if parent.is_relative_to(top))
    return folder.is_symlink() and any(
        parent.resolve().is_relative_to(folder.resolve()) for parent in walked
    )
