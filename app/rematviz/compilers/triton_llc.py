"""The few flags of llc, llvm-mc and ld.lld that rematviz uses, on the LLVM inside Triton.

It runs as a program of its own. It calls Triton's Python functions and LLVM's exported option parser,
and changes no code.
"""

import ctypes
import mmap
import re
import sys
from importlib import import_module
from importlib.machinery import PathFinder
from importlib.util import find_spec, module_from_spec
from pathlib import Path
from typing import Any

NO_FUSION = "-fp-contract=on"  # Triton fuses multiplies and adds unless it is told not to.

# Triton always runs the pipeline from the scheduler on, and this is the first pass that is not the scheduler's.
_JUST_AFTER_SCHEDULER = "-stop-before=amdgpu-pre-ra-optimizations"
_OWN_FLAGS = ("-mtriple", "-mcpu", "-mattr", "-run-pass", "-start-before", "-fp-contract", "-triple")
_TURNS_SCHEDULER_OFF = {"-enable-misched=false", "-enable-misched=0"}


def _set_llvm_options(library: Any, options: list[str]) -> None:
    arguments = (ctypes.c_char_p * (len(options) + 1))(b"llc", *map(str.encode, options))
    ctypes.CDLL(library.__file__).LLVMParseCommandLineOptions(len(arguments), arguments, b"")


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
        translate(path, *target, ["enable-misched", "enable-post-misched"] if is_scheduled else [], False, False)
    )


def _from_ir(library: Any, ir: str, target: tuple[str, str, str], fuses: bool, has_options: bool) -> str:
    backend = import_module("triton.backends.amd.compiler")
    if hasattr(backend, "compile_amdgpu") and not has_options:
        # From 3.9 on, kernels are built by a second and newer LLVM, which takes no options from us.
        rest = {"disable_optimization": False, "canonicalize_gep": False, "dump_ir": False, "enable_timing": False}
        return str(backend.compile_amdgpu(ir, *target, flags=[], enable_fp_fusion=fuses, disabled_passes="", **rest))
    canonicalize_gep = [False] if _release() > (3, 7) else []
    return str(library.llvm.translate_to_asm(ir, *target, [], fuses, False, *canonicalize_gep))


def _assemble(library: Any, path: Path, processor: str, features: str) -> bytes:
    backend = import_module("triton.backends.amd.compiler")
    assemble = getattr(backend, "assemble_amdgcn", None) or library.amd.assemble_amdgcn  # before 3.9
    return bytes(assemble(path.read_text(encoding="utf-8"), processor, features))


def main() -> None:
    *words, path = [word for word in sys.argv[1:] if word not in ("-o", "-")]
    ours = {name: value for name, _, value in (word.partition("=") for word in words) if name in _OWN_FLAGS}
    options = [word for word in words if word.partition("=")[0] not in _OWN_FLAGS]
    library = _library_alone() if path.endswith(".mir") else import_module("triton._C.libtriton")
    if not hasattr(library.llvm, "translate_mir_to_asm"):
        sys.exit("error: this Triton cannot read MIR")
    if path == "--version":
        print(f"LLVM version {_llvm_version(library)} (Triton {import_module('triton').__version__})\n  amdgcn")
        return
    if path.endswith(".bc"):
        sys.exit("error: Triton's LLVM takes no bitcode")
    library.llvm.init_targets()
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
        _set_llvm_options(library, [*options, _JUST_AFTER_SCHEDULER] if "-run-pass" in ours else options)
        sys.stdout.write(_from_mir(library, path, target, is_scheduled))
        return
    _set_llvm_options(library, options)
    ir = Path(path).read_text(encoding="utf-8")
    fuses = "@global_smem = " in ir and NO_FUSION not in words
    sys.stdout.write(_from_ir(library, ir, target, fuses, has_options=bool(options)))


if __name__ == "__main__":
    main()
