"""`rematviz optimize`: a binary with more waves, and its price."""

import io
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import click
import msgspec

from rematviz.cli.inputs import ONLY_FOR_ANALYZE, input_options, read_request, working_on
from rematviz.compilers.objects import Binutils
from rematviz.files import check_output_file, replace_file
from rematviz.inputs.kinds import Input, read_input
from rematviz.inputs.triton import OWN_ASSEMBLY, TritonKernel, mark_of_replacing, pack_folder
from rematviz.jobs.optimize import Form, binutils_for, optimize_input, output_in_form
from rematviz.render.optimize import optimize_text
from rematviz.render.report import printable
from rematviz_engine import InputError
from rematviz_engine.optimize.module import Combination
from rematviz_engine.optimize.optimization import Optimization
from rematviz_engine.optimize.plans import DEFAULT_MAX_ADDED_WORK, Preference
from rematviz_engine.record.codec import to_json

# Put a kernel into its folder in Triton's cache, where Triton runs whatever it finds.

_OWN_CODE_OBJECT = ".own.hsaco"
_KEPT_AS = {".hsaco": _OWN_CODE_OBJECT, ".amdgcn": OWN_ASSEMBLY}


class _Group(msgspec.Struct):
    """Triton finds a kernel's files by these absolute paths, and not by its folder."""

    child_paths: dict[str, str]


@dataclass(frozen=True, slots=True)
class CachedKernel:
    ir: Path
    kernel: TritonKernel  # as the folder has it now

    def install(self, assembly: str, code_object: bytes) -> str:
        """Triton's own files are kept beside ours, as what a later run is measured against."""
        if not self.kernel.is_optimized:
            for suffix, kept in _KEPT_AS.items():
                replace_file(self.ir.with_suffix(kept), self.ir.with_suffix(suffix).read_bytes())
        mark = mark_of_replacing(self.kernel.own_assembly or "")
        replace_file(self.ir.with_suffix(".amdgcn"), (mark + assembly).encode())
        replace_file(self.ir.with_suffix(".hsaco"), code_object)
        return f"Wrote {self._files}"

    def restore(self) -> str:
        if not self.kernel.is_optimized:
            return f"Kept {self._files}"
        for suffix, kept in _KEPT_AS.items():
            try:
                self.ir.with_suffix(kept).replace(self.ir.with_suffix(suffix))
            except OSError as error:
                message = f"Triton's own {suffix} cannot be put back: {error.strerror}. Delete {self.ir.parent}."
                raise InputError(message) from None
        return f"Put back {self._files}"

    @property
    def _files(self) -> str:
        return f"{self.ir.stem}.hsaco and {self.ir.stem}.amdgcn in {self.ir.parent}"


def find_in_cache(folder: Path, given: TritonKernel) -> CachedKernel:
    """In that folder or in one just below it. Refuses one from which Triton would not load this very kernel."""
    for place in (folder, *filter(Path.is_dir, folder.iterdir())):
        ir = place / f"{given.name}.llir"
        if all(ir.with_suffix(suffix).is_file() for suffix in (".llir", ".json", *_KEPT_AS)):
            there = read_input(io.BytesIO(pack_folder(ir)), "")
            if isinstance(there, TritonKernel) and _is_same_kernel(there, given):
                _check_that_triton_loads(ir.with_suffix(".hsaco"))
                return CachedKernel(ir, there)
    raise InputError(f"{folder} is not this kernel's folder in Triton's cache.", "invalid-option")


def _is_same_kernel(first: TritonKernel, second: TritonKernel) -> bool:
    metadata = f"{first.name}.json"
    ours, theirs = ((each.ir, each.own_assembly, each.files[metadata]) for each in (first, second))
    return ours == theirs


def _check_that_triton_loads(code_object: Path) -> None:
    index = code_object.with_name(f"__grp__{code_object.stem}.json")
    again = "Run Triton with TRITON_CACHE_DIR set to this cache, and optimize the folder that it then uses."
    try:
        paths = msgspec.json.decode(index.read_bytes(), type=_Group).child_paths
    except (OSError, msgspec.DecodeError):
        message = f"Triton would not load from {index.parent}, as {index.name} is missing or damaged. {again}"
        raise InputError(message, "invalid-option") from None
    loaded = Path(paths.get(code_object.name, ""))
    if loaded.resolve() != code_object.parent.resolve() / code_object.name:
        message = (
            f"Triton would not load from {index.parent}, which was copied or moved: its {index.name} leads to "
            f"{loaded.parent}. Optimize that folder, or delete this one and have Triton compile the kernel again."
        )
        raise InputError(message, "invalid-option")
    if missing := next((path for path in paths.values() if not Path(path).exists()), None):
        raise InputError(
            f"Triton would compile this kernel again, as {missing} is missing. {again}",
            "invalid-option",
        )


