"""From assembly to an object, and from that to a code object that `hipModuleLoad` takes."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from rematviz.compilers.discovery import find_programs
from rematviz.compilers.process import Tool
from rematviz.compilers.toolchain import Llc
from rematviz_engine import InputError
from rematviz_engine.llvm.compiler import CompilerError, CompileTarget

# The assembler reads a file for the first two. The others can put such a word together, so that it
# stands nowhere.
_MAY_READ_A_FILE = re.compile(r"\.(incbin|include|macro|irpc?|rept?)\b", re.I | re.A)
# The type of the section in which an object asks the linker to read more files
# (SHT_LLVM_DEPENDENT_LIBRARIES).
_NAMES_LIBRARIES = (0x6FFF4C04).to_bytes(4, "little")


class Binutils:
    def __init__(
        self, llcs: Sequence[Llc], target: CompileTarget, *, reads_local_files: bool
    ) -> None:
        """The first of `llcs` made the assembly, so its own tools are asked first."""
        self._llcs = llcs
        self._target = target
        self._reads_local_files = reads_local_files

    def assemble(self, assembly: str) -> bytes:
        if not self._reads_local_files and (found := _MAY_READ_A_FILE.search(assembly)):
            raise _owners_only(f"The assembly holds {found[0]}, with which the assembler")
        target = self._target

        def run(tool: Tool) -> bytes:
            flags = [
                f"-triple={target.triple}",
                f"-mcpu={target.processor}",
                f"-mattr={target.features}",
            ]
            return tool.run_for_bytes(
                [*flags, "-filetype=obj", "-o", "-", "input.s"], "input.s", assembly.encode()
            )

        return self._with_first("llvm-mc", run)

    def link(self, relocatable: bytes) -> bytes:
        if not self._reads_local_files and _NAMES_LIBRARIES in relocatable:
            raise _owners_only("The code names libraries, for which the linker")

        def run(tool: Tool) -> bytes:
            return tool.run_for_bytes(
                ["--no-undefined", "-shared", "-o", "-", "input.o"], "input.o", relocatable
            )

        return self._with_first("ld.lld", run)

    def _with_first(self, program: str, run: Callable[[Tool], bytes]) -> bytes:
        refusals = []
        for tool in self._tools(program):
            try:
                return run(tool)
            except CompilerError as error:
                refusals.append(f"{tool.version} failed: {error}")
        if refusals:
            raise InputError(refusals[0], "compiler-failed")
        raise InputError(
            f"That takes LLVM's {program}, and none was found. Assembly needs none.", "no-compiler"
        )

    def _tools(self, program: str) -> Iterator[Tool]:
        """Triton's LLVM stands in for both programs."""
        first = self._llcs[0]
        folders = [
            Path(llc.command[0]).resolve().parent for llc in self._llcs if not llc.is_tritons
        ]
        found = [
            replace(first, command=(path,), version=Path(path).name)
            for path in find_programs(program, folders)
        ]
        tritons = [llc for llc in self._llcs if llc.is_tritons]
        yield from [*tritons, *found] if first.is_tritons else [*found, *tritons]


def _owners_only(cause: str) -> InputError:
    message = (
        f"{cause} could read this server's files. Download the assembly, and assemble it yourself."
    )
    return InputError(message, "owner-only")
