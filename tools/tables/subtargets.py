"""Regenerate the names of processors and features from what some llcs list.

    python -m tools.tables.subtargets LLC...

The table in use is from LLVM 20.1.8, 22.1.8, and 24git at b010a18d, 6bc4aaf6 and 1cc81891.
"""

import re
import subprocess
import sys
import tempfile
from pathlib import Path

from tools.tables.generate import write

_ENTRY = re.compile(r"^  (\S+) +- (.*)", re.M)


def listed_by(llc: str, suffix: str) -> list[tuple[str, str]]:
    """Each name with its description. A wrapper may choose its LLVM by the kind of input."""
    with tempfile.TemporaryDirectory() as scratch:
        empty = Path(scratch, f"empty{suffix}")
        empty.write_text(
            "--- |\n  define void @f() { ret void }\n...\n" if suffix == ".mir" else ""
        )
        command = [llc, "-mtriple=amdgcn", "-mcpu=help", "-o", "-", str(empty)]
        return _ENTRY.findall(
            subprocess.run(command, capture_output=True, text=True, check=False).stderr
        )


def main() -> None:
    entries = {
        entry
        for llc in sys.argv[1:]
        for suffix in (".ll", ".mir")
        for entry in listed_by(llc, suffix)
    }
    processors = {name for name, description in entries if description.startswith("Select the")}
    features = {name for name, description in entries if not description.startswith("Select the")}
    write("subtargets", {"processors": sorted(processors), "features": sorted(features)})


if __name__ == "__main__":
    main()
