"""Run generated gfx1100 kernels before and after their rewrites. See docs/checker.md.

    python -m tools.execution --seeds 0:100 -- COMMAND...

COMMAND gets two MIR files of one kernel, runs both, and exits with 0 if they write the same.
"""

import argparse
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from tools.differential.__main__ import seed_range
from tools.execution.trials import Trial, run_trials


def compute_the_same(command: Sequence[str], first: str, second: str) -> bool:
    with tempfile.TemporaryDirectory() as folder:
        files = [Path(folder, "first.mir"), Path(folder, "second.mir")]
        for file, mir in zip(files, (first, second), strict=True):
            file.write_text(mir, encoding="utf-8")
        return not subprocess.run([*command, *files], capture_output=True, check=False).returncode


def report(trials: Sequence[Trial]) -> bool:
    """Whether every rewrite that passed the checker computes the same."""
    best = [trial for trial in trials if trial.forced is None]
    harmful = [trial for trial in trials if trial.forced and not trial.is_same]
    harmless = [trial for trial in trials if trial.forced and trial.is_same]
    missed = [trial for trial in trials if not trial.is_same and not trial.findings]
    for trial in missed:
        print(f"seed {trial.seed}: the checker passes {f'%{trial.forced}' if trial.forced else 'best'}, which differs")
    print(f"best: {sum(trial.is_same for trial in best)} of {len(best)} kernels compute the same")
    for kind, forced in (("change the output", harmful), ("do not", harmless)):
        print(f"forced moves that {kind}: {sum(bool(trial.findings) for trial in forced)} of {len(forced)} flagged")
    return bool(best) and not missed and not any(trial.findings for trial in best)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seeds", type=seed_range, required=True, metavar="FIRST:STOP")
    parser.add_argument("--clang", default="clang-22")
    parser.add_argument("command", nargs="+")
    arguments = parser.parse_args()
    compare = partial(compute_the_same, arguments.command)
    trials = [trial for seed in arguments.seeds for trial in run_trials(arguments.clang, seed, compare)]
    return 0 if report(trials) else 1


if __name__ == "__main__":
    sys.exit(main())
