"""The compilers that an analysis may use."""

from dataclasses import dataclass, replace

from rematviz.compilers.identity import build_id
from rematviz.compilers.llc import Llc
from rematviz.compilers.process import Tool
from rematviz_engine import InputError
from rematviz_engine.toolchain.compiler import llvm_major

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
        return any(tool.files and build_id(tool.files) != tool.build_id for tool in (*self.llcs, *self.clangs))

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
        llcs = (replace(llc, transcript=transcripts.setdefault(llc.build_id, {})) for llc in self.llcs)
        return replace(self, llcs=tuple(llcs))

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
            clangs=tuple(replace(clang, seconds=seconds, memory_mib=memory_mib) for clang in self.clangs),
        )
