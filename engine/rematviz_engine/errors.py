"""The one error that the engine raises for input that it refuses."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(Exception):
    """The source or an option cannot be analysed. `code` is stable; `line` and `column` count from 1."""

    def __init__(
        self,
        message: str,
        code: str = "invalid-input",
        line: int | None = None,
        column: int | None = None,
        excerpt: str | None = None,
    ) -> None:
        super().__init__(message)
        self.message = message
        self.code = code
        self.line = line
        self.column = column
        self.excerpt = excerpt

    def __str__(self) -> str:
        if not self.line:
            return self.message
        return f"line {self.line}, column {self.column or 1}: {self.message}"


def invalid_option(message: str) -> InputError:
    return InputError(message, "invalid-option")


def suggest(word: str, known: Iterable[str]) -> str:
    """A sentence to append to a message about an unknown name, or nothing."""
    close = get_close_matches(word[:80], list(known), n=1)
    return f" Did you mean {close[0]}?" if close else ""
