"""The forms of scans and diffs that still run, so that a slow refusal can hand back what was sent."""

import threading
from collections.abc import Callable
from typing import NamedTuple

from cachetools import TTLCache
from fastapi import Request, Response

from rematviz.problems import Problem

_MOST_BYTES = 64 * 2**20
_LEAST_BYTES = 2**16  # for a form's fields
_SECONDS = 3600


class SentForm(NamedTuple):
    show: Callable[[Request, Problem], Response]
    upload_bytes: int


class SentForms:
    """By the id of each one's job. Only the server that took a form has it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._forms: TTLCache[str, SentForm] = TTLCache(
            _MOST_BYTES,
            _SECONDS,
            getsizeof=lambda form: min(form.upload_bytes + _LEAST_BYTES, _MOST_BYTES),
        )

    def keep(self, job_id: str, form: SentForm) -> None:
        with self._lock:
            self._forms[job_id] = form

    def find(self, job_id: str) -> SentForm | None:
        with self._lock:
            return self._forms.get(job_id)
