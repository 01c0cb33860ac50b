"""The few flags of llc, llvm-mc and ld.lld that rematviz uses, on the LLVM inside Triton.

It runs as a program of its own. It calls Triton's Python functions and LLVM's option parser, and
changes no code. From 3.9 on, Triton has two LLVMs. IR goes to the code generator that builds its
kernels. That one reads no MIR, so MIR goes to the core LLVM, which is a little older.
"""

import ctypes
import json
import mmap
import re
import struct
import sys
from importlib import import_module
from importlib.machinery import PathFinder
from importlib.util import find_spec, module_from_spec
from pathlib import Path
from typing import Any

# Triton always runs the pipeline from the scheduler on, and this is the first pass that is not the
# scheduler's.
_JUST_AFTER_SCHEDULER = "-stop-before=amdgpu-pre-ra-optimizations"
_OWN_FLAGS = (
    "-mtriple",
    "-mcpu",
    "-mattr",
    "-run-pass",
    "-start-before",
    "-fp-contract",
    "-triple",
    "-launch",
)
# Those that steer the code. Others name files or plug-ins, and a stranger may have written them.
_LAUNCH_OPTIONS = (
    "allow_flush_denorm",
    "enable_fp_fusion",
    "kpack",
    "llvm_fn_attrs",
    "matrix_instr_nonkdim",
    "num_ctas",
    "num_stages",
    "num_warps",
    "schedule_hint",
    "waves_per_eu",
    "wgp_cu_mode",
)
_TURNS_SCHEDULER_OFF = {"-enable-misched=false", "-enable-misched=0"}
_ITS_ONLY_LEVEL = "-O3"
_PARSE_OPTIONS = "LLVMParseCommandLineOptions"  # It passes over a flag that it does not know.
_PARSE_STRICTLY = "_ZN4llvm2cl23ParseCommandLineOptionsEiPKPKcNS_9StringRefEPNS_11raw_ostreamEPNS_3vfs10FileSystemES2_b"
_COMPILE = "triton_amdgpu_compile"
_UNUSED_ARGUMENTS = 6  # of the strict parser: an empty overview, and null for the rest
_OptionParser = ctypes.CFUNCTYPE(None, ctypes.c_int, *[ctypes.c_void_p] * (1 + _UNUSED_ARGUMENTS))

# Of a 64-bit ELF file: its list of sections; a section's type, place, size and link; a symbol's
# name and value.
_ELF_HEADER = struct.Struct("<40xQ12xH")
_SECTION = struct.Struct("<4xI16xQQI20x")
_SYMBOL = struct.Struct("<I4xQ8x")
_SYMBOL_TABLE = 2


def _set_llvm_options(parse: int, options: list[str]) -> None:
    arguments = (ctypes.c_char_p * (len(options) + 1))(b"llc", *map(str.encode, options))
    _OptionParser(parse)(len(arguments), arguments, b"", *[None] * (_UNUSED_ARGUMENTS - 1))


def _address(function: Any) -> int:
    return ctypes.cast(function, ctypes.c_void_p).value or 0


def _cores_parser(library: Any) -> int:
    core = ctypes.CDLL(library.__file__)
    return _address(getattr(core, _PARSE_STRICTLY, None) or core[_PARSE_OPTIONS])


def _code_generators_parser(path: str) -> int:
    """That library does not export it, so it is found by its distance from a function that is exported."""
    values = _symbol_values(path, (_PARSE_STRICTLY, _COMPILE))
    if _PARSE_STRICTLY not in values:
        sys.exit("error: this Triton's code generator takes no options")
    return _address(ctypes.CDLL(path)[_COMPILE]) - values[_COMPILE] + values[_PARSE_STRICTLY]


def _symbol_values(path: str, names: tuple[str, ...]) -> dict[str, int]:
    with (
        open(path, "rb") as binary,
        mmap.mmap(binary.fileno(), 0, access=mmap.ACCESS_READ) as image,
    ):
        first, count = _ELF_HEADER.unpack_from(image)
        sections = list(_SECTION.iter_unpack(image[first : first + count * _SECTION.size]))
        for kind, start, size, link in sections:
            if kind == _SYMBOL_TABLE:
                _, strings_start, strings_size, _ = sections[link]
                strings = image[strings_start : strings_start + strings_size]
                wanted = {strings.find(f"\0{name}\0".encode()) + 1: name for name in names}
                symbols = _SYMBOL.iter_unpack(image[start : start + size])
                return {wanted[at]: value for at, value in symbols if at and at in wanted}
    return {}


def _llvm_version(library: Any) -> str:
    with (
        open(library.__file__, "rb") as binary,
        mmap.mmap(binary.fileno(), 0, access=mmap.ACCESS_READ) as image,
    ):
        found = re.compile(rb"LLVM version (\d+\.\d+\.\w+)").search(image)
        return found[1].decode() if found else "0.0"


def _release() -> tuple[int, ...]:
    opening = (_package() / "__init__.py").read_text(encoding="utf-8")
    return tuple(map(int, re.findall(r"__version__ = .(\d+)\.(\d+)", opening)[0]))


def _package() -> Path:
    spec = find_spec("triton")
    assert spec and spec.origin
    return Path(spec.origin).parent


