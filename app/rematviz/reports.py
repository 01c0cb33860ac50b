"""An analysis as plain text for a terminal, or as Markdown for a review. Text from an upload stays text in both."""

import re
from collections.abc import Iterable, Sequence

from rematviz_engine.facade.records import BankKey, FunctionSummary, RegionInfo
from rematviz_engine.facade.sentences import (
    ASSUMED,
    BANK_NAMES,
    PRESSURE_NOTE,
    compiler_sentence,
    listed,
    plural,
    policy_phrase,
    unconfirmed_note,
)

_REGIONS_SHOWN = 8
_EXCERPT_MARGIN = 50
_UNPRINTABLE = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    """Spell out control characters, which could drive a terminal."""
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], text)


def with_caret(line: str, column: int) -> str:
    """The part of a line around a column, and below it a caret."""
    start = max(column - 1 - _EXCERPT_MARGIN, 0)
    return f"{line[start : start + 2 * _EXCERPT_MARGIN]}\n{' ' * (column - 1 - start)}^"


def markdown_text(text: str) -> str:
    # An underscore inside a word is no markup, and opcodes are full of them.
    escaped = re.sub(
        r"([\\`*\[\]<>|~&!]|(?<![^\W_])_|_(?![^\W_]))",
        r"\\\1",
        printable(text).replace("\n", " "),
    )
    return re.sub(r"(@|#|:(?=//)|\bwww)", "\\1\u200b", escaped)


def fenced(lines: Iterable[str], language: str = "") -> str:
    body = printable("\n".join(lines))
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", body))])
    return f"{fence}{language}\n{body}\n{fence}"


def worst_first(regions: Sequence[RegionInfo]) -> list[RegionInfo]:
    return sorted(
        regions,
        key=lambda each: (
            -each["excess_before"],
            each["waves_before"],
            -each["before"]["arch_vgpr"],
            each["index"],
        ),
    )


def _change(before: object, after: object) -> str:
    return str(before) if before == after else f"{before} -> {after}"


def _table(summary: FunctionSummary) -> list[list[str]]:
    regions = worst_first(summary["regions"])[:_REGIONS_SHOWN]
    has_agprs = any(region["before"]["agpr"] for region in regions)
    banks: list[BankKey] = ["arch_vgpr", "agpr", "sgpr"] if has_agprs else ["arch_vgpr", "sgpr"]
    rows = [
        [
            f"R{region['index']}",
            f"bb.{region['block']}",
            *(_change(region["before"][bank], region["after"][bank]) for bank in banks),
            _change(region["waves_before"], region["waves_after"]),
        ]
        for region in regions
    ]
    head = ["Region", "Block", *(BANK_NAMES[bank] for bank in banks), "Waves"]
    return [head, *rows] if rows else []


def _notes(summary: FunctionSummary) -> list[str]:
    rejected = [f"{count:,} {reason}" for reason, count in summary["rejections"].items()]
    assumed = [
        f"{setting['name']} {setting['value']}" for setting in summary["settings"] if setting["source"] == ASSUMED
    ]
    hidden = len(summary["regions"]) - _REGIONS_SHOWN
    notes = [
        f"{plural(hidden, 'more region')} not shown." if hidden > 0 else "",
        f"Moved: {listed(summary['moved'], most=12)}." if summary["moved"] else "",
        f"Rejected: {listed(rejected)}." if rejected else "",
        compiler_sentence(summary),
        *(
            f"{each['severity'].capitalize()} ({each['code']}): {each['message']}"
            for each in summary["findings"]
            if summary["status"] != "failed"
        ),
        f"Assumed: {', '.join(assumed)}." if assumed else "",
        unconfirmed_note(summary),
        summary["order_note"],
        PRESSURE_NOTE if summary["regions"] else "",
    ]
    return list(filter(None, notes))


def _heading(summary: FunctionSummary) -> str:
    name = summary["name"].replace("\n", "\\n")
    settings = filter(None, (summary["target"], policy_phrase(summary)))
    return f"{name} ({', '.join(settings)})"


def text_report(summary: FunctionSummary) -> str:
    table = _table(summary)
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    rows = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in table]
    parts = [[summary["verdict"], summary["explanation"]], rows, _notes(summary)]
    body = "\n\n".join("\n".join(f"  {line}" for line in part if line) for part in parts if part)
    return printable(f"{_heading(summary)}\n{body}\n")


def markdown_table(rows: list[list[str]]) -> str:
    cells = [[markdown_text(cell.replace("->", "→")) for cell in row] for row in rows]
    cells.insert(1, ["---"] * len(cells[0]))
    return "\n".join(f"| {' | '.join(row)} |" for row in cells)


def markdown_report(summary: FunctionSummary) -> str:
    table = _table(summary)
    parts = [
        f"### {markdown_text(_heading(summary))}",
        f"**{markdown_text(summary['verdict'])}** {markdown_text(summary['explanation'])}",
        markdown_table(table) if table else "",
        "\n".join(f"- {markdown_text(note)}" for note in _notes(summary)),
    ]
    return "\n\n".join(filter(None, parts)) + "\n"
