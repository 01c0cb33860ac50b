"""Run generated gfx1100 kernels before and after their rewrites. See docs/checker.md.

    python -m tools.execution --seeds 0:100 -- COMMAND...

COMMAND gets two builds of one kernel, as MIR or as assembly, runs both, and exits with 0 if they
write the same.
"""

import argparse
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from tools.differential.__main__ import seed_range
from tools.execution.builds import Build, compare_builds
from tools.execution.trials import Trial, run_trials


def compute_the_same(command: Sequence[str], first: str, second: str, suffix: str) -> bool:
    with tempfile.TemporaryDirectory() as folder:
        files = [Path(folder, f"first{suffix}"), Path(folder, f"second{suffix}")]
        for file, text in zip(files, (first, second), strict=True):
            file.write_text(text, encoding="utf-8")
        return not subprocess.run([*command, *files], capture_output=True, check=False).returncode


def report(trials: Sequence[Trial]) -> bool:
    """Whether every rewrite that passed the checker computes the same."""
    best = [trial for trial in trials if trial.forced is None]
    harmful = [trial for trial in trials if trial.forced and not trial.is_same]
    harmless = [trial for trial in trials if trial.forced and trial.is_same]
    missed = [trial for trial in trials if not trial.is_same and not trial.findings]
    for trial in missed:
        print(
            f"seed {trial.seed}: the checker passes {f'%{trial.forced}' if trial.forced else 'best'}, which differs"
        )
    print(f"best: {sum(trial.is_same for trial in best)} of {len(best)} kernels compute the same")
    for kind, forced in (("change the output", harmful), ("do not", harmless)):
        print(
            f"forced moves that {kind}: {sum(bool(trial.findings) for trial in forced)} of {len(forced)} flagged"
        )
    return bool(best) and not missed and not any(trial.findings for trial in best)


def report_builds(builds: Sequence[Build]) -> bool:
    for build in builds:
        if not build.is_same:
            print(f"seed {build.seed}: the build for {build.waves} waves differs from clang's")
    print(
        f"optimize: {sum(build.is_same for build in builds)} of {len(builds)} builds compute what clang's does"
    )
    moved = Counter(opcode for build in builds for opcode in build.moved)
    print(
        "builds that repeat each opcode:",
        ", ".join(f"{opcode} {count}" for opcode, count in moved.most_common()),
    )
    return bool(builds) and all(build.is_same for build in builds)


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--seeds", type=seed_range, required=True, metavar="FIRST:STOP")
    parser.add_argument("--clang", default="clang-22")
    parser.add_argument("command", nargs="+")
    arguments = parser.parse_args()
    compare = partial(compute_the_same, arguments.command)
    trials = [
        trial for seed in arguments.seeds for trial in run_trials(arguments.clang, seed, compare)
    ]
    builds = [
        build
        for seed in arguments.seeds
        for build in compare_builds(arguments.clang, seed, compare)
    ]
    return 0 if all([report(trials), report_builds(builds)]) else 1


if __name__ == "__main__":
    sys.exit(main())
