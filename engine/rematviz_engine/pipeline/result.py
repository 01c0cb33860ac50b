"""The result of analysing one upload."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from rematviz_engine.explain.step_json import describe_step
from rematviz_engine.record.codec import to_builtins
from rematviz_engine.record.function_record import FunctionRecord
from rematviz_engine.record.schema import counts
from rematviz_engine.record.timeline import Timeline


@dataclass
class Analysis:
    """Programs may rely on `functions` and `mir`; the fields serve the application."""

    records: list[FunctionRecord]
    preamble: str
    form: str
    offered_targets: list[str]
    run_lines: dict[int, str] = field(default_factory=dict)  # each build that a test asks for, by its line's number

    @cached_property
    def timelines(self) -> list[Timeline]:
        return list(map(Timeline, self.records))

    def functions(self, *, pressure: bool = False) -> list[dict[str, Any]]:
        """What `rematviz analyze --json` prints, with `--pressure` if asked."""
        return [_describe(timeline, pressure) for timeline in self.timelines]

    def mir(self) -> str:
        """The whole file after the stage, with its own register names."""
        return self.preamble + "".join(timeline.mir(timeline.final) for timeline in self.timelines)


def _describe(timeline: Timeline, with_pressure: bool) -> dict[str, Any]:
    indexes = range(1, len(timeline.record.steps) + 1)
    function: dict[str, Any] = to_builtins(timeline.record.summary)
    function["steps"] = to_builtins([describe_step(timeline, index) for index in indexes])
    if with_pressure:
        function["pressure"] = to_builtins(list(map(counts, timeline.instruction_pressures())))
    return function
