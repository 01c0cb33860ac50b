"""What the engine asks of a compiler. How one is started is the caller's business.

A build is a compiler, its exact command and the input. A variant of it is another `Build`.
"""

import re
import shlex
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Protocol

from msgspec import Struct

from rematviz_engine.mir.ir import IrModule
from rematviz_engine.target.processors import Release

VERIFY = "-verify-machineinstrs"
PRINT_CHANGED = "-print-changed"  # A run with this flag gives its messages, and not its output.


class Executable(Protocol):
    """How one is started, and what is remembered of its answers, is the caller's business."""

    @property
    def version(self) -> str: ...

    @property
    def name(self) -> str: ...

    def run(
        self, arguments: tuple[str, ...], name: str, content: bytes, directory: str | None = None
    ) -> str:
        """`content` is put in a file of that name. It runs in `directory`, by default beside that file."""

    def within(self, seconds: float) -> "Executable":
        """For a run that may be given up."""


class DirectBuild(Struct, frozen=True):
    """The assembly of a compile that never stopped at MIR, which loses details."""

    compiler: str
    assembly: str
    command: str = ""  # none where the assembly came with the input


@dataclass(frozen=True, slots=True, kw_only=True)
class Build:
    compiler: Executable
    flags: tuple[str, ...]  # all that decides the code
    files: tuple[str, ...]  # the arguments that say where the input is, and where the output goes
    name: str
    content: bytes
    directory: str | None = None
    to_back_end: tuple[str, ...] = ()  # what precedes a flag for LLVM, such as clang's -mllvm

    def with_flags(self, *flags: str) -> "Build":
        return replace(self, flags=(*self.flags, *flags))

    def within(self, seconds: float) -> "Build":
        return replace(self, compiler=self.compiler.within(seconds))

    def run(self) -> str:
        arguments = (*self.flags, *self.files)
        return self.compiler.run(arguments, self.name, self.content, self.directory)

    def whole(self) -> DirectBuild:
        command = shlex.join([self.compiler.name, *self.flags, self.name])
        return DirectBuild(self.compiler.version, self.run(), command)

    def changes_to(self, function: str) -> str:
        """Its code after each pass that changes it, up to the allocator."""
        flags = (PRINT_CHANGED, f"-filter-print-funcs={function}", "-stop-before=greedy")
        return self.with_flags(
            *(word for flag in flags for word in (*self.to_back_end, flag))
        ).run()

    def mir_after(self, pass_name: str) -> str:
        return self.with_flags(*self.to_back_end, f"-stop-after={pass_name}").run()

    def mir_before(self, pass_name: str) -> str:
        return self.with_flags(*self.to_back_end, f"-stop-before={pass_name}").run()


class TritonBuild(Struct, frozen=True, kw_only=True):
    """How Triton compiles a kernel again, from the IR that no option of its launch has touched."""

    version: str
    options: Mapping[str, Any]  # the metadata in its cache
    of_ttir: Build  # It takes -launch=OPTIONS, and prints `amdgcn`, `llir` and `shared` as JSON.
    of_llir: Callable[[str], Build]


_FIRST_WITH_AMDGPU_TRIPLE = 23
_UNKNOWN_FLAG = re.compile(r"Unknown command line argument '([^']+)'")


class CompilerError(Exception):
    """The compiler's own message. It may point at a line and column of its input, and quote that line."""

    place: tuple[int, int] | None = None
    excerpt: str = ""
    output: str = ""  # the start of all that it said

    @property
    def unknown_flag(self) -> str | None:
        found = _UNKNOWN_FLAG.search(str(self))
        return found[1] if found else None


def lacks_a_flag(message: str) -> bool:
    """Of a sentence that quotes a compiler."""
    return bool(_UNKNOWN_FLAG.search(message))


class CompilerLimitError(CompilerError):
    """It ran out of time or memory, so another attempt is pointless."""


class CompileTarget(NamedTuple):
    """An empty triple or processor leaves it to the input."""

    triple: str
    processor: str
    features: str = ""
    flags: tuple[str, ...] = ()


class Compiler(Protocol):
    @property
    def version(self) -> str: ...

    def build(self, ir: str | bytes, target: CompileTarget) -> Build:
        """Of LLVM IR or bitcode."""

    def schedule(self, mir: str, target: CompileTarget) -> str:
        """Run the machine scheduler alone."""

    def finish(self, mir: str, target: CompileTarget) -> str:
        """From the machine scheduler on, to assembly."""


def llvm_major(version: str) -> int:
    """0 for a compiler that does not name its LLVM."""
    found = re.search(r"(?:LLVM|clang) (\d+)\.", version)
    return int(found[1]) if found else 0


def is_tritons(compiler: Compiler) -> bool:
    """Whether it is the LLVM inside Triton, and not a real llc."""
    return "Triton" in compiler.version


def readable_triple(triple: str, compiler: Compiler) -> str:
    is_new_enough = llvm_major(compiler.version) >= _FIRST_WITH_AMDGPU_TRIPLE
    return triple if is_new_enough else plain_triple(triple)


def plain_triple(triple: str) -> str:
    """Without the processor that LLVM 24 writes into it."""
    return re.sub(r"^amdgpu[^-]*", "amdgcn", triple)


def best_fit_first(compilers: Sequence[Compiler], ir: IrModule, release: Release) -> list[Compiler]:
    """The one that made the input; then those new enough to read it, the policy's release first."""
    has_new_triple = (ir.triple or "").startswith("amdgpu")
    needs = _FIRST_WITH_AMDGPU_TRIPLE if has_new_triple else ir.clang_major or 0

    def fit(compiler: Compiler) -> tuple[bool, bool, bool, int]:
        major = llvm_major(compiler.version)
        is_triton = is_tritons(compiler)
        made_it = is_triton if ir.is_from_triton else major == ir.clang_major and not is_triton
        return major >= needs, made_it, major == release.major, major

    return sorted(compilers, key=fit, reverse=True)
