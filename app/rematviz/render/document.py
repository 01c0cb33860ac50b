"""A small document, and its two renderings: for a terminal and as Markdown.

Blocks hold plain text. Each renderer escapes it, so that text from an upload stays text. An empty
line is left out, and so is a block that has nothing to show.
"""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

_UNPRINTABLE = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
# An underscore inside a word is no markup, and opcodes are full of them.
_MARKUP = re.compile(r"[\\`*\[\]<>|~&!]|(?<![^\W_])_|_(?![^\W_])")
_STARTS_A_LINK = re.compile(r"@|#|:(?=//)|\bwww")

Rows = Sequence[Sequence[str]]


class Lead(NamedTuple):
    verdict: str
    explanation: str | None = None


class Paragraph(NamedTuple):
    """A terminal gives each sentence a line."""

    sentences: Sequence[str]


class Items(NamedTuple):
    items: Sequence[str]


class Table(NamedTuple):
    rows: Rows  # The first is the head.
    links: Sequence[str] = ()  # In Markdown, one ends each further row.


class Code(NamedTuple):
    lines: Sequence[str]
    language: str


class Link(NamedTuple):
    url: str | None
    label: str = "Open in rematviz"


class Section(NamedTuple):
    heading: str
    blocks: Sequence["Block"]
    is_folded: bool = False


class Group(NamedTuple):
    """A terminal leaves no gap between these."""

    blocks: Sequence["Block"]


Block = Lead | Paragraph | Items | Table | Code | Link | Section | Group


def to_text(*blocks: Block) -> str:
    return printable("\n".join(_spaced(blocks)) + "\n")


def printable(text: str) -> str:
    """Spell out control characters, which could drive a terminal."""
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], text)


def _spaced(blocks: Iterable[Block]) -> list[str]:
    lines = []
    for part in filter(None, map(_lines, blocks)):
        lines += ["", *part]
    return lines[1:]


def _lines(block: Block) -> list[str]:
    match block:
        case Lead(verdict, explanation):
            return list(filter(None, (verdict, explanation)))
        case Paragraph(lines) | Items(lines) | Code(lines):
            return list(filter(None, lines))
        case Table(rows):
            widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
            aligned = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
            return aligned if rows[1:] else []
        case Link(url):
            return [url] if url else []
        case Section(heading, blocks):
            return [heading, *(line and f"  {line}" for line in _spaced(blocks))]
        case Group(blocks):
            return [line for each in blocks for line in _lines(each)]


def to_markdown(*blocks: Block) -> str:
    return _markdown(Group(blocks)).rstrip() + "\n"


def _markdown(block: Block) -> str:
    match block:
        case Lead(verdict, explanation):
            bold = f"**{markdown_text(verdict)}**"
            return bold if explanation is None else f"{bold} {markdown_text(explanation)}"
        case Paragraph(sentences):
            return markdown_text(" ".join(filter(None, sentences)))
        case Items(items):
            return "\n".join(f"- {markdown_text(item)}" for item in items if item)
        case Table(rows, links):
            return markdown_table(rows, links) if rows[1:] else ""
        case Code(lines, language):
            return fenced(lines, language) if lines else ""
        case Link(url, label):
            if not url:
                return ""
            return f"[{label}]({url})" if label else f"<{url}>"
        case Section(heading, blocks, is_folded):
            body = _markdown(Group(blocks))
            if is_folded:
                return (
                    f"<details><summary>{markdown_text(heading)}</summary>\n\n{body}\n\n</details>"
                )
            return f"### {markdown_text(heading)}\n\n{body}"
        case Group(blocks):
            return "\n\n".join(filter(None, map(_markdown, blocks)))


def markdown_text(text: str) -> str:
    escaped = _MARKUP.sub(r"\\\g<0>", printable(text).replace("\n", " "))
    return _STARTS_A_LINK.sub("\\g<0>\u200b", escaped)


def markdown_table(rows: Rows, links: Sequence[str] = ()) -> str:
    cells = [[markdown_text(cell.replace(" -> ", " → ")) for cell in row] for row in rows]
    for row, url in zip(cells[1:], links, strict=False):
        row[-1] += f" [Open]({url})"
    cells.insert(1, ["---"] * len(cells[0]))
    return "\n".join(f"| {' | '.join(row)} |" for row in cells)


def fenced(lines: Iterable[str], language: str) -> str:
    body = printable("\n".join(lines))
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", body))])
    return f"{fence}{language}\n{body}\n{fence}"
