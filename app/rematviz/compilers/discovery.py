"""Choose a compiler: the one named, else the newest llc that has an AMDGPU target, else Triton's LLVM."""

import os
import re
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

from rematviz.compilers.process import Llc
from rematviz_engine import InputError

_PROBE_SECONDS = 120


def find_compiler(path: str | None) -> Llc | None:
    if path:
        located = shutil.which(os.path.expanduser(path))
        compiler = _probe(os.path.abspath(located)) if located else None
        if compiler is None:
            raise InputError(f"{path} is not an llc with an AMDGPU target.", "no-compiler")
        return compiler
    found = [compiler for program in _programs() if (compiler := _probe(program))]
    if found:
        return max(found, key=_version_numbers)
    if find_spec("triton"):
        return _probe(sys.executable, "-P", str(Path(__file__).with_name("triton_llc.py")))
    return None


def _version_numbers(compiler: Llc) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", compiler.version)]


def _programs() -> list[str]:
    roots = filter(None, (os.environ.get("ROCM_PATH"), "/opt/rocm"))
    in_rocm = [f"{root}/{place}" for root in roots for place in ("llvm/bin", "lib/llvm/bin")]
    folders = [*os.get_exec_path(), *in_rocm]
    programs = (
        program
        for folder in filter(os.path.isabs, folders)
        for program in sorted(Path(folder).glob("llc*"))
        if re.fullmatch(r"llc(-[\d.]+)?(\.exe)?", program.name)
    )
    return list({os.path.realpath(program): str(program) for program in programs}.values())


def _probe(*command: str) -> Llc | None:
    try:
        finished = subprocess.run(
            [*command, "--version"],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_PROBE_SECONDS,
            check=True,
        )
    except (OSError, subprocess.SubprocessError):
        return None
    said = finished.stdout.decode(errors="replace")
    version = re.search(r"LLVM version (\d+\.\d[\w.]*)(?: (\(Triton [\w.+]+\)))?", said)
    if not version or not re.search(r"\bamd(gcn|gpu)\b", said):
        return None
    return Llc(command, " ".join(filter(None, ("LLVM", *version.groups()))))
