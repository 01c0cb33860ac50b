"""Hold the engine against a real llc on generated functions.

python -m tools.differential CHECK --llc PROGRAM [--seeds FIRST:STOP] [--record FILE] [--save FOLDER]
"""

import argparse
import json
import lzma
import sys
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

from tools.differential.generator import generate
from tools.differential.oracles import CHECKS, Facts, NoAnswerError


def ask_llvm(check: str, llc: str, seed: int) -> Facts | str:
    try:
        return CHECKS[check].llvm(llc, generate(seed))
    except NoAnswerError as error:
        return str(error)[-100:]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("check", choices=CHECKS)
    parser.add_argument("--llc", required=True)
    parser.add_argument("--seeds", default="0:2000")
    parser.add_argument("--jobs", type=int)
    parser.add_argument("--record", type=Path, help="write the inputs and LLVM's answers here, as .json.xz")
    parser.add_argument("--save", type=Path, help="write each function that differs into this folder")
    arguments = parser.parse_args()
    seeds = range(*map(int, arguments.seeds.split(":")))
    recorded, unanswered, differing = [], Counter[str](), 0
    with ProcessPoolExecutor(arguments.jobs) as pool:
        for seed, answer in zip(seeds, pool.map(partial(ask_llvm, arguments.check, arguments.llc), seeds), strict=True):
            if isinstance(answer, str):
                unanswered[answer] += 1
                continue
            recorded.append({"seed": seed, "input": generate(seed), **answer})
            if differences := CHECKS[arguments.check].differences(generate(seed), answer):
                differing += 1
                print(f"seed {seed}: (LLVM, ours) {str(differences)[:300]}", flush=True)
                if arguments.save:
                    (arguments.save / f"{seed}.mir").write_text(recorded[-1]["input"], encoding="utf-8")
    if arguments.record:
        arguments.record.write_bytes(lzma.compress(json.dumps(recorded).encode()))
    with_moves = sum(bool(answer.get("moves") or answer.get("moved")) for answer in recorded)
    print(f"{arguments.check}: {len(recorded) - differing} of {len(recorded)} functions agree; {with_moves} have moves")
    for why, count in unanswered.most_common(10):
        print(f"  no answer for {count}: {why}")
    return int(bool(differing or not recorded))


if __name__ == "__main__":
    sys.exit(main())
