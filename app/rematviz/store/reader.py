"""Stored analyses as lazy objects, with the parts last used kept in memory. Nothing here parses MIR."""

from collections import OrderedDict
from collections.abc import Callable, Hashable
from functools import cached_property
from threading import Lock
from typing import Any, TypeVar

import orjson
import zstandard

from rematviz.problems import not_found
from rematviz.store.format import Header, lazy_record
from rematviz.store.repository import Store
from rematviz_engine.record.timeline import Timeline

_CACHE_BYTES = 48 * 2**20  # of JSON; as objects it is several times that

_Value = TypeVar("_Value")


class _Cache:
    def __init__(self) -> None:
        self._entries: OrderedDict[Hashable, tuple[Any, int]] = OrderedDict()
        self._size = 0
        self._lock = Lock()

    def get(self, key: Hashable, load: Callable[[], tuple[_Value, int]]) -> _Value:
        with self._lock:
            entry = self._entries.get(key)
            if entry:
                self._entries.move_to_end(key)
        if entry is None:
            entry = load()
            with self._lock:
                self._size += 0 if key in self._entries else entry[1]
                self._entries[key] = entry
                while self._size > _CACHE_BYTES and len(self._entries) > 1:
                    self._size -= self._entries.popitem(last=False)[1][1]
        value: _Value = entry[0]
        return value


class Library:
    def __init__(self, store: Store) -> None:
        self.store = store
        self.cache = _Cache()

    def find(self, analysis_id: str) -> "StoredAnalysis | None":
        """The database is asked every time, so a deleted analysis is gone at once on every server."""
        created = self.store.created(analysis_id)
        return None if created is None else StoredAnalysis(self, analysis_id, created)


class StoredAnalysis:
    def __init__(self, library: Library, analysis_id: str, created: float) -> None:
        self.id = analysis_id
        self._cache_key = (analysis_id, created)  # What was deleted and uploaded again may have another file name.
        self.library = library

    def raw(self, name: str) -> bytes:
        data = self.library.store.part(self.id, name)
        if data is None:
            raise not_found("This analysis has just been deleted.")
        return zstandard.decompress(data)

    def load(self, name: str) -> Any:
        def fetch() -> tuple[Any, int]:
            data = self.raw(name)
            return orjson.loads(data), len(data)

        return self.library.cache.get((self._cache_key, name), fetch)

    @cached_property
    def header(self) -> Header:
        header: Header = self.load("header")
        return header

    def number_of(self, key: str) -> int:
        for number, brief in enumerate(self.header["functions"]):
            if brief["key"] == key:
                return number
        raise not_found(f"This analysis has no function {key[:100]}.")

    def timeline(self, number: int) -> Timeline:
        brief = self.header["functions"][number]

        def build() -> tuple[Timeline, int]:
            timeline = Timeline(lazy_record(number, brief, self.load))
            return timeline, 1000 * (1 + timeline.final + len(timeline.record.summary["regions"]))

        return self.library.cache.get((self._cache_key, number), build)
