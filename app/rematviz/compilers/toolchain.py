"""The compilers that an analysis may use."""

import os
import re
import shutil
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from rematviz.compilers.process import Tool
from rematviz.ids import make_id
from rematviz_engine import InputError
from rematviz_engine.llvm.compiler import Build, CompileTarget, llvm_major

# What a compiler really is: its files. A rebuilt one keeps its version, and may keep its program
# too.

# glibc's loader then names each program and library, also those behind a wrapper script. Other
# loaders ignore it.
NAMING_FILES = {"LD_DEBUG": "files"}

_ABSOLUTE_PATH = re.compile(rb"/[\w./+-]+")
_LOADED = re.compile(r"^ *\d+:\t(?:calling init|initialize program): (.+)", re.M)


def files_of(program: str, loaders_log: str) -> tuple[str, ...]:
    named = (
        name if os.path.isabs(name) else shutil.which(name) for name in _LOADED.findall(loaders_log)
    )
    return tuple(sorted({*_with_its_scripts(program), *filter(None, named)}))


def is_script(program: str) -> bool:
    with open(program, "rb") as file:
        return file.read(2) == b"#!"


def _with_its_scripts(program: str) -> list[str]:
    """The loader sees only their interpreters, so these are the scripts that it names by their whole paths."""
    found = [program]
    for each in found:
        with suppress(OSError):
            if is_script(each):
                paths = dict.fromkeys(
                    map(os.fsdecode, _ABSOLUTE_PATH.findall(Path(each).read_bytes()))
                )
                found += [
                    path
                    for path in paths
                    if path not in found and shutil.which(path) and is_script(path)
                ]
    return found


def build_id(files: Iterable[str]) -> str:
    return make_id(*map(_stamp, files))


def _stamp(file: str) -> bytes:
    """A copy can keep the size and the time of modification, but not the time of change."""
    try:
        status = os.stat(file)
    except OSError:
        return b"missing"
    return os.fsencode(
        f"{file} {status.st_ino} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
    )


# An llc, or something that takes its flags, as the engine's `Compiler`.


class Llc(Tool):
    @property
    def is_tritons(self) -> bool:
        return "(Triton " in self.version

    @property
    def name(self) -> str:
        return "llc" if self.is_tritons else super().name

    def build(self, ir: str | bytes, target: CompileTarget) -> Build:
        if isinstance(ir, bytes):
            return self._on("input.bc", ir, target)
        return self._on("input.ll", ir.encode(errors="replace"), target)

    def build_of_ttir(self, ttir: bytes) -> Build:
        """For Triton's alone."""
        return self._on("input.ttir", ttir, CompileTarget("", ""))

    def schedule(self, mir: str, target: CompileTarget) -> str:
        return self._on_mir(mir, target).with_flags("-run-pass=machine-scheduler").run()

    def finish(self, mir: str, target: CompileTarget) -> str:
        return self._on_mir(mir, target).with_flags("-start-before=machine-scheduler").run()

    def _on_mir(self, mir: str, target: CompileTarget) -> Build:
        return self._on("input.mir", mir.encode(errors="replace"), target)

    def _on(self, name: str, content: bytes, target: CompileTarget) -> Build:
        """The engine has validated the triple, the processor and the features."""
        settings = {"mtriple": target.triple, "mcpu": target.processor, "mattr": target.features}
        flags = (
            *(f"-{option}={value}" for option, value in settings.items() if value),
            *target.flags,
        )
        return Build(
            compiler=self, flags=flags, files=("-o", "-", name), name=name, content=content
        )


Transcripts = dict[str, dict[str, str]]  # by each llc's `build_id`


@dataclass(frozen=True, slots=True)
class Toolchain:
    llcs: tuple[Llc, ...] = ()  # The engine chooses among them by the input.
    clangs: tuple[Tool, ...] = ()  # the preferred one first
    reads_local_files: bool = False  # Source can include any file, and debug information name one.
    salt: str = ""  # for ids, where a stored result may hold such a file

    @property
    def names(self) -> list[str]:
        return [llc.version for llc in self.llcs]

    @property
    def identity(self) -> list[str]:
        return [f"{tool.version} {tool.build_id}" for tool in (*self.llcs, *self.clangs)]

    @property
    def is_rebuilt(self) -> bool:
        """Since it was found."""
        return any(
            tool.files and build_id(tool.files) != tool.build_id
            for tool in (*self.llcs, *self.clangs)
        )

    @property
    def is_recording(self) -> bool:
        """Its tools only repeat what real ones once answered."""
        return any(not llc.command for llc in self.llcs)

    @property
    def clang(self) -> Tool | None:
        """One that an llc goes with, if there is such a pair."""
        majors = {llvm_major(name) for name in self.names}
        paired = (clang for clang in self.clangs if llvm_major(clang.version) in majors)
        return next(paired, self.clangs[0] if self.clangs else None)

    def only(self, name: str | None) -> "Toolchain":
        if name is None:
            return self
        if name not in self.names:
            offered = f"Choose one of: {', '.join(self.names)}." if self.llcs else "It has none."
            raise InputError(f"This server has no compiler {name[:80]}. {offered}", "no-compiler")
        return replace(self, llcs=(self.llcs[self.names.index(name)],))

    def remembering(self, transcripts: Transcripts) -> "Toolchain":
        """No llc is asked the same twice. A clang is, since its answer depends on the files that it includes."""
        if self.is_recording:
            return self
        llcs = (
            replace(llc, transcript=transcripts.setdefault(llc.build_id, {})) for llc in self.llcs
        )
        return replace(self, llcs=tuple(llcs))

    def for_one_command(self) -> "Toolchain":
        """No file changes while a command runs, so a clang is not asked the same twice either."""
        clangs = tuple(replace(clang, transcript={}) for clang in self.clangs)
        return replace(self.remembering({}), clangs=clangs)

    def reporting_to(self, stops: list[str]) -> "Toolchain":
        """The engine falls back where a compiler is stopped, and such a result must not be taken for the answer."""
        return replace(
            self,
            llcs=tuple(replace(llc, stops=stops) for llc in self.llcs),
            clangs=tuple(replace(clang, stops=stops) for clang in self.clangs),
        )

    def capped(self, seconds: float, memory_mib: int) -> "Toolchain":
        return replace(
            self,
            llcs=tuple(replace(llc, seconds=seconds, memory_mib=memory_mib) for llc in self.llcs),
            clangs=tuple(
                replace(clang, seconds=seconds, memory_mib=memory_mib) for clang in self.clangs
            ),
        )
