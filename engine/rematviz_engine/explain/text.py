"""Text that knows which of its words name a register, a region, a step or a line."""

from collections.abc import Iterable, Sequence
from functools import cache
from string import Formatter

from rematviz_engine.record.schema import BankKey, Reference, ReferenceKind


class Text(str):
    """`+` and f-strings give a plain `str`, so compose with `say` and `join`."""

    references: Sequence[Reference]

    def __new__(cls, words: str, references: Sequence[Reference] = ()) -> "Text":
        text = super().__new__(cls, words)
        text.references = references
        return text


def references_of(text: str) -> Sequence[Reference]:
    return text.references if isinstance(text, Text) else ()


def join(pieces: Iterable[str], separator: str = " ") -> Text:
    """Empty pieces are left out."""
    kept = list(filter(None, pieces))
    references: list[Reference] = []
    offset = 0
    for piece in kept:
        for reference in references_of(piece):
            references.append(reference.shifted(offset))
        offset += len(piece) + len(separator)
    return Text(separator.join(kept), references)


def uncapitalized(sentence: str) -> Text:
    """For one that starts with an ordinary word."""
    return Text(sentence[:1].lower() + sentence[1:], references_of(sentence))


def say(template: str, /, **fields: object) -> Text:
    """As `str.format`. The template must be ours, never a user's text."""
    pieces = []
    for words, name, spec in _parsed(template):
        pieces.append(words)
        if name:
            value = fields[name]
            pieces.append(value if isinstance(value, str) else format(value, spec))
    return join(pieces, "")


@cache
def _parsed(template: str) -> list[tuple[str, str | None, str]]:
    return [(words, name, spec or "") for words, name, spec, _ in Formatter().parse(template)]


def _naming(words: str, kind: ReferenceKind, target: object, bank: BankKey | None = None) -> Text:
    return Text(words, [Reference(0, len(words), kind, str(target), bank)])


def register(name: str) -> Text:
    """With or without its `%`."""
    bare = name.removeprefix("%")
    return _naming(f"%{bare}", "register", bare)


def region(index: int, bank: BankKey | None = None) -> Text:
    """`bank` is the one that the sentence is about."""
    return _naming(f"R{index}", "region", index, bank)


def step(index: int) -> Text:
    return _naming(f"step {index:,}", "step", index)


def line(number: int, word: str = "line") -> Text:
    """Of the upload."""
    return _naming(f"{word} {number}", "line", number)


def source_line(file: str, number: int, words: str) -> Text:
    """Of the author's source."""
    return _naming(words, "source", f"{file}:{number}")
