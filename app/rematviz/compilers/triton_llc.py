"""The few llc flags that rematviz uses, on the LLVM inside Triton. It runs as a program of its own.

It calls Triton's Python functions and LLVM's exported option parser, and changes no code.
"""

import argparse
import ctypes
import mmap
import re
import sys
from importlib import import_module
from pathlib import Path
from typing import Any

# Triton always runs the pipeline from the scheduler on, and this is the first pass that is not the scheduler's.
_JUST_AFTER_SCHEDULER = "-stop-before=amdgpu-pre-ra-optimizations"


def _set_llvm_option(library: Any, option: str) -> None:
    arguments = (ctypes.c_char_p * 2)(b"llc", option.encode())
    ctypes.CDLL(library.__file__).LLVMParseCommandLineOptions(len(arguments), arguments, b"")


def _llvm_version(library: Any) -> str:
    with (
        open(library.__file__, "rb") as binary,
        mmap.mmap(binary.fileno(), 0, access=mmap.ACCESS_READ) as image,
    ):
        found = re.compile(rb"LLVM version (\d+\.\d+\.\w+)").search(image)
        return found[1].decode() if found else "0.0"


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--version", action="store_true")
    for flag in ("-mtriple", "-mcpu", "-mattr", "-run-pass", "-stop-before", "-o"):
        parser.add_argument(flag, default="")
    parser.add_argument("file", nargs="?")
    flags = parser.parse_args()
    library = import_module("triton._C.libtriton")
    if not hasattr(library.llvm, "translate_mir_to_asm"):
        sys.exit("error: this Triton cannot read MIR")
    if flags.version:
        print(f"LLVM version {_llvm_version(library)} (Triton {import_module('triton').__version__})\n  amdgcn")
        return
    library.llvm.init_targets()
    target = (flags.mtriple, flags.mcpu, flags.mattr)
    if flags.run_pass:
        _set_llvm_option(library, _JUST_AFTER_SCHEDULER)
        sys.stdout.write(library.llvm.translate_mir_to_asm(flags.file, *target, [], False, False, True))
    else:
        _set_llvm_option(library, f"-stop-before={flags.stop_before}")
        ir = Path(flags.file).read_text(encoding="utf-8")
        sys.stdout.write(library.llvm.translate_to_asm(ir, *target, [], False, False, False))


if __name__ == "__main__":
    main()
