"""Put the results of a diff's files together."""

from collections.abc import Iterator, Sequence

from rematviz.diffs.result import ChangedFunction, Diff, FileResult
from rematviz.diffs.sides import Sides
from rematviz_engine.explain.changes import diff_message
from rematviz_engine.explain.phrases import listed, plural
from rematviz_engine.policy_table import POLICIES
from rematviz_engine.setup.options import AUTO_POLICY


def sum_up(sides: Sides, results: Sequence[FileResult]) -> Diff:
    sized = [pair for result in results for pair in zip(result.changed, result.sizes, strict=True)]
    changed = [entry for entry, _ in sorted(sized, key=lambda pair: pair[1], reverse=True)]
    same = sum(result.same for result in results)
    failed = [failure for result in results for failure in result.failed]
    directions = [entry.direction for entry in changed if is_paired(entry)]
    broken = sum(map(is_newly_broken, changed))
    return Diff(
        message=diff_message(directions, broken, same, len(failed), unpaired=len(changed) - len(directions)),
        old=sides.old.label,
        new=sides.new.label,
        notes=list(_notes(sides, results)),
        files=len(results),
        changed=changed,
        same=same,
        failed=failed,
    )


def is_paired(entry: ChangedFunction) -> bool:
    return bool(entry.old and entry.new)


def is_newly_broken(entry: ChangedFunction) -> bool:
    old, new = entry.old, entry.new
    return bool(new and new.is_broken and not (old and old.is_broken))


def _notes(sides: Sides, results: Sequence[FileResult]) -> Iterator[str]:
    """What was compared, since a policy's answer is not a compiler's."""
    runs = [run for result in results for run in result.runs]
    modelled = list(dict.fromkeys((old, new) for old, new, is_followed in runs if not is_followed))
    if any(is_followed for _, _, is_followed in runs):
        yield "Compared: what each compiler's scheduler left and what it built. The checker ran on both outputs."
        if modelled:
            yield "Where no compiler could schedule a function, the policy's MIR was compared."
        return
    if not modelled:
        return
    policies = listed([old if old == new else f"{old} against {new}" for old, new in modelled])
    yield f"Compared: the MIR after the stage as rematviz models it, under {policies}."
    if renumbered := sum(result.renumbered for result in results):
        yield f"Not listed: {plural(renumbered, 'function')} in which only the registers' numbers differ."
    yield from _idle_switches(sides, modelled)
    is_unchosen = all(side.asked.options.policy == AUTO_POLICY for side in (sides.old, sides.new))
    other = next((new for old, new in modelled if old != new), None)
    if other and is_unchosen and not sides.have_other_compilers:
        yield (
            "Where the policies differ, a switch needed another one, and the list has all that differs between them. "
            f"To see the switches alone, give both sides one policy, such as {other}."
        )


def _idle_switches(sides: Sides, modelled: Sequence[tuple[str, str]]) -> Iterator[str]:
    """Or else "nothing changes" would read as a verdict on the switch's patch."""
    old, new = sides.old.asked.options, sides.new.asked.options
    shared = [POLICIES[ours] for ours, theirs in modelled if ours == theirs]
    for switch in new.enable:
        having = [policy.name for policy in shared if switch in policy.switches]
        if having and switch not in (*old.enable, *old.disable):
            yield (
                f"{switch} is on already under {listed(having)}, so it changes nothing there. "
                f"To see what it does, give the old side --disable {switch}."
            )
    for switch in new.disable:
        lacking = [policy.name for policy in shared if switch not in policy.switches]
        if lacking and switch not in (*old.enable, *old.disable):
            yield f"{switch} is off already under {listed(lacking)}, so it changes nothing there."
