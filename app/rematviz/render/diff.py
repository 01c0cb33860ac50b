"""A diff as plain text for a terminal, or as Markdown for a pull request."""

from collections.abc import Sequence

from rematviz.compare.result import ChangedFunction, Diff, FailedComparison
from rematviz.render.document import (
    Block,
    Code,
    Items,
    Link,
    Paragraph,
    Section,
    Table,
    to_markdown,
    to_text,
)
from rematviz_engine.compare.changes import Direction

SIGNS: dict[Direction, str] = {
    "worse": "▼ worse",
    "mixed": "◆ mixed",
    "better": "▲ better",
    "neutral": "neutral",
}

# A comment on GitHub holds 65,536 characters.
_MOST_ROWS = 30
_MOST_FAILURES = 10
_MOST_COMMANDS = 10
_LONGEST_NAME = 120
_LONGEST_MESSAGE = 400
_LONGEST_COMMAND = 2500
_TOO_LONG = "# This command is too long for a comment. The JSON has it."
_DEFAULTS = "the defaults"


def _one_line(text: str) -> str:
    return text.replace("\n", "\\n")


def _place(entry: ChangedFunction | FailedComparison) -> str:
    return _one_line(": ".join(filter(None, (entry.file, entry.run_line, entry.function))))


def diff_text(diff: Diff) -> str:
    sides = [f"old: {diff.old or _DEFAULTS}", f"new: {diff.new or _DEFAULTS}"]
    sections = [Section(diff.message, [Items(sides + diff.notes)])]
    for entry in diff.changed:
        details = [
            entry.summary,
            _cause(entry),
            _first_difference(entry),
            entry.link or entry.command,
        ]
        heading = f"{_place(entry)} ({entry.direction})"
        sections.append(Section(heading, [Items(list(map(_one_line, details)))]))
    if failures := [f"{_place(each)}: {_one_line(each.message)}" for each in diff.failed]:
        sections.append(Section("Not compared:", [Items(failures)]))
    return to_text(*sections)


def diff_markdown(diff: Diff, url: str | None = None) -> str:
    """`url` is the diff's page, where others can reach it. The rows then link to their steps."""
    shown = diff.changed[:_MOST_ROWS]
    rows = [["", "Function", "What changes", "First difference"]]
    for entry in shown:
        summary = f"{_cut(entry.summary, _LONGEST_MESSAGE)} {_cause(entry)}".strip()
        first = _cut(_first_difference(entry), 2 * _LONGEST_NAME)
        rows.append([SIGNS[entry.direction], _cut(_place(entry), _LONGEST_NAME), summary, first])
    blocks: list[Block] = [
        Items([f"Old: {diff.old or _DEFAULTS}", f"New: {diff.new or _DEFAULTS}"]),
        Paragraph(diff.notes),
        Table(rows, links=[entry.link for entry in shown if url]),
        _rest(diff.changed, _MOST_ROWS),
    ]
    if shown and not url:
        commands = [
            entry.command if len(entry.command) <= _LONGEST_COMMAND else _TOO_LONG
            for entry in shown[:_MOST_COMMANDS]
        ]
        heading = "To see the instructions, from the first row on"
        blocks.append(Section(heading, [Code(commands, "sh")], is_folded=True))
    if diff.failed:
        failures = [
            f"{_cut(_place(each), _LONGEST_NAME)}: {_cut(each.message, _LONGEST_MESSAGE)}"
            for each in diff.failed[:_MOST_FAILURES]
        ]
        listed = Items(failures), _rest(diff.failed, _MOST_FAILURES)
        blocks.append(Section(f"Not compared: {len(diff.failed):,}", listed, is_folded=True))
    return to_markdown(Section(diff.message, blocks), Link(url))


def _cause(entry: ChangedFunction) -> str:
    return entry.cause.sentence if entry.cause else ""


def _first_difference(entry: ChangedFunction) -> str:
    return entry.first_difference.sentence if entry.first_difference else ""


def _cut(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[: most // 2]}…{text[-most // 2 :]}"


def _rest(items: Sequence[object], shown: int) -> Paragraph:
    return Paragraph([f"These are the first {shown} of {len(items):,}."] if items[shown:] else [])
