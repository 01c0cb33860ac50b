"""The user's build of HIP or OpenCL, for the device alone, and the second compiles that may explain it."""

import os
import re
import shlex
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise

from msgspec import Struct

from rematviz.compilers import rocm
from rematviz.compilers.process import (
    INPUT_FOLDER,
    OUTPUT_FOLDER,
    SHOW_JOBS,
    FailedProgramError,
    Tool,
)
from rematviz_engine import InputError, Options
from rematviz_engine.errors import invalid_option
from rematviz_engine.llvm.compiler import Build, CompilerError, CompileTarget
from rematviz_engine.llvm.users_build import UsersBuild, with_chosen_attributes
from rematviz_engine.mir.ir import IrModule
from rematviz_engine.options.options import (
    Language,
    flag_name,
    is_harmless_flag,
    parse_features,
    parse_target,
)

# HIP or OpenCL source, and the flags that come with it.

PROCESSOR_FLAG = re.compile(r"(?:--offload-arch|--cuda-gpu-arch|-mcpu)=(.+)")

_HARMLESS_FLAG = re.compile(
    r"-[DU]\w+(=.*)?|-I.+|-O[0-3sz]|-g(0|line-tables-only)?|-(cl-)?std=[\w+.]+|-cl-[a-z-]+|-nogpu(lib|inc)"
    r"|-f(no-)?(fast-math|unroll-loops|slp-vectorize|vectorize|gpu-flush-denormals-to-zero)|-ffp-contract=[a-z-]+"
    r"|-f(no-)?(offload-lto|lto|gpu-rdc|function-sections|data-sections|strict-aliasing|finite-math-only)"
    r"|-m(no-)?(unsafe-fp-atomics|cumode|wavefrontsize64)|(--offload-arch|-mcpu)=[\w:+-]+"
    r"|--rocm-(device-lib-)?path=.+|--gpu-max-threads-per-block=\d+|-mcode-object-version=\d+"
)


class Folders(Struct, frozen=True):
    """Where source lies on this machine. An upload has none."""

    folder: str | None = None  # of the file, for its includes
    directory: str | None = None  # in which the flags were given


class Source(Struct, frozen=True):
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
            raise invalid_option(f"A server does not pass {flag[:60]} to clang. {hint}")


def processor_in(flags: Sequence[str]) -> str | None:
    named = {found[1] for flag in flags if (found := PROCESSOR_FLAG.fullmatch(flag))}
    if len(named) > 1:
        raise invalid_option("The flags for clang name several processors. Choose one.")
    return next(iter(named), None)


# What HIP's headers define and the compiler itself understands.
_HIP_KEYWORDS = [
    f"-D__{word}__=__attribute__(({word}))"
    for word in ("global", "device", "host", "shared", "constant")
]
_HIP_MACROS = [
    "-D__forceinline__=inline __attribute__((always_inline))",
    "-D__launch_bounds__(size,...)="
    "__attribute__((amdgpu_flat_work_group_size(1,size) __VA_OPT__(,amdgpu_waves_per_eu(__VA_ARGS__))))",
    "-Wno-macro-redefined",
]
_NO_LIBRARIES = ["-nogpulib"]
_NO_HEADERS = ["-nogpuinc", *_HIP_KEYWORDS, *_HIP_MACROS]
_DIAGNOSTIC = re.compile(
    r"^(?P<file>.+?):(?P<line>\d+):(?P<column>\d+): (?:fatal )?error: (?P<what>.*)", re.M
)
_NEEDS_HIP_HEADERS = re.compile(
    r"'hip/|'(threadIdx|blockIdx|blockDim|gridDim|warpSize|__syncthreads|__shfl\w*|atomic[A-Z]\w+|dim3|(float|u?int|double)[234]|__half2?)'"
)
_PLAIN_MESSAGES = ("-fno-color-diagnostics", "-fno-crash-diagnostics")
_FRONT_END_ALONE = ("-emit-llvm", "-Xclang", "-disable-llvm-passes")
_INTERNALIZE = "-amdgpu-internalize-symbols"  # Clang adds it for HIP, and it is for the optimizer.
_LLC_LEVELS = {"-O": "-O1", "-Og": "-O1", "-Os": "-O2", "-Oz": "-O2", "-Ofast": "-O3", "-O4": "-O3"}
_SECTION_FLAGS = {"-ffunction-sections": "-function-sections", "-fdata-sections": "-data-sections"}
_INCLUDED = "rematviz-included"
_DEFAULT_BOUND = 1024  # on the work-group size of a HIP kernel
# DWARF 5 has each file's checksum, by which its text is then found.
_WITH_VARIABLES = ("-gdwarf-5", "-g")
_WITH_LINES = ("-gdwarf-5", "-gline-tables-only")