# Where `optimize` and `reduce` write.

SUFFIXES = {".s": Form.ASSEMBLY, ".o": Form.OBJECT, ".hsaco": Form.CODE_OBJECT, ".mir": Form.MIR}

_OTHER_SUFFIXES = {".amdgcn": Form.ASSEMBLY, ".asm": Form.ASSEMBLY, ".co": Form.CODE_OBJECT}

Writer = Callable[
    [Optimization, Combination, Binutils], str
]  # It says what it did, as the start of a sentence.


def plan_output(output: Path, input_path: str, given: Input) -> Writer:
    """Refuses now what could not be written once the work is done."""
    if output.is_dir():
        if not isinstance(given, TritonKernel):
            raise InputError(
                f"{output} is a folder. Name a file that ends in {', '.join(SUFFIXES)}.",
                "invalid-option",
            )
        find_in_cache(output, given)
        return partial(_install, output, given)
    form = (SUFFIXES | _OTHER_SUFFIXES).get(output.suffix.lower())
    if form is None:
        raise InputError(
            f"OUT must end in {', '.join(SUFFIXES)}, and {output.name[:80]} does not.",
            "invalid-option",
        )
    check_output_file(output, input_path)
    return partial(_write, output, form)


def _write(
    output: Path, form: Form, optimization: Optimization, combination: Combination, tools: Binutils
) -> str:
    replace_file(output.resolve(), output_in_form(form, optimization, combination, tools))
    return f"Wrote {output}"


def _install(
    folder: Path,
    kernel: TritonKernel,
    optimization: Optimization,
    combination: Combination,
    tools: Binutils,
) -> str:
    assembly = optimization.assembly(combination)
    if assembly == kernel.own_assembly:
        return find_in_cache(folder, kernel).restore()
    code_object = output_in_form(Form.CODE_OBJECT, optimization, combination, tools)
    return find_in_cache(folder, kernel).install(
        assembly, code_object
    )  # Triton may have compiled it meanwhile.


def _percentage(text: str) -> float:
    try:
        return float(text.strip().removesuffix("%"))
    except ValueError:
        raise ValueError(f"{text[:40]} is no percentage. Give one such as 10 or 2.5.") from None


@click.command()
@input_options(
    without=(*ONLY_FOR_ANALYZE, "force", "order"),
    policy="auto is best; another's moves are finished as they are.",
    function="OUT still holds the others.",
)
@click.option(
    "-o",
    "--output",
    required=True,
    type=click.Path(path_type=Path),
    metavar="OUT",
    help=f"A file that ends in {', '.join(SUFFIXES)}; or a kernel's folder in Triton's cache.",
)
@click.option(
    "--max-added-work",
    type=_percentage,
    default=f"{DEFAULT_MAX_ADDED_WORK:g}",
    show_default=True,
    metavar="PERCENT",
    help="How many more instructions may run.",
)
@click.option("--json", "as_json", is_flag=True, help="Print every figure as JSON.")
def optimize(path: str, output: Path, max_added_work: float, as_json: bool, **choices: Any) -> None:
    """Rebuild INPUT for more waves or less scratch, and show what each costs. INPUT is as for
    analyze.

    OUT gets the best plan within --max-added-work, or else the compiler's own build. Exits with 0
    whenever OUT was written, and with 2 when it was not.
    """
    with working_on(path) as progress:
        preference = Preference(max_added_work, choices["goal"])
        given, run = read_request(path, progress, **choices)
        write = plan_output(output, path, given)
        optimization = optimize_input(given, run)
        combination = optimization.best_within(preference)
        functions = list(optimization.describe(combination, preference))
        progress("writing")
        written = write(optimization, combination, binutils_for(optimization, run.toolchain))
    if as_json:
        body = {
            "functions": functions,
            "notes": optimization.notes,
            "runnable": not optimization.why_not_runnable,
        }
        click.echo(to_json(body))
        if optimization.why_not_runnable:
            click.echo(optimization.why_not_runnable, file=sys.stderr)
    else:
        is_changed = (
            run.options.waves_per_eu or run.options.work_group_size or run.options.llc_flags
        )
        own = ", which is the compiler's own build" + (" under your settings" if is_changed else "")
        whose = "" if combination.picks else own
        notes = [*optimization.notes, f"{written}{whose}."]
        click.echo(
            printable(optimize_text(functions, preference, notes)).encode(errors="replace"),
            nl=False,
        )
