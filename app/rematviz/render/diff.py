"""A diff as plain text for a terminal, or as Markdown for a pull request."""

from collections.abc import Sequence

from rematviz.compare.result import ChangedFunction, Diff, FailedComparison
from rematviz.render.report import fenced, markdown_table, markdown_text, printable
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
_DEFAULTS = "the defaults"


def _one_line(text: str) -> str:
    return text.replace("\n", "\\n")


def _place(entry: ChangedFunction | FailedComparison) -> str:
    return _one_line(": ".join(filter(None, (entry.file, entry.run_line, entry.function))))


def diff_text(diff: Diff) -> str:
    head = [diff.message, f"  old: {diff.old or _DEFAULTS}", f"  new: {diff.new or _DEFAULTS}"]
    parts = [[*head, *(f"  {note}" for note in diff.notes)]]
    for entry in diff.changed:
        first = entry.first_difference
        details = [entry.summary, first and first.sentence, entry.link or entry.command]
        parts.append(
            [f"{_place(entry)} ({entry.direction})", *(f"  {_one_line(d)}" for d in details if d)]
        )
    if diff.failed:
        failures = (f"  {_place(failure)}: {_one_line(failure.message)}" for failure in diff.failed)
        parts.append(["Not compared:", *failures])
    return printable("\n\n".join("\n".join(part) for part in parts) + "\n")


def diff_markdown(diff: Diff, url: str | None = None) -> str:
    """`url` is the diff's page, where others can reach it. The rows then link to their steps."""
    sides = (("Old", diff.old), ("New", diff.new))
    shown = diff.changed[:_MOST_ROWS]
    parts = [
        f"### {markdown_text(diff.message)}",
        "\n".join(f"- {name}: {markdown_text(flags or _DEFAULTS)}" for name, flags in sides),
        markdown_text(" ".join(diff.notes)),
        _table(shown, has_links=bool(url)),
        _rest(diff.changed, _MOST_ROWS),
    ]
    if shown and not url:
        commands = fenced(
            (entry.command[: 2 * _LONGEST_MESSAGE] for entry in shown[:_MOST_COMMANDS]), "sh"
        )
        parts.append(_folded("To see the instructions, from the first row on", commands))
    if failed := diff.failed:
        items = (
            f"{_cut(_place(each), _LONGEST_NAME)}: {_cut(each.message, _LONGEST_MESSAGE)}"
            for each in failed
        )
        listing = "\n".join(f"- {markdown_text(item)}" for item in list(items)[:_MOST_FAILURES])
        parts.append(
            _folded(
                f"Not compared: {len(failed):,}",
                f"{listing}\n\n{_rest(failed, _MOST_FAILURES)}".strip(),
            )
        )
    if url:
        parts.append(f"[Open in rematviz]({url})")
    return "\n\n".join(filter(None, parts)) + "\n"


def _table(changed: Sequence[ChangedFunction], *, has_links: bool) -> str:
    if not changed:
        return ""
    rows = [
        [
            SIGNS[entry.direction],
            _cut(_place(entry), _LONGEST_NAME),
            _cut(entry.summary, _LONGEST_MESSAGE),
            _cut(entry.first_difference.sentence, _LONGEST_NAME * 2)
            if entry.first_difference
            else "",
        ]
        for entry in changed
    ]
    head, rule, *lines = markdown_table(
        [["", "Function", "What changes", "First difference"], *rows]
    ).split("\n")
    if has_links:
        lines = [
            f"{line[:-1]}[Open]({entry.link}) |" for line, entry in zip(lines, changed, strict=True)
        ]
    return "\n".join([head, rule, *lines])


def _cut(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[: most // 2]}…{text[-most // 2 :]}"


def _rest(items: Sequence[object], shown: int) -> str:
    return f"These are the first {shown} of {len(items):,}." if len(items) > shown else ""


def _folded(summary: str, body: str) -> str:
    return f"<details><summary>{summary}</summary>\n\n{body}\n\n</details>"
