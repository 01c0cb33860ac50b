"""Regenerate the engine's register class and physical register tables from LLVM.

    python -m tools.tables.generate --triton-python PYTHON

Needs g++, Debian's llvm-22-dev, and a PYTHON that has triton==3.9.0 (LLVM 24).
"""

import argparse
import gzip
import json
import subprocess
import tempfile
from collections import defaultdict
from pathlib import Path

from rematviz_engine.compression import zstd

HERE = Path(__file__).resolve().parent
DATA = HERE.parents[1] / "engine" / "rematviz_engine" / "target" / "data"

BANK_BITS = 0x1C
BANKS = {0x10: "sgpr", 0x8: "agpr", 0xC: "av"}

Dump = dict[str, list[list[str]]]


def output_of(*command: str) -> str:
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout


def records(text: str) -> Dump:
    dump: Dump = defaultdict(list)
    for kind, *fields in map(str.split, text.splitlines()):
        dump[kind].append(fields)
    return dump


def dump_llvm_22() -> Dump:
    flags = output_of("llvm-config-22", "--cxxflags", "--ldflags").split()
    with tempfile.TemporaryDirectory() as scratch:
        program = f"{scratch}/dump_tables"
        output_of("g++", str(HERE / "dump_tables.cpp"), *flags, "-lLLVM-22", "-o", program)
        return records(output_of(program))


def class_table(llvm_22: Dump, llvm_24: Dump) -> dict[str, object]:
    def describe(bits: str, flags: str, lanes: str, indices: str) -> list[object]:
        # The dump of 24 has no index sets; -1 stands for "any index that fits".
        supported = -1 if indices == "-" else int(indices[::-1], 2)
        return [int(bits), BANKS.get(int(flags) & BANK_BITS, "vgpr"), int(lanes), f"{supported:x}"]

    return {
        "indices": {name: [int(number) for number in fields] for name, *fields in llvm_22["index"]},
        "classes": {
            name.lower(): describe(*fields) for name, *fields in llvm_24["class"] + llvm_22["class"]
        },
    }


def physical_register_table(dump: Dump) -> dict[str, str]:
    return {name.lower(): " ".join(fields) for name, *fields in dump["register"]}


def write(name: str, table: object) -> None:
    (DATA / f"{name}.json.gz").write_bytes(gzip.compress(json.dumps(table).encode(), mtime=0))


def write_by_name(name: str, table: dict[str, str]) -> None:
    """For a `NameTable`."""
    lines = sorted(f"{key} {fields}\n" for key, fields in table.items())
    (DATA / f"{name}.txt.zst").write_bytes(zstd.compress("".join(lines).encode(), 19))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--triton-python", required=True)
    llvm_24 = records(
        output_of(parser.parse_args().triton_python, str(HERE / "dump_triton_tables.py"))
    )
    llvm_22 = dump_llvm_22()
    write("classes", class_table(llvm_22, llvm_24))
    write_by_name("physical-registers", physical_register_table(llvm_22))


if __name__ == "__main__":
    main()
