"""A whole diff as a job, and how it is stored: beside its upload, with the sides of each changed file as analyses."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from msgspec import Struct

from rematviz.compare.file_diff import compare_file
from rematviz.compare.files import DiffFile, files_of_upload, left_out, lined_up, pair_files
from rematviz.compare.result import ChangedFunction, Diff, FailedComparison, FileResult
from rematviz.compare.sides import FileRequest, Sides
from rematviz.ids import make_id
from rematviz.jobs.job import Batch, Finished, Job, Output, Workplace
from rematviz.store.format import DIFF_PART, compress, pack, unpack
from rematviz_engine.compare.changes import diff_message
from rematviz_engine.errors import InputError
from rematviz_engine.explain.text import join, listed, plural
from rematviz_engine.options.options import AUTO_POLICY
from rematviz_engine.remat.policy_table import POLICIES, resolve_policy

# Put the results of a diff's files together.


def sum_up(sides: Sides, results: Sequence[FileResult], left_out: Sequence[str] = ()) -> Diff:
    sized = [pair for result in results for pair in zip(result.changed, result.sizes, strict=True)]
    changed = [entry for entry, _ in sorted(sized, key=lambda pair: pair[1], reverse=True)]
    same = sum(result.same for result in results)
    failed = [failure for result in results for failure in result.failed]
    directions = [entry.direction for entry in changed if is_paired(entry)]
    broken = sum(map(is_newly_broken, changed))
    listed_too = {(entry.file, entry.run_line, entry.function) for entry in changed}
    others = [
        each for each in failed if (each.file, each.run_line, each.function) not in listed_too
    ]
    message = diff_message(
        directions,
        broken,
        same,
        len(others),
        unpaired=len(changed) - len(directions),
        in_part=len(failed) - len(others),
    )
    return Diff(
        message=str(join([message, _other_policy(sides, results)])),
        old=sides.old.label,
        new=sides.new.label,
        notes=[*_notes(sides, results), *_about_left_out(left_out)],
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
    yield from _implied_switches(sides, modelled)


def _other_policy(sides: Sides, results: Sequence[FileResult]) -> str:
    """Or else the headline would put all of it down to a switch."""
    runs = (
        (old, new) for result in results for old, new, is_followed in result.runs if not is_followed
    )
    old, new = next(((old, new) for old, new in runs if old != new), (None, None))
    is_unchosen = all(side.asked.options.policy == AUTO_POLICY for side in (sides.old, sides.new))
    if not (old and is_unchosen) or sides.have_other_compilers:
        return ""
    return (
        f"This is {old} against {new}, because a switch needed another policy. "
        "To see the switches alone, give both sides that policy."
    )


def _implied_switches(sides: Sides, modelled: Sequence[tuple[str, str]]) -> Iterator[str]:
    for name, side, policy in zip(("old", "new"), (sides.old, sides.new), modelled[0], strict=True):
        options = side.asked.options
        with suppress(InputError):
            used = resolve_policy(policy, options.enable, options.disable).switches
            if implied := sorted(used - POLICIES[policy].switches - set(options.enable)):
                yield f"On the {name} side, the chosen switches also turn on {listed(implied)}."


def _about_left_out(names: Sequence[str]) -> Iterator[str]:
    if names:
        files = f"{plural(len(names), 'file')} with another suffix"
        yield f"Left out: {files}, such as {listed([name[-80:] for name in names[:3]])}."


def _idle_switches(sides: Sides, modelled: Sequence[tuple[str, str]]) -> Iterator[str]:
    """Or else "nothing changes" would read as a verdict on the switch's patch."""
    old, new = sides.old.asked.options, sides.new.asked.options
    shared = [POLICIES[ours] for ours, theirs in modelled if ours == theirs]
    for switch in new.enable:
        having = [policy.name for policy in shared if switch in policy.switches]
        if having and switch not in (*old.enable, *old.disable):
            yield (
                f"{switch} is on already under {listed(having)}, so it changes nothing there. "
                f"To see what it does, disable it on the old side."
            )
    for switch in new.disable:
        lacking = [policy.name for policy in shared if switch not in policy.switches]
        if lacking and switch not in (*old.enable, *old.disable):
            yield f"{switch} is off already under {listed(lacking)}, so it changes nothing there."


