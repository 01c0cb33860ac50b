"""Finding a compiler, and running it as a process within its caps."""

import sys
from importlib.util import find_spec

import pytest

from rematviz.compilers import discovery
from rematviz.compilers.discovery import find_compiler
from rematviz.compilers.process import Llc
from tests.support import LLVM_24A, case, codes, form, message_of, scheduled


def stand_in(program, **caps):
    return Llc((sys.executable, "-c", program), "LLVM 99.0", **caps)


NEEDS_2_GIB = """
import mmap, sys
try:
    mmap.mmap(-1, 2**31)
except OSError:
    sys.exit("LLVM ERROR: out of memory")
print(open(sys.argv[-1]).read())
"""


@pytest.mark.parametrize(
    ("compiler", "words"),
    [
        (stand_in("import time; time.sleep(60)", seconds=0.3), "stopped after 0.3 seconds"),
        (stand_in(NEEDS_2_GIB, memory_mib=1024), "it needed more than 1,024 MiB"),
        (stand_in("import os; os.abort()"), "status -6"),
    ],
    ids=["time", "memory", "crash"],
)
def test_a_failing_compiler_leaves_the_uploaded_order(compiler, words):
    function = scheduled(case("occupancy-gain"), compiler)[0]
    assert function["order"] == "as-is"
    assert function["moved"] == ["%2", "%3"]
    assert codes(function) == ["compiler-failed"]
    assert words in message_of(function, "compiler-failed")


def test_the_same_compiler_succeeds_under_a_higher_memory_cap():
    function = scheduled(case("occupancy-gain"), stand_in(NEEDS_2_GIB, memory_mib=4096))[0]
    assert function["order"] == "llc"


def test_the_newest_llc_with_an_amdgpu_target_is_chosen(tmp_path, monkeypatch):
    versions = {"llc": "19.1.0 amdgcn", "llc-21": "21.1.0 amdgcn", "llc-23": "23.0.0 x86-64"}
    for name, version in versions.items():
        program = tmp_path / name
        program.write_text(f"#!/bin/sh\necho LLVM version {version}\n")
        program.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert find_compiler(None).version == "LLVM 21.1.0"


@pytest.mark.skipif(not find_spec("triton"), reason="needs the extra `triton`")
def test_with_no_llc_the_llvm_in_triton_gives_the_order(monkeypatch):
    monkeypatch.setattr(discovery, "_programs", list)
    function = scheduled(form("stop-before"), find_compiler(None), policy=LLVM_24A)[0]
    assert "Triton" in function["compiler"]["version"]
    assert function["order"] == "llc"
    assert sorted(function["compiler"]["moved"]) == ["%50", "%56", "%61"]
