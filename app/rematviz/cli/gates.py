"""What a script must not miss: the exit status, and its cause on stderr."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import click

from rematviz.reports import printable
from rematviz_engine.facade.records import FunctionSummary
from rematviz_engine.facade.sentences import plural, spilled_phrase, waves_phrase

EXIT_FAILED_CHECK = 1
EXIT_REFUSED = 2


class Gates(NamedTuple):
    """Each judges what the compiler built, and failing that the pressure before allocation."""

    fewest_waves: int | None
    forbids_spills: bool
    is_replay: bool  # which is a check of each function too


def judge(summaries: Sequence[FunctionSummary], gates: Gates, *, is_report_shown: bool) -> int:
    status = 0
    for summary in summaries:
        failures = [*_too_few_waves(summary, gates.fewest_waves), *(_spills(summary) if gates.forbids_spills else ())]
        is_broken = any(finding["severity"] == "error" for finding in summary["findings"])
        if failures or is_broken or (gates.is_replay and summary["status"] == "failed"):
            status = EXIT_FAILED_CHECK
        is_verdict_news = (is_broken and not is_report_shown) or summary["status"] == "failed"
        for complaint in [summary["verdict"], *failures] if is_verdict_news else failures:
            click.echo(printable(f"{summary['name']}: {complaint}"), err=True)
    if all(summary["status"] != "analysed" for summary in summaries):
        click.echo(printable(f"No function could be analysed. {summaries[0]['verdict']}"), err=True)
        return EXIT_REFUSED
    return status


def warn(summaries: Sequence[FunctionSummary]) -> None:
    """For an output that has no place for warnings."""
    for summary in (summary for summary in summaries if summary["status"] == "analysed"):
        for finding in (finding for finding in summary["findings"] if finding["severity"] == "warning"):
            click.echo(printable(f"{summary['name']}: warning ({finding['code']}): {finding['message']}"), err=True)


def _too_few_waves(summary: FunctionSummary, fewest: int | None) -> Iterator[str]:
    if fewest is None:
        return
    built = summary["built"]
    if built and built["occupancy"]:
        if built["occupancy"] < fewest:
            yield f"{waves_phrase(built['occupancy'])} is under the required {fewest}."
    elif (waves := summary["occupancy"]["after"]) is None:
        yield f"no occupancy is known to hold against the required {fewest}."
    elif waves < fewest:
        yield f"{waves_phrase(waves)} is under the required {fewest}, going by the pressure before allocation."


def _spills(summary: FunctionSummary) -> Iterator[str]:
    built = summary["built"]
    if built and built["vgpr_spills"] is not None:
        if spilled := spilled_phrase(built):
            yield f"it spills {spilled}."
    elif summary["status"] != "analysed":
        yield "it was not analysed, so it may spill."
    elif excess := summary["spill_excess"][1]:
        yield f"its pressure is {plural(excess, 'register')} over what it may use, so it may spill."
