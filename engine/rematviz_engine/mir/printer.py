"""Print MIR back: the upload's own text, with a set of edits applied."""

import re
from collections.abc import Iterable, Mapping, Sequence
from math import ceil

from rematviz_engine.mir.lexing import VIRTUAL_REGISTER, edit_operands, find_operands
from rematviz_engine.mir.machine_function import Layout, Position

_DECLARATION = re.compile(r"\bid: *(?P<id>\d+), *class: *(?P<class>\w+)")

_Texts = dict[Position, str | None]
_Classes = dict[str, str]  # as written: "%5" to ":vgpr_32"


def print_function(
    layout: Layout, rows: Sequence[str], changes: Mapping[Position, str | None]
) -> str:
    """`changes` gives the text at each position that an edit touched: None where it is gone."""
    texts: _Texts = dict(enumerate(rows))
    texts.update(changes)
    head = layout.head
    if changes:
        before = _classes(rows[int(position)] for position in changes if position == int(position))
        after = _classes(text for text in changes.values() if text)
        declared = {f"%{number}" for number, _ in _DECLARATION.findall(head)}
        if lost := before.keys() - after.keys() - declared:
            _keep_classes(texts, {name: before[name] for name in lost})
        head = _with_classes(head, after)
    return head + _print_body(layout, rows, texts) + layout.tail


def _print_body(layout: Layout, rows: Sequence[str], texts: _Texts) -> str:
    pieces = []
    last_commented = -1
    for position in sorted(texts):
        # A copy goes below the comments of the next row, unless that row starts another block.
        row = ceil(position)
        if row != position and (row == len(rows) or rows[row].startswith("bb.")):
            row -= 1
        comments, newline, indent = layout.leads[row].rpartition("\n")
        if row > last_commented:
            pieces.append(comments + newline)
            last_commented = row
        if texts[position] is not None:
            pieces.append(f"{indent}{texts[position]}\n")
    return "".join(pieces)


def _classes(texts: Iterable[str]) -> _Classes:
    operands = (operand for text in texts for operand in find_operands(text))
    return {operand["name"]: operand["class"] for operand in operands if operand["class"]}


def _with_classes(head: str, classes: _Classes) -> str:
    """A narrowed load that keeps its register's number changes its entry under `registers:`."""

    def update(entry: re.Match[str]) -> str:
        written = classes.get("%" + entry["id"])
        if written is None:
            return entry[0]
        return entry[0].removesuffix(entry["class"]) + written.removeprefix(":")

    return _DECLARATION.sub(update, head)


def _keep_classes(texts: _Texts, lost: _Classes) -> None:
    """Where a class was written only on a deleted def, write it on the remaining operands."""

    def with_class(operand: re.Match[str]) -> str:
        return operand[0] if operand["class"] else operand[0] + lost[operand["name"]]

    for position, text in texts.items():
        if text and any(f"%{name}" in lost for name in VIRTUAL_REGISTER.findall(text)):
            operands = find_operands(text)
            slots = [slot for slot, operand in enumerate(operands) if operand["name"] in lost]
            texts[position] = edit_operands(text, dict.fromkeys(slots, with_class))
