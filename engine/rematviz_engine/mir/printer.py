"""Print MIR back: the upload's own text, with a set of edits applied."""

import re
from collections.abc import Iterable, Mapping, Sequence
from math import ceil

from rematviz_engine.mir.lexing import VIRTUAL_REGISTER, edit_operands, find_operands
from rematviz_engine.mir.machine_function import Layout, Position

_DECLARATION = re.compile(r"\bid: *(\d+), *class: *(\w+)")


def print_function(layout: Layout, rows: Sequence[str], changes: Mapping[Position, str | None]) -> str:
    """`changes` gives the text at each position that an edit touched: None where the row is gone."""
    texts: dict[Position, str | None] = {**dict(enumerate(rows)), **changes}
    head = layout.head
    if changes:
        before = _classes(rows[int(position)] for position in changes if position == int(position))
        after = _classes(filter(None, changes.values()))
        declared = {f"%{number}" for number, _ in _DECLARATION.findall(head)}
        if lost := {name: before[name] for name in before.keys() - after.keys() - declared}:
            _keep_classes(texts, lost)
        head = _with_classes(head, after)
    pieces, commented = [head], -1
    for position in sorted(texts):
        # A copy goes below the comments of the row that it precedes, unless that row starts another block.
        row = ceil(position)
        if row != position and (row == len(rows) or rows[row].startswith("bb.")):
            row -= 1
        comments, newline, indent = layout.leads[row].rpartition("\n")
        if row > commented:
            pieces.append(comments + newline)
            commented = row
        if texts[position] is not None:
            pieces.append(f"{indent}{texts[position]}\n")
    return "".join(pieces) + layout.tail


def _classes(texts: Iterable[str]) -> dict[str, str]:
    return {operand["name"]: operand["class"] for text in texts for operand in find_operands(text) if operand["class"]}


def _with_classes(head: str, classes: dict[str, str]) -> str:
    """A narrowed load that keeps its register's number changes its entry under `registers:`."""
    return _DECLARATION.sub(
        lambda entry: entry[0].removesuffix(entry[2]) + classes.get(f"%{entry[1]}", f":{entry[2]}")[1:], head
    )


def _keep_classes(texts: dict[Position, str | None], lost: dict[str, str]) -> None:
    """Where a class was written only on a deleted def, write it on what still names the register."""

    def with_class(operand: re.Match[str]) -> str:
        return operand[0] + ("" if operand["class"] else lost[operand["name"]])

    for position, text in texts.items():
        if text and any(f"%{name}" in lost for name in VIRTUAL_REGISTER.findall(text)):
            slots = [slot for slot, operand in enumerate(find_operands(text)) if operand["name"] in lost]
            texts[position] = edit_operands(text, dict.fromkeys(slots, with_class))
