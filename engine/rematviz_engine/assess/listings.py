"""The code of the phases before and after the stage, each line with its place in the source."""

import re
from collections.abc import Collection, Iterator

from rematviz_engine.analysis.program import Program
from rematviz_engine.mir.debug_info import DebugInfo, SourceLine
from rematviz_engine.record.function_record import CodeLine

_FRAME = re.compile(r"(?:; |@\[ )([^\[\]]+?):(\d{1,9})(?::\d+)?(?= |$)")
_NOT_CODE = re.compile(r"\s*(\.(?!LBB)|;DEBUG_|; (kill|implicit-def):|$)")
_END_OF_CODE = re.compile(r"\n(\.Lfunc_end|\s*\.section\s+\.rodata)")


def mir_listing(program: Program, debug: DebugInfo) -> list[CodeLine]:
    """Of an unedited program, without its debug instructions."""
    pressures = zip(*(peaks.at for peaks in program.peaks), strict=True)
    lines = []
    for row, pressure in zip(program.function.rows, pressures, strict=False):
        if not row.shape.opcode:
            lines.append(CodeLine(row.text.partition("\n")[0]))
        elif not row.shape.is_debug:
            location = debug.location(row.text)
            lines.append(CodeLine(row.text, location.innermost if location else None, pressure))
    return lines


def assembly_listing(code: str, files: Collection[str]) -> Iterator[CodeLine]:
    """Its labels and instructions. `files` are the author's own."""
    source = None
    for line in _END_OF_CODE.split(code)[0].split("\n"):
        if line.startswith("\t.loc\t"):
            source = _innermost_own(line, files)
        elif not _NOT_CODE.match(line):
            is_instruction = line.startswith("\t")
            yield CodeLine(line.expandtabs(2).rstrip(), source if is_instruction else None)


def _innermost_own(directive: str, files: Collection[str]) -> SourceLine | None:
    """The directive's comment lists the inlined frames outwards."""
    for path, line in _FRAME.findall(directive):
        name = path.removeprefix("./")
        if name in files and int(line):
            return SourceLine(name, int(line))
    return None
