"""Functions as LLVM prints them for people (`MachineFunction::print`), in dumps and debug logs.

These have no YAML, so each is given the least that makes it MIR.
"""

import json
import re
from typing import NamedTuple

from rematviz_engine.mir.pasted import FIRST_LABEL
from rematviz_engine.mir.source import FunctionSource

LOG_START = "Before MISched:"
DUMP_START = "# Machine code for function "
DUMP_END = "# End machine code for function "

_AFTER_SCHEDULER = "After Machine Instruction Scheduler"
_SLOT_INDEX = re.compile(r"\d+B(?= )")
_REGISTER_WITH_CLASS = re.compile(r"%(\d{1,9})(?:\.\w+)?:(\w+)")


class _Dump(NamedTuple):
    banner: str  # the line above it, which names the pass
    source: FunctionSource


def read_dumps(text: str) -> list[FunctionSource]:
    """Each function once, as the scheduler was given it."""
    lines = text.split("\n")
    starts = [number for number, line in enumerate(lines) if line.startswith(DUMP_START)]
    limits = [*starts[1:], len(lines)]
    by_name: dict[str, list[_Dump]] = {}
    for start, limit in zip(starts, limits, strict=False):
        dump = _read_dump(lines, start, limit)
        by_name.setdefault(dump.source.name, []).append(dump)
    return [_before_scheduler(dumps) for dumps in by_name.values()]


def _read_dump(lines: list[str], start: int, limit: int) -> _Dump:
    """`limit` is where the next dump starts."""
    end = next((at for at in range(start, limit) if lines[at].startswith(DUMP_END)), limit)
    first = next((at for at in range(start, end) if FIRST_LABEL.match("\n" + lines[at])), end)
    name = lines[start].removeprefix(DUMP_START).rpartition(":")[0] or "function"
    source = wrap_body(name, lines[first:end], first + 1, numbered_by_llvm=True)
    banner = lines[start - 1] if start else ""
    if banner.startswith(LOG_START):
        source.log = lines[end:limit]
    return _Dump(banner, source)


def _before_scheduler(dumps: list[_Dump]) -> FunctionSource:
    """Where no banner tells, the first dump is taken as before, and the second as after."""
    for dump in dumps:
        if dump.source.log:
            return dump.source
    scheduled = (at for at, dump in enumerate(dumps) if _AFTER_SCHEDULER in dump.banner)
    after = max(next(scheduled, 1), 1)
    before = dumps[after - 1].source
    if after < len(dumps):
        before.after = dumps[after].source
    return before


def wrap_body(
    name: str,
    body: list[str],
    first_line: int,
    *,
    numbered_by_llvm: bool,
) -> FunctionSource:
    body = [_move_slot_index(line) for line in body]
    head = f"---\nname: {json.dumps(name)}\ntracksRegLiveness: true\n"
    if numbered_by_llvm:
        head += _declare_registers(body)
    head += "machineFunctionInfo:\n  isEntryFunction: true\nbody: |\n"
    return FunctionSource(
        name=name,
        head=head,
        body=body,
        first_line=first_line,
        tail="...\n",
        is_yaml=False,
        numbered_by_llvm=numbered_by_llvm,
    )


def _declare_registers(body: list[str]) -> str:
    """A `registers:` list keeps the order of LLVM's numbers, which first mention would not."""
    written = _REGISTER_WITH_CLASS.findall("\n".join(body))
    classes = {int(number): name for number, name in written}
    entries = [f"  - {{ id: {number}, class: {classes[number]} }}\n" for number in sorted(classes)]
    return "registers:\n" + "".join(entries) if entries else ""


def _move_slot_index(line: str) -> str:
    """MIR has no slot indexes, so one becomes a comment."""
    index = _SLOT_INDEX.match(line)
    if not index:
        return line
    return f"{' ' * index.end()}{line[index.end() :]} ; {index[0]}"