def _library_alone() -> Any:
    """MIR needs none of Triton's Python, which takes longer to import than a test to schedule."""
    spec = PathFinder.find_spec("libtriton", [str(_package() / "_C")])
    assert spec and spec.loader
    library = module_from_spec(spec)
    spec.loader.exec_module(library)
    return library


def _from_mir(library: Any, path: str, target: tuple[str, str, str], is_scheduled: bool) -> str:
    """Triton turns the schedulers off for MIR. 3.7 has no argument for that, but sets the flags that it is given."""
    translate = library.llvm.translate_mir_to_asm
    if _release() > (3, 7):
        return str(translate(path, *target, [], False, False, is_scheduled))
    return str(
        translate(
            path,
            *target,
            ["enable-misched", "enable-post-misched"] if is_scheduled else [],
            False,
            False,
        )
    )


def _from_ir(
    library: Any, ir: str, target: tuple[str, str, str], fuses: bool, options: list[str]
) -> str:
    """As Triton's own `make_amdgcn` does."""
    backend = import_module("triton.backends.amd.compiler")
    if not hasattr(backend, "compile_amdgpu"):
        _set_llvm_options(_cores_parser(library), options)
        canonicalize_gep = [False] if _release() > (3, 7) else []
        return str(library.llvm.translate_to_asm(ir, *target, [], fuses, False, *canonicalize_gep))
    if options:
        _set_llvm_options(_code_generators_parser(backend.get_amd_codegen_path()), options)
    flags = backend.get_llvm_flags(target[1])
    rest = {
        "disable_optimization": False,
        "canonicalize_gep": False,
        "dump_ir": False,
        "enable_timing": False,
    }
    return str(
        backend.compile_amdgpu(
            ir, *target, flags=flags, enable_fp_fusion=fuses, disabled_passes="", **rest
        )
    )


def _from_ttir(library: Any, path: str, launch: dict[str, Any]) -> str:
    """Triton's own stages, up to assembly. Its cache is neither read nor written."""
    compiler = import_module("triton.compiler.compiler")
    architecture = launch.get("arch") or launch["target"]["arch"]
    target = compiler.GPUTarget("hip", architecture, launch["target"]["warp_size"])
    backend = compiler.make_backend(target)
    options = backend.parse_options(
        {name: launch[name] for name in _LAUNCH_OPTIONS if name in launch}
    )
    context = library.ir.context()
    source = compiler.IRSource(path, context, backend)
    stages: dict[str, Any] = {}
    backend.add_stages(stages, options, source.language)
    metadata = {"target": target, **vars(options)}
    source.module.context = context
    llir = stages["llir"](stages["ttgir"](source.module, metadata), metadata)
    amdgcn = stages["amdgcn"](llir, metadata)
    return json.dumps({"amdgcn": amdgcn, "llir": llir, "shared": metadata["shared"]})


def _assemble(library: Any, path: Path, processor: str, features: str) -> bytes:
    backend = import_module("triton.backends.amd.compiler")
    assemble = (
        getattr(backend, "assemble_amdgcn", None) or library.amd.assemble_amdgcn
    )  # before 3.9
    return bytes(assemble(path.read_text(encoding="utf-8"), processor, features))


def main() -> None:
    *words, path = [word for word in sys.argv[1:] if word not in ("-o", "-", _ITS_ONLY_LEVEL)]
    ours = {
        name: value
        for name, _, value in (word.partition("=") for word in words)
        if name in _OWN_FLAGS
    }
    options = [word for word in words if word.partition("=")[0] not in _OWN_FLAGS]
    library = _library_alone() if path.endswith(".mir") else import_module("triton._C.libtriton")
    if not hasattr(library.llvm, "translate_mir_to_asm"):
        sys.exit("error: this Triton cannot read MIR")
    if path == "--version":
        print(
            f"LLVM version {_llvm_version(library)} (Triton {import_module('triton').__version__})\n  amdgcn"
        )
        return
    if path.endswith(".bc"):
        sys.exit("error: Triton's LLVM takes no bitcode")
    library.llvm.init_targets()
    if path.endswith(".ttir"):
        sys.stdout.write(_from_ttir(library, path, json.loads(ours["-launch"])))
        return
    if path.endswith(".s"):
        sys.stdout.buffer.write(_assemble(library, Path(path), ours["-mcpu"], ours["-mattr"]))
        return
    if path.endswith(".o"):
        library.amd.link_hsaco(path, "linked.hsaco")
        sys.stdout.buffer.write(Path("linked.hsaco").read_bytes())
        return
    target = (ours["-mtriple"], ours["-mcpu"], ours.get("-mattr", ""))
    if path.endswith(".mir"):
        is_scheduled = not _TURNS_SCHEDULER_OFF.intersection(options)
        options = [option for option in options if not option.startswith("-enable-misched")]
        _set_llvm_options(
            _cores_parser(library),
            [*options, _JUST_AFTER_SCHEDULER] if "-run-pass" in ours else options,
        )
        sys.stdout.write(_from_mir(library, path, target, is_scheduled))
        return
    ir = Path(path).read_text(encoding="utf-8")
    sys.stdout.write(_from_ir(library, ir, target, ours.get("-fp-contract") == "fast", options))


if __name__ == "__main__":
    main()
