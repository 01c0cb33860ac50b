"""What the user wants a reduced test to keep."""

import re
from dataclasses import dataclass
from enum import StrEnum

from rematviz_engine.errors import InputError

_REGISTER = re.compile(r"%?([\w$-]{1,200}(?:~\d{1,9})?)", re.ASCII)
_CODE = re.compile(r"[a-z-]{1,60}")
_FORMS = "moved:%N, rejected:%N, rolled-back, finding:CODE or disagreement"


class Kind(StrEnum):
    MOVED = "moved"
    REJECTED = "rejected"
    ROLLED_BACK = "rolled-back"
    FINDING = "finding"
    DISAGREEMENT = "disagreement"


@dataclass(frozen=True, slots=True)
class Keep:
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
    if kind in (Kind.MOVED, Kind.REJECTED, Kind.ROLLED_BACK) and (register := _REGISTER.fullmatch(subject)):
        return Keep(Kind(kind), register=register[1])
    if kind == Kind.FINDING and _CODE.fullmatch(subject):
        return Keep(Kind.FINDING, code=subject)
    raise InputError(f"What to keep must be {_FORMS}.", "invalid-option")
