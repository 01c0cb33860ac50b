"""A function's assembly as blocks and loops, with the liveness of its physical registers."""

import re
from collections.abc import Iterator, Sequence
from functools import cached_property

from msgspec import Struct

from rematviz_engine.allocation.instruction import Decoded, Kind, bank_mask, decode, registers_in
from rematviz_engine.record.function_record import CodeLine
from rematviz_engine.target.registers import Bank

_LABEL = re.compile(r"\.L(BB\w+):|; %bb\.\d+:")
_TARGET = re.compile(r"\.L(BB\d+_\d+)")
_IN_LOOP = re.compile(r"in Loop: Header=(\w+)")
_PARENT = re.compile(r"Parent Loop (\w+)")
_HEADER = re.compile(r"This (?:Inner )?Loop Header")
_ENDS_FLOW = re.compile(r"s_(branch|endpgm|set_?pc|add_pc)")
_JOINS_LANES = re.compile(r"\s*s_(or_b\d+ exec|(or|andn2|and_not1)_saveexec)")
_MASKS_LANES = re.compile(r"\s*(s_and_saveexec|s_(xor|mov|andn2_save)\w* exec|v_cmpx)")
_BYTES = re.compile(r"(\d{1,5})-byte")
_LANE_MARK = "SGPR spill to VGPR lane"
# What a function is handed, and a call gives back.
_ARGUMENTS = bank_mask(Bank.ARCH_VGPR, 32) | bank_mask(Bank.SGPR, 40)


class Loop(Struct, eq=False):
    parent: "Loop | None" = None
    blocks: list["Block"] = []  # less those of its inner loops

    @property
    def chain(self) -> list["Loop"]:
        """Itself, and those around it."""
        chain = [self]
        while (parent := chain[-1].parent) and parent not in chain:
            chain.append(parent)
        return chain


class Block(Struct, eq=False):
    label: str
    rows: list[int] = []  # of its instructions, in the listing
    loop: Loop | None = None
    is_header: bool = False
    successors: list["Block"] = []
    predecessors: list["Block"] = []

    @property
    def depth(self) -> int:
        return len(self.loop.chain) if self.loop else 0


