"""Get the figures of one unit's kernels, by the cheapest way that gives the user's own build."""

import io
import mmap
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from msgspec import Struct

from rematviz.compilers.clang import Compilation, Source
from rematviz.inputs.kinds import AssemblyText, Binary, Input, read_input
from rematviz.inputs.run import Run, analyze_input, compilation_of
from rematviz.inputs.triton import TritonKernel
from rematviz.jobs.job import JobLimits
from rematviz.scan.units import Unit
from rematviz_engine.binary.assembly import read_assembly
from rematviz_engine.binary.code_object import read_binary
from rematviz_engine.binary.containers import BINARY_MAGICS
from rematviz_engine.binary.elf import Data
from rematviz_engine.binary.metadata import BuiltKernel, Unread, is_for
from rematviz_engine.errors import InputError
from rematviz_engine.explain.text import listed
from rematviz_engine.mir.ir import IrModule
from rematviz_engine.names import demangled
from rematviz_engine.pipeline.built import NO_KERNEL
from rematviz_engine.scan.result import Kernel, Skipped, Specialization

_MOST_UNPACKED_FROM_DISK = 64 * 2**30  # One bundle is unpacked at a time.
_LONGEST_NAME = 200
_IS_LOCAL = re.compile(r"^_ZL|^_ZN(\d+\w*?)?L\d|_GLOBAL__N_")  # Each object may have its own.
_NAMES_A_BINARY = re.compile(r"(?i)\.(so|o|a|hsaco|co|hipfb)$")
_UNBUILT = ("compiler-failed", "not-built", "undefined-callee")
# What a kernel's assembly does not show: a bound of 1,024, and LDS that the launch adds.
_MAY_BOUND = re.compile(rb"launch_bounds|flat_work_group_size")
_MAY_ADD_LDS = re.compile(rb"extern[^;{(]{0,80}shared|__shared__ +extern|DYNAMIC_SHARED|shared\)\)")
_OF_THE_TOOLCHAIN = re.compile(r"/include/(hip|c\+\+)/|/lib/clang/|^/usr/include/(bits|x86|\w+\.h)")


class Reading(Struct):
    kernels: list[Kernel] = []
    skipped: list[Skipped] = []
    can_be_analysed: bool = False
    read_files: list[str] | None = None  # by a compiler, beside the unit. None if none ran.


def read_unit(unit: Unit, limits: JobLimits) -> Reading:
    """What goes wrong with one unit is listed, and stops no other."""
    try:
        return _read(unit, limits)
    except InputError as error:
        where = (
            f"For {unit.options.target}: " if unit.options.target and unit.options.language else ""
        )
        return Reading(skipped=[Skipped(unit.file, where + str(error))])
    except OSError as error:
        return Reading(skipped=[Skipped(unit.file, f"It cannot be read: {error.strerror}.")])


def _read(unit: Unit, limits: JobLimits) -> Reading:
    if isinstance(unit.content, Path) and unit.content.is_file() and unit.size:
        with (
            unit.content.open("rb") as file,
            mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data,
        ):
            if data[:32].startswith(BINARY_MAGICS):  # A library can have gigabytes.
                return _of_binary(unit, data, _MOST_UNPACKED_FROM_DISK)
    name = os.path.basename(unit.file)
    content = unit.read()
    if _NAMES_A_BINARY.search(name) and not content.startswith(BINARY_MAGICS):
        raise InputError(
            "It is named as a binary, but is empty or does not start as one.", "damaged-binary"
        )
    sizes = limits.text_bytes, limits.unpacked_bytes
    given = read_input(io.BytesIO(content), name, unit.options.language, *sizes)
    is_source = isinstance(given, Source)
    run = Run(
        options=unit.options if is_source else replace(unit.options, clang_flags=()),
        toolchain=unit.toolchain,
        folders=unit.folders,
        max_instructions=limits.instructions,
        compares_small_functions=False,
    )
    match given:
        case Binary():
            return _of_binary(unit, given.content, limits.unpacked_bytes)
        case AssemblyText():
            return _listed(
                unit, ((unit.file, each) for each in read_assembly(given.text, unit.options.target))
            )
        case Source():
            return _of_source(unit, given, compilation_of(given, run))
        case TritonKernel(assembly=str(assembly)):
            return _of_triton_kernel(unit, given, assembly)
    return _by_analysis(unit, given, run)


def _of_binary(unit: Unit, data: Data, most_bytes: int) -> Reading:
    found = read_binary(data, most_bytes, unit.options.target)
    return _listed(
        unit, ((f"{unit.file}({name})" if name else unit.file, each) for name, each in found)
    )


