"""A build: a compiler, its exact command, and the input. A variant of it is another `Build`."""

import shlex
from dataclasses import dataclass, replace
from typing import Protocol


class Executable(Protocol):
    """How one is started, and what is remembered of its answers, is the caller's business."""

    @property
    def version(self) -> str: ...

    @property
    def name(self) -> str: ...

    def run(self, arguments: tuple[str, ...], name: str, content: bytes, directory: str | None = None) -> str:
        """`content` is put in a file of that name. It runs in `directory`, by default beside that file."""


@dataclass(frozen=True, slots=True)
class DirectBuild:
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
    to_back_end: tuple[str, ...] = ()  # what stands in front of a flag for LLVM, such as clang's -mllvm

    def with_flags(self, *flags: str) -> "Build":
        return replace(self, flags=(*self.flags, *flags))

    def run(self) -> str:
        return self.compiler.run((*self.flags, *self.files), self.name, self.content, self.directory)

    def whole(self) -> DirectBuild:
        return DirectBuild(self.compiler.version, self.run(), shlex.join([self.compiler.name, *self.flags, self.name]))

    def mir_before(self, pass_name: str) -> str:
        return self.with_flags(*self.to_back_end, f"-stop-before={pass_name}").run()
