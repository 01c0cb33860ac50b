"""What the engine asks of a compiler. How one is started is the caller's business."""

import re
from typing import Protocol


class CompilerError(Exception):
    """The compiler's own message."""


class CompilerLimitError(CompilerError):
    """It ran out of time or memory, so another attempt is pointless."""


class Compiler(Protocol):
    @property
    def version(self) -> str: ...

    def schedule(self, mir: str, triple: str, processor: str, features: str) -> str:
        """Run the machine scheduler alone."""

    def compile(self, ir: str, triple: str, processor: str, features: str) -> str:
        """Compile LLVM IR up to the machine scheduler."""


def llvm_major(version: str) -> int:
    found = re.search(r"(\d+)\.\d", version)
    return int(found[1]) if found else 0
