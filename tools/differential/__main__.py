"""Hold the engine against a real llc, or against its recorded answers. See docs/agreement.md."""

import argparse
import sys
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import NamedTuple

from tools.differential.cases import (
    Answer,
    Case,
    cases_of,
    read_answers,
    read_source,
    write_answers,
)
from tools.differential.llc import NoAnswerError
from tools.differential.oracles import CHECKS, Check

_LONGEST_LINE = 300


class LeftOut(NamedTuple):
    case: Case
    why: str


def seed_range(text: str) -> range:
    first, stop = text.split(":")
    return range(int(first), int(stop))


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m tools.differential", description=__doc__)
    parser.add_argument("check", choices=CHECKS)
    oracle = parser.add_mutually_exclusive_group(required=True)
    oracle.add_argument("--llc", help="the program to ask")
    oracle.add_argument("--answers", type=Path, help="a file that --record wrote")
    parser.add_argument(
        "--seeds",
        type=seed_range,
        default=(),
        metavar="FIRST:STOP",
        help="generate these functions",
    )
    parser.add_argument(
        "--files",
        type=Path,
        nargs="+",
        default=(),
        help="MIR, or IR for llvm-24-6bc4aaf6; may be .xz",
    )
    parser.add_argument(
        "--disable", action="append", default=[], metavar="SWITCH", help="run the policy without it"
    )
    parser.add_argument("--jobs", type=int, help="how many llc processes run at once")
    parser.add_argument(
        "--record", type=Path, help="write the inputs and LLVM's answers here, as .json.xz"
    )
    parser.add_argument(
        "--save", type=Path, help="write each function that differs into this folder"
    )
    arguments = parser.parse_args()
    if bool(arguments.llc) != bool(arguments.seeds or arguments.files):
        parser.error("--llc needs --seeds or --files, and --answers takes neither")
    return arguments


def gather_cases(check: Check, seeds: range, files: list[Path]) -> list[Case]:
    cases = []
    for seed in seeds:
        cases += cases_of(f"seed-{seed}", check.generate(seed))
    for path in files:
        cases += cases_of(path.name, read_source(path))
    return cases


def ask_llvm(check: Check, llc: str, case: Case) -> Answer | LeftOut:
    try:
        return check.llvm(llc, case)
    except NoAnswerError as error:
        return LeftOut(case, str(error))


def collect_answers(check: Check, llc: str, cases: list[Case], jobs: int | None) -> list[Answer]:
    answers = []
    with ProcessPoolExecutor(jobs) as pool:
        for result in pool.map(partial(ask_llvm, check, llc), cases):
            if isinstance(result, Answer):
                answers.append(result)
            else:
                report(f"left out {result.case.origin} @{result.case.function}: {result.why}")
    report(f"LLVM answers for {len(answers)} of {len(cases)} functions")
    return answers


def count_agreeing(
    check: Check, answers: list[Answer], disable: tuple[str, ...], save: Path | None
) -> int:
    agreeing = 0
    for answer in answers:
        differences = check.differences(answer, disable)
        agreeing += not differences
        for difference in differences:
            report(
                f"{answer.label}, {difference.fact}: LLVM {difference.llvm}, engine {difference.engine}"
            )
        if differences and save:
            save.mkdir(parents=True, exist_ok=True)
            (save / f"{answer.origin}.mir").write_text(answer.mir, encoding="utf-8")
    return agreeing


def report_coverage(answers: list[Answer]) -> None:
    counts = Counter[str]()
    for answer in answers:
        facts = answer.facts
        counts["with moves"] += bool(facts.get("moves") or facts.get("moved"))
        counts["rolled back"] += facts.get("outcome") == "rolled-back"
        counts["without a recorded occupancy"] += "outcome" in facts and "recorded" not in facts
    for what, count in counts.items():
        if count:
            report(f"  {count} {what}")


def report(line: str) -> None:
    print(line[:_LONGEST_LINE], flush=True)


def main() -> int:
    arguments = parse_arguments()
    check = CHECKS[arguments.check]
    if arguments.answers:
        answers = read_answers(arguments.answers)
    else:
        cases = gather_cases(check, arguments.seeds, arguments.files)
        answers = collect_answers(check, arguments.llc, cases, arguments.jobs)
    if arguments.record:
        write_answers(arguments.record, answers)
    agreeing = count_agreeing(check, answers, tuple(arguments.disable), arguments.save)
    report(f"{arguments.check}: {agreeing} of {len(answers)} functions agree")
    report_coverage(answers)
    return 0 if answers and agreeing == len(answers) else 1


if __name__ == "__main__":
    sys.exit(main())
