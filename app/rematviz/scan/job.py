"""A scan as a job, and how it is stored: its result, and each input that can be analysed."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property

import msgspec
from msgspec import Struct, structs

from rematviz.ids import make_id
from rematviz.inputs.archives import is_archive
from rematviz.jobs.analyze import AnalysisJob, digest_of
from rematviz.jobs.job import Batch, Finished, Job, Output, Workplace
from rematviz.scan.reading import Reading, read_unit
from rematviz.scan.units import Project, Unit, project_of_upload
from rematviz.store.format import SCAN_PART, Parts, compress, pack, unpack
from rematviz_engine.errors import InputError
from rematviz_engine.options.options import Options
from rematviz_engine.pipeline.analyze import MODEL_VERSION
from rematviz_engine.pipeline.built import NO_KERNEL
from rematviz_engine.scan.result import Kernel, Scan, Skipped, rank

_LAUNCH_ADDS_LDS = (
    "A launch can add LDS, which a finished build does not always show, and so get fewer waves."
)
_BOUNDS = (
    "≤ marks a kernel whose launch decides: it adds LDS, or the size of its work-groups matters."
)


class StoredScan(Struct, frozen=True):
    name: str
    scan: Scan
    source_digests: list[str]
    target: str | None = None  # This and the flags are those of an upload, for the next one.
    clang_flags: tuple[str, ...] = ()


def input_part(number: int) -> str:
    return f"input/{number}"


def sum_up(project: Project, readings: Sequence[Reading]) -> Scan:
    """`readings` are in the order of the units."""
    kernels: list[Kernel] = []
    for number, reading in enumerate(readings):
        if reading.can_be_analysed:
            kernels += (structs.replace(kernel, input=number) for kernel in reading.kernels)
        else:
            kernels += reading.kernels
    skipped = [*project.skipped, *(each for reading in readings for each in reading.skipped)]
    return rank(kernels, skipped, [*project.notes, *_caveats(kernels)])


def _caveats(kernels: Sequence[Kernel]) -> Iterable[str]:
    if any(kernel.input is None for kernel in kernels):
        yield _LAUNCH_ADDS_LDS
    if any(each.built.has_unknown_lds or each.built.occupancy_in_groups_of_256 for each in kernels):
        yield _BOUNDS


def parts_of(name: str, project: Project, scan: Scan, upload: Unit | None = None) -> Parts:
    parts = {}
    held = {digest_of(upload.read())} if upload else set()
    for number in {kernel.input for kernel in scan.kernels if kernel.input is not None}:
        unit = project.units[number]
        content = unit.read()
        is_triton = is_archive(content)
        options = replace(unit.options, target=None, clang_flags=()) if is_triton else unit.options
        job = AnalysisJob(content, None, os.path.basename(unit.file), options, unit.folders)
        parts[input_part(number)] = compress(job.upload_to_keep())
        held.add(digest_of(content))
    chosen = upload.options if upload else Options()
    stored = StoredScan(name, scan, sorted(held), chosen.target, chosen.clang_flags)
    return parts | {SCAN_PART: pack(stored)}


@dataclass(frozen=True)
class _UnitJob(Job):
    unit: Unit

    @property
    def id(self) -> str:
        return make_id(os.fsencode(self.unit.file))

    @property
    def size(self) -> int:
        return self.unit.size

    def run(self, workplace: Workplace) -> Output:
        return Output({SCAN_PART: pack(read_unit(self.unit, workplace.limits))})


@dataclass(frozen=True)
class ReadUnits(Batch):
    """For the command, which reads files of this machine on every core."""

    units: Sequence[Unit]

    @property
    def id(self) -> str:
        return make_id(*(job.id.encode() for job in self.jobs()))

    def jobs(self) -> list[Job]:
        return list(map(_UnitJob, self.units))

    def phase(self, done: int) -> str:
        return f"reading, {done:,} of {len(self.units):,} files done"

    def conclude(self, finished: Sequence[Finished]) -> Output:
        readings = [
            unpack(each.parts[SCAN_PART], Reading)
            if isinstance(each, Output)
            else Reading(skipped=[Skipped(unit.file, each.detail)])
            for unit, each in zip(self.units, finished, strict=True)
        ]
        return Output({SCAN_PART: pack(readings)})


@dataclass(frozen=True)
class ScanUpload(Job):
    """For the server. The upload is unpacked in the worker, under its caps."""

    upload: Unit
    attempt: int = 0  # sets it apart from an equal job that lost a file

    @cached_property
    def id(self) -> str:
        unit = self.upload
        toolchain = unit.toolchain
        facts = [MODEL_VERSION, unit.file, asdict(unit.options), toolchain.identity, toolchain.salt]
        return make_id(b"scan", unit.read(), msgspec.json.encode([*facts, self.attempt]))

    def run(self, workplace: Workplace) -> Output:
        upload = self.upload
        workplace.progress("unpacking")
        project = project_of_upload(upload.file, upload.read(), upload, workplace.limits.text_bytes)
        readings = []
        for done, unit in enumerate(project.units):
            workplace.progress(f"reading, {done:,} of {len(project.units):,} files done")
            readings.append(read_unit(unit, workplace.limits))
        scan = sum_up(project, readings)
        if not scan.kernels:
            first = scan.skipped[0] if scan.skipped else Skipped(upload.file, NO_KERNEL)
            raise InputError(f"{first.file}: {first.reason}", "no-kernel")
        return Output(parts_of(upload.file, project, scan, upload))
