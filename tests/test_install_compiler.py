"""What `make run` does about a missing compiler."""

import subprocess

import pytest

from tools import install_compiler


@pytest.mark.parametrize(
    ("llcs", "choice", "system", "installs"),
    [
        ((), "", "Linux", True),
        (("llc",), "", "Linux", False),
        ((), "no", "Linux", False),
        ((), "", "Darwin", False),
    ],
)
def test_triton_is_installed_only_where_it_is_needed_and_wanted(
    llcs, choice, system, installs, monkeypatch, capsys
):
    commands = []

    def failing_pip(command, **_):
        commands.append(command)
        return subprocess.CompletedProcess(command, 1)

    monkeypatch.delenv("REMATVIZ_LLC", raising=False)
    monkeypatch.setenv("TRITON", choice)
    monkeypatch.setattr(install_compiler, "find_clangs", tuple)
    monkeypatch.setattr(install_compiler, "find_llcs", lambda beside: llcs)
    monkeypatch.setattr(install_compiler.platform, "system", lambda: system)
    monkeypatch.setattr(install_compiler.subprocess, "run", failing_pip)
    install_compiler.main()
    said = capsys.readouterr().out
    assert [command[-1] for command in commands] == ([".[triton]"] if installs else [])
    assert all(words in said for words in ("MB", "TRITON=no", "could not be installed")) == installs
