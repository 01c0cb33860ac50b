"""How a sentence names lines of the author's source."""

from collections.abc import Sequence

from rematviz_engine.explain.phrases import agreeing, listed
from rematviz_engine.explain.text import Text, join, source_line
from rematviz_engine.mir.debug_info import SourceLine


def place(line: SourceLine) -> Text:
    return source_line(line.file, line.line, f"{line.file}:{line.line}")


def lines_phrase(lines: Sequence[SourceLine], own_file: str, more: int = 0) -> Text:
    """ "lines 29 and 50". With a line of another file among them, each is named with its file."""
    ordered = sorted(lines, key=lambda line: (line.file != own_file, line))
    total = len(ordered) + more
    if any(line.file != own_file for line in ordered):
        return listed(list(map(place, ordered)), total)
    numbers = [source_line(line.file, line.line, str(line.line)) for line in ordered]
    return join([agreeing(total, "line", "lines"), listed(numbers, total)])


def loop_phrase(start: SourceLine | None, own_file: str) -> Text:
    return join(["the loop at", lines_phrase([start], own_file)]) if start else Text("the loop")
