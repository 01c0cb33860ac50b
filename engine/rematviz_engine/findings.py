"""Something that a reader of a result must be told. Each kind is a type that holds the facts."""

from dataclasses import dataclass
from enum import StrEnum
from typing import ClassVar


class Severity(StrEnum):
    ERROR = "error"  # The rewritten code is wrong.
    WARNING = "warning"


@dataclass(frozen=True)
class Finding:
    code: ClassVar[str]
    severity: ClassVar[Severity] = Severity.WARNING