class AllocatedCode:
    """The loops are those that the compiler's comments name."""

    def __init__(self, lines: Sequence[CodeLine], *, spills_sgprs: bool = False) -> None:
        self.lines = lines
        self.blocks = [Block("")]
        self.instructions: dict[int, Decoded] = {}
        self.block_of: dict[int, Block] = {}
        self._loops: dict[str, Loop] = {}
        for row, line in enumerate(lines):
            if decoded := decode(line.text):
                self.instructions[row] = decoded
                self.block_of[row] = self.blocks[-1]
                self.blocks[-1].rows.append(row)
            else:
                self._read_remark(line.text)
        for block in self.blocks:
            if block.loop:
                block.loop.blocks.append(block)
        self._open_clauses()
        self._leave_out_other_lane_moves(spills_sgprs)

    @property
    def loops(self) -> list[Loop]:
        return sorted(
            (loop for loop in self._loops.values() if any(each.rows for each in loop.blocks)),
            key=lambda loop: [self.first_row(each) for each in reversed(loop.chain)],
        )

    def first_row(self, loop: Loop) -> int:
        return next((block.rows[0] for block in loop.blocks if block.rows), 0)

    def rows_of(self, kind: Kind) -> Iterator[int]:
        return (row for row, decoded in self.instructions.items() if decoded.kind is kind)

    def _read_remark(self, text: str) -> None:
        if label := _LABEL.match(text):
            self.blocks.append(Block(label[1] or ""))
        block = self.blocks[-1]
        if found := _IN_LOOP.search(text):
            block.loop = self._loops.setdefault(found[1], Loop())
        elif (parent := _PARENT.search(text)) or _HEADER.search(text):
            block.loop = self._loops.setdefault(block.label, Loop())
            block.is_header = True
            if parent:  # They are listed from the outermost in.
                block.loop.parent = self._loops.setdefault(parent[1], Loop())

    def _open_clauses(self) -> None:
        """From gfx10 on, a clause has the one comment of all its spills or reloads."""
        kind, left = Kind.OTHER, 0
        for row, decoded in self.instructions.items():
            if decoded.opcode == "s_clause":
                stated = _BYTES.search(self.lines[row].text)
                kind, left = decoded.kind, int(stated[1]) if stated else 0
                self.instructions[row] = decoded._replace(kind=Kind.OTHER)
            elif left > 0 and decoded.opcode.startswith(("scratch_", "buffer_")):
                data = next((each for each in decoded.operands if each.startswith(("v", "a"))), "")
                left -= 4 * registers_in(data).bit_count()
                self.instructions[row] = decoded._replace(kind=kind)

    def _leave_out_other_lane_moves(self, spills_sgprs: bool) -> None:
        """A program may read and write lanes for its own ends."""
        is_spilling = spills_sgprs or any(_LANE_MARK in line.text for line in self.lines)
        writes = list(self.rows_of(Kind.TO_LANE))
        lanes = {self.instructions[row].operands[::2] for row in writes} if is_spilling else set()
        for row in [*writes, *self.rows_of(Kind.FROM_LANE)]:
            decoded = self.instructions[row]
            lane = decoded.operands[::2] if decoded.kind is Kind.TO_LANE else decoded.operands[1:]
            if lane not in lanes:
                self.instructions[row] = decoded._replace(kind=Kind.OTHER)

    @cached_property
    def linked_blocks(self) -> list[Block]:
        """With their successors and predecessors."""
        labelled = {block.label: block for block in self.blocks}
        next_join = None
        for place in reversed(range(len(self.blocks))):
            block = self.blocks[place]
            texts = [self.lines[row].text for row in block.rows]
            named = (labelled.get(label) for text in texts for label in _TARGET.findall(text))
            block.successors += filter(None, named)
            # A branch over a short masked block is dropped, but the other lanes still pass it by.
            if next_join and not block.successors and any(map(_MASKS_LANES.match, texts[-4:])):
                block.successors.append(next_join)
            if not (block.rows and _ENDS_FLOW.match(self.instructions[block.rows[-1]].opcode)):
                block.successors += self.blocks[place + 1 : place + 2]
            if any(map(_JOINS_LANES.match, texts)):
                next_join = block
            for successor in block.successors:
                successor.predecessors.append(block)
        return self.blocks

    @property
    def hides_operands(self) -> bool:
        return any(decoded.hides_operands for decoded in self.instructions.values())

    def live_registers(self) -> dict[int, int]:
        """For each instruction's row, those that it writes, and those that are live past it."""
        needed_after = self._needed_after()
        written_before = self._written_before()
        live = {}
        for block in self.linked_blocks:
            needed = needed_after[block]
            for row in reversed(block.rows):
                decoded = self.instructions[row]
                live[row] = needed | decoded.writes
                needed = needed & ~decoded.writes | decoded.reads
            # A partial write reads the rest of its register, which may hold nothing yet.
            written = written_before[block]
            for row in block.rows:
                written |= self._may_write(row)
                live[row] &= written
        return dict(sorted(live.items()))

    def _may_write(self, row: int) -> int:
        decoded = self.instructions[row]
        return decoded.writes | (_ARGUMENTS if decoded.hides_operands else 0)

    def _needed_after(self) -> dict[Block, int]:
        reads, writes = dict.fromkeys(self.blocks, 0), dict.fromkeys(self.blocks, 0)
        for row, decoded in self.instructions.items():
            block = self.block_of[row]
            reads[block] |= decoded.reads & ~writes[block]
            writes[block] |= decoded.writes
        needed = dict.fromkeys(self.blocks, 0)
        pending = dict.fromkeys(self.linked_blocks)
        while pending:
            block, _ = pending.popitem()
            on_entry = needed[block] & ~writes[block] | reads[block]
            for predecessor in block.predecessors:
                if on_entry & ~needed[predecessor]:
                    needed[predecessor] |= on_entry
                    pending[predecessor] = None
        return needed

    def _written_before(self) -> dict[Block, int]:
        writes = dict.fromkeys(self.blocks, 0)
        for row, block in self.block_of.items():
            writes[block] |= self._may_write(row)
        written = dict.fromkeys(self.blocks, 0) | {self.blocks[0]: _ARGUMENTS}
        pending = dict.fromkeys(reversed(self.linked_blocks))
        while pending:
            block, _ = pending.popitem()
            on_exit = written[block] | writes[block]
            for successor in block.successors:
                if on_exit & ~written[successor]:
                    written[successor] |= on_exit
                    pending[successor] = None
        return written
