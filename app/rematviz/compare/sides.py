"""The two sets of choices of a diff, and what it takes to compare them."""

import io
import os
import posixpath
import shlex
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import zip_longest
from pathlib import Path
from typing import Literal, NamedTuple

from rematviz.commands import flags_for
from rematviz.compare.files import Content, DiffFile, Link, flags_in_tree
from rematviz.compilers.clang import Folders, Source
from rematviz.compilers.toolchain import Transcripts
from rematviz.files import readable_name
from rematviz.ids import make_id
from rematviz.inputs.kinds import Input, read_input
from rematviz.inputs.run import Run, analyze_input
from rematviz.inputs.triton import is_in_a_cache, pack_folder
from rematviz.jobs.analyze import AnalysisJob, pack_source
from rematviz.jobs.job import JobLimits
from rematviz.store.format import Parts
from rematviz.store.reader import StoredAnalysis, read_unsaved
from rematviz_engine import Analysis, InputError, Options
from rematviz_engine.mir.source import find_run_lines
from rematviz_engine.options.options import asks_for_a_policy
from rematviz_engine.options.run_lines import distinct_builds
from rematviz_engine.record.timeline import Timeline


@dataclass(frozen=True, slots=True)
class Side:
    asked: AnalysisJob  # with no source
    llc_paths: tuple[str, ...] = ()  # as the user named them
    clang_path: str | None = None
    tree: str | None = None  # the folder below which it reads its files

    @property
    def label(self) -> str:
        asked = self.asked
        flags = shlex.join([*self.compiler_flags, *flags_for(asked.options)])
        return ", ".join(
            filter(
                None, (asked.options.compiler, flags, self.tree and f"the files below {self.tree}")
            )
        )

    @property
    def compiler_flags(self) -> list[str]:
        llcs = [word for path in self.llc_paths for word in ("--llc", path)]
        return [*llcs, "--clang", self.clang_path] if self.clang_path else llcs

    @property
    def can_follow_its_compiler(self) -> bool:
        options = self.asked.options
        has_other_moves = options.replay or options.after_checks or options.already_scheduled
        has_compiler = options.order != "as-is" and bool(self.asked.toolchain.llcs)
        return has_compiler and not has_other_moves and not asks_for_a_policy(options)


@dataclass(frozen=True, slots=True)
class Sides:
    old: Side
    new: Side

    @property
    def follow_compilers(self) -> bool:
        """Unless a side asks what a policy would do, the question is what the compilers did."""
        return self.old.can_follow_its_compiler and self.new.can_follow_its_compiler

    @property
    def ask_for_a_policy(self) -> bool:
        return asks_for_a_policy(self.old.asked.options) or asks_for_a_policy(
            self.new.asked.options
        )

    @property
    def have_other_compilers(self) -> bool:
        ours, theirs = (
            (side.toolchain.llcs, side.options.llc_flags)
            for side in (self.old.asked, self.new.asked)
        )
        return ours != theirs

    @property
    def build_alike(self) -> bool:
        """Then building would take most of the time, and tell nothing."""
        return (
            self.old.asked.seen_by_compilers == self.new.asked.seen_by_compilers
            and not self.follow_compilers
        )

    def request(
        self, side: Side, filename: str, source: bytes, run_line: int | None
    ) -> AnalysisJob:
        options = (
            replace(side.asked.options, follow_compiler=True)
            if self.follow_compilers
            else side.asked.options
        )
        options = replace(options, run_line=options.run_line or run_line)
        return replace(side.asked, filename=filename, source=source, options=options)


# One side of one file of a diff, from its bytes to its analysis.

SideName = Literal["old", "new"]


@dataclass(frozen=True, slots=True)
class FileRequest:
    diff_id: str | None  # With one, the analyses of a file that changes are kept.
    file: DiffFile
    sides: Sides

    @property
    def id(self) -> str:
        return make_id((self.diff_id or "").encode(), os.fsencode(self.file.name))


class Refusal(NamedTuple):
    message: str
    may_pass: bool


@dataclass(frozen=True)
class Analysed:
    id: str
    side: Side
    path: str  # to give to a command
    request: AnalysisJob
    given: Input
    analysis: Analysis

    @cached_property
    def timelines(self) -> dict[str, Timeline]:
        return {timeline.record.summary.key: timeline for timeline in self.analysis.timelines}

    @cached_property
    def parts(self) -> Parts:
        return self.request.parts_of(self.analysis, pack_source(self.given))

    @cached_property
    def stored(self) -> StoredAnalysis:
        return read_unsaved(self.id, self.parts)


def analyze_side(
    request: FileRequest,
    name: SideName,
    run_line: int | None,
    limits: JobLimits,
    transcripts: Transcripts,
) -> Analysed | Refusal | None:
    content = request.file.old if name == "old" else request.file.new
    if content is None:
        return None
    stops: list[str] = []
    side = request.sides.old if name == "old" else request.sides.new
    try:
        asked = request.sides.request(
            side, posixpath.basename(request.file.name), read_content(content), run_line
        )
        given = asked.read(limits)
        asked = _in_its_tree(asked, side.tree, given, content)
        run = Run(
            options=asked.options,
            toolchain=asked.toolchain.remembering(transcripts).reporting_to(stops),
            folders=asked.folders,
            max_instructions=limits.instructions,
            compares_small_functions=False,
            builds=not (request.sides.build_alike and request.file.old == request.file.new),
        )
        analysis = analyze_input(given, run)
    except InputError as error:
        place = f"Line {error.line}: " if error.line else ""
        return Refusal(place + error.message, may_pass=bool(stops))
    if stops:
        return Refusal(stops[0], may_pass=True)
    path = readable_name(str(content)) if isinstance(content, Path) else request.file.name
    return Analysed(
        make_id(request.id.encode(), f"{name} {run_line}".encode()),
        side,
        path,
        asked,
        given,
        analysis,
    )


def read_content(content: Content) -> bytes:
    if isinstance(content, bytes):
        return content
    if isinstance(content, Link):
        raise InputError("It is a link, and links in an archive are not followed.")
    try:
        return (
            pack_folder(content)
            if content.is_dir() or is_in_a_cache(content)
            else content.read_bytes()
        )
    except OSError as error:
        raise InputError(f"It cannot be read: {error.strerror}.") from None


def _in_its_tree(
    asked: AnalysisJob, tree: str | None, given: Input, content: Content
) -> AnalysisJob:
    """Flags for clang are for those of the files that are source."""
    if not isinstance(given, Source):
        return replace(asked, options=replace(asked.options, language=None, clang_flags=()))
    if not isinstance(content, Path):
        return asked
    flags = asked.options.clang_flags
    options = replace(asked.options, clang_flags=flags_in_tree(flags, tree) if tree else flags)
    folders = Folders(os.path.abspath(content.parent), os.path.abspath(tree or os.curdir))
    return replace(asked, options=options, folders=folders)


# Every RUN line of a test counts in a diff. Those of its two versions are paired by their flags.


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
    pairs = [
        RunLines(old[build], number, _label(number, build))
        for build, number in new.items()
        if build in old
    ]
    only_old = [build for build in old if build not in new]
    only_new = [build for build in new if build not in old]
    for was, now in zip_longest(
        only_old, only_new
    ):  # A line that was edited stays in its place among these.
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
            given = read_input(
                io.BytesIO(read_content(content)),
                "",
                None,
                limits.text_bytes,
                limits.unpacked_bytes,
            )
            runs = find_run_lines(given) if isinstance(given, str) else []
            return {
                build: number for number, build in distinct_builds(runs, options.target).items()
            }
    return {}
