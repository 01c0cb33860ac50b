"""Record what real compilers make of the source examples, so that those open where there is no
compiler.

    python -m tools.record_examples [--clang clang-22] [--llc llc-22]

Run it after any change to an example, or to how rematviz calls a compiler.
"""

import argparse
import lzma
import shlex
from dataclasses import replace

import msgspec

from rematviz.compilers.clang import Source
from rematviz.compilers.discovery import find_clangs, find_llcs
from rematviz.compilers.toolchain import Toolchain
from rematviz.examples import EXAMPLES, recording_of
from rematviz.inputs.run import Run, analyze_input
from rematviz.render.templates import STATIC


def _without_paths(jobs: str) -> str:
    """What clang's driver shows of its job, less the folders of the machine that recorded it."""
    words = shlex.split(next(line for line in jobs.splitlines() if '"-cc1"' in line))
    return " ".join(f'"{word}"' for word in words if "/" not in word)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--clang", default="clang-22")
    parser.add_argument("--llc", default="llc-22")
    arguments = parser.parse_args()
    (clang,) = find_clangs(arguments.clang)
    (llc,) = find_llcs([arguments.llc])
    for example in (each for each in EXAMPLES.values() if each.is_source):
        path = STATIC / "examples" / example.file
        runs: dict[str, str] = {}
        toolchain = Toolchain(
            (replace(llc, transcript=runs),), (replace(clang, transcript=runs),), True
        )
        run = Run(options=example.options, toolchain=toolchain)
        analyze_input(Source(example.file, path.read_text(encoding="utf-8"), "hip"), run)
        runs |= {key: _without_paths(answer) for key, answer in runs.items() if '"-cc1"' in answer}
        recorded = msgspec.json.encode({"llc": llc.version, "clang": clang.version, "runs": runs})
        recording_of(path).write_bytes(lzma.compress(recorded, preset=9))


if __name__ == "__main__":
    main()
