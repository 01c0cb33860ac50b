"""Build the old side of a diff with the headers of its own tree."""

import os
import re
from collections.abc import Iterator, Sequence

# The path is joined to such a flag, or else is the next word.
_NAMES_A_PATH = re.compile(
    r"(?P<flag>-I|-i(?:quote|system|dirafter|macros|nclude)|--include(?:-directory)?=|--rocm-path=|@)(?P<path>.*)"
)


def flags_in_tree(flags: Sequence[str], tree: str) -> tuple[str, ...]:
    """`tree` stands for the current folder. What it lacks, such as generated headers, is taken from here."""
    return tuple(_moved(flags, tree))


def _moved(flags: Sequence[str], tree: str) -> Iterator[str]:
    words = iter(flags)
    for word in words:
        found = _NAMES_A_PATH.fullmatch(word)
        if found is None:
            yield word
        elif found["path"]:
            yield found["flag"] + _counterpart(found["path"], tree)
        else:
            yield word
            yield from (_counterpart(path, tree) for path in [next(words, "")] if path)


def _counterpart(path: str, tree: str) -> str:
    in_tree = os.path.join(tree, os.path.relpath(path))
    if os.path.exists(in_tree):
        return os.path.abspath(in_tree)
    return os.path.abspath(path) if os.path.exists(path) else path  # -include also searches the include paths.
