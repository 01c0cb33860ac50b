"""Undo what terminals, editors, mail and Markdown do to machine code. Lines keep their numbers."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import msgspec
from msgspec import Struct

from rematviz_engine.errors import InputError

MAX_LINE_LENGTH = 1_000_000

# Both start at the newline before their line.
FIRST_LABEL = re.compile(r"\n(?P<margin>[ >]*)(?:\d+B +)?bb\.\d+[^\n]*:")
_FUNCTION_START = re.compile(r"\n(?P<margin>[ >]*)(?:body *:|# Machine code for function )")

_LABEL_IN_A_DIFF = re.compile(r"\n[ >]*\+ *bb\.\d")

_TAB_WIDTH = 8
_END_OF_FILE_MARK = "\x1a"
_LOOKALIKES = {
    **dict.fromkeys("\u00a0\u2007\u2009\u202f\u3000", " "),
    **dict.fromkeys("\ufeff\u200b", ""),
    **dict.fromkeys("\u201c\u201d", '"'),
    **dict.fromkeys("\u2018\u2019", "'"),
}
_CARRIAGE_RETURNS = re.compile(r"\r\r?\n?")  # A second conversion to CRLF doubles the CR.
_COLOUR = re.compile(r"\x1b\[[0-9;]*[mK]")
_FENCE = re.compile(r"[ >]*(?:```|~~~)")
_QUOTE_MARKS = re.compile(r"^>[ >]*", re.M)


class Unquoted(NamedTuple):
    text: str
    margin: int  # the columns that were removed


def normalize(text: str) -> str:
    """Plain characters, and a newline at the end of every line."""
    if not text.isascii():
        text = text.encode(errors="replace").decode()  # JSON can carry lone surrogates
        for lookalike, plain in _LOOKALIKES.items():
            text = text.replace(lookalike, plain)
    if "\r" in text:
        text = _CARRIAGE_RETURNS.sub(_newlines, text)
    text = text.replace(_END_OF_FILE_MARK, "")
    if "\x1b" in text:
        text = _COLOUR.sub("", text)
    if "\0" in text:
        message = "The file holds NUL bytes, so it is not text. Save it as UTF-8."
        raise InputError(message, "not-text")
    if "\t" in text:
        text = text.expandtabs(_TAB_WIDTH)
    return text if text.endswith("\n") else text + "\n"


def _newlines(ending: re.Match[str]) -> str:
    return "\n\n" if ending[0] == "\r\r" else "\n"


def check_line_length(text: str) -> None:
    start = 0
    while start + MAX_LINE_LENGTH < len(text):
        end = text.rfind("\n", start, start + MAX_LINE_LENGTH + 1)
        if end < 0:
            message = f"The line is longer than {MAX_LINE_LENGTH:,} characters, which is the limit."
            raise InputError(message, "limit", line_at(text, start))
        start = end + 1


def line_at(text: str, offset: int) -> int:
    return text.count("\n", 0, offset) + 1


def inside_fences(text: str) -> str:
    """Blank all but the Markdown fences that hold machine code. With none such, keep everything."""
    if not any(mark in text and 3 * mark in text for mark in "`~"):  # One is quicker to seek.
        return text
    lines = text.split("\n")
    fences = [number for number, line in enumerate(lines) if _FENCE.match(line)]
    if len(fences) % 2:
        fences.append(len(lines) - 1)  # The last was never closed.
    kept = [""] * len(lines)
    for opening, closing in zip(fences[::2], fences[1::2], strict=True):
        fenced = "\n".join(lines[opening:closing])
        if FIRST_LABEL.search(fenced) or _LABEL_IN_A_DIFF.search(fenced):
            kept[opening + 1 : closing] = lines[opening + 1 : closing]
    return "\n".join(kept) if any(kept) else text


def find_margin(text: str) -> str | None:
    """The quoting and indentation in front of the machine code; None if there is no such code."""
    text = "\n" + text
    anchor = _FUNCTION_START.search(text) or FIRST_LABEL.search(text)
    return anchor["margin"] if anchor else None


def remove_margin(text: str) -> Unquoted:
    """Undo "> " quoting and uniform indentation."""
    margin = None if "\nbody:" in text else find_margin(text)
    if not margin:
        return Unquoted(text, margin=0)
    quoting = margin.rstrip(" ")  # all that is left of the margin on a blank line
    text = re.sub(rf"^(?:{margin}|{quoting} *$)", "", text, flags=re.M)
    if quoting:
        text = _QUOTE_MARKS.sub("", text)
    return Unquoted(text, len(margin))


# The MIR that a patch or a quoted diff adds. Lines keep their numbers.

_ADDED_CODE = re.compile(
    r"^(?P<quoting>[> ]*)[+-] *(?:bb\.\d+\S*:|(?:undef )?%[\w.:]+ = [A-Z]|[SV]_[A-Z]\w+ )", re.M
)
_NEW_FILE = re.compile(r"\+\+\+ (?:b/)?(\S+)")
_HUNK = re.compile(r"@@ -(\d+)(?:,(\d+))? \+\d+(?:,\d+)? @@")
_FILES_NAMED = 4


class _Hunk(Struct):
    file: str = ""
    header: int = 0  # the place of the line that names its file
    is_whole_file: bool = False
    lines: dict[int, str] = msgspec.field(
        default_factory=dict
    )  # the new side's, by their place in the patch
    changed: set[int] = msgspec.field(default_factory=set)


class Patched(NamedTuple):
    text: str
    margin: int  # the columns that were removed
    left_out: list[int]  # the first line of each hunk with changes to MIR that are not in `text`


def added_mir(text: str) -> Patched | None:
    """None unless it is a diff of machine code."""
    found = (
        _ADDED_CODE.search(text)
        if "\n+" in text or "\n-  " in text or "> +" in text or text[:1] == "+"
        else None
    )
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
        missed = hunk.changed.difference(
            range(min(_code_in(usable), default=0), max(usable, default=-1) + 1), usable
        )
        if hunk.file.endswith(".mir") and any(_is_code(lines[at][1:]) for at in missed):
            left_out.append(min(missed) + 1)
    with_code = {
        file: usable
        for file, usable in kept.items()
        if any("bb." in line for line in usable.values())
    }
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
    if hunk.is_whole_file or (
        is_all_added and any(line.lstrip().startswith("bb.0") for line in hunk.lines.values())
    ):
        return hunk.lines
    kept = {at: line for at, line in hunk.lines.items() if "RUN:" in line}
    start = None
    for at, line in hunk.lines.items():
        if line.rstrip() == "..." and start is not None:
            if "|" in hunk.lines[start] or not hunk.changed.isdisjoint(range(start, at)):
                kept |= {
                    place: hunk.lines[place]
                    for place in range(start, at + 1)
                    if place in hunk.lines
                }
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
            f"This patch adds MIR to {len(files)} files, each with its own RUN lines. Paste "
            f"the part of one: {named}."
        )
        raise InputError(message, "no-function")
