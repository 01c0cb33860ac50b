"""HIP or OpenCL source, and the flags that come with it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from rematviz_engine import InputError
from rematviz_engine.setup.llc_flags import is_harmless_flag
from rematviz_engine.setup.options import Language

PROCESSOR_FLAG = re.compile(r"(?:--offload-arch|--cuda-gpu-arch|-mcpu)=(.+)")

_HARMLESS_FLAG = re.compile(
    r"-[DU]\w+(=.*)?|-I.+|-O[0-3sz]|-g(0|line-tables-only)?|-(cl-)?std=[\w+.]+|-cl-[a-z-]+|-nogpu(lib|inc)"
    r"|-f(no-)?(fast-math|unroll-loops|slp-vectorize|vectorize|gpu-flush-denormals-to-zero)|-ffp-contract=[a-z-]+"
    r"|-f(no-)?(offload-lto|lto|gpu-rdc|function-sections|data-sections|strict-aliasing|finite-math-only)"
    r"|-m(no-)?(unsafe-fp-atomics|cumode|wavefrontsize64)|(--offload-arch|-mcpu)=[\w:+-]+"
    r"|--rocm-(device-lib-)?path=.+|--gpu-max-threads-per-block=\d+|-mcode-object-version=\d+"
)


@dataclass(frozen=True, slots=True)
class Folders:
    """Where source lies on this machine. An upload has none."""

    folder: str | None = None  # of the file, for its includes
    directory: str | None = None  # in which the flags were given


@dataclass(frozen=True, slots=True)
class Source:
    name: str
    text: str
    language: Language


def check_clang_flags(flags: Sequence[str]) -> None:
    """For flags that come over HTTP. Others could load a plug-in or write a file."""
    words = iter(flags)
    for flag in words:
        if flag == "-mllvm":
            flag = f"-mllvm={next(words, '')}"
        is_for_llvm = flag.startswith("-mllvm=") and is_harmless_flag(flag.removeprefix("-mllvm="))
        if not (is_for_llvm or _HARMLESS_FLAG.fullmatch(flag)):
            hint = "It takes such as -DN=4, -Ipath, -O2, -std=c++20 and -ffast-math; the command line takes any."
            raise InputError(f"A server does not pass {flag[:60]} to clang. {hint}", "invalid-option")


def processor_in(flags: Sequence[str]) -> str | None:
    named = {found[1] for flag in flags if (found := PROCESSOR_FLAG.fullmatch(flag))}
    if len(named) > 1:
        raise InputError("The flags for clang name several processors. Choose one.", "invalid-option")
    return next(iter(named), None)
