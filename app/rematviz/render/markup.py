"""Links, and the HTML that every listing row needs. A macro for each token would be too slow."""

import html
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple
from urllib.parse import quote

from markupsafe import Markup, escape

from rematviz.views.listing import Liveness, Track
from rematviz.views.listing_table import Instruction
from rematviz.views.live import OPCODE
from rematviz_engine.explain.text import references_of
from rematviz_engine.mir.lexing import find_operands, mask_literals
from rematviz_engine.record.schema import BankKey, Reference

TRACK_WIDTH = 12
ROW_HEIGHT = 20

_METER_WIDTH = 64
_FOLDED = re.compile(r"(?:,? implicit \$(?:exec|mode))*(?:,? (?:debug-location|mmra) .*| ::.*| *)$")
_GUTTER_LAYERS = ("live", "some", "use", "def")  # bottom to top


class _Span(NamedTuple):
    """A stretch of an instruction's text, and the HTML that stands for it."""

    start: int
    stop: int
    element: str


class InFile(NamedTuple):
    """Stands for a function's address in the offline file, which has only some of its pages."""

    anchors: Mapping[str, str]  # by the page's path


Base = str | InFile


def link(base: Base, path: str, words: str, attributes: str = "") -> Markup:
    """In the offline file, a link to a page that only a server has is plain text."""
    if isinstance(base, str):
        return Markup(f'<a href="{escape(base + path)}"{attributes}>{escape(words)}</a>')
    if path in base.anchors:
        return Markup(f'<a href="#{base.anchors[path]}">{escape(words)}</a>')
    return Markup(f"<span>{escape(words)}</span>")


def _register_link(base: Base, name: str, text: str | None = None, marked: bool = False) -> str:
    kind = "reg marked" if marked else "reg"
    words = html.escape(text or f"%{name}")
    if isinstance(base, InFile):
        return f'<span class="{kind}">{words}</span>'
    path = name if name.isdigit() else quote(name, safe="~")
    return f'<a class="{kind}" href="{base}/regs/{path}">{words}</a>'


def link_register(name: str, base: Base) -> Markup:
    """With or without its `%`."""
    return Markup(_register_link(base, name.removeprefix("%")))


def code_path(file: str, line: int) -> str:
    """Under a function's own."""
    return f"/code?file={quote(file, safe='')}&line={line}"


def source_link(base: Base, file: str, line: int, words: str | None = None) -> Markup:
    place = f"{file}:{line}"
    return link(base, code_path(file, line), words or place, f' data-source="{escape(place)}"')


def short_source_link(base: Base, file: str, line: int, own_file: str | None) -> Markup:
    """A line of the function's own file goes by its number alone."""
    words = str(line) if file == own_file else f"{file.rpartition('/')[2]}:{line}"
    return source_link(base, file, line, words)


def meter(count: int, across_loop: int, largest: int) -> Markup:
    """A bar for a count of registers. Its solid part is held across the loop."""
    whole = round(_METER_WIDTH * count / max(largest, 1), 1)
    solid = round(_METER_WIDTH * across_loop / max(largest, 1), 1)
    return Markup(
        f'<svg class="meter" width="{_METER_WIDTH + 1}" height="10" aria-hidden="true">'
        f'<rect x="0.5" y="0.5" width="{whole}" height="9"/>'
        f'<rect class="solid" width="{solid}" height="10"/></svg>'
    )


def link_references(
    text: str, base: Base | None, stored: list[Reference] | None = None, bank: BankKey | None = None
) -> Markup:
    """Escape a sentence, and link what it names. A stored sentence brings its references.

    A region opens on the bank that its reference names, or else on `bank`.
    """
    if not base:
        return escape(text)
    spans = []
    for each in references_of(text) if stored is None else stored:
        element = _reference_link(each, text[each.start : each.end], base, each.bank or bank)
        spans.append(_Span(each.start, each.end, element))
    return Markup(_with_spans(text, spans))


def _reference_link(reference: Reference, words: str, base: Base, bank: BankKey | None) -> str:
    target = reference.target
    match reference.kind:
        case "register":
            return _register_link(base, target, words)
        case "region":
            return link(base, f"/regions/{target}" + (f"?bank={bank}" if bank else ""), words)
        case "step":
            return link(base, f"/steps/{target}", words)
        case "source":
            file, _, line = target.rpartition(":")
            return source_link(base, file, int(line), words)
        case "line":
            return link(base, f"/find?q=line+{target}", words, ' hx-boost="false"')


