"""The MIR that a patch or a quoted diff adds. Lines keep their numbers."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from rematviz_engine.errors import InputError

_ADDED_CODE = re.compile(r"^(?P<quoting>[> ]*)[+-] *(?:bb\.\d+\S*:|(?:undef )?%[\w.:]+ = [A-Z]|[SV]_[A-Z]\w+ )", re.M)
_NEW_FILE = re.compile(r"\+\+\+ (?:b/)?(\S+)")
_HUNK = re.compile(r"@@ -(\d+)(?:,(\d+))? \+\d+(?:,\d+)? @@")
_FILES_NAMED = 4


@dataclass(slots=True)
class _Hunk:
    file: str = ""
    header: int = 0  # the place of the line that names its file
    is_whole_file: bool = False
    lines: dict[int, str] = field(default_factory=dict)  # the new side's, by their place in the patch
    changed: set[int] = field(default_factory=set)


class Patched(NamedTuple):
    text: str
    margin: int  # the columns that were removed
    left_out: list[int]  # the first line of each hunk with changes to MIR that are not in `text`


def added_mir(text: str) -> Patched | None:
    """None unless it is a diff of machine code."""
    found = _ADDED_CODE.search(text) if "\n+" in text or "\n-  " in text or "> +" in text or text[:1] == "+" else None
    if not found:
        return None
    margin = len(found["quoting"])
    lines = [line[margin:] for line in text.split("\n")]
    kept: dict[str, dict[int, str]] = {}
    hunks = list(_hunks(lines))
    left_out = []
    for hunk in hunks:
        if usable := _whole_functions(hunk):
            kept.setdefault(hunk.file, {}).update(usable)
        missed = hunk.changed.difference(range(min(_code_in(usable), default=0), max(usable, default=-1) + 1), usable)
        if hunk.file.endswith(".mir") and any(_is_code(lines[at][1:]) for at in missed):
            left_out.append(min(missed) + 1)
    with_code = {file: usable for file, usable in kept.items() if any("bb." in line for line in usable.values())}
    _check_one_file(list(with_code))
    ((file, usable),) = with_code.items()
    if len({hunk.header for hunk in hunks if hunk.file == file}) > 1:
        message = f"Several commits of this series change {file[-100:]}. Upload the file as the last leaves it."
        raise InputError(message, "no-function")
    return Patched("\n".join(usable.get(at, "") for at in range(len(lines))), margin + 1, left_out)


def _is_code(line: str) -> bool:
    return bool(line.strip()) and not line.lstrip().startswith(("#", ";", "-"))


def _code_in(lines: dict[int, str]) -> list[int]:
    return [at for at, line in lines.items() if _is_code(line)]


def _hunks(lines: list[str]) -> Iterator[_Hunk]:
    """A quoted diff may have no headers, and is then one hunk."""
    hunk = _Hunk()
    for at, line in enumerate(lines):
        file = _NEW_FILE.match(line)
        header = _HUNK.match(line)
        if file or header:
            yield hunk
            hunk = _Hunk(
                file[1] if file else hunk.file,
                at if file else hunk.header,
                is_whole_file=bool(header and header[1] == "0"),
            )
        elif line.startswith(("+", " ")):
            hunk.lines[at] = line[1:]
        if line.startswith(("+", "-")) and not (file or line.startswith("--- ")):
            hunk.changed.add(at)
    yield hunk


def _whole_functions(hunk: _Hunk) -> dict[int, str]:
    """With its RUN lines. A function that the hunk cuts into would give wrong figures, and is left out."""
    if hunk.file and not hunk.file.endswith(".mir"):
        return {}
    is_all_added = not hunk.file and hunk.lines.keys() <= hunk.changed
    if hunk.is_whole_file or (is_all_added and any(line.lstrip().startswith("bb.0") for line in hunk.lines.values())):
        return hunk.lines
    kept = {at: line for at, line in hunk.lines.items() if "RUN:" in line}
    start = None
    for at, line in hunk.lines.items():
        if line.rstrip() == "..." and start is not None:
            if "|" in hunk.lines[start] or not hunk.changed.isdisjoint(range(start, at)):
                kept |= {place: hunk.lines[place] for place in range(start, at + 1) if place in hunk.lines}
            start = None
        elif line.startswith("---") or (line.startswith("name:") and start is None):
            start = at
    return kept


def _check_one_file(files: list[str]) -> None:
    if not files:
        message = "This is a patch, and it shows no whole function of MIR. Upload the file as the patch leaves it."
        raise InputError(message, "no-function")
    if len(files) > 1:
        named = ", ".join(file[-100:] for file in files[:_FILES_NAMED])
        message = (
            f"This patch adds MIR to {len(files)} files, each with its own RUN lines. Paste the part of one: {named}."
        )
        raise InputError(message, "no-function")
