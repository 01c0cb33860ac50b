"""Each loop's rows, and the line of the source on which it starts."""

import re
from collections.abc import Callable, Iterator

from rematviz_engine.analysis.cfg import Loop
from rematviz_engine.analysis.program import Program
from rematviz_engine.mir.debug_info import DebugInfo, SourceLine
from rematviz_engine.record.source_map import LoopExtent

_LOOP_KEYWORD = re.compile(r"\b(for|while)\b")

TextOf = Callable[[SourceLine], str | None]


def find_loops(program: Program, debug: DebugInfo, text_of: TextOf) -> list[LoopExtent]:
    blocks = program.function.blocks
    spans: dict[int, list[tuple[int, int]]] = {loop.header: [] for loop in program.flow.loops}
    for place, block in enumerate(blocks):
        loop = program.flow.innermost_loop.get(place)
        while loop:
            _extend(spans[loop.header], block.start, block.end)
            loop = loop.parent

    def is_start_of_a_loop(line: SourceLine) -> bool:
        return line in debug.loop_starts or bool(_LOOP_KEYWORD.search(text_of(line) or ""))

    def start(loop: Loop) -> SourceLine | None:
        return next(filter(is_start_of_a_loop, _lines_of_branches(program, loop, debug)), None) if debug.files else None

    return [
        LoopExtent(blocks[loop.header].start, spans[loop.header], loop.depth, start(loop))
        for loop in program.flow.loops
    ]


def _extend(spans: list[tuple[int, int]], start: int, end: int) -> None:
    if spans and spans[-1][1] == start:
        start, _ = spans.pop()
    spans.append((start, end))


def _lines_of_branches(program: Program, loop: Loop, debug: DebugInfo) -> Iterator[SourceLine]:
    """Of those that go round again, then of those that leave. Any other may belong to an inner loop."""
    flow = program.flow
    latches = [block for block in loop.blocks if loop.header in flow.successors[block]]
    exits = [block for block in loop.blocks if not all(flow.is_in_loop(each, loop) for each in flow.successors[block])]
    for block in map(program.function.blocks.__getitem__, [*latches, *exits]):
        for row in reversed(program.function.rows[block.start : block.end]):
            if "terminator" not in row.shape.traits:
                break
            if location := debug.location(row.text):
                yield location.innermost
