"""A sequence whose items are built when they are asked for."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import TypeVar, overload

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
