"""One page of a long list, and the offsets of the pages beside it."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Pager:
    offset: int
    size: int
    total: int

    @property
    def is_needed(self) -> bool:
        return self.total > self.size or self.offset > 0

    @property
    def items(self) -> slice:
        return slice(self.offset, self.offset + self.size)

    @property
    def first(self) -> int:
        """Counts from 1, as `last` does."""
        return min(self.offset + 1, self.total)

    @property
    def last(self) -> int:
        return min(self.offset + self.size, self.total)

    @property
    def previous_offset(self) -> int | None:
        return max(self.offset - self.size, 0) if self.offset else None

    @property
    def next_offset(self) -> int | None:
        following = self.offset + self.size
        return following if following < self.total else None
