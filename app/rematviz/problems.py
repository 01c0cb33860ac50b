"""What went wrong with a request, as data that can cross processes and be stored."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager

from msgspec import Struct, structs

from rematviz_engine import InputError


class Problem(Struct, frozen=True, omit_defaults=True):
    """RFC 9457 problem details. `code` is stable; `line` and `column` count from 1."""

    type: str
    title: str
    status: int
    detail: str
    code: str
    line: int | None = None
    column: int | None = None
    excerpt: str | None = None


_TITLES = {
    400: "Bad request",
    403: "Forbidden",
    404: "Not found",
    405: "Method not allowed",
    413: "Too large",
    415: "Unsupported media type",
    422: "The input cannot be analysed",
    429: "Too many analyses are waiting",
    500: "rematviz failed",
    503: "Unavailable",
}


def problem(status: int, code: str, detail: str) -> Problem:
    title = _TITLES.get(status, "Error")
    return Problem(type="about:blank", title=title, status=status, detail=detail, code=code)


INTERRUPTED = problem(
    503, "interrupted", "The server stopped before this analysis was done. Submit it again."
)
DISK_FULL = problem(
    503, "disk-full", "The server's disk is full or failing, so nothing was stored."
)


def is_disk_full(error: BaseException | None) -> bool:
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def input_problem(error: InputError) -> Problem:
    return structs.replace(
        problem(413 if error.code == "limit" else 422, error.code, error.message),
        line=error.line or None,
        column=(error.column or 1) if error.line else None,
        excerpt=error.excerpt or None,
    )


class ProblemError(Exception):
    def __init__(self, found: Problem) -> None:
        super().__init__(found)
        self.problem = found


def not_found(detail: str) -> ProblemError:
    return ProblemError(problem(404, "not-found", detail))


def invalid(detail: str, code: str = "invalid-option") -> ProblemError:
    return ProblemError(problem(422, code, detail))


@contextmanager
def refusals_as_problems() -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise ProblemError(input_problem(error)) from None
