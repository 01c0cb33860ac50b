"""Inputs, and short ways to analyse them or wait for them."""

import re
import subprocess
import textwrap
import time
from pathlib import Path

from rematviz.inputs.text import read_upload
from rematviz_engine import Options, analyze
from rematviz_engine.analysis.program import Program
from rematviz_engine.mir.body import parse_function
from rematviz_engine.mir.forms import read_module
from rematviz_engine.pipeline.analyze import analyze_upload

ROOT = Path(__file__).parents[1]
DATA = ROOT / "tests" / "data"
SOURCE = DATA / "source"
BUILDS = DATA / "builds"
HIP = [
    "-x",
    "hip",
    "--cuda-device-only",
    "-nogpulib",
    "-nogpuinc",
    "-O3",
    "-include",
    BUILDS / "hip-words.h",
]
LBM = ROOT / "static" / "examples" / "lbm.hip"
CORPUS = sorted(path.name.split(".")[0] for path in (DATA / "corpus").iterdir())
CASES = [path.stem.partition("-")[2] for path in sorted((DATA / "cases").iterdir())]
SMALL_CORPUS = [name for name in CORPUS if name not in ("mechanism_20k", "kinetics_100k")]
LLVM_22 = "llvm-22"
LLVM_24A = "llvm-24-b010a18d"
LLVM_24B = "llvm-24-6bc4aaf6"
LLVM_24C = "llvm-24-1cc81891"
LLVM_POLICIES = (LLVM_22, "llvm-23", LLVM_24A, LLVM_24B, LLVM_24C, "proposed")

# The forms that hold poly4 in its first order, with what each needs to be told.
UNNAMED = {"target": "gfx900", "work_group_size": 64}
POLY4_FORMS = [
    ("stop-before", {}),
    ("simplify", {}),
    ("print-before-after", UNNAMED),
    ("github-comment", {}),
    ("bare-body", UNNAMED),
]
# 24 VGPRs, which is all that gfx900 allows at 10 waves.
BALLAST = "S_NOP 0, implicit-def %90:vreg_512, implicit-def %91:vreg_256"
USE_BALLAST = "S_NOP 0, implicit %90, implicit %91"


def path_of(folder, prefix):
    return min((DATA / folder).glob(f"{prefix}*"))


def read(folder, prefix):
    with path_of(folder, prefix).open("rb") as file:
        return read_upload(file)


def case_path(name):
    return path_of("cases", f"??-{name}.")


def case(name):
    """The text of data/cases/NN-NAME.mir, whose first lines say what it shows."""
    return read("cases", f"??-{name}.")


def form(name):
    """One of the forms that an upload can take."""
    return read("forms", f"??-{name}.")


def reported(name):
    return read("reported", f"{name}.")


def kernel(name):
    return read("corpus", f"{name}.")


def mir(body, cpu="gfx900", name="f"):
    return (
        f"# RUN: llc -mtriple=amdgcn -mcpu={cpu} %s\n---\nname: {name}\ntracksRegLiveness: true\n"
        "machineFunctionInfo:\n  isEntryFunction: true\nbody: |\n"
        f"{textwrap.indent(textwrap.dedent(body).strip(), '  ')}\n...\n"
    )


def program_of(source):
    return Program(parse_function(read_module(source).functions[0]))


def run(source, after=None, **options):
    return analyze(source, Options(**options), after=after).functions(pressure=True)[0]


def scheduled(source, compiler, policy=LLVM_22, **options):
    """Every function, analysed in the order that a compiler gives it."""
    return analyze_upload(
        source, Options(policy=policy, **options), compilers=[compiler]
    ).functions()


def output_of(*command, text=None):
    return subprocess.run(command, input=text, capture_output=True, text=True, check=True).stdout


def stated_in(assembly):
    """The figures in the comments after the first function, under the keys of `built`."""
    keys = {
        "vgprs": "NumVgprs",
        "sgprs": "TotalNumSgprs",
        "scratch_bytes": "ScratchSize",
        "occupancy": "Occupancy",
    }
    return {key: int(re.search(rf"; {name}: (\d+)", assembly)[1]) for key, name in keys.items()}


def codes(function, severity=None):
    return [
        finding["code"]
        for finding in function["findings"]
        if severity in (None, finding["severity"])
    ]


def message_of(function, code):
    (finding,) = (each for each in function["findings"] if each["code"] == code)
    return finding["message"]


def reasons(function):
    return {
        step["register"]: step["reason"] for step in function["steps"] if step["kind"] == "reject"
    }


def moves(function):
    return [step["register"] for step in function["steps"] if step["kind"] == "rematerialize"]


def instructions(text):
    body = text.partition("body:")[2].partition("\n...")[0]
    return [line.strip() for line in body.splitlines()[1:] if line.strip()]


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def poll(server, location):
    wait_until(lambda: server.client.get(location).status_code != 202)
    return server.client.get(location)
