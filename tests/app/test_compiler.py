"""Finding a compiler, and running it as a process within its caps."""

import sys

import pytest
from click.testing import CliRunner

from rematviz.cli import main
from rematviz.compilers.discovery import find_llcs
from rematviz.compilers.toolchain import Llc
from rematviz_engine import Options
from rematviz_engine.pipeline.analyze import analyze_upload
from tests.support import LLVM_24A, ROOT, case, codes, form, kernel, message_of, run, scheduled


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
        (stand_in("import os; os.abort()"), "crashed with signal 6"),
        (stand_in("import os; os.kill(os.getpid(), 9)"), "it was killed"),
        (
            stand_in("while True: print('x' * 999)", most_output_bytes=2**20),
            "it wrote more than 1 MiB",
        ),
    ],
    ids=["time", "memory", "crash", "killed", "flood"],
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


def fake_llc(path, version):
    path.parent.mkdir(exist_ok=True)
    path.write_text(f"#!/bin/sh\necho {version}\n")
    path.chmod(0o755)
    return str(path)


def test_every_llc_of_19_or_later_with_an_amdgpu_target_is_found(tmp_path, monkeypatch):
    versions = {
        "llc": "14.0.6 amdgcn",
        "llc-19": "19.1.0 amdgcn",
        "llc-21": "21.1.0 amdgcn",
        "llc-23": "23.0.0 x86-64",
    }
    for name, version in versions.items():
        fake_llc(tmp_path / name, f"LLVM version {version}")
    monkeypatch.setenv("PATH", str(tmp_path))
    assert [llc.version for llc in find_llcs() if "Triton" not in llc.version] == [
        "LLVM 21.1.0",
        "LLVM 19.1.0",
    ]


def test_two_builds_of_one_version_are_told_apart(tmp_path):
    paths = [
        fake_llc(tmp_path / name / "llc", "AMD LLVM version 24.0.0git amdgcn")
        for name in ("base", "patched")
    ]
    assert [llc.version for llc in find_llcs(paths)] == [
        "AMD LLVM 24.0.0git (base)",
        "AMD LLVM 24.0.0git (patched)",
    ]


def test_the_llvm_in_triton_gives_the_order_and_builds(triton):
    function = scheduled(form("stop-before"), find_llcs()[-1], policy=LLVM_24A)[0]
    assert "Triton" in function["compiler"]["version"]
    assert function["order"] == "llc"
    assert sorted(function["compiler"]["moved"]) == ["%50", "%56", "%61"]
    assert function["built"]["occupancy"] == 9


@pytest.mark.parametrize(("name", "maker"), [("matmul", "Triton"), ("nbody", "LLVM 22")])
def test_of_several_compilers_the_one_that_made_the_input_is_used(name, maker, llc, triton):
    compilers = [*find_llcs([llc]), find_llcs()[-1]]
    for order in (compilers, compilers[::-1]):
        (function,) = analyze_upload(kernel(name), Options(), compilers=order).functions()
        assert maker in function["built"]["compiler"]


def test_a_forced_move_is_not_held_against_the_policy(llc):
    arguments = ["--policy", "llvm-22", "--force", "%x", "--llc", llc]
    report = (
        CliRunner()
        .invoke(main, ["analyze", str(ROOT / "tests/mir/lanes/interpolation.mir"), *arguments])
        .stdout
    )
    assert "It knows nothing of your what-ifs" in report and "compiler-disagrees" not in report


def test_a_goal_above_what_the_launchs_lds_allows_is_explained():
    """Two work-groups of 32 KiB fit a CU, which is 2 waves/EU. LLVM sees no LDS, and aims one above its 4 waves."""
    verdict = run(kernel("attn_fwd_d64"), policy="llvm-22", lds=32768)["verdict"]
    assert "stays at 2 waves/EU" in verdict
    assert "since it does not know of the LDS that the launch adds" in verdict
