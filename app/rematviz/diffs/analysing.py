"""One side of one file of a diff, from its bytes to its analysis."""

import os
import posixpath
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Literal, NamedTuple

from rematviz.compilers.source import Folders, Source
from rematviz.compilers.toolchain import Transcripts
from rematviz.diffs.files import Content, DiffFile, Link
from rematviz.diffs.sides import Side, Sides
from rematviz.diffs.trees import flags_in_tree
from rematviz.ids import make_id
from rematviz.inputs.analysing import Run, analyze_input
from rematviz.inputs.kinds import Input
from rematviz.inputs.triton import is_in_a_cache, pack_folder
from rematviz.jobs.analyze import AnalysisJob, pack_source
from rematviz.jobs.job import JobLimits
from rematviz.store.format import Parts
from rematviz.store.reader import StoredAnalysis, read_unsaved
from rematviz_engine import Analysis, InputError
from rematviz_engine.record.timeline import Timeline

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
        asked = request.sides.request(side, posixpath.basename(request.file.name), read_content(content), run_line)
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
    path = str(content) if isinstance(content, Path) else request.file.name
    return Analysed(make_id(request.id.encode(), f"{name} {run_line}".encode()), side, path, asked, given, analysis)


def read_content(content: Content) -> bytes:
    if isinstance(content, bytes):
        return content
    if isinstance(content, Link):
        raise InputError("It is a link, and links in an archive are not followed.")
    try:
        return pack_folder(content) if content.is_dir() or is_in_a_cache(content) else content.read_bytes()
    except OSError as error:
        raise InputError(f"It cannot be read: {error.strerror}.") from None


def _in_its_tree(asked: AnalysisJob, tree: str | None, given: Input, content: Content) -> AnalysisJob:
    """Flags for clang are for those of the files that are source."""
    if not isinstance(given, Source):
        return replace(asked, options=replace(asked.options, language=None, clang_flags=()))
    if not isinstance(content, Path):
        return asked
    flags = asked.options.clang_flags
    options = replace(asked.options, clang_flags=flags_in_tree(flags, tree) if tree else flags)
    folders = Folders(os.path.abspath(content.parent), os.path.abspath(tree or os.curdir))
    return replace(asked, options=options, folders=folders)