class StoredDiff(Struct, frozen=True):
    diff: Diff
    choices: dict[str, dict[str, Any]]  # by side, as a form has them
    uploads: dict[str, str]  # Their names, by field. Each is the part `upload_part(field)`.
    analyses: list[str]
    source_digests: list[str]


def upload_part(field_name: str) -> str:
    return f"upload/{field_name}"


@dataclass(frozen=True)
class DiffUpload(Job):
    """For the server. Its archives are unpacked in a worker, under its caps."""

    uploads: dict[str, tuple[str, bytes]]  # by field, each with its name
    sides: Sides
    choices: dict[str, dict[str, Any]]
    attempt: int = 0  # sets it apart from an equal job whose result may not hold

    @cached_property
    def id(self) -> str:
        asked = (self.sides.old.asked.id, self.sides.new.asked.id, str(self.attempt))
        pieces = [each.encode() for each in asked]
        for field_name, (name, content) in sorted(self.uploads.items()):
            pieces += [field_name.encode(), name.encode(), content]
        return make_id(b"diff", *pieces)

    def run(self, workplace: Workplace) -> Output:
        workplace.progress("unpacking")
        versions = {
            field_name: files_of_upload(*upload, workplace.limits.text_bytes)
            for field_name, upload in self.uploads.items()
        }
        files = pair_files(*lined_up(versions["file"], versions.get("base")))
        others = left_out(*versions.values())
        return Output(
            {}, then=DiffJob(self.id, files, self.sides, others, self.choices, self.uploads)
        )


@dataclass(frozen=True)
class DiffJob(Batch):
    diff_id: str
    files: Sequence[DiffFile]
    sides: Sides
    left_out: Sequence[str] = ()
    choices: dict[str, dict[str, Any]] = field(default_factory=dict)
    uploads: dict[str, tuple[str, bytes]] = field(default_factory=dict)  # each with its name
    keeps_analyses: bool = True

    @property
    def id(self) -> str:
        return self.diff_id

    def jobs(self) -> list[Job]:
        diff_id = self.id if self.keeps_analyses else None
        return [_FileJob(FileRequest(diff_id, file, self.sides)) for file in self.files]

    def phase(self, done: int) -> str:
        return f"comparing, {done:,} of {len(self.files):,} files done"

    def conclude(self, finished: Sequence[Finished]) -> Output:
        results = list(map(_result_of, self.files, finished))
        outputs = (each for each in finished if isinstance(each, Output))
        analyses = {id: parts for each in outputs for id, parts in each.analyses.items()}
        stored = StoredDiff(
            diff=sum_up(self.sides, results, self.left_out),
            choices=self.choices,
            uploads={field_name: name for field_name, (name, _) in self.uploads.items()},
            analyses=list(analyses),
            source_digests=sorted(
                {digest for result in results for digest in result.source_digests}
            ),
        )
        uploads = {
            upload_part(field_name): compress(content)
            for field_name, (_, content) in self.uploads.items()
        }
        return Output({DIFF_PART: pack(stored), **uploads}, analyses)


@dataclass(frozen=True)
class _FileJob(Job):
    request: FileRequest

    @property
    def id(self) -> str:
        return self.request.id

    @property
    def size(self) -> int:
        content = self.request.file.new
        if isinstance(content, Path):
            return content.stat().st_size if content.exists() else 0
        return len(content) if isinstance(content, bytes) else 0

    def run(self, workplace: Workplace) -> Output:
        return compare_file(self.request, workplace.limits)


def _result_of(file: DiffFile, finished: Finished) -> FileResult:
    if isinstance(finished, Output):
        return unpack(finished.parts[DIFF_PART], FileResult)
    return FileResult(failed=[FailedComparison(file.name, None, finished.detail, may_pass=True)])
