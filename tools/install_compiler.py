"""Before `make run` serves: where no compiler fits, install the extra `triton`, whose LLVM is one."""

import os
import platform
import subprocess
import sys
from pathlib import Path

from rematviz.compilers.discovery import OLDEST_LLVM, find_clangs, find_llcs

_ROOT = Path(__file__).resolve().parents[1]
_MACHINES_WITH_A_WHEEL = ("x86_64", "aarch64")
_WITHOUT = "rematviz will use the uploaded instruction order, and cannot say what is built."


def main() -> None:
    if (
        os.environ.get("TRITON") == "no"
        or os.environ.get("REMATVIZ_LLC")
        or find_llcs(beside=find_clangs())
    ):
        return
    print(f"No llc of LLVM {OLDEST_LLVM} or later with an AMDGPU target was found.")
    if platform.system() != "Linux" or platform.machine() not in _MACHINES_WITH_A_WHEEL:
        print(f"Triton, which has one, has no wheel for this platform. {_WITHOUT}")
        return
    print("Installing Triton for its LLVM: about 300 MB to download, and 1 GB in .venv.")
    print("To do without, press Ctrl-C and run: make run TRITON=no", flush=True)
    install = [
        "install",
        "--quiet",
        "--only-binary=triton",
        "--constraint=constraints.txt",
        "--editable",
        ".[triton]",
    ]
    if subprocess.run([sys.executable, "-m", "pip", *install], cwd=_ROOT, check=False).returncode:
        print(f"Triton could not be installed. {_WITHOUT}")


if __name__ == "__main__":
    main()
