"""Undo what terminals, editors, mail and Markdown do to machine code. Lines keep their numbers."""

import re
from typing import NamedTuple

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
    if "```" not in text and "~~~" not in text:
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
