"""What a job is asked to do. Equal requests have equal ids."""

import struct
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

import orjson

from rematviz.compilers.process import Llc
from rematviz.ids import make_id
from rematviz_engine import Options
from rematviz_engine.facade.running import MODEL_VERSION

_LENGTHS = struct.Struct("<QQ")


def options_from_json(stored: dict[str, Any]) -> Options:
    lists: dict[str, Any] = {name: tuple(value) for name, value in stored.items() if isinstance(value, list)}
    return Options(**stored | lists)


@dataclass(frozen=True)
class AnalysisRequest:
    source: bytes  # as uploaded
    after: bytes | None
    filename: str
    options: Options
    order: str
    compiler: Llc | None

    @cached_property
    def id(self) -> str:
        # Options at their defaults are left out, so that adding one changes no id.
        chosen = {
            name: value
            for name, value in asdict(self.options).items()
            if value not in (None, ()) and value is not False
        }
        compiler_version = self.compiler.version if self.compiler else None
        settings = [MODEL_VERSION, chosen, compiler_version, self.after is not None]
        return make_id(
            self.source,
            self.after or b"",
            orjson.dumps(settings, option=orjson.OPT_SORT_KEYS),
        )

    @property
    def analysis_id(self) -> str:
        return self.id

    def to_bytes(self) -> bytes:
        """Kept while the job runs, so that a failure loses nothing. The compiler is chosen again on a retry."""
        fields = orjson.dumps([self.filename, self.options, self.order, self.after is not None])
        lengths = _LENGTHS.pack(len(fields), len(self.source))
        return lengths + fields + self.source + (self.after or b"")

    @staticmethod
    def from_bytes(data: bytes) -> "AnalysisRequest":
        fields_length, source_length = _LENGTHS.unpack_from(data)
        start = _LENGTHS.size + fields_length
        filename, options, order, has_after = orjson.loads(data[_LENGTHS.size : start])
        source = data[start : start + source_length]
        after = data[start + source_length :] if has_after else None
        return AnalysisRequest(source, after, filename, options_from_json(options), order, None)


def targets_job_id(analysis_id: str, function_number: int) -> str:
    return make_id(analysis_id.encode(), b"targets", str(function_number).encode())


@dataclass(frozen=True)
class TargetsRequest:
    """One function of a stored analysis, on every processor."""

    analysis_id: str
    function_number: int
    mir: str
    options: Options

    @property
    def id(self) -> str:
        return targets_job_id(self.analysis_id, self.function_number)

    def to_bytes(self) -> None:
        """The analysis holds all that a retry needs."""


Request = AnalysisRequest | TargetsRequest
