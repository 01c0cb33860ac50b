"""Which lines of the source hold the registers that are live at one instruction."""

from collections import Counter
from collections.abc import Sequence

from rematviz_engine.explain.phrases import BANK_NAMES, agreeing, listed, plural
from rematviz_engine.explain.source_lines import lines_phrase, loop_phrase
from rematviz_engine.explain.text import say
from rematviz_engine.mir.debug_info import SourceLine
from rematviz_engine.record.schema import BankKey, Source
from rematviz_engine.record.source_map import is_of_line

_LINES_NAMED = 4
_LARGEST_NAMED = 3


def holders_sentence(
    sources: Sequence[Source], bank: BankKey, own_file: str, selected: SourceLine | None, is_peak: bool
) -> str:
    """About the selected line, or else the largest ones."""
    total = plural(sum(source.count for source in sources), BANK_NAMES[bank])
    where = "at the peak" if is_peak else "at this instruction"
    if selected:
        return _about_one_line(sources, selected, own_file, f"of the {total} {where}")
    held = Counter[SourceLine]()
    for source in sources:
        if source.file and source.line:
            held[SourceLine(source.file, source.line)] += source.count
    if not held:
        return f"No line is known for the {total} {where}."
    largest = held.most_common(_LARGEST_NAMED)
    shares = [say("{count} for {line}", count=count, line=lines_phrase([line], own_file)) for line, count in largest]
    return say("The largest shares of the {total} {where}: {shares}.", total=total, where=where, shares=listed(shares))


def _about_one_line(sources: Sequence[Source], line: SourceLine, own_file: str, of_total: str) -> str:
    own = [source for source in sources if is_of_line(source, line)]
    inlines = any((source.file, source.line) != line for source in own)
    return say(
        "{line}{calls} holds {count} {of_total}.",
        line=f"Line {line.line}" if line.file == own_file else f"{line.file}:{line.line}",
        calls=", with the code that it inlines," if inlines else "",
        count=sum(source.count for source in own) or "none",
        of_total=of_total,
    )


def held_across_loop_sentence(sources: Sequence[Source], bank: BankKey, loop: SourceLine | None, own_file: str) -> str:
    """About the registers live at one instruction. Nothing if none with a line is held across a loop."""
    held = Counter[SourceLine]()
    for source in sources:
        if source.file and source.line and source.held_across_loop:
            held[SourceLine(source.file, source.line)] += source.held_across_loop
    if not held:
        return ""
    total = sum(source.held_across_loop for source in sources)
    largest = held.most_common(_LINES_NAMED)
    shares = [say("{count} for {line}", count=count, line=lines_phrase([line], own_file)) for line, count in largest]
    rest = total - sum(count for _, count in largest)
    return say(
        "{total} of the {all} {are} computed before {loop} and held across it: {shares}.",
        total=total,
        all=plural(sum(source.count for source in sources), BANK_NAMES[bank]),
        are=agreeing(total, "is", "are"),
        loop=loop_phrase(loop, own_file),
        shares=listed([*shares, f"{rest} for other lines"] if rest else shares),
    )
