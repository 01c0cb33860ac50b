"""A small HIP project, and what clang builds from it."""

import json
import re
import subprocess

from tests.support import BUILDS, output_of

TARGETS = ("gfx900", "gfx942", "gfx1100")
WITHOUT_ROCM = ("-nogpulib", "-nogpuinc", "-O3", "-include", str(BUILDS / "hip-words.h"))

# Every loaded value is held until all are, so HELD sets the registers.
HOLD = """
template <int N> __device__ void hold(float *p) {
  float v[N];
  _Pragma("unroll") for (int i = 0; i < N; ++i) v[i] = ((volatile float *)p)[i * 64 + __builtin_amdgcn_workitem_id_x()];
  _Pragma("unroll") for (int i = 0; i < N; ++i) ((volatile float *)p)[i * 32 + __builtin_amdgcn_workitem_id_x()] = v[i];
}
"""
ROWS = """#include "hold.h"
#include "size.h"
extern "C" __global__ void grows(float *p) { hold<HELD>(p); }
extern "C" __global__ __launch_bounds__(256) void steady(float *p) { hold<70>(p); }
"""
TILES = """#include "hold.h"
template <int N> __global__ __launch_bounds__(256) void tile(float *p, int j) {
  __shared__ float s[N * 256];
  s[j] = *p; __builtin_amdgcn_s_barrier(); p[1] = s[j + 1];
  hold<N>(p);
}
template __global__ void tile<4>(float *, int);
template __global__ void tile<24>(float *, int);
"""
FITS, SPILLS = 20, 280  # No target has 280 VGPRs for a work-group of 1,024.


def write_project(folder, held=FITS):
    files = {"rows.hip": ROWS, "tiles.hip": TILES, "include/hold.h": HOLD}
    for name, text in (files | {"include/size.h": f"#define HELD {held}\n"}).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


def clang_words(*more, targets=TARGETS):
    archs = [f"--offload-arch={each}" for each in targets]
    return ["clang-22", "-x", "hip", *WITHOUT_ROCM, "-Iinclude", *archs, *more]


def build(folder, source, output, *flags, targets=TARGETS):
    command = clang_words(*flags, source, "-o", output, targets=targets)
    subprocess.run(command, cwd=folder, check=True)
    return folder / output


def build_library(folder, *flags):
    objects = [
        build(folder, f"{name}.hip", f"{name}.o", "-c", "-fPIC", *HOST_WORDS, *flags)
        for name in ("rows", "tiles")
    ]
    subprocess.run(["ld.lld-22", "-shared", *objects, "-o", folder / "libk.so"], check=True)
    return folder / "libk.so"


HOST_WORDS = ("-include", str(BUILDS / "hip-host-words.h"))


def write_database(folder, *entries):
    path = folder / "compile_commands.json"
    path.write_text(json.dumps([{"directory": str(folder), **each} for each in entries]))
    return path


def entry(source, *flags, targets=("gfx942",)):
    return {"file": source, "arguments": clang_words(*flags, "-c", source, targets=targets)}


def stated_by_readelf(code_object):
    """By kernel: its vector registers, SGPRs, both kinds of spill, scratch and LDS."""
    keys = ("vgpr_count", "sgpr_count", "vgpr_spill_count", "sgpr_spill_count")
    keys += ("private_segment_fixed_size", "group_segment_fixed_size")
    notes = output_of("llvm-readelf-22", "--notes", code_object)
    return {
        re.search(r"(?m)^    \.name: +(\S+)", each)[1]: tuple(
            int(re.search(rf"\.{key}: +(\d+)", each)[1]) for key in keys
        )
        for each in notes.split("\n  - .")[1:]
    }


def figures_of(kernel):
    built = kernel["built"]
    keys = ("sgprs", "vgpr_spills", "sgpr_spills", "scratch_bytes", "lds_bytes")
    return (built["vgprs"] + built["agprs"], *(built[key] for key in keys))
