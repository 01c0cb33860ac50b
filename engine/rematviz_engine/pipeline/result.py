"""The result of analysing one upload."""

from dataclasses import dataclass
from functools import cached_property
from typing import cast

from rematviz_engine.record.schema import FunctionAnalysis, counts
from rematviz_engine.record.tables import FunctionRecord
from rematviz_engine.record.timeline import Timeline
from rematviz_engine.record.wording import describe_step


@dataclass
class Analysis:
    """Programs may rely on `functions` and `mir`; the fields serve the application."""

    records: list[FunctionRecord]
    preamble: str
    form: str
    offered_targets: list[str]

    @cached_property
    def timelines(self) -> list[Timeline]:
        return list(map(Timeline, self.records))

    def functions(self, *, pressure: bool = False) -> list[FunctionAnalysis]:
        """What `rematviz analyze --json` prints, with `--pressure` if asked."""
        functions: list[FunctionAnalysis] = []
        for timeline in self.timelines:
            steps = [describe_step(timeline, index + 1) for index in range(len(timeline.record.steps))]
            functions.append(cast(FunctionAnalysis, {**timeline.record.summary, "steps": steps}))
            if pressure:
                functions[-1]["pressure"] = list(map(counts, timeline.instruction_pressures()))
        return functions

    def mir(self) -> str:
        """The whole file after the stage, with its own register names."""
        return self.preamble + "".join(timeline.mir(timeline.final) for timeline in self.timelines)
