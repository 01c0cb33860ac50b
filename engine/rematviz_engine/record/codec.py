"""A record as named parts of JSON, each small enough to read for one page.

Whatever was written under a released `FORMAT` must stay readable.
"""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache, partial
from typing import Any, NamedTuple, Protocol, TypeVar, get_args, overload

import msgspec

from rematviz_engine.mir.machine_function import Layout, Reg
from rematviz_engine.record import format_1
from rematviz_engine.record.function_record import (
    CodeLine,
    EditRecord,
    FunctionRecord,
    OutlineEntry,
    RegisterIndex,
    RegisterRecord,
    RejectionGroup,
    Role,
    Row,
)
from rematviz_engine.record.schema import FunctionSummary
from rematviz_engine.record.source_map import SourceFile, SourceMap
from rematviz_engine.remat.events import Event, Rejected
from rematviz_engine.remat.facts import Register
from rematviz_engine.remat.rules.registry import evidence_types

# A sequence whose items are built when they are asked for.

_Item = TypeVar("_Item")


class LazyTable(Sequence[_Item]):
    @abstractmethod
    def item(self, index: int) -> _Item:
        """`index` is in range, and not negative."""

    @overload
    def __getitem__(self, index: int) -> _Item: ...
    @overload
    def __getitem__(self, index: slice) -> list[_Item]: ...
    def __getitem__(self, index: int | slice) -> _Item | list[_Item]:
        if isinstance(index, slice):
            return [self.item(at) for at in range(len(self))[index]]
        return self.item(range(len(self))[index])


FORMAT = 3

_Value = TypeVar("_Value")


class PartReader(Protocol):
    """Gives a part, decoded. It may hand out the same object again, so nobody edits one."""

    def __call__(self, name: str, decode: Callable[[bytes], _Value], /) -> _Value: ...


class _Table(NamedTuple):
    items_per_part: int
    item_type: Any


_TABLES = {
    "rows": _Table(128, Row),
    "registers": _Table(128, RegisterRecord | None),
    "steps": _Table(128, Any),  # Each format has a reader of its own for these.
    "edits": _Table(4096, EditRecord),
    "outline": _Table(4096, OutlineEntry),
    "rejections": _Table(1, RejectionGroup),
    "aliases": _Table(65536, tuple[Reg, str]),
    "layout": _Table(1, Layout),
    "index": _Table(1, RegisterIndex),
    "source_maps": _Table(1, SourceMap),
    "files": _Table(1, SourceFile),
    "given": _Table(1024, CodeLine),
    "rescheduled": _Table(1024, CodeLine),
    "allocated": _Table(1024, CodeLine),
    "roles": _Table(4096, Role),
}
# A sentence with references is a subclass of `str`.
to_json = msgspec.json.Encoder(enc_hook=str.__str__).encode
to_builtins = partial(msgspec.to_builtins, enc_hook=str.__str__)

_EVENT_TYPES = {each.__name__: each for each in get_args(Event)}


def table_lengths(record: FunctionRecord) -> dict[str, int]:
    return {name: len(getattr(record, name)) for name in _TABLES}


def encode_record(record: FunctionRecord) -> Iterator[tuple[str, bytes]]:
    """Each part, with its name."""
    yield "summary", to_json(record.summary)
    for name, (size, _) in _TABLES.items():
        items = getattr(record, name)
        for start in range(0, len(items), size):
            yield f"{name}/{start // size}", to_json(items[start : start + size])


def decode_record(
    read: PartReader, lengths: Mapping[str, int], stored_format: int
) -> FunctionRecord:
    """Only the summary is read now."""
    tables = {name: _StoredTable(read, name, lengths.get(name, 0)) for name in _TABLES}
    stored_steps = tables.pop("steps")
    if stored_format == 1:
        summary = read("summary", format_1.decode_summary)
        decode_event = format_1.EventReader(summary, tables["rows"], tables["registers"]).decode
    else:
        summary = read("summary", msgspec.json.Decoder(FunctionSummary).decode)
        decode_event = _decode_event
    return FunctionRecord(summary=summary, steps=_Events(stored_steps, decode_event), **tables)


def _decode_event(stored: Any) -> Event:
    if stored["type"] != Rejected.__name__:
        event: Event = msgspec.convert(stored, _EVENT_TYPES[stored["type"]])
        return event
    # Each rule brings its own type of evidence, so `Rejected` cannot name them all.
    evidence = msgspec.convert(stored["evidence"], evidence_types()[stored["evidence"]["type"]])
    register = msgspec.convert(stored["register"], Register)
    return Rejected(register, stored["opcode"], stored["region"], stored["reason"], evidence)


@cache
def _decoder(table: str) -> Callable[[bytes], list[Any]]:
    part_type: Any = list
    return msgspec.json.Decoder(part_type[_TABLES[table].item_type]).decode


class _StoredTable(LazyTable[Any]):
    def __init__(self, read: PartReader, name: str, length: int) -> None:
        self._read = read
        self._name = name
        self._length = length
        self._size = _TABLES[name].items_per_part

    def __len__(self) -> int:
        return self._length

    def _part(self, number: int) -> list[Any]:
        return self._read(f"{self._name}/{number}", _decoder(self._name))

    def item(self, index: int) -> Any:
        number, offset = divmod(index, self._size)
        return self._part(number)[offset]

    def __iter__(self) -> Iterator[Any]:
        for start in range(0, self._length, self._size):
            yield from self._part(start // self._size)


class _Events(LazyTable[Event]):
    def __init__(self, stored: Sequence[Any], decode: Callable[[Any], Event]) -> None:
        self._stored = stored
        self._decode = decode

    def __len__(self) -> int:
        return len(self._stored)

    def item(self, index: int) -> Event:
        return self._decode(self._stored[index])
