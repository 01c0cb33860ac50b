"""Compare files on all cores."""

import os
from collections.abc import Sequence
from concurrent.futures import as_completed
from contextlib import closing
from pathlib import Path

from rematviz.diffs.analysing import FileRequest
from rematviz.diffs.request import progress_phrase
from rematviz.inputs.text import MAX_TEXT_BYTES, MAX_UNPACKED_BYTES
from rematviz.jobs.pool import Pool
from rematviz.jobs.work import Finished, JobLimits
from rematviz_engine.facade.running import MAX_INSTRUCTIONS, Progress

_LIMITS = JobLimits(8192, MAX_TEXT_BYTES, MAX_UNPACKED_BYTES, MAX_INSTRUCTIONS)


def run_diff(requests: Sequence[FileRequest], progress: Progress) -> list[Finished]:
    """In the order of the requests. The largest files start first, so that none is left to run alone at the end."""
    progress(progress_phrase(0, len(requests)))
    with closing(Pool(min(_usable_cores(), len(requests)), _LIMITS)) as pool:
        places = sorted(range(len(requests)), key=lambda place: -_size(requests[place]))
        futures = {place: pool.submit(requests[place], seconds=None).future for place in places}
        for done, _ in enumerate(as_completed(futures.values()), 1):
            progress(progress_phrase(done, len(requests)))
    return [futures[place].result() for place in range(len(requests))]


def _usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _size(request: FileRequest) -> int:
    content = request.file.new
    if isinstance(content, Path):
        return content.stat().st_size if content.exists() else 0
    return len(content) if isinstance(content, bytes) else 0
