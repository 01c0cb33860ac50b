"""The few lines of the source that tell the peak's story."""

from dataclasses import dataclass

from rematviz.store.function import StoredFunction
from rematviz_engine.mir.debug_info import SourceLine
from rematviz_engine.record.schema import Peak, Source

_SOURCES_SHOWN = 7


@dataclass(frozen=True, slots=True)
class Excerpt:
    sources: list[Source]  # the largest and the loop's own line, in the order of the files; then all others as one
    largest: int


def build_excerpt(function: StoredFunction, peak: Peak) -> Excerpt:
    shown = [source for source in peak.sources if source.line][:_SOURCES_SHOWN]
    if loop := peak.loop:
        start = SourceLine(loop.file, loop.line)
        of_loop = [each for each in peak.sources if (each.file, each.line) == start]
        if not any(each in shown for each in of_loop):
            shown += of_loop[:1] or [_together([], start, _text_of(function, start))]
    files = function.source_map.files
    shown.sort(key=lambda source: (files.index(source.file or ""), source.line))
    rest = [source for source in peak.sources if source not in shown]
    sources = [*shown, _together(rest, None, None)] if rest else shown
    return Excerpt(sources, max((source.count for source in sources), default=0))


def _text_of(function: StoredFunction, line: SourceLine) -> str | None:
    return function.record.files[function.source_map.files.index(line.file)].text_of(line.line)


def _together(sources: list[Source], line: SourceLine | None, text: str | None) -> Source:
    return Source(
        file=line.file if line else None,
        line=line.line if line else None,
        text=text,
        inlined_at=[],
        variables=[],
        count=sum(source.count for source in sources),
        held_across_loop=sum(source.held_across_loop for source in sources),
        charged_to_users=sum(source.charged_to_users for source in sources),
    )