def link_operands(instruction: str, base: Base) -> Markup:
    operands = find_operands(instruction)
    spans = [_Span(*each.span("name"), link_register(each["name"], base)) for each in operands]
    return Markup(_with_spans(instruction, spans))


def _with_spans(text: str, spans: Sequence[_Span]) -> str:
    pieces = []
    done = 0
    for span in spans:
        if span.start >= done:
            pieces += [html.escape(text[done : span.start]), span.element]
            done = span.stop
    return "".join(pieces) + html.escape(text[done:])


def instruction_html(instruction: Instruction, base: Base) -> Markup:
    """Operands that changed or are marked stand out. The usual tail folds away."""
    text = instruction.side.text or ""
    if text.startswith("bb."):
        return Markup("<b>{}</b>").format(text.partition("\n")[0])
    text = re.sub(r"\s*\n\s*", "\n", text)
    masked = mask_literals(text)
    is_whole = instruction.is_whole or "\n" in text or len(text) > 2000
    tail = None if is_whole else _FOLDED.search(masked)
    end = tail.start() if tail else len(text)
    spans = _operand_spans(instruction, text, base)
    if opcode := OPCODE.search(masked, 0, end):
        spans.append(_Span(opcode.start(), opcode.end(), f"<b>{opcode[0]}</b>"))
    end = max([end, *(span.stop for span in spans)])
    folded = text[end:].strip()
    ending = f'<i title="{escape(folded)}"> …</i>' if folded else ""
    return Markup(_with_spans(text[:end], sorted(spans)) + ending)


def plain_instruction(text: str) -> Markup:
    """Of MIR whose registers are not the stage's, or of assembly."""
    if not text.startswith(" ") and text.partition(" ;")[0].rstrip().endswith(":"):
        return Markup("<b>{}</b>").format(text)
    return escape(text.partition(" debug-location ")[0].rstrip(","))


def _operand_spans(instruction: Instruction, text: str, base: Base) -> list[_Span]:
    other = instruction.compared_with
    was = find_operands(other.text) if other and other.text else []
    operands = zip(find_operands(text), instruction.side.registers, strict=False)
    spans = []
    for slot, (operand, name) in enumerate(operands):
        now = operand.group("name", "index")
        differs = slot < len(was) and was[slot].group("name", "index") != now
        element = _register_link(base, name, operand["name"], differs or name in instruction.marked)
        if differs:
            old = was[slot]["name"] + (was[slot]["index"] or "")
            element = f"<del>{escape(old)}</del>→{element}"
        spans.append(_Span(*operand.span("name"), element))
    return spans


def gutter(tracks: Sequence[Track], cells: Sequence[Liveness]) -> Markup:
    """Filled dot: def. Hollow dot: use. Line: live. Thin line: some lanes only."""
    paths = defaultdict[str, str](str)
    half = ROW_HEIGHT // 2
    for place, (track, cell) in enumerate(zip(tracks, cells, strict=True)):
        x = place * TRACK_WIDTH + TRACK_WIDTH // 2
        for top, live in ((0, cell.above), (half, cell.below)):
            if live:
                kind = "live" if live >= track.size else "some"
                paths[kind] += f"M{x} {top}v{half}"
        if cell.defined or cell.used:
            kind = "def" if cell.defined else "use"
            paths[kind] += f"M{x - 3.5} {half}a3.5 3.5 0 1 0 7 0a3.5 3.5 0 1 0-7 0"
    if not paths:
        return Markup()
    layers = (kind for kind in _GUTTER_LAYERS if kind in paths)
    drawn = "".join(f'<path class="{kind}" d="{paths[kind]}"/>' for kind in layers)
    width = len(tracks) * TRACK_WIDTH
    return Markup(f'<svg width="{width}" height="{ROW_HEIGHT}" aria-hidden="true">{drawn}</svg>')


def fold_gutter(tracks: Sequence[Track], live: Sequence[int]) -> Markup:
    cells = [Liveness(above=count, below=count, defined=False, used=False) for count in live]
    return gutter(tracks, cells)


def lane_note(tracks: Sequence[Track], cells: Sequence[Liveness]) -> str:
    """Where a track starts to hold only some of its lanes."""
    return " ".join(
        f"%{track.register} {cell.below}/{track.size}"
        for track, cell in zip(tracks, cells, strict=True)
        if cell.below != cell.above and 0 < cell.below < track.size
    )
