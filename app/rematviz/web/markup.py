"""The pieces of HTML that every listing row needs, built in Python because a macro per token is too slow."""

import html
import re
from collections.abc import Collection, Sequence
from urllib.parse import quote

from markupsafe import Markup, escape

from rematviz.views.listing import Liveness, Side, Track
from rematviz_engine.mir.lexing import find_operands, mask_literals

TRACK_WIDTH = 12
ROW_HEIGHT = 20

_GOAL_STEP = 15  # of the 20 steps of a pressure cell's bar
_MENTION = re.compile(r"%(?!bb\.)(\d+(?:~\w+)?|[A-Za-z_][\w$~-]*)|\bR(\d+)\b")
_OPCODE = re.compile(r"(?<![\w%$.@:])[A-Z][A-Z0-9]*_?\w*")
_FOLDED = re.compile(r"(?:,? implicit \$(?:exec|mode))*(?:,? (?:debug-location|mmra) .*| ::.*| *)$")


def register_link(base: str, name: str, text: str | None = None, marked: bool = False) -> str:
    kind = "reg marked" if marked else "reg"
    path = name if name.isdigit() else quote(name, safe="~")
    return f'<a class="{kind}" href="{base}/regs/{path}">{html.escape(text or f"%{name}")}</a>'


def link_mentions(text: str, base: str | None) -> Markup:
    """Escape a sentence, and link the registers and regions in it to their pages under `base`."""
    if not base:
        return escape(text)
    pieces, done = [], 0
    for found in _MENTION.finditer(text):
        link = register_link(base, found[1]) if found[1] else f'<a href="{base}/regions/{found[2]}">{found[0]}</a>'
        pieces += [html.escape(text[done : found.start()]), link]
        done = found.end()
    return Markup("".join(pieces) + html.escape(text[done:]))


def instruction_html(
    side: Side, base: str, other: Side | None = None, marked: Collection[str] = (), whole: bool = False
) -> Markup:
    """Operands that differ from `other`'s, or are in `marked`, stand out. The usual tail folds away unless `whole`."""
    text = side["text"] or ""
    if text.startswith("bb."):
        return Markup(f"<b>{escape(text.partition(chr(10))[0])}</b>")
    text = re.sub(r"\s*\n\s*", "\n", text)
    masked = mask_literals(text)
    tail = None if whole or "\n" in text or len(text) > 2000 else _FOLDED.search(masked)
    end = tail.start() if tail else len(text)
    opcode = _OPCODE.search(masked, 0, end)
    spans = [(opcode.start(), opcode.end(), f"<b>{opcode[0]}</b>")] if opcode else []
    was = find_operands(other["text"]) if other and other["text"] else []
    for slot, (operand, name) in enumerate(zip(find_operands(text), side["registers"], strict=False)):
        differs = slot < len(was) and was[slot].group("name", "index") != operand.group("name", "index")
        old = was[slot] if differs else None
        link = register_link(base, name, operand["name"], bool(old) or name in marked)
        before = f"<del>{escape(old['name'] + (old['index'] or ''))}</del>→" if old else ""
        spans.append((operand.start("name"), operand.end("name"), before + link))
    pieces, done = [], 0
    for start, stop, element in sorted(spans):
        if start >= done:
            pieces += [html.escape(text[done:start]), element]
            done = stop
    folded = text[max(end, done) :].strip()
    ending = f'<i title="{escape(folded)}"> …</i>' if folded else ""
    return Markup("".join(pieces) + html.escape(text[done:end]) + ending)


def gutter(tracks: Sequence[Track], cells: Sequence[Liveness]) -> Markup:
    """Filled dot: def. Hollow dot: use. Line: live. Thin line: some lanes only."""
    paths: dict[str, str] = {}
    half = ROW_HEIGHT // 2
    for place, (track, cell) in enumerate(zip(tracks, cells, strict=True)):
        x = place * TRACK_WIDTH + TRACK_WIDTH // 2
        for top, live in ((0, cell["above"]), (half, cell["below"])):
            if live:
                kind = "live" if live >= track["size"] else "some"
                paths[kind] = paths.get(kind, "") + f"M{x} {top}v{half}"
        if cell["defined"] or cell["used"]:
            kind = "def" if cell["defined"] else "use"
            paths[kind] = paths.get(kind, "") + f"M{x - 3.5} {half}a3.5 3.5 0 1 0 7 0a3.5 3.5 0 1 0-7 0"
    if not paths:
        return Markup()
    drawn = "".join(
        f'<path class="{kind}" d="{paths[kind]}"/>' for kind in ("live", "some", "use", "def") if kind in paths
    )
    return Markup(f'<svg width="{len(tracks) * TRACK_WIDTH}" height="{ROW_HEIGHT}" aria-hidden="true">{drawn}</svg>')


def fold_gutter(tracks: Sequence[Track], live: Sequence[int]) -> Markup:
    return gutter(tracks, [{"above": count, "below": count, "defined": False, "used": False} for count in live])


def lane_note(tracks: Sequence[Track], cells: Sequence[Liveness]) -> str:
    """Where a track starts to hold only some of its lanes."""
    pairs = zip(tracks, cells, strict=True)
    partial = (
        (track, cell) for track, cell in pairs if cell["below"] != cell["above"] and 0 < cell["below"] < track["size"]
    )
    return " ".join(f"%{track['register']} {cell['below']}/{track['size']}" for track, cell in partial)


def pressure_class(value: int, goal: int) -> str:
    return f"p p{min(round(_GOAL_STEP * value / max(goal, 1)), 20)}{' over' if value > goal else ''}"
