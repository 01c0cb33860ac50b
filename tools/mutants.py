"""Disable each rule and each check in turn, and see that a test fails.

    python -m tools.mutants [WORD]      only the mutants whose description has WORD

It works on copies of the engine. It names each mutant that survives, and then exits with 1.
"""

import ast
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from rematviz_engine.remat.rules.registry import reasons

ROOT = Path(__file__).parents[1]
ENGINE = ROOT / "engine" / "rematviz_engine"
TESTS = ["tests/mir", "tests/engine/checker"]
POLICIES = [
    "remat/policies/sinking.py",
    "remat/policies/greedy.py",
    "remat/policies/scored.py",
    "remat/planner/best.py",
]

_TESTS_FAILED = 1  # pytest's status. Any other means that the mutant was never tried.


@dataclass(frozen=True)
class Mutant:
    path: Path
    node: ast.stmt | ast.expr
    replacement: str

    def __str__(self) -> str:
        code = ast.unparse(self.node).partition("\n")[0]
        return f"{self.path.relative_to(ENGINE)}:{self.node.lineno}: {code[:90]}"

    def text(self) -> bytes:
        lines = self.path.read_bytes().splitlines(keepends=True)
        last = self.node.end_lineno or self.node.lineno
        above = (
            b"".join(lines[: self.node.lineno - 1])
            + lines[self.node.lineno - 1][: self.node.col_offset]
        )
        below = lines[last - 1][self.node.end_col_offset :] + b"".join(lines[last:])
        return above + self.replacement.encode() + below


def _nodes(path: Path) -> Iterator[ast.AST]:
    return ast.walk(ast.parse(path.read_bytes()))


def _builds(node: ast.AST | None, is_wanted: Callable[[str], bool]) -> bool:
    calls = (each for each in ast.walk(node) if isinstance(each, ast.Call)) if node else ()
    return any(is_wanted(ast.unparse(call.func)) for call in calls)


def disabled_rules() -> Iterator[Mutant]:
    """A rule that lets everything pass, and one that lacks a single one of its refusals."""
    for path in sorted(
        {Path(str(sys.modules[each.__module__].__file__)) for each in reasons().values()}
    ):
        for node in _nodes(path):
            if isinstance(node, ast.FunctionDef) and node.name == "check":
                yield Mutant(path, node, "def check(self, reg, context): return None")
            elif isinstance(node, ast.Return) and _builds(
                node.value, lambda name: name.lstrip("_")[0].isupper()
            ):
                yield Mutant(path, node, "pass")


def unlisted_rules() -> Iterator[Mutant]:
    """A policy that has, in the place of one of its rules, one that forbids nothing."""
    names = {reason.__name__ for reason in reasons().values() if hasattr(reason, "check")}
    harmless = "__import__('rematviz_engine.remat.rules.forbidden', fromlist=['_']).Forbidden(regs=frozenset())"
    for path in (ENGINE / name for name in POLICIES):
        for node in _nodes(path):
            if isinstance(node, ast.Call) and ast.unparse(node.func) in names:
                yield Mutant(path, node, harmless)


def silenced_checks() -> Iterator[Mutant]:
    """A checker that does not report one kind of fault, or does not run one of its parts."""
    for path in sorted((ENGINE / "checker").glob("*.py")):
        for node in _nodes(path):
            if isinstance(node, ast.Yield | ast.YieldFrom):
                yield Mutant(path, node, "yield from ()")
            elif isinstance(node, ast.Return) and _builds(
                node.value, lambda name: "faults." in name
            ):
                yield Mutant(path, node, "pass")


def run_tests(mutant: Mutant | None) -> int:
    with tempfile.TemporaryDirectory() as scratch:
        copy = Path(shutil.copytree(ENGINE, Path(scratch, ENGINE.name)))
        if mutant:
            (copy / mutant.path.relative_to(ENGINE)).write_bytes(mutant.text())
        command = [sys.executable, "-m", "pytest", "--exitfirst", "-p", "no:cacheprovider", *TESTS]
        environment = {**os.environ, "PYTHONPATH": scratch}
        return subprocess.run(
            command, cwd=ROOT, env=environment, capture_output=True, check=False
        ).returncode


def main() -> int:
    wanted = " ".join(sys.argv[1:])
    mutants = [
        each
        for each in (*disabled_rules(), *unlisted_rules(), *silenced_checks())
        if wanted in str(each)
    ]
    if run_tests(None):
        sys.exit("The tests fail without any mutant.")
    survivors = 0
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        for mutant, status in zip(mutants, pool.map(run_tests, mutants), strict=True):
            if status != _TESTS_FAILED:
                survivors += 1
                print(f"{'not tried' if status else 'survives'}: {mutant}", flush=True)
    print(f"{len(mutants) - survivors} of {len(mutants)} mutants fail a test.")
    return 1 if survivors else 0


if __name__ == "__main__":
    sys.exit(main())
