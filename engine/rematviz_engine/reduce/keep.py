"""What the user wants a reduced test to keep."""

import re
from enum import StrEnum
from typing import Literal

from msgspec import Struct

from rematviz_engine.errors import invalid_option

_REGISTER = re.compile(r"%?([\w$-]{1,200}(?:~\d{1,9})?)", re.ASCII)
_CODE = re.compile(r"[a-z-]{1,60}")
_FORMS = "moved:%N, rejected:%N, rolled-back, finding:CODE or disagreement"


class Kind(StrEnum):
    MOVED = "moved"
    REJECTED = "rejected"
    ROLLED_BACK = "rolled-back"
    FINDING = "finding"
    DISAGREEMENT = "disagreement"


class Keep(Struct, frozen=True):
    kind: Kind
    register: str | None = None  # without its `%`
    code: str | None = None  # of the finding

    def __str__(self) -> str:
        if self.register:
            return f"{self.kind}:%{self.register}"
        return f"{self.kind}:{self.code}" if self.code else str(self.kind)


def read_keep(text: str) -> Keep:
    kind, colon, subject = text.strip().partition(":")
    if kind in (Kind.ROLLED_BACK, Kind.DISAGREEMENT) and not colon:
        return Keep(Kind(kind))
    if kind in (Kind.MOVED, Kind.REJECTED, Kind.ROLLED_BACK) and (
        register := _REGISTER.fullmatch(subject)
    ):
        return Keep(Kind(kind), register=register[1])
    if kind == Kind.FINDING and _CODE.fullmatch(subject):
        return Keep(Kind.FINDING, code=subject)
    raise invalid_option(f"What to keep must be {_FORMS}.")


# A reduced test, in plain JSON types.


class Reduction(Struct, frozen=True):
    """`policy`, `enable`, `disable`, `goal`, `force`, `forbid` and `order` are the options that
    show the decision.

    `register` is the kept register's name in the test, and `original_register` its name in the
    input. `is_verified` says that `compiler` ran the test with its verifier. `is_confirmed` says
    that its output also bears the decision out, as far as `confirmation` tells.
    """

    keep: str
    function: str
    mir: str
    register: str | None
    original_register: str | None
    body_lines: int
    instructions_before: int
    sentence: str
    confirmation: str
    compiler: str | None
    is_verified: bool
    is_confirmed: bool
    policy: str
    enable: list[str]
    disable: list[str]
    goal: int | None
    force: list[str]
    forbid: list[str]
    order: Literal["auto", "as-is"]
