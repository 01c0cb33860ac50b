"""Compile HIP or OpenCL for the device alone."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum

from rematviz.compilers.process import INPUT_FOLDER, FailedProgramError, Tool
from rematviz_engine import InputError, Options
from rematviz_engine.facade.running import CompilerError, parse_features, parse_target

NO_EMBEDDED_SOURCE = "-gno-embed-source"

_LINES_ONLY = "-gline-tables-only"
# What HIP's headers define and the compiler itself understands.
_HIP_KEYWORDS = [f"-D__{word}__=__attribute__(({word}))" for word in ("global", "device", "host", "shared", "constant")]
_HIP_KEYWORDS += [
    "-D__forceinline__=inline __attribute__((always_inline))",
    "-D__launch_bounds__(size,...)="
    "__attribute__((amdgpu_flat_work_group_size(1,size) __VA_OPT__(,amdgpu_waves_per_eu(__VA_ARGS__))))",
]
_NO_LIBRARIES = ["-nogpulib"]
_NO_HEADERS = ["-nogpuinc", *_HIP_KEYWORDS, "-Wno-macro-redefined"]
_DIAGNOSTIC = re.compile(r"^(?P<file>.+?):(?P<line>\d+):(?P<column>\d+): (?:fatal )?error: (?P<what>.*)", re.M)
_NEEDS_HIP_HEADERS = re.compile(
    r"'hip/|'(threadIdx|blockIdx|blockDim|gridDim|warpSize|__syncthreads|__shfl\w*|atomic[A-Z]\w+|dim3|(float|u?int|double)[234]|__half2?)'"
)
_PROCESSOR_FLAG = re.compile(r"(?:--offload-arch|--cuda-gpu-arch|-mcpu)=(.+)")
_HARMLESS_FLAG = re.compile(
    r"-[DU]\w+(=.*)?|-I.+|-O[0-3sz]|-g(0|line-tables-only)?|-(cl-)?std=[\w+.]+|-cl-[a-z-]+|-nogpu(lib|inc)"
    r"|-f(no-)?(fast-math|unroll-loops|slp-vectorize|vectorize|gpu-flush-denormals-to-zero)|-ffp-contract=[a-z-]+"
    r"|-m(no-)?(unsafe-fp-atomics|cumode|wavefrontsize64)|(--offload-arch|-mcpu)=[\w:+-]+"
)


class Language(StrEnum):
    HIP = "hip"
    OPENCL = "opencl"


@dataclass(frozen=True, slots=True)
class SourceOptions:
    language: Language | None = None  # by default what the name or the text shows
    flags: tuple[str, ...] = ()
    folder: str | None = None  # of the file, for its includes
    directory: str | None = None  # in which the flags were given


@dataclass(frozen=True, slots=True)
class Source:
    name: str
    text: str
    language: Language


def check_clang_flags(flags: Sequence[str]) -> None:
    """For flags that come over HTTP. Others could load a plug-in or write a file."""
    for flag in flags:
        if not _HARMLESS_FLAG.fullmatch(flag):
            hint = "It takes such as -DN=4, -Ipath, -O2, -std=c++20 and -ffast-math; the command line takes any."
            raise InputError(f"A server does not pass {flag[:60]} to clang. {hint}", "invalid-option")


def processor_in(flags: Sequence[str]) -> str | None:
    named = {found[1] for flag in flags if (found := _PROCESSOR_FLAG.fullmatch(flag))}
    if len(named) > 1:
        raise InputError("The flags for clang name several processors. Choose one.", "invalid-option")
    return next(iter(named), None)


class Compilation:
    """Runs of one clang on one file, with the same flags."""

    def __init__(self, clang: Tool, source: Source, chosen: SourceOptions, options: Options) -> None:
        self._clang = clang
        self._source = source
        self._chosen = chosen
        self._flags = [*_device_flags(source.language, options), *_debug_flags(chosen)]
        self._without_rocm: list[str] = []

    def assembly(self) -> str:
        return self._run()

    def mir(self) -> str:
        return self._run("-mllvm", "-stop-before=machine-scheduler")

    def ir(self) -> str:
        return self._run("-emit-llvm")

    def preprocessed(self) -> str:
        return self._run("-E", "-P", "-C")

    def _run(self, *action: str) -> str:
        users = [flag for flag in self._chosen.flags if not _PROCESSOR_FLAG.fullmatch(flag)]
        path = f"{INPUT_FOLDER}/{self._source.name}"
        while True:
            arguments = [*self._flags, *self._without_rocm, *users, "-S", *action, "-o", "-", path]
            try:
                return self._clang.run(arguments, self._source.name, self._source.text.encode(), self._chosen.directory)
            except CompilerError as error:
                if not (self._do_without_rocm(error) or self._do_without_debug_values(error)):
                    raise self._refusal(error) from None

    def _do_without_rocm(self, error: CompilerError) -> bool:
        """Whether the failure was for a part of ROCm that the next run will not ask for."""
        said = error.output if isinstance(error, FailedProgramError) else ""
        missing = []
        if "cannot find ROCm device library" in said:
            missing += _NO_LIBRARIES
        if "cannot find HIP runtime" in said:
            missing += _NO_HEADERS
        added = [flag for flag in missing if flag not in self._without_rocm]
        self._without_rocm += added
        return bool(added)

    def _do_without_debug_values(self, error: CompilerError) -> bool:
        """Some passes crash only on those, and it was we who asked for them."""
        is_asked = any(flag.startswith("-g") and flag != NO_EMBEDDED_SOURCE for flag in self._chosen.flags)
        may_help = isinstance(error, FailedProgramError) and error.crashed_in_a_pass and not is_asked
        if not may_help or _LINES_ONLY in self._flags:
            return False
        self._flags.append(_LINES_ONLY)
        return True

    def _refusal(self, error: CompilerError) -> InputError:
        failed = f"{self._clang.version} could not compile this"
        found = _DIAGNOSTIC.search(error.output) if isinstance(error, FailedProgramError) else None
        if not found:
            return InputError(f"{failed}: {error}", "compiler-failed")
        what = found["what"][:300]
        if "-nogpuinc" in self._without_rocm and _NEEDS_HIP_HEADERS.search(what):
            what += ". That needs ROCm's headers, which were not found: install ROCm, or set ROCM_PATH"
        if found["file"] != self._source.name:
            return InputError(f"{failed}: {found['file'][-200:]}:{found['line']}: {what}.", "compiler-failed")
        line = int(found["line"])
        excerpt = next(iter(self._source.text.split("\n")[line - 1 : line]), None)
        return InputError(f"{failed}: {what}.", "compiler-failed", line, int(found["column"]), excerpt)


def _device_flags(language: Language, options: Options) -> list[str]:
    if not options.target:
        raise InputError("Source names no processor. Choose a target, such as gfx90a.", "target-needed")
    processor, modes = parse_target(options.target)
    target = ":".join([processor, *sorted(mode[1:] + mode[0] for mode in modes)])
    if language is Language.HIP:
        flags = ["-x", "hip", f"--offload-arch={target}", "--cuda-device-only", "-fuse-cuid=none"]
    else:
        flags = ["-x", "cl", "--target=amdgcn-amd-amdhsa", f"-mcpu={target}"]
    if options.wave_size:
        flags.append("-mwavefrontsize64" if options.wave_size == 64 else "-mno-wavefrontsize64")
    for feature in parse_features(options.features or ""):
        flags += ["-Xclang", "-target-feature", "-Xclang", feature]
    for flag in options.llc_flags:
        flags += ["-mllvm", flag]
    return [*flags, "-O3", "-fno-color-diagnostics", "-fno-crash-diagnostics"]


def _debug_flags(chosen: SourceOptions) -> list[str]:
    """Files are named as from the source's own folder, and their text is embedded."""
    flags = ["-g", "-gdwarf-5", "-gembed-source", "-fdebug-compilation-dir=.", f"-fdebug-prefix-map={INPUT_FOLDER}/="]
    if chosen.folder:
        flags += ["-iquote", chosen.folder, f"-fdebug-prefix-map={chosen.folder}/="]
    return flags