def _listed(
    unit: Unit,
    found: Iterable[tuple[str, BuiltKernel | Unread]],
    specialization: Specialization | None = None,
) -> Reading:
    """A template that several objects of a library have instantiated alike is listed once."""
    reading = Reading()
    fits: dict[str, bool] = {}
    titles: dict[str, str] = {}
    seen = set()
    for file, each in found:
        if isinstance(each, Unread):
            name = demangled(each.name)[:_LONGEST_NAME]
            reading.skipped.append(Skipped(file, f"{name}: {each.reason}" if name else each.reason))
            continue
        target = each.launch.target
        if target not in fits:
            fits[target] = is_for(target, unit.options.target)
        key = file, each.name, each.launch, each.counts
        if fits[target] and (key not in seen or _IS_LOCAL.search(each.name)):
            seen.add(key)
            title = titles.get(each.name) or titles.setdefault(each.name, demangled(each.name))
            reading.kernels.append(
                Kernel(each.name, title, file, target, each.built, specialization)
            )
    if unit.is_named and not reading.kernels and not reading.skipped:
        other = f"It is built for {listed(list(fits))}, and not for {unit.options.target}."
        reading.skipped.append(Skipped(unit.file, other if fits else NO_KERNEL))
    return reading


def _of_triton_kernel(unit: Unit, kernel: TritonKernel, assembly: str) -> Reading:
    def launched(each: BuiltKernel | Unread) -> BuiltKernel | Unread:
        if isinstance(each, Unread):
            return each
        launch = each.launch._replace(
            declares_size=True, dynamic_lds_bytes=kernel.dynamic_lds_bytes
        )
        return replace(each, launch=launch)

    compiler = kernel.compiler + (" and rematviz optimize" if kernel.is_optimized else "")
    kernels = map(launched, read_assembly(assembly, kernel.processor, compiler))
    reading = _listed(unit, ((unit.file, each) for each in kernels), kernel.specialization)
    reading.can_be_analysed = True
    return reading


def _of_source(unit: Unit, source: Source, compilation: Compilation) -> Reading:
    assembly, included = compilation.assembly()
    directory = unit.folders.directory or ""
    headers = [os.path.normpath(os.path.join(directory, name)) for name in included or ()]
    assert unit.toolchain.clang
    has_kernels = ".amdhsa_kernel" in assembly
    found = list(read_assembly(assembly, None, unit.toolchain.clang.version)) if has_kernels else []
    if source.language == "hip" and found:
        own_text = b"\n".join(
            [
                source.text.encode(),
                *_own_texts(headers),
                *map(os.fsencode, unit.options.clang_flags),
            ]
        )
        found = list(_with_what_assembly_hides(found, own_text, assembly, compilation))
    reading = _listed(unit, ((unit.file, each) for each in found))
    reading.can_be_analysed = True
    reading.read_files = None if included is None else headers
    return reading


def _own_texts(headers: Iterable[str]) -> Iterator[bytes]:
    for path in headers:
        if not _OF_THE_TOOLCHAIN.search(path):
            with suppress(OSError):
                yield Path(path).read_bytes()


def _with_what_assembly_hides(
    found: Iterable[BuiltKernel | Unread], own_text: bytes, assembly: str, compilation: Compilation
) -> Iterator[BuiltKernel | Unread]:
    """Each takes another run of clang, so only source that has the words for it pays."""
    sized = set(compilation.find_sized_kernels(assembly) if _MAY_BOUND.search(own_text) else ())
    ir = IrModule(compilation.optimized_ir() if _MAY_ADD_LDS.search(own_text) else "")
    for each in found:
        if isinstance(each, BuiltKernel):
            launch = each.launch
            if each.name in sized:
                launch = launch._replace(declares_size=True)
            if each.name in ir.functions and ir.uses_dynamic_lds(ir.functions[each.name]):
                launch = launch._replace(dynamic_lds_bytes=None)
            each = replace(each, launch=launch)
        yield each


def _by_analysis(unit: Unit, given: Input, run: Run) -> Reading:
    """IR and MIR have their settings in many places, which only an analysis settles."""
    reading = Reading(can_be_analysed=True, read_files=[])
    for summary in (record.summary for record in analyze_input(given, run).records):
        if summary.built and summary.built.occupancy is not None and summary.target:
            reading.kernels.append(
                Kernel(summary.name, summary.title, unit.file, summary.target, summary.built)
            )
        elif not summary.built:
            unbuilt = (each.message for each in summary.findings if each.code in _UNBUILT)
            why = (
                next(unbuilt, "No compiler built it.")
                if summary.status == "analysed"
                else summary.verdict
            )
            reading.skipped.append(Skipped(unit.file, f"{summary.label[:_LONGEST_NAME]}: {why}"))
            reading.read_files = None  # A compiler may have been stopped.
    if unit.is_named and not reading.kernels and not reading.skipped:
        reading.skipped.append(Skipped(unit.file, NO_KERNEL))
    return reading
