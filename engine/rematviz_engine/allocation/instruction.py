"""One line of assembly: the registers that it reads and writes, and whether it is spill code."""

import re
from collections.abc import Iterator
from enum import Enum, auto
from functools import lru_cache
from typing import NamedTuple

from rematviz_engine.target.registers import Bank

# A set of physical registers is an integer, in which each bank has this many bits.
BANK_BITS = 1024
_BANK_OF_LETTER = {"s": Bank.SGPR, "v": Bank.ARCH_VGPR, "a": Bank.AGPR}

_INSTRUCTION = re.compile(r"\s*([a-z][a-z0-9]*_\w+|exp|export)(?:\s+([^;]*))?(?:;(.*))?")
_REGISTER = re.compile(r"(?<![\w.$])([sva])(?:(\d{1,4})|\[(\d{1,4}):(\d{1,4})\])(?![\w@])")
_HIGH_REGISTER = re.compile(r"v[\d:\[\]]+(?:\.[lh])? /\*([^*]+)\*/")
_COMMA = re.compile(r",\s*(?![^\[(]*[\])])")
_SPILL_COMMENT = re.compile(r"\d+-byte (?:Folded )?(Spill|Reload)")

_WRITES_NOTHING = re.compile(
    r"(?!ds_storexchg|ds_\w*rtn)\w*_store|ds_write|ds_gws|exp|\w+_load_(lds|async)|tensor_|\w+_prefetch"
    r"|s_(cmp|bitcmp|c?branch|cbranch|set|waitcnt|wait_|sendmsg(?!_rtn)|dcache|barrier|sleep)"
    r"|ds_(add|sub|rsub|inc|dec|min|max|and|or|xor|mskor|cmpst|cmpstore|pk_add)_(?!\w*rtn)"
)
_RETURNS = re.compile(r"\b(glc|sc0|th:TH_ATOMIC\w*RETURN)\b")
_WRITES_TWO = re.compile(
    r"v_(addc?|sub(b|rev|brev)?)_co_|v_(addc|subb|subbrev)_u32|v_div_scale|v_mad_(co_)?[ui]64_|v_swap"
    r"|v_permlane\d+_swap"
)
_KEEPS_PART = re.compile(
    r"v_(dual_|pk_)?(f?mac|dot\d+(c|acc))_|v_(writelane|swap|smfmac|swmmac|permlane|fma_mix(lo|hi))"
    r"|v_mad_mix(lo|hi)|v_cvt_\w*(pk|sr)_[bf][fp][468]_|\w+_d16|(buffer|image)_atomic|s_(addk|mulk|bitset|cmov)"
)
_PARTIAL_MODIFIER = re.compile(r"UNUSED_PRESERVE|^v\d+\.[lh]|(row|bank)_mask:0x[0-9a-e]\b")
_COPY = re.compile(r"v_(dual_|pk_)?mov_b(32|64)(_e32|_e64)?$|s_mov_b(32|64)$|v_accvgpr_")
_HIDES_OPERANDS = re.compile(r"s_swap_?pc|s_call|s_set_gpr_idx_on|[sv]_movrel")


class Kind(Enum):
    OTHER = auto()
    SPILL = auto()
    RELOAD = auto()
    TO_LANE = auto()  # an SGPR, into one lane of a VGPR
    FROM_LANE = auto()
    COPY = auto()  # between VGPRs
    AGPR_COPY = auto()
    SGPR_COPY = auto()


class Decoded(NamedTuple):
    opcode: str
    operands: tuple[str, ...]
    reads: int
    writes: int
    kind: Kind

    @property
    def hides_operands(self) -> bool:
        """A call, or an instruction that indexes registers."""
        return bool(_HIDES_OPERANDS.match(self.opcode))


def bank_mask(bank: Bank, count: int = BANK_BITS) -> int:
    """Its first `count` registers."""
    return ((1 << count) - 1) << bank * BANK_BITS


def members(registers: int) -> Iterator[int]:
    while registers:
        lowest = registers & -registers
        yield lowest.bit_length() - 1
        registers ^= lowest


def registers_in(text: str) -> int:
    found = 0
    for letter, single, first, last in _REGISTER.findall(text):
        low, high = int(single or first), int(single or last)
        if low <= high < BANK_BITS:
            found |= ((2 << high) - (1 << low)) << _BANK_OF_LETTER[letter] * BANK_BITS
    return found


def decode(line: str) -> Decoded | None:
    """None for a label or a comment."""
    found = _INSTRUCTION.fullmatch(line)
    if found is None:
        return None
    spill = _SPILL_COMMENT.search(found[3] or "")
    decoded = _decode(found[1], (found[2] or "").strip())
    if spill:
        return decoded._replace(kind=Kind.SPILL if spill[1] == "Spill" else Kind.RELOAD)
    return decoded


@lru_cache(maxsize=4096)
def _decode(opcode: str, rest: str) -> Decoded:
    rest, is_dual, second = _HIGH_REGISTER.sub(r"\1", rest).partition(" :: ")
    operands = tuple(_COMMA.split(rest))
    results = _count_results(opcode, operands, rest)
    writes = registers_in(" ".join(operands[:results]))
    reads = registers_in(" ".join(operands[results:]))
    if _KEEPS_PART.match(opcode) or _PARTIAL_MODIFIER.search(rest):
        reads |= writes
    kind = _kind_of(opcode, operands, reads, writes)
    if is_dual and (other := decode(second)):
        kind = Kind.COPY if kind is other.kind is Kind.COPY else Kind.OTHER
        return Decoded(opcode, operands, reads | other.reads, writes | other.writes, kind)
    return Decoded(opcode, operands, reads, writes, kind)


def _count_results(opcode: str, operands: tuple[str, ...], rest: str) -> int:
    if _WRITES_NOTHING.match(opcode) or rest.endswith(" lds"):
        return 0
    if "_atomic" in opcode:
        return int(bool(_RETURNS.search(rest)))
    if opcode.startswith("v_cmpx") and len(operands) == 2:  # It writes EXEC alone.
        return 0
    is_old_carry = opcode.startswith(("v_add_", "v_sub")) and operands[1:2] == ("vcc",)
    return 2 if is_old_carry or _WRITES_TWO.match(opcode) else 1


def _kind_of(opcode: str, operands: tuple[str, ...], reads: int, writes: int) -> Kind:
    if opcode.startswith(("v_writelane", "v_readlane")) and operands[-1].isdigit():
        return Kind.TO_LANE if opcode.startswith("v_writelane") else Kind.FROM_LANE
    if not (_COPY.match(opcode) and reads):
        return Kind.OTHER
    if opcode.startswith("v_accvgpr"):
        return Kind.AGPR_COPY
    if opcode.startswith("s_"):
        return Kind.SGPR_COPY if writes else Kind.OTHER
    return Kind.COPY if reads & bank_mask(Bank.ARCH_VGPR) else Kind.OTHER
