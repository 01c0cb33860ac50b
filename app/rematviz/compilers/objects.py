"""From assembly to an object, and from that to a code object that `hipModuleLoad` takes."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from rematviz.compilers.discovery import find_programs
from rematviz.compilers.llc import Llc
from rematviz.compilers.process import Tool
from rematviz_engine import InputError
from rematviz_engine.facade.running import CompilerError, CompileTarget


class Binutils:
    def __init__(self, llcs: Sequence[Llc], target: CompileTarget) -> None:
        """The first of `llcs` made the assembly, so its own tools are asked first."""
        self._llcs = llcs
        self._target = target

    def assemble(self, assembly: str) -> bytes:
        target = self._target

        def run(tool: Tool) -> bytes:
            flags = [f"-triple={target.triple}", f"-mcpu={target.processor}", f"-mattr={target.features}"]
            return tool.run_for_bytes([*flags, "-filetype=obj", "-o", "-", "input.s"], "input.s", assembly.encode())

        return self._with_first("llvm-mc", run)

    def link(self, relocatable: bytes) -> bytes:
        def run(tool: Tool) -> bytes:
            return tool.run_for_bytes(["--no-undefined", "-shared", "-o", "-", "input.o"], "input.o", relocatable)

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
        raise InputError(f"That takes LLVM's {program}, and none was found. Assembly needs none.", "no-compiler")

    def _tools(self, program: str) -> Iterator[Tool]:
        """Triton's LLVM stands in for both programs."""
        first = self._llcs[0]
        folders = [Path(llc.command[0]).resolve().parent for llc in self._llcs if not llc.is_tritons]
        found = [replace(first, command=(path,), version=Path(path).name) for path in find_programs(program, folders)]
        tritons = [llc for llc in self._llcs if llc.is_tritons]
        yield from [*tritons, *found] if first.is_tritons else [*found, *tritons]
