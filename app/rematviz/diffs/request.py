"""A whole diff as a job, and how it is stored: beside its upload, with the sides of each changed file as analyses."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from msgspec import Struct

from rematviz.diffs.analysing import FileRequest
from rematviz.diffs.comparing import compare_file
from rematviz.diffs.files import Content, DiffFile, Link
from rematviz.diffs.result import Diff, FailedComparison, FileResult
from rematviz.diffs.sides import Sides
from rematviz.diffs.summing import sum_up
from rematviz.ids import make_id
from rematviz.jobs.job import Batch, Finished, Job, Output, Workplace
from rematviz.store.format import DIFF_PART, compress, pack, unpack


class StoredDiff(Struct, frozen=True):
    diff: Diff
    choices: dict[str, dict[str, Any]]  # by side, as a form has them
    uploads: dict[str, str]  # Their names, by field. Each is the part `upload_part(field)`.
    analyses: list[str]
    source_digests: list[str]


def upload_part(field_name: str) -> str:
    return f"upload/{field_name}"


@dataclass(frozen=True)
class DiffJob(Batch):
    files: Sequence[DiffFile]
    sides: Sides
    choices: dict[str, dict[str, Any]] = field(default_factory=dict)
    uploads: dict[str, tuple[str, bytes]] = field(default_factory=dict)  # each with its name
    attempt: str = ""  # sets it apart from an equal job whose result may not hold
    keeps_analyses: bool = True

    @cached_property
    def id(self) -> str:
        asked = (self.sides.old.asked.id, self.sides.new.asked.id, self.attempt)
        files = (piece for file in self.files for piece in (os.fsencode(file.name), _key(file.old), _key(file.new)))
        return make_id(b"diff", *(each.encode() for each in asked), *files)

    def jobs(self) -> list[Job]:
        diff_id = self.id if self.keeps_analyses else None
        return [_FileJob(FileRequest(diff_id, file, self.sides)) for file in self.files]

    def phase(self, done: int) -> str:
        return f"comparing, {done:,} of {len(self.files):,} files done"

    def conclude(self, finished: Sequence[Finished]) -> Output:
        results = list(map(_result_of, self.files, finished))
        outputs = (each for each in finished if isinstance(each, Output))
        analyses = {id: parts for each in outputs for id, parts in each.analyses.items()}
        stored = StoredDiff(
            diff=sum_up(self.sides, results),
            choices=self.choices,
            uploads={field_name: name for field_name, (name, _) in self.uploads.items()},
            analyses=list(analyses),
            source_digests=sorted({digest for result in results for digest in result.source_digests}),
        )
        uploads = {upload_part(field_name): compress(content) for field_name, (_, content) in self.uploads.items()}
        return Output({DIFF_PART: pack(stored), **uploads}, analyses)


@dataclass(frozen=True)
class _FileJob(Job):
    request: FileRequest

    @property
    def id(self) -> str:
        return self.request.id

    @property
    def size(self) -> int:
        content = self.request.file.new
        if isinstance(content, Path):
            return content.stat().st_size if content.exists() else 0
        return len(content) if isinstance(content, bytes) else 0

    def run(self, workplace: Workplace) -> Output:
        return compare_file(self.request, workplace.limits)


def _key(content: Content | None) -> bytes:
    if content is None:
        return b""
    if isinstance(content, Link):
        return b"link"
    return os.fsencode(content) if isinstance(content, Path) else make_id(content).encode()


def _result_of(file: DiffFile, finished: Finished) -> FileResult:
    if isinstance(finished, Output):
        return unpack(finished.parts[DIFF_PART], FileResult)
    return FileResult(failed=[FailedComparison(file.name, None, finished.detail, may_pass=True)])
