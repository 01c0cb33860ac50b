"""What a script must not miss: the exit status, and its cause on stderr.

A gate fails closed. It passes a function only on figures that show that it may.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import click

from rematviz.render.report import printable
from rematviz_engine.explain.built import callee_spills_phrase, spilled_phrase, why_it_cannot_launch
from rematviz_engine.explain.text import plural, waves_phrase
from rematviz_engine.record.schema import Built, FunctionSummary

EXIT_FAILED_CHECK = 1
EXIT_REFUSED = 2

# With one of these findings, the pressure says too little about the binary.
_NO_FIGURES = ("compiler-failed", "not-built", "undefined-callee")
_UNCOUNTED = ("callees-not-counted", "physical-registers", "dynamic-lds")


class Gates(NamedTuple):
    fewest_waves: int | None
    forbids_spills: bool
    is_replay: bool  # which is a check of each function too
    takes_pressure: bool  # in the place of a build, as the user asked for no compiler


class Complaint(NamedTuple):
    status: int
    text: str


def fails(text: str) -> Complaint:
    return Complaint(EXIT_FAILED_CHECK, text)


def unjudged(why: str) -> Complaint:
    return Complaint(EXIT_REFUSED, f"it cannot be judged. {why}")


def judge(
    summaries: Sequence[FunctionSummary],
    gates: Gates,
    stops: Sequence[str],
    *,
    is_report_shown: bool,
) -> int:
    """`stops` say which compilers did not finish."""
    has_kernels = any(_is_kernel(summary.built) for summary in summaries)
    statuses = {EXIT_REFUSED} if stops else set()
    for summary in summaries:
        complaints = list(dict.fromkeys(_complaints(summary, gates, has_kernels)))
        is_broken = any(finding.severity == "error" for finding in summary.findings)
        is_unread = summary.status == "failed"
        statuses |= {complaint.status for complaint in complaints}
        if is_broken or (gates.is_replay and is_unread):
            statuses.add(EXIT_FAILED_CHECK)
        news = [summary.verdict] if is_unread or (is_broken and not is_report_shown) else []
        for text in [*news, *(complaint.text for complaint in complaints)]:
            click.echo(printable(f"{summary.name}: {text}"), err=True)
    for stop in dict.fromkeys(stops):
        click.echo(printable(stop), err=True)
    if all(summary.status not in ("analysed", "built") for summary in summaries):
        click.echo(printable(f"No function could be analysed. {summaries[0].verdict}"), err=True)
        return EXIT_REFUSED
    return min(statuses, default=0)


def warn(summaries: Sequence[FunctionSummary]) -> None:
    """For an output that has no place for warnings."""
    for summary in (summary for summary in summaries if summary.status == "analysed"):
        for finding in (finding for finding in summary.findings if finding.severity == "warning"):
            click.echo(
                printable(f"{summary.name}: warning ({finding.code}): {finding.message}"), err=True
            )


def _is_kernel(built: Built | None) -> bool:
    return built is not None and built.occupancy is not None


def _complaints(summary: FunctionSummary, gates: Gates, has_kernels: bool) -> Iterator[Complaint]:
    if gates.fewest_waves is None and not gates.forbids_spills:
        return
    built = summary.built
    if not built and summary.status != "analysed":
        yield unjudged("It was not analysed.")
        return
    if not built and (why := _finding(summary, _NO_FIGURES)):
        yield unjudged(why)
        return
    is_a_callee = (
        built and has_kernels and not _is_kernel(built)
    )  # Its registers count in its kernels'.
    if gates.fewest_waves is not None and not is_a_callee:
        yield from _too_few_waves(summary, gates.fewest_waves)
    if gates.forbids_spills:
        yield from _spills(summary)
    if not built and not gates.takes_pressure:
        yield unjudged(
            "No compiler built it. To judge the pressure before allocation alone, add --order as-is."
        )
    elif not built and (why := _finding(summary, _UNCOUNTED)):
        yield unjudged(why)
    if why := _finding(summary, ("other-run-line",)):
        yield unjudged(f"{why} That is --run-line.")


def _finding(summary: FunctionSummary, codes: Sequence[str]) -> str:
    return next((finding.message for finding in summary.findings if finding.code in codes), "")


def _too_few_waves(summary: FunctionSummary, fewest: int) -> Iterator[Complaint]:
    if summary.built and summary.built.occupancy is not None:
        yield from waves_complaints(summary.built, fewest)
    elif (waves := summary.resident_waves) is None:
        yield unjudged("It is no kernel, so it has no occupancy.")
    elif waves < fewest:
        under = f"{waves_phrase(waves)} is under the required {fewest}"
        yield fails(f"{under}, going by the pressure before allocation.")


def waves_complaints(built: Built, fewest: int) -> Iterator[Complaint]:
    if not built.occupancy:
        yield fails(f"it {why_it_cannot_launch(built)}.")
    elif built.occupancy < fewest:
        yield fails(f"{waves_phrase(built.occupancy)} is under the required {fewest}.")
    elif built.has_unknown_lds:
        how = "Give rematviz analyze a work-group's total bytes with --lds."
        yield unjudged(f"Its launch sets the size of its LDS. {how}")
    elif (built.occupancy_in_groups_of_256 or fewest) < fewest:
        why = "With its LDS, that depends on the size of its work-groups."
        yield unjudged(f"{why} Declare that in the source.")


def spill_complaints(built: Built) -> Iterator[Complaint]:
    if spilled := spilled_phrase(built):
        yield fails(f"it spills {spilled}.")
    if in_callees := callee_spills_phrase(built):
        yield fails(f"{in_callees}.")
    if built.vgpr_spills is None:
        yield unjudged("Its build does not say whether it spills.")
    elif built.may_spill_in_callees and not spilled:
        yield unjudged(
            "A binary does not say whether its callees spill. Give its assembly or source."
        )


def _spills(summary: FunctionSummary) -> Iterator[Complaint]:
    if summary.built:
        yield from spill_complaints(summary.built)
    elif excess := summary.spill_excess[1]:
        yield fails(
            f"its pressure is {plural(excess, 'register')} over what it may use, so it may spill."
        )
