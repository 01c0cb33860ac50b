"""Stored analyses as lazy objects, with the parts last used kept in memory. Nothing here parses MIR."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import cached_property, partial
from threading import Lock
from typing import Any, Generic, Protocol, TypeVar

import msgspec
from cachetools import LRUCache

from rematviz.files import zstd
from rematviz.problems import not_found
from rematviz.store.format import Header, Parts, Stamp, decode_header
from rematviz_engine.record.codec import FORMAT, decode_record
from rematviz_engine.record.timeline import Timeline

_CACHE_BYTES = 48 * 2**20  # of JSON; as objects it is several times that
_BYTES_PER_TIMELINE_ITEM = 1000  # an estimate, for an edit or a region

_Value = TypeVar("_Value")


@dataclass(frozen=True, slots=True)
class _Entry(Generic[_Value]):
    value: _Value
    size: int


def _room_taken(entry: _Entry[Any]) -> int:
    """A value larger than the cache takes all of it, and so is not loaded again at each use."""
    return min(entry.size, _CACHE_BYTES)


class _Cache:
    def __init__(self) -> None:
        self._entries = LRUCache[Hashable, _Entry[Any]](_CACHE_BYTES, getsizeof=_room_taken)
        self._lock = Lock()

    def get(self, key: Hashable, load: Callable[[], _Entry[_Value]]) -> _Value:
        """`load` runs outside the lock: it is slow, and may use the cache itself."""
        with self._lock:
            entry: _Entry[_Value] | None = self._entries.get(key)
        if entry is None:
            entry = load()
            with self._lock:
                self._entries[key] = entry
        return entry.value


class PartStore(Protocol):
    def stamp(self, analysis_id: str) -> Stamp | None: ...

    def part(self, analysis_id: str, name: str) -> bytes | None: ...


@dataclass(frozen=True, slots=True)
class _UnsavedParts:
    parts: Parts

    def stamp(self, analysis_id: str) -> Stamp:
        return Stamp(FORMAT, 0)

    def part(self, analysis_id: str, name: str) -> bytes | None:
        return self.parts.get(name)


def read_unsaved(analysis_id: str, parts: Parts) -> "StoredAnalysis":
    """So that the views work without a database."""
    store = _UnsavedParts(parts)
    return StoredAnalysis(Library(store), analysis_id, store.stamp(analysis_id))


class Library:
    def __init__(self, store: PartStore) -> None:
        self.store = store
        self.cache = _Cache()

    def find(self, analysis_id: str) -> "StoredAnalysis | None":
        """The database is asked every time, so a deleted analysis is gone at once on every server."""
        stamp = self.store.stamp(analysis_id)
        return StoredAnalysis(self, analysis_id, stamp) if stamp else None


class StoredAnalysis:
    def __init__(self, library: Library, analysis_id: str, stamp: Stamp) -> None:
        self.id = analysis_id
        # What was deleted and uploaded again may have another file name.
        self._cache_key = (analysis_id, stamp.created)
        self._format = stamp.format
        self.library = library

    def raw(self, name: str) -> bytes:
        data = self.library.store.part(self.id, name)
        if data is None:
            raise not_found("This analysis has just been deleted.")
        return zstd.decompress(data)

    def load(self, name: str, decode: Callable[[bytes], _Value]) -> _Value:
        def fetch() -> _Entry[_Value]:
            data = self.raw(name)
            return _Entry(decode(data), len(data))

        return self.library.cache.get((self._cache_key, name), fetch)

    @cached_property
    def header(self) -> Header:
        return self.load("header", partial(decode_header, stored_format=self._format))

    @property
    def preamble(self) -> str:
        preamble: str = self.load("preamble", msgspec.json.decode)
        return preamble

    def number_of(self, key: str) -> int:
        for number, brief in enumerate(self.header.functions):
            if brief.key == key:
                return number
        raise not_found(f"This analysis has no function {key[:100]}.")

    def timeline(self, number: int) -> Timeline:
        brief = self.header.functions[number]

        def read(name: str, decode: Callable[[bytes], _Value]) -> _Value:
            return self.load(f"{number}/{name}", decode)

        def build() -> _Entry[Timeline]:
            timeline = Timeline(decode_record(read, brief.lengths, self._format))
            items = 1 + timeline.final + len(timeline.record.summary.regions)
            return _Entry(timeline, _BYTES_PER_TIMELINE_ITEM * items)

        return self.library.cache.get((self._cache_key, number), build)
