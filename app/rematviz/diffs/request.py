"""A whole diff as a job, and how it is stored: beside its upload, with the sides of each changed file as analyses."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from typing_extensions import TypedDict

from rematviz.diffs.analysing import FileRequest
from rematviz.diffs.files import Content, DiffFile, Link
from rematviz.diffs.result import Diff, FileResult, failed_file
from rematviz.diffs.sides import Sides
from rematviz.diffs.summing import sum_up
from rematviz.ids import make_id
from rematviz.jobs.work import Finished, Output
from rematviz.store.format import DIFF_PART, compress, pack, unpack


class StoredDiff(TypedDict):
    diff: Diff
    choices: dict[str, dict[str, Any]]  # by side, as a form has them
    uploads: dict[str, str]  # Their names, by field. Each is the part `upload_part(field)`.
    analyses: list[str]
    source_digests: list[str]


def upload_part(field_name: str) -> str:
    return f"upload/{field_name}"


@dataclass(frozen=True)
class DiffRequest:
    files: Sequence[DiffFile]
    sides: Sides
    choices: dict[str, dict[str, Any]] = field(default_factory=dict)
    uploads: dict[str, tuple[str, bytes]] = field(default_factory=dict)  # each with its name
    attempt: str = ""  # sets it apart from an equal request whose result may not hold

    @cached_property
    def id(self) -> str:
        asked = (self.sides.old.asked.id, self.sides.new.asked.id, self.attempt)
        files = (piece for file in self.files for piece in (os.fsencode(file.name), _key(file.old), _key(file.new)))
        return make_id(b"diff", *(each.encode() for each in asked), *files)

    @property
    def analysis_id(self) -> str:
        return self.id

    def to_bytes(self) -> None:
        """A file that fails is part of the result, so there is nothing to retry."""

    def of_files(self, *, keeps_analyses: bool) -> list[FileRequest]:
        return [FileRequest(self.id if keeps_analyses else None, file, self.sides) for file in self.files]

    def conclude(self, finished: Sequence[Finished]) -> tuple[Diff, Output]:
        """`finished` has one for each file."""
        results = list(map(_result_of, self.files, finished))
        analyses = {id: parts for each in finished if each.output for id, parts in each.output.analyses.items()}
        stored: StoredDiff = {
            "diff": sum_up(self.sides, results),
            "choices": self.choices,
            "uploads": {field_name: name for field_name, (name, _) in self.uploads.items()},
            "analyses": list(analyses),
            "source_digests": sorted({digest for result in results for digest in result["source_digests"]}),
        }
        uploads = {upload_part(field_name): compress(content) for field_name, (_, content) in self.uploads.items()}
        return stored["diff"], Output({DIFF_PART: pack(stored), **uploads}, analyses)


def _key(content: Content | None) -> bytes:
    if content is None:
        return b""
    if isinstance(content, Link):
        return b"link"
    return os.fsencode(content) if isinstance(content, Path) else make_id(content).encode()


def _result_of(file: DiffFile, finished: Finished) -> FileResult:
    if finished.output:
        result: FileResult = unpack(finished.output.parts[DIFF_PART])
        return result
    assert finished.problem
    return failed_file(file.name, finished.problem["detail"], may_pass=True)


def progress_phrase(done: int, files: int) -> str:
    return f"comparing, {done:,} of {files:,} files done"
