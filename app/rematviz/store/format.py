"""The stored format: named parts, each zstd-compressed JSON. docs/architecture.md lists them.

Whatever was stored under a released `FORMAT` must stay readable.
"""

from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import orjson
import zstandard
from typing_extensions import TypedDict

from rematviz_engine import Analysis
from rematviz_engine.mir.machine_function import Layout
from rematviz_engine.record.columns import plain_slice
from rematviz_engine.record.lazy_table import LazyTable
from rematviz_engine.record.schema import Occupancy, Outcome
from rematviz_engine.record.tables import (
    EditRecord,
    FunctionRecord,
    OutlineEntry,
    RegisterIndex,
    RegisterRecord,
    RejectionGroup,
    Row,
    Step,
)

FORMAT = 1
_LEVEL = 1

# Each table's items per part, and how an item is rebuilt from its JSON.
_TABLES: dict[str, tuple[int, Callable[[Any], Any]]] = {
    "rows": (128, lambda item: Row(*item)),
    "registers": (128, lambda item: item and RegisterRecord(*item)),
    "steps": (128, lambda item: Step(*item)),
    "edits": (4096, lambda item: EditRecord(*item)),
    "outline": (4096, lambda item: OutlineEntry(*item)),
    "rejections": (1, lambda item: RejectionGroup(*item)),
    "aliases": (65536, tuple),
    "layout": (1, lambda item: Layout(**item)),
    "index": (1, lambda item: RegisterIndex(*item)),
}

_Item = TypeVar("_Item")
Parts = dict[str, bytes]


class FunctionBrief(TypedDict):
    name: str
    key: str
    status: str
    verdict: str
    target: str | None
    outcome: Outcome
    occupancy: Occupancy
    moved: list[str]
    errors: int
    warnings: int
    lengths: dict[str, int]


class Header(TypedDict):
    filename: str
    options: dict[str, Any]
    order: str
    compiler: str | None
    model_version: int
    source_digest: str
    has_after: bool
    form: str
    offered_targets: list[str]
    functions: list[FunctionBrief]


class TargetRow(TypedDict):
    target: str
    verdict: str
    outcome: Outcome
    occupancy: Occupancy
    moved: int


def targets_part(function_number: int) -> str:
    return f"{function_number}/targets"


def compress(data: bytes, compressor: zstandard.ZstdCompressor | None = None) -> bytes:
    packed = (compressor or zstandard.ZstdCompressor(_LEVEL)).compress(data)
    return bytes(memoryview(packed))  # The copy drops the spare capacity, which is that of the input.


def pack(value: object, compressor: zstandard.ZstdCompressor | None = None) -> bytes:
    return compress(orjson.dumps(value, default=tuple), compressor)


def unpack(data: bytes) -> Any:
    return orjson.loads(zstandard.decompress(data))


def brief_of(record: FunctionRecord) -> FunctionBrief:
    summary = record.summary
    errors = sum(finding["severity"] == "error" for finding in summary["findings"])
    return {
        "name": summary["name"],
        "key": summary["key"],
        "status": summary["status"],
        "verdict": summary["verdict"],
        "target": summary["target"],
        "outcome": summary["outcome"],
        "occupancy": summary["occupancy"],
        "moved": summary["moved"],
        "errors": errors,
        "warnings": len(summary["findings"]) - errors,
        "lengths": {name: len(getattr(record, name)) for name in _TABLES},
    }


def pack_analysis(analysis: Analysis) -> Parts:
    compressor = zstandard.ZstdCompressor(_LEVEL)
    parts = {"preamble": pack(analysis.preamble)}
    for number, record in enumerate(analysis.records):
        parts[f"{number}/summary"] = pack(record.summary, compressor)
        for name, (size, _) in _TABLES.items():
            items = getattr(record, name)
            for start in range(0, len(items), size):
                parts[f"{number}/{name}/{start // size}"] = pack(plain_slice(items, start, start + size), compressor)
    return parts


class _Table(LazyTable[_Item]):
    """A table whose parts are fetched when an item is asked for."""

    def __init__(
        self, length: int, size: int, part: Callable[[int], list[Any]], rebuild: Callable[[Any], _Item]
    ) -> None:
        self._length, self._size, self._part, self._rebuild = length, size, part, rebuild

    def __len__(self) -> int:
        return self._length

    def item(self, index: int) -> _Item:
        part, offset = divmod(index, self._size)
        return self._rebuild(self._part(part)[offset])

    def __iter__(self) -> Iterator[_Item]:
        for part in range(-(-self._length // self._size)):
            yield from map(self._rebuild, self._part(part))


def lazy_record(number: int, brief: FunctionBrief, load: Callable[[str], Any]) -> FunctionRecord:
    def table(name: str) -> _Table[Any]:
        size, rebuild = _TABLES[name]
        return _Table(brief["lengths"][name], size, lambda part: load(f"{number}/{name}/{part}"), rebuild)

    return FunctionRecord(load(f"{number}/summary"), **{name: table(name) for name in _TABLES})
