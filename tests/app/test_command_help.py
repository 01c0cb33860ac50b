"""What a shell shows: help, completion, and how little a command loads."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from rematviz.cli import main
from tests.app.commands import rematviz
from tests.support import case_path


@pytest.mark.parametrize("command", ["", *main.list_commands(None)])
def test_help_leads_with_an_example(command):
    _usage, example, *_ = rematviz(*command.split(), "--help").stdout.split("\n\n")
    assert f"rematviz {command}" in example.splitlines()[0]


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("opt", "optimize"),
        ("analyze k.mir --fail-o", "--fail-on-spill"),
        ("analyze k.mir --target gfx90a", "gfx90a"),
        ("scan . --target gfx95", "gfx950"),
        ("analyze k.mir --policy b", "best"),
        ("reduce k.mir --disable who", "whole-load"),
    ],
)
@pytest.mark.skipif(not shutil.which("bash"), reason="bash is missing")
def test_bash_completes(typed, offered):
    script = f"""eval "$(rematviz completion bash)"
        COMP_WORDS=(rematviz {typed}); COMP_CWORD={len(typed.split())}
        _rematviz_completion rematviz; echo "${{COMPREPLY[@]}}" """
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    said = subprocess.check_output(
        ["bash", "-c", script], env={**os.environ, "PATH": path}, text=True
    )
    assert said.split() == [offered]


@pytest.mark.parametrize(
    ("arguments", "needless"),
    [
        (["--help"], ["rematviz_engine"]),
        (
            ["analyze", case_path("rollback"), "--order", "as-is"],
            ["elftools", "fastapi", "jinja2", "networkx", "pydantic", "rich", "sqlalchemy"],
        ),
    ],
)
def test_a_command_loads_only_what_it_needs(arguments, needless):
    command = [sys.executable, "-X", "importtime", "-m", "rematviz", *arguments]
    loaded = subprocess.run(command, capture_output=True, text=True, check=True).stderr.split()
    assert "click" in loaded and not set(needless) & set(loaded)
