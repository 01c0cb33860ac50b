"""Damaged input gives a result or an InputError, and nothing else. FUZZ_RUNS makes a run longer."""

import os
import random
import re

import pytest

from rematviz_engine import InputError, Options, analyze
from tests.support import CASES, case, form
from tools.differential.generator import generate

RUNS = int(os.environ.get("FUZZ_RUNS", "150"))
SPLICES = [
    *'\n{}(":,=;\té\x1b٣',
    *("", "::", "> ", "```", "---", "...", "-1", "9" * 30),
    *(
        "%0",
        "%1.sub1",
        "%bb.0",
        "bb.0:",
        "undef ",
        "implicit-def ",
        "$exec",
        "PHI",
        "DBG_VALUE",
        "body: |",
    ),
]
LOG = form("debug-only")
SMALL_FORMS = ["simplify", "print-before-after", "github-comment", "bare-body", "ssa"]
SOURCES = {
    "generated": lambda chance: generate(chance.randrange(10**6)),
    "case": lambda chance: case(chance.choice(CASES)),
    "form": lambda chance: form(chance.choice(SMALL_FORMS)),
    "log": lambda chance: LOG,
}


def damage(text, chance):
    for _ in range(chance.randint(1, 4)):
        pieces = (
            text.splitlines(keepends=True) if chance.random() < 0.6 else re.findall(r"\w+|\W", text)
        )
        at, other = (chance.randrange(len(pieces) or 1) for _ in range(2))
        pieces[at : at + chance.choice([0, 1, 1, 3])] = chance.choice(
            [[], pieces[other : other + 1], [chance.choice(SPLICES)]]
        )
        text = "".join(pieces)
    return text


@pytest.mark.parametrize("kind", SOURCES)
def test_damaged_input_never_crashes(kind):
    analysed = 0
    for seed in range(RUNS):
        chance = random.Random(seed)
        source = SOURCES[kind](chance)
        policy = chance.choice(
            ["llvm-22", "llvm-24-b010a18d", "llvm-24-6bc4aaf6", "proposed", "best"]
        )
        try:
            after = (
                damage(analyze(source).mir(), chance)
                if kind in ("generated", "case") and seed % 4 == 0
                else None
            )
            force = tuple(chance.sample(re.findall(r"%\d+", source), seed % 3 == 0))
            options = Options(
                target="gfx900",
                policy=policy,
                force=force,
                goal=9 if kind in ("form", "log") and policy == "best" else None,
            )
            analysis = analyze(source if after else damage(source, chance), options, after=after)
            analysed += bool(analysis.functions(pressure=True) and analysis.mir())
        except InputError:
            continue
        except Exception as error:
            error.add_note(f"seed {seed}")
            raise
    assert analysed > RUNS // 10
