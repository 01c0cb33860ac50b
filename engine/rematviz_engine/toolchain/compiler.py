"""What the engine asks of a compiler. How one is started is the caller's business."""

import re
from collections.abc import Sequence
from typing import NamedTuple, Protocol

from rematviz_engine.mir.ir import IrModule
from rematviz_engine.target.releases import Release
from rematviz_engine.toolchain.build import Build

_FIRST_WITH_AMDGPU_TRIPLE = 23
_UNKNOWN_FLAG = re.compile(r"Unknown command line argument '([^']+)'")


class CompilerError(Exception):
    """The compiler's own message. It may point at a line and column of its input, and quote that line."""

    place: tuple[int, int] | None = None
    excerpt: str = ""

    @property
    def unknown_flag(self) -> str | None:
        found = _UNKNOWN_FLAG.search(str(self))
        return found[1] if found else None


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


def readable_triple(triple: str, compiler: Compiler) -> str:
    return triple if llvm_major(compiler.version) >= _FIRST_WITH_AMDGPU_TRIPLE else plain_triple(triple)


def plain_triple(triple: str) -> str:
    """Without the processor that LLVM 24 writes into it."""
    return re.sub(r"^amdgpu[^-]*", "amdgcn", triple)


def best_fit_first(compilers: Sequence[Compiler], ir: IrModule, release: Release) -> list[Compiler]:
    """The one that made the input; then those new enough to read it, the policy's release first."""
    needs = _FIRST_WITH_AMDGPU_TRIPLE if (ir.triple or "").startswith("amdgpu") else ir.clang_major or 0

    def fit(compiler: Compiler) -> tuple[bool, bool, bool, int]:
        major = llvm_major(compiler.version)
        is_triton = "Triton" in compiler.version
        made_it = is_triton if ir.is_from_triton else major == ir.clang_major and not is_triton
        return major >= needs, made_it, major == release.major, major

    return sorted(compilers, key=fit, reverse=True)
