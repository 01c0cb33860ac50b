"""Each shortcut that makes a large function quick gives what the long way gives."""

import random

import pytest

from rematviz_engine import Options, analyze
from rematviz_engine.analysis.liveness import LivenessSolver
from rematviz_engine.policy_table import POLICIES
from rematviz_engine.record.pressure_changes import PressureChanges
from rematviz_engine.remat import rematerializer
from rematviz_engine.remat.rules.model import ShapeShortcut
from rematviz_engine.remat.rules.rule import RuleContext, first_failure
from tests.support import kernel, program_of
from tools.differential.generator import generate

SOURCES = pytest.mark.parametrize("name", ["attn_fwd_d64", "raymarch_g", "hash", *range(30)])


def source_of(name):
    return generate(name) if isinstance(name, int) else kernel(name)


def defined_registers(program):
    return [reg for reg, defs in enumerate(program.defs) if defs]


@SOURCES
def test_a_live_range_is_that_of_the_register_solved_alone(name):
    program = program_of(source_of(name))
    for reg in defined_registers(program):
        lanes = program.registers.classes[reg].lanes
        alone = LivenessSolver(program.flow).live_range(reg, lanes, program.defs[reg], program.users[reg])
        assert program.ranges[reg] == alone


@SOURCES
@pytest.mark.parametrize("policy", ["llvm-24-b010a18d", "proposed", "best"])
def test_registers_of_one_shape_get_the_answer_that_the_rules_give_each(name, policy):
    program = program_of(source_of(name))
    conventions = POLICIES[policy].conventions
    rules = POLICIES[policy].rules.model
    shortcut = ShapeShortcut(rules, RuleContext(program, conventions))
    for reg in defined_registers(program):
        with_no_memo = RuleContext(program, conventions)
        assert shortcut.first_failure(reg) == first_failure(rules, reg, with_no_memo)


@pytest.mark.parametrize("name", ["attn_fwd", "attn_bwd", *range(30)])
def test_inputs_taken_as_steady_are_live_where_solving_them_again_says(name, monkeypatch):
    def live_ranges():
        timeline = analyze(source_of(name), Options(policy="proposed")).timelines[0]
        regs = [reg for reg, record in enumerate(timeline.record.registers) if record]
        return [timeline.live_range(reg, timeline.final) for reg in regs]

    quick = live_ranges()
    monkeypatch.setattr(rematerializer, "find_steady_inputs", lambda *_: set())
    assert quick == live_ranges()


@pytest.mark.parametrize("count", [0, 511, 512, 1300])
def test_spans_summed_in_batches_add_up_as_they_do_one_by_one(count):
    chance = random.Random(count)
    ends = (sorted(chance.randrange(40) / 2 for _ in range(2)) for _ in range(1500))
    spans = [(chance.randrange(3), start, end, chance.choice([-2, -1, 1, 4])) for start, end in ends]
    positions = [at / 2 for at in range(41)]

    def change(bank, at):
        counted = (span for span in spans[:count] if span[1] < at <= span[2] or span[1] == at == span[2])
        return sum(span[3] for span in counted if span[0] == bank)

    assert PressureChanges(spans).at(positions, count) == [[change(bank, at) for at in positions] for bank in range(3)]


@pytest.mark.parametrize("seed", range(20))
def test_a_fold_counts_the_rows_that_it_hides(seed):
    timeline = analyze(generate(seed), Options(policy="llvm-22" if seed % 2 else "proposed")).timelines[0]
    total = len(timeline.record.rows)
    for states in {(max(state - 1, 0), state) for state in range(timeline.final + 1)} | {(0, timeline.final)}:
        shown = timeline.positions(0, total, states)
        count = timeline.counter(*states)
        assert [count(-1, position) for position in shown] == list(range(len(shown)))
