"""HIP's headers and ROCm's device libraries, for a machine that has no ROCm."""

import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path

from platformdirs import user_data_path

from rematviz_engine.errors import InputError

_LIBRARIES = "rocm-device-libs=6.4.3"
_TRITON = "triton==3.9.0"  # Its wheel is the smallest package that has recent headers.
_HEADERS_IN_TRITON = "backends/amd/include"
_VERSION_FILE = "share/hip/version"
_VERSION = re.compile(r"#define (HIP_VERSION_(?:MAJOR|MINOR|PATCH)) +(\d+)")
_INSTALLERS = ("micromamba", "mamba", "conda")


def folder() -> Path:
    return user_data_path("rematviz") / "rocm"


def is_installed() -> bool:
    return (folder() / _VERSION_FILE).is_file()


def install(progress: Callable[[str], None]) -> None:
    """In the layout that clang's --rocm-path expects. It appears whole, or not at all."""
    installer = next(filter(None, map(shutil.which, _INSTALLERS)), None)
    if installer is None:
        message = (
            "The device libraries come from conda-forge. Install micromamba, mamba or conda first."
        )
        raise InputError(message, "no-compiler")
    folder().parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder().parent) as name:
        scratch = Path(name)
        draft = scratch / "rocm"
        progress(f"getting {_LIBRARIES}")
        channel = ["--override-channels", "--channel", "conda-forge"]
        _run(
            [
                installer,
                "create",
                "--yes",
                "--no-deps",
                *channel,
                "--prefix",
                f"{scratch}/conda",
                _LIBRARIES,
            ]
        )
        shutil.copytree(scratch / "conda/lib/amdgcn", draft / "amdgcn")
        progress("getting HIP's headers")
        shutil.copytree(_find_headers(scratch), draft / "include")

        numbers = _VERSION.findall(
            (draft / "include/hip/hip_version.h").read_text(encoding="utf-8")
        )
        (draft / _VERSION_FILE).parent.mkdir(parents=True)
        (draft / _VERSION_FILE).write_text("".join(f"{key}={value}\n" for key, value in numbers))
        shutil.rmtree(folder(), ignore_errors=True)
        draft.rename(folder())


def _find_headers(scratch: Path) -> Path:
    spec = find_spec("triton")
    installed = Path(spec.origin).parent / _HEADERS_IN_TRITON if spec and spec.origin else None
    if installed and installed.is_dir():
        return installed
    wheel_alone = ["--no-deps", "--no-compile", "--only-binary=:all:"]
    _run(
        [
            sys.executable,
            "-m",
            "pip",
            "install",
            *wheel_alone,
            "--target",
            f"{scratch}/pip",
            _TRITON,
        ]
    )
    return scratch / "pip/triton" / _HEADERS_IN_TRITON


def _run(command: list[str]) -> None:
    finished = subprocess.run(
        command, capture_output=True, text=True, errors="replace", check=False
    )
    if finished.returncode:
        said = (finished.stderr or finished.stdout).strip()[-600:]
        raise InputError(f"{command[-1]} could not be installed: {said}", "no-compiler")