class _Job(Struct, frozen=True):
    """The command that clang's driver makes of all the flags, however they were spelled."""

    words: Sequence[str]

    @property
    def links(self) -> bool:
        """With LTO, the linker generates the code."""
        return "-emit-llvm" in self.words

    @property
    def has_debug_information(self) -> bool:
        return any(word.startswith("-debug-info-kind=") for word in self.words)

    @property
    def llvm_flags(self) -> list[str]:
        joined = (word.removeprefix("-mllvm=") for word in self.words if word.startswith("-mllvm="))
        return [*(value for flag, value in pairwise(self.words) if flag == "-mllvm"), *joined]

    @property
    def llc_flags(self) -> tuple[str, ...]:
        level = next(
            (word for word in reversed(self.words) if re.fullmatch(r"-O(\d|[gsz]|fast)?", word)),
            "-O0",
        )
        sections = (_SECTION_FLAGS[word] for word in self.words if word in _SECTION_FLAGS)
        return (
            _LLC_LEVELS.get(level, level),
            *sections,
            *(flag for flag in self.llvm_flags if flag != _INTERNALIZE),
        )


class Compilation:
    """Runs of one clang on one file, with the user's flags."""

    def __init__(self, clang: Tool, source: Source, folders: Folders, options: Options) -> None:
        self._clang = clang
        self._source = source
        self._folders = folders
        self.options = options
        self._users_flags = [
            flag for flag in options.clang_flags if not PROCESSOR_FLAG.fullmatch(flag)
        ]
        self._without_rocm: list[str] = []
        self._job = self._settle_flags()
        if self._needs_none_of_our_headers():
            self._without_rocm += _NO_HEADERS

    def preprocessed(self) -> str:
        return self._run(self._build().with_flags("-E", "-P", "-C"))

    def assembly(self) -> tuple[str, list[str] | None]:
        """Of the user's own build, with the other files that it read, if clang has named them."""
        # The driver passes -MD on to the host's compile alone.
        listing = ("-dependency-file", f"{OUTPUT_FOLDER}/~included", "-MT", _INCLUDED)
        flags = (word for flag in (*listing, "-sys-header-deps") for word in ("-Xclang", flag))
        assembly, _, rule = self._run(self._whole(()).with_flags(*flags)).partition(f"{_INCLUDED}:")
        words = re.findall(r"(?:\\[ #]|\S)+", rule.replace("\\\n", " "))
        names = [re.sub(r"\\([ #])|\$(\$)", r"\1\2", word) for word in words]
        others = [name for name in names if not name.endswith(f"/{self._source.name}")]
        return assembly, others if len(names) - len(others) == 1 else None

    def optimized_ir(self) -> str:
        return self._run(self._build().with_flags("-emit-llvm"))

    def users_build(self, *, with_variables: bool) -> UsersBuild:
        is_bare = not self._job.has_debug_information
        debug_flags: list[tuple[str, ...]] = [_WITH_LINES] if is_bare else []
        if "-gembed-source" in self._job.words:  # That can make a line too long to read.
            debug_flags = [("-gno-embed-source",)]
        return UsersBuild(
            own=self._whole(()),
            second_compiles=map(self._whole, debug_flags),
            with_variables=partial(self._whole, _WITH_VARIABLES)
            if is_bare and with_variables
            else None,
            read_ir=self._build().with_flags("-emit-llvm").run,
            llc_flags=self._job.llc_flags,
            find_sized_kernels=self.find_sized_kernels,
            refusal=self._refusal,
        )

    def _build(self) -> Build:
        """Files are named as from the source's own folder, and never by the temporary one."""
        chosen = self._folders
        name = self._source.name
        files = ["-fdebug-compilation-dir=.", f"-ffile-prefix-map={INPUT_FOLDER}/="]
        if chosen.folder:
            files += ["-iquote", chosen.folder, f"-fdebug-prefix-map={chosen.folder}/="]
        if chosen.folder and chosen.directory:
            as_typed = os.path.join(
                os.path.relpath(chosen.folder, chosen.directory), ""
            ).removeprefix("./")
            files.append(f"-fmacro-prefix-map={INPUT_FOLDER}/={as_typed}")
        return Build(
            compiler=self._clang,
            flags=(
                *_device_flags(self._source.language, self.options),
                *self._without_rocm,
                *self._users_flags,
                "-S",
            ),
            files=(*_PLAIN_MESSAGES, *files, "-o", "-", f"{INPUT_FOLDER}/{name}"),
            name=name,
            content=self._source.text.encode(),
            directory=chosen.directory,
            to_back_end=("-mllvm",),
        )

    def _whole(self, debug_flags: Sequence[str]) -> Build:
        """From the source to assembly."""
        build = self._build().with_flags(*debug_flags)
        options = self.options
        if (
            options.work_group_size or options.waves_per_eu or options.triple
        ):  # Clang has no flags for these.
            ir = self._run(build.with_flags(*_FRONT_END_ALONE))
            if (variant := with_chosen_attributes(ir, options)) != ir or options.triple:
                return self._from_ir(variant)
        return self._through_linker(build) if self._job.links else build

    def _from_ir(self, ir: str) -> Build:
        if self._job.links:
            message = (
                "With LTO, the work-group size and the waves per EU must be set in the source."
            )
            raise invalid_option(message)
        assert self.options.target
        triple = self.options.triple or "amdgcn-amd-amdhsa"
        users = [
            flag
            for flag in self._users_flags
            if flag.startswith(("-f", "-m", "-O")) and "mllvm" not in flag
        ]
        for_llvm = (word for flag in self._job.llvm_flags for word in ("-mllvm", flag))
        return _of_ir(
            self._clang, ir, triple, _target_id(self.options.target), ("-O3", *users, *for_llvm)
        )

    def _through_linker(self, build: Build) -> Build:
        """In one partition, or it would write several files."""
        is_hip = self._source.language == "hip"
        to_linker = "-Xoffload-linker" if is_hip else "-Xlinker"
        flags = [flag for flag in build.flags if flag not in ("-S", "-c")]
        flags += [to_linker, "--lto-emit-asm", to_linker, "--lto-partitions=1"]
        flags += ["--no-gpu-bundle-output"] if is_hip else []
        files = tuple(f"{OUTPUT_FOLDER}/linked" if word == "-" else word for word in build.files)
        return replace(
            build, flags=tuple(flags), files=files, to_back_end=(to_linker, "-mllvm", to_linker)
        )

    def find_sized_kernels(self, assembly: str) -> list[str]:
        """`__launch_bounds__(1024)` leaves the same IR as no bound. Under another default they differ."""
        may_declare_it = re.search(rf"\.max_flat_workgroup_size: {_DEFAULT_BOUND}\n", assembly)
        if self._source.language != "hip" or not may_declare_it:
            return []
        probe = self._build().with_flags(
            *_FRONT_END_ALONE, f"--gpu-max-threads-per-block={_DEFAULT_BOUND - 1}"
        )
        functions = IrModule(probe.run()).functions
        sizes = {
            name: each.attributes.get("amdgpu-flat-work-group-size", "")
            for name, each in functions.items()
        }
        return [name for name, size in sizes.items() if size.endswith(f",{_DEFAULT_BOUND}")]

    def _settle_flags(self) -> _Job:
        """The driver says at once if a part of ROCm is missing, and then we do without."""
        while True:
            try:
                shown = self._build().with_flags(SHOW_JOBS).run()
            except CompilerError as error:
                if not self._do_without_rocm(
                    error.output if isinstance(error, FailedProgramError) else ""
                ):
                    raise self._refusal(error) from None
                continue
            if not self._do_without_rocm(shown):  # An older clang exits with 0 all the same.
                return _Job(
                    shlex.split(next((line for line in shown.splitlines() if '"-cc1"' in line), ""))
                )

    def _needs_none_of_our_headers(self) -> bool:
        """Such a file may define what they define, and builds as it did before they were set up."""
        has_ours = f"--rocm-path={rocm.folder()}" in self._without_rocm
        if not has_ours or self._source.language != "hip" or "<hip/" in self._source.text:
            return False
        probe = self._build()
        flags = (*_NO_HEADERS, *probe.flags, "-fsyntax-only")
        try:
            replace(probe, flags=flags).run()
        except CompilerError:
            return False
        return True

    def _do_without_rocm(self, said: str) -> bool:
        """Whether clang missed a part of ROCm that the next run will not ask for."""
        if "cannot find ROCm" in said or "cannot find HIP" in said:
            is_named = any(flag.startswith("--rocm-") for flag in self._users_flags)
            if not self._without_rocm and not is_named and rocm.is_installed():
                is_hip = (
                    self._source.language == "hip"
                )  # A file that includes nothing needs the macros.
                self._without_rocm += [
                    f"--rocm-path={rocm.folder()}",
                    *(_HIP_MACROS if is_hip else ()),
                ]
                return True
        missing = []
        if "cannot find ROCm device library" in said:
            missing += _NO_LIBRARIES
        if "cannot find HIP runtime" in said:
            missing += _NO_HEADERS
        added = [flag for flag in missing if flag not in self._without_rocm]
        self._without_rocm += added
        return bool(added)

    def _run(self, build: Build) -> str:
        try:
            return build.run()
        except CompilerError as error:
            raise self._refusal(error) from None

    def _refusal(self, error: CompilerError) -> InputError:
        failed = f"{self._clang.version} could not compile this"
        found = _DIAGNOSTIC.search(error.output) if isinstance(error, FailedProgramError) else None
        if not found:
            return InputError(f"{failed}: {error}", "compiler-failed")
        what = found["what"][:300]
        if "-nogpuinc" in self._without_rocm and _NEEDS_HIP_HEADERS.search(what):
            what += (
                ". That needs ROCm's headers, which were not found: "
                "install ROCm, set ROCM_PATH, or run rematviz setup"
            )
        if found["file"] != self._source.name:
            return InputError(
                f"{failed}: {found['file'][-200:]}:{found['line']}: {what}.", "compiler-failed"
            )
        line = int(found["line"])
        excerpt = next(iter(self._source.text.split("\n")[line - 1 : line]), None)
        return InputError(
            f"{failed}: {what}.", "compiler-failed", line, int(found["column"]), excerpt
        )


