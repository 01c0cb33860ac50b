"""Every RUN line of a test counts in a diff. Those of its two versions are paired by their flags."""

import io
from contextlib import suppress
from itertools import zip_longest
from typing import NamedTuple

from rematviz.diffs.analysing import FileRequest, read_content
from rematviz.diffs.files import Content
from rematviz.inputs.kinds import read_input
from rematviz.jobs.job import JobLimits
from rematviz_engine import InputError, Options
from rematviz_engine.mir.run_lines import find_run_lines
from rematviz_engine.setup.run_lines import distinct_builds


class RunLines(NamedTuple):
    """The number of each side's, where there is a choice."""

    old: int | None = None
    new: int | None = None
    label: str = ""
    has_old: bool = True
    has_new: bool = True


def pair_run_lines(request: FileRequest, limits: JobLimits) -> list[RunLines]:
    sides = request.sides
    old_options, new_options = sides.old.asked.options, sides.new.asked.options
    if any(options.run_line or options.after_checks for options in (old_options, new_options)):
        return [RunLines()]
    old = _builds(request.file.old, old_options, limits)
    new = _builds(request.file.new, new_options, limits)
    if len(old) <= 1 and len(new) <= 1:
        return [RunLines()]
    pairs = [RunLines(old[build], number, _label(number, build)) for build, number in new.items() if build in old]
    only_old = [build for build in old if build not in new]
    only_new = [build for build in new if build not in old]
    for was, now in zip_longest(only_old, only_new):  # A line that was edited stays in its place among these.
        label = _label(new[now], now) if now is not None else _label(old[was], was)
        has_old = was is not None or not old
        has_new = now is not None or not new
        pairs.append(RunLines(old.get(was), new.get(now), label, has_old, has_new))
    return pairs


def _label(number: int, build: str) -> str:
    return f"RUN line {number} ({build})" if build else f"RUN line {number}"


def _builds(content: Content | None, options: Options, limits: JobLimits) -> dict[str, int]:
    """None of a file that cannot be read. Its analysis will say why."""
    with suppress(InputError):
        if content is not None:
            given = read_input(io.BytesIO(read_content(content)), "", None, limits.text_bytes, limits.unpacked_bytes)
            runs = find_run_lines(given) if isinstance(given, str) else []
            return {build: number for number, build in distinct_builds(runs, options.target).items()}
    return {}
