"""Print MIR back: the upload's own text, with a set of edits applied."""

import re
from collections.abc import Mapping, Sequence

from rematviz_engine.mir.lexing import VIRTUAL_REGISTER, edit_operands, find_operands
from rematviz_engine.mir.model import Layout, Position


def print_function(layout: Layout, rows: Sequence[str], changes: Mapping[Position, str | None]) -> str:
    """`changes` gives the text at each position that an edit touched: None where the row is gone."""
    lines = [f"{lead}{text}\n" for lead, text in zip(layout.leads, rows, strict=True)]
    lines.append("")
    for position in sorted(changes, reverse=True):
        row, text = int(position), changes[position]
        if row == position:
            comments = layout.leads[row].rstrip(" ")
            lines[row] = comments if text is None else f"{layout.leads[row]}{text}\n"
        elif text is not None:
            following = layout.leads[row + 1] if row + 1 < len(rows) and rows[row + 1][:3] != "bb." else None
            lead = layout.leads[row] if following is None else following
            comments = "" if following is None else lead.rstrip(" ")
            lines[row + 1] = f"{comments}{lead.rpartition(chr(10))[2]}{text}\n{lines[row + 1].removeprefix(comments)}"
    if not changes:
        return layout.head + "".join(lines) + layout.tail
    before = _classes([rows[int(position)] for position in changes if position == int(position)])
    after = _classes([text for text in changes.values() if text])
    return _with_classes(layout.head, after) + _keep_classes(lines, before, after) + layout.tail


def _classes(texts: list[str]) -> dict[str, str]:
    return {operand["name"]: operand["class"] for text in texts for operand in find_operands(text) if operand["class"]}


def _with_classes(head: str, classes: dict[str, str]) -> str:
    """A narrowed load that keeps its register's number changes its entry under `registers:`."""
    return re.sub(
        r"\bid: *(\d+), *class: *(\w+)",
        lambda entry: entry[0].removesuffix(entry[2]) + classes.get(f"%{entry[1]}", f":{entry[2]}")[1:],
        head,
    )


def _keep_classes(lines: list[str], before: dict[str, str], after: dict[str, str]) -> str:
    """A debug instruction may still name a register whose class was written only on its deleted def."""
    lost = {name: written for name, written in before.items() if name not in after}
    for row, line in enumerate(lines):
        if "DBG_" in line and not lost.keys().isdisjoint(f"%{name}" for name in VIRTUAL_REGISTER.findall(line)):
            slots = [slot for slot, operand in enumerate(find_operands(line)) if operand["name"] in lost]
            lines[row] = edit_operands(
                line,
                dict.fromkeys(slots, lambda operand: operand[0] + ("" if operand["class"] else lost[operand["name"]])),
            )
    return "".join(lines)
