"""Something that a reader of a result must be told. Each kind is a type that holds the facts."""

from enum import StrEnum
from typing import ClassVar

from msgspec import Struct


class Severity(StrEnum):
    ERROR = "error"  # The rewritten code is wrong.
    WARNING = "warning"


class Finding(Struct, frozen=True):
    code: ClassVar[str]
    severity: ClassVar[Severity] = Severity.WARNING
