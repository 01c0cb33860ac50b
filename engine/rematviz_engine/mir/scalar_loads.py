"""The width and the offset of a wide scalar load, in its text."""

import re
from typing import NamedTuple

_LOAD = re.compile(r"\bS_LOAD_DWORDX(?P<dwords>16|8|4)_IMM [^,]+, *(?P<offset>-?\d{1,12})\b")
_ACCESS_SIZE = re.compile(r"\bload \([^()]*\)")


class ScalarLoad(NamedTuple):
    dwords: int
    offset: int  # as written; `Processor.scalar_offset_unit` gives its unit


def read_scalar_load(text: str) -> ScalarLoad | None:
    found = "S_LOAD_DWORDX" in text and _LOAD.search(text)  # The pattern is slow to fail.
    return ScalarLoad(int(found["dwords"]), int(found["offset"])) if found else None


def write_scalar_load(text: str, load: ScalarLoad) -> str:
    """The same instruction with another width and offset."""

    def rewrite(found: re.Match[str]) -> str:
        base_operand = text[found.end("dwords") : found.start("offset")]
        return f"S_LOAD_DWORDX{load.dwords}{base_operand}{load.offset}"

    rewritten = _LOAD.sub(rewrite, text, count=1)
    return _ACCESS_SIZE.sub(f"load (s{load.dwords * 32})", rewritten)
