"""A table kept as its columns. Of a large function, most items are only ever stored, and need no object each."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeVar

from rematviz_engine.record.lazy_table import LazyTable

_Item = TypeVar("_Item")


class Columns(LazyTable[_Item]):
    """The first column gives the length; others may be longer. A column may be `Columns` itself."""

    def __init__(self, make: Callable[[Iterable[Any]], _Item], columns: Sequence[Sequence[Any]]) -> None:
        self._make = make
        self._columns = columns

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Columns) and self._columns == other._columns

    def __len__(self) -> int:
        return len(self._columns[0])

    def item(self, index: int) -> _Item:
        return self._make([column[index] for column in self._columns])

    def __iter__(self) -> Iterator[_Item]:
        return map(self._make, zip(*self._columns, strict=False))

    def plain(self, start: int, stop: int) -> list[tuple[Any, ...]]:
        """Some items as bare tuples, which are the quickest to build and to serialize."""
        return list(zip(*(plain_slice(column, start, stop) for column in self._columns), strict=False))


def plain_slice(table: Sequence[Any], start: int, stop: int) -> Sequence[Any]:
    return table.plain(start, stop) if isinstance(table, Columns) else table[start:stop]
