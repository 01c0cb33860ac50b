"""Run the stage under one of LLVM's policies."""

from rematviz_engine.remat.greedy import run_greedy
from rematviz_engine.remat.scored import run_scored
from rematviz_engine.remat.stage import Stage, StageInput
from rematviz_engine.setup.policies import Policy


def run_stage(given: StageInput, policy: Policy, skipped: str | None = None) -> Stage:
    stage = Stage(given, policy)
    stage.skipped = skipped or stage.why_skipped()
    if stage.skipped:
        stage.trace.note("objective", {"note": f"The stage does not run, because {stage.skipped}."})
    elif policy.family == "greedy":
        run_greedy(stage)
    else:
        run_scored(stage)
    stage.force_moves()
    return stage
