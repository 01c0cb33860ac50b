"""Markdown to paste into a review. It stands without its link, which a local server cannot share."""

from rematviz.reports import fenced, markdown_table, markdown_text
from rematviz.views.comparison import Comparison, FunctionPair
from rematviz.views.function_comparison import FunctionComparison, RegisterDifference
from rematviz.views.listing import Listing, ListingRow, Side
from rematviz_engine.explain.notes import policy_phrase
from rematviz_engine.explain.phrases import BANK_NAMES, plural, shortened
from rematviz_engine.record.schema import FunctionSummary

_MOST_LINES = 14
_LONGEST_LINE = 160


def link(url: str | None) -> str:
    return f"\n[Open in rematviz]({url})\n" if url else ""


def listing_markdown(
    summary: FunctionSummary,
    sentences: list[str],
    listing: Listing | None,
    url: str | None,
    changed_rows: int = 0,
    command: str = "",
) -> str:
    """`changed_rows` is how many there are in all, as the listing may fold some away."""
    context = f"{summary.name} on {summary.target}, policy {policy_phrase(summary)}. {summary.order_note}"
    paragraphs = [f"**{markdown_text(sentences[0])}** {markdown_text(' '.join(filter(None, sentences[1:])))}".strip()]
    errors = (finding for finding in summary.findings if finding.severity == "error")
    if (error := next(errors, None)) and error.message not in sentences:
        paragraphs.append(markdown_text(summary.verdict))
    if listing and (lines := diff_lines(listing, changed_rows)):
        paragraphs.append(fenced(lines, "diff"))
    return "\n\n".join(filter(None, [*paragraphs, markdown_text(context), command])) + "\n" + link(url)


def diff_lines(listing: Listing, changed_rows: int, most: int = _MOST_LINES) -> list[str]:
    bank = listing.bank
    lines = []
    place = None

    def line(sign: str, side: Side, figure: str) -> str:
        text = shortened((side.text or "").partition(" :: ")[0].replace("\n", " "), _LONGEST_LINE)
        return f"{sign} {figure:>9} | {text}"

    rows = list(filter(_is_telling, listing.rows))
    for row in rows[:most]:
        if (row.block, row.region) != place:
            place = row.block, row.region
            region = -1 if row.region is None else row.region
            where = f"bb.{row.block}" if region < 0 else f"bb.{row.block}, R{region}"
            lines.append(f"@@ {where}; {BANK_NAMES[bank]}s at each instruction @@")
        before = row.before.pressure[bank]
        after = row.after.pressure[bank]
        if row.change in ("removed", "changed"):
            lines.append(line("-", row.before, str(before)))
        if row.change in ("added", "changed"):
            lines.append(line("+", row.after, str(after)))
        if not row.change:
            figure = str(before) if before == after else f"{before}->{after}"
            lines.append(line(" ", row.after, figure))
    folded = max(changed_rows - sum(bool(row.change) for row in rows), 0)
    if left_out := max(len(rows) - most, 0) + folded:
        lines.append(f"  ... and {plural(left_out, 'more row')}")
    return lines


def _is_telling(row: ListingRow) -> bool:
    """The first track is the register that the listing is about."""
    is_mention = any(track.defined or track.used for track in row.before.liveness[:1])
    return bool(row.change) or row.is_evidence or row.is_peak or is_mention


def _register_row(pair: RegisterDifference) -> list[str]:
    sides = (pair.a, pair.b)
    register = next(side.register for side in sides if side)
    return [f"%{register}", *(side.text if side else "no match" for side in sides)]


def _edits(detail: FunctionComparison) -> list[str]:
    shown = detail.edits[:_MOST_LINES]
    sides = (side for edit in shown for side in zip("-+", (edit.a, edit.b), strict=True))
    lines = [f"{sign} {shortened(row.text, _LONGEST_LINE)}" for sign, row in sides if row]
    if left_out := detail.edit_count - len(shown):
        lines.append(f"  ... and {left_out:,} more")
    return [fenced(lines, "diff")] if lines else []


def _function_row(pair: FunctionPair) -> list[str]:
    sides = (pair.a, pair.b)
    return [pair.name, pair.difference, *(side.verdict if side else "absent" for side in sides)]


def comparison_markdown(comparison: Comparison, url: str | None) -> str:
    paragraphs = [
        f"**{markdown_text(comparison.message)}**",
        f"- A: {markdown_text(comparison.label_a)}\n- B: {markdown_text(comparison.label_b)}",
    ]
    if comparison.function:
        head = ["Register", "A", "B"]
        rows = [_register_row(pair) for pair in comparison.function.registers[:_MOST_LINES]]
        total = comparison.function.differing_registers
        paragraphs += _edits(comparison.function)
    else:
        head = ["Function", "Difference", "A", "B"]
        differing = [pair for pair in comparison.functions if pair.differs]
        rows = [_function_row(pair) for pair in differing[:_MOST_LINES]]
        total = len(differing)
    if rows:
        paragraphs.append(markdown_table([head, *rows]))
    if total > len(rows):
        paragraphs.append(f"{len(rows)} of {total:,} are shown.")
    return "\n\n".join(paragraphs) + "\n" + link(url)
