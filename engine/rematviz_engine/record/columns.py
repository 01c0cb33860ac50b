"""A table kept as its columns. Of a large function, most items are only ever stored, and need no object each."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeVar, overload

_Item = TypeVar("_Item")


class Columns(Sequence[_Item]):
    """The first column gives the length; others may be longer. A column may be `Columns` itself."""

    def __init__(self, make: Callable[[Iterable[Any]], _Item], columns: Sequence[Sequence[Any]]) -> None:
        self._make = make
        self._columns = columns

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Columns) and self._columns == other._columns

    def __len__(self) -> int:
        return len(self._columns[0])

    @overload
    def __getitem__(self, index: int) -> _Item: ...
    @overload
    def __getitem__(self, index: slice) -> list[_Item]: ...
    def __getitem__(self, index: int | slice) -> _Item | list[_Item]:
        if isinstance(index, slice):
            return [self[at] for at in range(len(self))[index]]
        at = range(len(self))[index]
        return self._make([column[at] for column in self._columns])

    def __iter__(self) -> Iterator[_Item]:
        return map(self._make, zip(*self._columns, strict=False))

    def plain(self, start: int, stop: int) -> list[tuple[Any, ...]]:
        """Some items as bare tuples, which are the quickest to build and to serialize."""
        return list(zip(*(plain_slice(column, start, stop) for column in self._columns), strict=False))


def plain_slice(table: Sequence[Any], start: int, stop: int) -> Sequence[Any]:
    return table.plain(start, stop) if isinstance(table, Columns) else table[start:stop]