def optimizing_build(clang: Tool, ir: str | bytes, target: CompileTarget) -> UsersBuild:
    """Of IR as the front end left it, which is what -save-temps keeps."""
    levels = [flag for flag in target.flags if flag_name(flag) == "O"]
    others = [flag for flag in target.flags if flag not in levels]
    is_hip = b"__hip_cuid_" in (ir if isinstance(ir, bytes) else ir.encode(errors="replace"))
    flags = [
        word for flag in [*others, *([_INTERNALIZE] if is_hip else [])] for word in ("-mllvm", flag)
    ]
    flags += _feature_flags(target.features)
    return UsersBuild(
        own=_of_ir(clang, ir, target.triple, target.processor, (*levels, *flags)),
        llc_flags=target.flags,
    )


def _of_ir(
    clang: Tool, ir: str | bytes, triple: str, processor: str, flags: Sequence[str]
) -> Build:
    """The front end has linked the device libraries in."""
    name = "input.bc" if isinstance(ir, bytes) else "input.ll"
    return Build(
        compiler=clang,
        flags=(
            "-x",
            "ir",
            f"--target={triple}",
            f"-mcpu={processor}",
            *_NO_LIBRARIES,
            *flags,
            "-S",
        ),
        files=(*_PLAIN_MESSAGES, "-Qunused-arguments", "-o", "-", name),
        name=name,
        content=ir if isinstance(ir, bytes) else ir.encode(errors="replace"),
        to_back_end=("-mllvm",),
    )


def _target_id(target: str) -> str:
    processor, modes = parse_target(target)
    return ":".join([processor, *sorted(mode[1:] + mode[0] for mode in modes)])


def _feature_flags(features: str) -> list[str]:
    return [
        word
        for each in parse_features(features)
        for word in ("-Xclang", "-target-feature", "-Xclang", each)
    ]


def _device_flags(language: Language, options: Options) -> list[str]:
    if not options.target:
        raise InputError(
            "Source names no processor. Choose a target, such as gfx90a.", "target-needed"
        )
    target = _target_id(options.target)
    if language == "hip":
        flags = ["-x", "hip", f"--offload-arch={target}", "--cuda-device-only", "-fuse-cuid=none"]
    else:
        flags = ["-x", "cl", "--target=amdgcn-amd-amdhsa", f"-mcpu={target}"]
    if options.wave_size:
        flags.append("-mwavefrontsize64" if options.wave_size == 64 else "-mno-wavefrontsize64")
    flags += _feature_flags(options.features or "")
    levels = [flag for flag in options.llc_flags if flag_name(flag) == "O"]
    for flag in options.llc_flags:
        flags += [] if flag in levels else ["-mllvm", flag]
    return [*flags, *(levels or ["-O3"])]
