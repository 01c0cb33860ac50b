"""Run the commands that the manual shows. Its output is a claim to its reader, and must stay true."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from rematviz.inputs.archives import pack_files
from tests.check_lines import with_check_lines
from tests.conftest import require
from tests.support import BUILDS, HIP, ROOT, SOURCE, case, read
from tools.server import TOKEN

pytestmark = pytest.mark.slow

PAGES = sorted((ROOT / "docs").glob("*.md"))
# These never end, or reach beyond this machine. Each has tests of its own.
NOT_RUN = ("rematviz serve", "rematviz setup")


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.M | re.S)


@pytest.fixture
def shell(tmp_path, clang, linker, monkeypatch):
    """Runs a command in a folder that looks like a clone."""
    for name in ("static", "tests"):
        (tmp_path / name).symlink_to(ROOT / name)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("REMATVIZ_CLANG", clang)

    def run(command):
        streams = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        return subprocess.run(
            ["bash", "-c", command], cwd=tmp_path, errors="replace", check=False, **streams
        )

    return run


def as_pattern(shown):
    """A line of dots stands for any lines, and dots at a line's end for its rest."""
    lines = (
        r"(?:.*\n)*?" if line == "..." else re.escape(line).replace(r"\.\.\.", ".*") + r"\n"
        for line in shown.splitlines()
    )
    return "".join(lines)


@pytest.mark.parametrize("name", ["gain-a-wave", "gate-a-project", "review-a-patch"])
def test_a_worked_example_prints_what_it_shows(name, shell):
    session = "".join(blocks(ROOT / "docs" / f"{name}.md", "console"))
    steps = re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", session, re.M)
    assert len(steps) >= 3
    for command, shown in steps:
        printed = shell(command).stdout
        assert re.fullmatch(as_pattern(shown), printed), f"{command}\n{printed}"


@pytest.fixture
def project(tmp_path, clang, llc):
    """The files that the reference pages make up."""
    mir = case("occupancy-gain")
    texts = {
        "kernel.mir": mir,
        "llvm/test/CodeGen/AMDGPU/k.mir": mir,
        "test.mir": with_check_lines(mir, mir),
        "kernel.hip": (BUILDS / "plain.hip").read_text(),
        "kernel.cl": (SOURCE / "filter.cl").read_text(),
        "kernel.ll": read("ir", "poly_f32."),
        "build/compile_commands.json": f"""[{{"directory": "{tmp_path}", "file": "kernel.hip",
            "command": "{clang} -x hip --offload-arch=gfx90a -O3 -c kernel.hip"}}]""",
        **{
            f"{build}/llc": f'#!/bin/sh\nexec {llc} "$@"\n'
            for build in ("old", "new", "base", "patched")
        },
    }
    for name, text in texts.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
        (tmp_path / name).chmod(0o755)
    (tmp_path / "tests.tar.gz").write_bytes(pack_files({"k.mir": mir.encode()}))
    (tmp_path / "main").mkdir()
    for folder in ("build", "main"):
        built = ["--offload-arch=gfx90a", "-c", "kernel.hip", "-o", f"{folder}/libkernels.so"]
        subprocess.run([clang, *HIP, *built], cwd=tmp_path, check=True)


def commands_of(page):
    lines = "".join(blocks(page, "sh")).splitlines()
    return [each for each in lines if each.startswith("rematviz ") and not each.startswith(NOT_RUN)]


@pytest.mark.parametrize("page", list(filter(commands_of, PAGES)), ids=lambda page: page.stem)
def test_each_command_of_the_reference_is_accepted(page, shell, project, tmp_path, request):
    """Status 1 is a gate's or a diff's answer, and 2 a refusal. Nothing opens a browser here."""
    for command in commands_of(page):
        if "cache" in command:
            kernel = request.getfixturevalue("triton_cache")
            if "-o cache" in command:  # Triton's own folder cannot be moved, and others share it.
                command = command.partition("-o ")[0]
            command = command.replace("cache/FOLDER", str(kernel))
            command = command.replace("~/.triton/cache", str(kernel.parent))
        finished = shell(command.replace(" --open", ""))
        assert finished.returncode in (0, 1), f"{command}\n{finished.stdout}"


@pytest.mark.parametrize("name", ["api", "scan", "review"])
def test_each_request_is_answered(name, shell, project, server, monkeypatch):
    for program in ("curl", "jq"):
        require(shutil.which(program), program)
    monkeypatch.setenv("REMATVIZ_TOKEN", TOKEN)
    (script,) = (each for each in blocks(ROOT / "docs" / f"{name}.md", "sh") if "curl " in each)
    strict = (
        """set -eo pipefail; curl() { command curl --fail-with-body --no-progress-meter "$@"; }"""
    )
    finished = shell(f"{strict}\n{script.replace('http://127.0.0.1:8000', server.url)}")
    assert finished.returncode == 0, finished.stdout[-500:]
