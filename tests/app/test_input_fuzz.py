"""Damaged source, bitcode, CHECK lines and assembly give a result or an InputError. FUZZ_RUNS makes a run longer."""

import gzip
import io
import random
import subprocess
from contextlib import suppress

import pytest

from rematviz.compilers.discovery import find_clangs, find_llcs
from rematviz.compilers.toolchain import Toolchain
from rematviz.inputs.archives import pack_files
from rematviz.inputs.kinds import MAX_SOURCE_BYTES, read_input
from rematviz.inputs.run import Run, analyze_input
from rematviz_engine import InputError, Options, analyze
from rematviz_engine.llvm.compiler import DirectBuild
from rematviz_engine.llvm.launch import Launch
from rematviz_engine.llvm.users_build import UsersBuild
from rematviz_engine.pipeline.analyze import analyze_upload
from rematviz_engine.target.processors import LLVM_22, PROCESSORS
from rematviz_engine.target.subtarget import Subtarget
from tests.check_lines import with_check_lines
from tests.engine.test_fuzz import RUNS, damage
from tests.support import CASES, case, output_of

COMPILED_RUNS = RUNS // 8  # Each takes a compiler.
KERNEL = """\
float twice(float x) { return x + x; }
kernel void scale(global float *out, global const float *in, int count) {
    float sum = 0;
    for (int i = 0; i < count; ++i)
        sum += twice(in[i]) * 1.5f;
    out[count] = sum;
}
"""
WITH_A_CALL = """\
target triple = "amdgcn-amd-amdhsa"
define amdgpu_kernel void @caller(ptr addrspace(1) %out) {
  %value = call i32 @callee(i32 3)
  store i32 %value, ptr addrspace(1) %out
  ret void
}
define i32 @callee(i32 %x) noinline {
  %square = mul i32 %x, %x
  ret i32 %square
}
"""


def count_results(runs, attempt):
    """How many seeds are not refused."""
    results = 0
    for seed in range(runs):
        try:
            results += bool(attempt(random.Random(seed)).functions(pressure=True))
        except InputError:
            continue
        except Exception as error:
            error.add_note(f"seed {seed}")
            raise
    return results


def damage_lines(text, is_target, chance):
    lines = text.splitlines(keepends=True)
    at = chance.choice([number for number, line in enumerate(lines) if is_target(line)])
    lines[at : at + 2] = [damage("".join(lines[at : at + 2]), chance)]
    return "".join(lines)


@pytest.fixture(scope="module")
def upload(llc, clang):
    toolchain = Toolchain(find_llcs([llc]), find_clangs(clang), reads_local_files=True)
    run = Run(options=Options(target="gfx900"), toolchain=toolchain)
    return lambda content, name: analyze_input(read_input(io.BytesIO(content), name), run)


def test_damaged_check_lines():
    def attempt(chance):
        test = case(chance.choice(CASES))
        checked = with_check_lines(test, analyze(test).mir())
        return analyze(
            damage_lines(checked, lambda line: "; CHECK" in line, chance),
            Options(after_checks="CHECK"),
        )

    assert RUNS // 10 < count_results(RUNS, attempt) < RUNS


def test_damaged_source(upload):
    def attempt(chance):
        return upload(damage(KERNEL, chance).encode(), "scale.cl")

    assert 0 < count_results(COMPILED_RUNS, attempt) < COMPILED_RUNS


def test_damaged_bitcode(upload, clang):
    command = [
        clang,
        "--target=amdgcn-amd-amdhsa",
        "-mcpu=gfx900",
        "-nogpulib",
        "-O2",
        "-c",
        "-emit-llvm",
    ]
    bitcode = subprocess.check_output([*command, "-x", "cl", "-", "-o", "-"], input=KERNEL.encode())

    def attempt(chance):
        damaged = bytearray(
            bitcode[: chance.choice([None, None, chance.randrange(8, len(bitcode))])]
        )
        damaged[chance.randrange(4, len(damaged))] ^= 1 << chance.randrange(8)
        return upload(bytes(damaged), "scale.bc")

    assert 0 < count_results(COMPILED_RUNS, attempt) < COMPILED_RUNS


def test_damaged_assembly(llc):
    """A Triton kernel's comes from the user. A call makes its figures expressions."""
    assembly = output_of(llc, "-mcpu=gfx90a", "-o", "-", text=WITH_A_CALL)

    def attempt(chance):
        damaged = damage_lines(
            assembly, lambda line: line.lstrip().startswith((".set", "; ", ".")), chance
        )
        build = UsersBuild(own=DirectBuild("LLVM 22.1.0", damaged), read_ir=lambda: WITH_A_CALL)
        return analyze_upload(build, Options(target="gfx90a"))

    assert 0 < count_results(RUNS, attempt) < RUNS


@pytest.mark.parametrize(
    ("make", "name", "words"),
    [
        (
            lambda: b"// padding\n" * (MAX_SOURCE_BYTES // 11 + 1),
            "large.cl",
            "source is larger than 16 MiB",
        ),
        (
            lambda: b"BC\xc0\xde" + bytes(2 * MAX_SOURCE_BYTES),
            "large.bc",
            "larger than 32 MiB once unpacked",
        ),
        (
            lambda: pack_files({"k.amdgcn": bytes(2 * MAX_SOURCE_BYTES)}),
            "k.tar",
            "larger than 32 MiB",
        ),
    ],
    ids=["source", "bitcode", "assembly"],
)
def test_past_its_limit_it_is_refused_before_any_compiler_runs(make, name, words):
    with pytest.raises(InputError, match=words):
        read_input(io.BytesIO(gzip.compress(make(), 1)), name, max_text=2 * MAX_SOURCE_BYTES)


def test_damaged_metadata_of_a_launch(llc):
    """`optimize` holds its build against that of a Triton kernel's assembly."""
    assembly = output_of(llc, "-mcpu=gfx90a", "-o", "-", text=WITH_A_CALL)
    above, marker, metadata = assembly.partition(".amdgpu_metadata\n")
    subtarget = Subtarget(PROCESSORS["gfx90a"], LLVM_22, 64)
    whole = Launch(assembly, subtarget)
    differing = 0
    for seed in range(RUNS):
        with suppress(InputError):
            damaged = Launch(above + marker + damage(metadata, random.Random(seed)), subtarget)
            differing += any(whole.mismatches(damaged))
    assert differing > RUNS // 10
