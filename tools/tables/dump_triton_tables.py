"""Print the register classes of the LLVM 24 in Triton 3.9.0, as dump_tables.cpp does.

The wheel has no headers and keeps its AMDGPU symbols local, so they are found with `nm` and read
with `ctypes`. The offsets below belong to this one build.
"""

import ctypes
import struct
import subprocess
import sys
from importlib import import_module

TRITON_VERSION = "3.9.0"
EXPORTED_SYMBOL = "LLVMParseCommandLineOptions"
CLASS = struct.Struct("<8xII24xQ2xB13x")  # name offset, bits, lane mask, bank
CLASS_COUNT = 889


def locate_symbols(library: str) -> dict[str, int]:
    rows = subprocess.run(["nm", "-C", library], capture_output=True, text=True, check=True).stdout
    offsets = {
        row[19:].removeprefix("llvm::"): int(row[:16], 16)
        for row in rows.splitlines()
        if row[0] != " " and ("AMDGPU" in row or EXPORTED_SYMBOL in row)
    }
    loaded = ctypes.cast(ctypes.CDLL(library)[EXPORTED_SYMBOL], ctypes.c_void_p).value or 0
    return {name: loaded - offsets[EXPORTED_SYMBOL] + offset for name, offset in offsets.items()}


def print_classes(symbols: dict[str, int]) -> None:
    storage = ctypes.string_at(symbols["AMDGPUMCRegisterClassStorage"], CLASS.size * CLASS_COUNT)
    for name_offset, bits, lanes, bank in CLASS.iter_unpack(storage):
        name = ctypes.string_at(symbols["AMDGPURegClassStrings"] + name_offset)
        print("class", name.decode(), bits, bank, lanes, "-")


if __name__ == "__main__":
    if import_module("triton").__version__ != TRITON_VERSION:
        sys.exit(f"The offsets in this program hold for triton=={TRITON_VERSION} only.")
    found = locate_symbols(str(import_module("triton._C.libtriton").__file__))
    print_classes(found)
