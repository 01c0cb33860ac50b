"""The edges between a function's blocks: as listed under `successors:`, or else guessed."""

import re
from dataclasses import dataclass, field

from rematviz_engine.errors import InputError
from rematviz_engine.mir.lexing import block_references
from rematviz_engine.mir.machine_function import Block, Instruction

_SUCCESSOR = re.compile(
    r" *%bb\.(?P<number>\d{1,9})(?:\.[\w.$-]*)?"
    r"(?: *\((?P<weight>0x[0-9a-fA-F]{1,8}|\d{1,10})\))? *"
)


@dataclass(slots=True)
class SuccessorList:
    """What the `successors:` lines of one block say."""

    line: int  # of the first
    numbers: list[int] = field(default_factory=list)
    weights: list[int] = field(default_factory=list)

    def read(self, code: str) -> None:
        entries = code.removeprefix("successors:")
        if not entries:
            return
        for entry in entries.split(","):
            successor = _SUCCESSOR.fullmatch(entry)
            if not successor:
                column = code.rfind(entry) + 1
                raise InputError("Expected a block such as `%bb.1`.", "syntax", column=column)
            weight = successor["weight"] or "0"
            self.numbers.append(int(successor["number"]))
            self.weights.append(int(weight, 16) if "x" in weight else int(weight))


class _Places:
    """Each block's place in the layout, by its number."""

    def __init__(self, blocks: list[Block], rows: list[Instruction]) -> None:
        self._places: dict[int, int] = {}
        for place, block in enumerate(blocks):
            if block.number in self._places:
                message = f"bb.{block.number} is defined twice."
                raise InputError(message, "syntax", rows[block.start].line)
            self._places[block.number] = place

    def find(self, number: int, line: int) -> int:
        if number not in self._places:
            message = f"%bb.{number} is not defined. Is the function cut short?"
            raise InputError(message, "syntax", line)
        return self._places[number]


def link_blocks(
    blocks: list[Block],
    rows: list[Instruction],
    lists: dict[int, SuccessorList],
) -> None:
    """Fill in successors, weights and predecessors. `lists` is by place in the layout."""
    places = _Places(blocks, rows)
    for place, block in enumerate(blocks):
        code = rows[block.start + 1 : block.end]
        targets = _branch_targets(code, places)
        if listed := lists.get(place):
            block.successors = [places.find(number, listed.line) for number in listed.numbers]
            block.weights = listed.weights
        else:  # as LLVM's `guessSuccessors`
            if place + 1 < len(blocks) and _falls_through(code):
                targets.append(place + 1)
            block.successors = list(dict.fromkeys(targets))
            block.weights = [0] * len(block.successors)
        for successor in block.successors:
            blocks[successor].predecessors.append(place)


def _branch_targets(code: list[Instruction], places: _Places) -> list[int]:
    """The blocks that a PHI names are no targets, but they too must exist."""
    targets = []
    for row in code:
        if "%bb." in row.text and not row.shape.is_debug:
            named = [places.find(number, row.line) for number in block_references(row.text)]
            if not row.shape.is_phi:
                targets += named
    return targets


def _falls_through(code: list[Instruction]) -> bool:
    for row in reversed(code):
        if not row.shape.is_debug:
            return "barrier" not in row.shape.traits
    return True
