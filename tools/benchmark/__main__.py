"""Measure rematviz beside llc-22, and print Markdown tables. Linux only; run it on an idle machine.

    python -m tools.benchmark [compiled] [analysis] [steps] [map] [scaling] [load] [waiting]
        [kernels] [projects] [passes] [fixes] [policies] [optimize]

docs/performance.md gives the method.
"""

import argparse
import sys
from collections.abc import Iterator

from tools.benchmark.analysis import analysis
from tools.benchmark.compiled import compiled
from tools.benchmark.optimizing import fixes, optimize_rows
from tools.benchmark.policies import policy_rows
from tools.benchmark.projects import one_file, passes, projects
from tools.benchmark.scaling import scaling
from tools.benchmark.stepping import live_map, load, steps, waiting

SECTIONS = {
    "compiled": compiled,
    "analysis": analysis,
    "steps": steps,
    "map": live_map,
    "scaling": scaling,
    "load": load,
    "waiting": waiting,
    "kernels": one_file,
    "projects": projects,
    "passes": passes,
    "fixes": fixes,
}
TABLES = {"policies": policy_rows, "optimize": optimize_rows}


def print_table(rows: Iterator[list[str]]) -> None:
    heading = next(rows)
    print(f"| {' | '.join(heading)} |\n{'|---' * len(heading)}|")
    for row in rows:
        print(f"| {' | '.join(row)} |", flush=True)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", help="default: all")
    chosen = parser.parse_args().sections or [*SECTIONS, *TABLES]
    if unknown := set(chosen) - {*SECTIONS, *TABLES}:
        parser.error(f"unknown section {unknown.pop()}")
    missed = []

    def figure_rows() -> Iterator[list[str]]:
        yield ["Work", "Measured"]
        for figure in (
            figure for name in chosen if name in SECTIONS for figure in SECTIONS[name]()
        ):
            if not figure.is_met:
                missed.append(figure)
            yield [figure.work, figure.measured]

    if SECTIONS.keys() & chosen:
        print_table(figure_rows())
    for name in filter(TABLES.__contains__, chosen):
        print_table(TABLES[name]())
    for figure in missed:
        print(f"Over its budget ({figure.target}): {figure.work}", file=sys.stderr)
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
