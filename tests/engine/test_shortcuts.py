"""Each shortcut that makes a large function quick gives what the long way gives."""

import random
from itertools import pairwise

import pytest

from rematviz_engine import Options, analyze
from rematviz_engine.analysis import peaks, reaching
from rematviz_engine.analysis.liveness import LivenessSolver
from rematviz_engine.analysis.peaks import Column
from rematviz_engine.analysis.regions import runs_of
from rematviz_engine.checker import operands
from rematviz_engine.mir.instruction_parser import parse_instruction
from rematviz_engine.mir.lexing import find_operands, find_registers, fingerprint, says_the_same
from rematviz_engine.record.function_record import PressureChanges
from rematviz_engine.remat import rematerializer
from rematviz_engine.remat.policies import greedy
from rematviz_engine.remat.policy_table import POLICIES
from rematviz_engine.remat.rules.model import ShapeShortcut
from rematviz_engine.remat.rules.rule import RuleContext, first_failure
from rematviz_engine.target.registers import count_dwords
from tests.support import kernel, program_of, run
from tools.differential.generator import generate

NAMES = ["attn_fwd_d64", "raymarch_g", "hash", *range(30)]
SOURCES = pytest.mark.parametrize("name", NAMES)


def source_of(name):
    return generate(name) if isinstance(name, int) else kernel(name)


def defined_registers(program):
    return [reg for reg, defs in enumerate(program.defs) if defs]


@SOURCES
def test_a_live_range_is_that_of_the_register_solved_alone(name):
    program = program_of(source_of(name))
    for reg in defined_registers(program):
        lanes = program.registers.classes[reg].lanes
        alone = LivenessSolver(program.flow).live_range(
            reg, lanes, program.defs[reg], program.users[reg]
        )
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


@SOURCES
def test_a_loops_header_stands_in_for_its_blocks(name):
    flow = program_of(source_of(name)).flow
    chance = random.Random(name)
    for _ in range(50):
        targets, stops = (
            chance.choices(range(len(flow.blocks)), k=chance.randint(1, 2)) for _ in range(2)
        )
        assert flow.left_on_the_way(flow.stand_ins(targets, stops), stops) == flow.left_on_the_way(
            targets, stops
        )


def after_each_move(names, monkeypatch, look):
    """Calls `look` with the program and the move, right after each."""
    rematerialize = rematerializer.Rematerializer.rematerialize
    moves = []

    def watched(self, *arguments):
        moves.append(rematerialize(self, *arguments))
        look(self.program, moves[-1])
        return moves[-1]

    monkeypatch.setattr(rematerializer.Rematerializer, "rematerialize", watched)
    for name in names:
        run(source_of(name), policy="proposed")
    assert moves


def test_an_edit_leaves_the_shapes_and_live_ranges_that_its_text_has(monkeypatch):
    def look(program, move):
        for row in move.edit.added:
            if not row.shape.members:
                assert row.shape.slots == parse_instruction(row.text)[0].slots
        for reg in move.edit.ranges:
            lanes = program.registers.classes[reg].lanes
            alone = LivenessSolver(program.flow).live_range(
                reg, lanes, program.defs[reg], program.users[reg]
            )
            assert program.ranges[reg] == alone

    after_each_move(NAMES, monkeypatch, look)


def test_the_peaks_after_an_edit_are_those_of_counting_each_row(monkeypatch):
    def look(program, move):
        bank = program.registers.classes[move.reg].bank
        for region in program.regions:
            rows = program.between(region.above, region.below)
            counts = [
                sum(map(count_dwords, program.counted_at(row.position, bank).values()))
                for row in rows
            ]
            if counts:
                assert program.pressure(region)[bank] == max(counts)

    monkeypatch.setattr(peaks, "_RUN_LENGTH", 2)
    after_each_move(range(30), monkeypatch, look)


def test_a_shared_value_is_that_of_searching_from_its_own_reader(monkeypatch):
    value_of = operands.value_of
    compared = []

    def both_ways(*arguments):
        with monkeypatch.context() as patch:
            patch.setattr(operands, "is_below_all_defs", lambda *_: False)
            patch.setattr(reaching, "is_below_all_defs", lambda *_: False)
            searched = value_of(*arguments)
        compared.append(value_of(*arguments) == searched)
        return searched

    monkeypatch.setattr(operands, "value_of", both_ways)
    for name in NAMES:
        run(source_of(name), policy="proposed")
    assert set(compared) == {True}


@pytest.mark.parametrize("name", ["chem", "mfma_gelu", "poly_f32_sgpr", *range(30)])
def test_regions_credited_together_end_as_they_do_one_by_one(name, monkeypatch):
    quick = run(source_of(name), policy="llvm-22")
    monkeypatch.setattr(greedy._Target, "surely_over_above", lambda *_: 10**6)
    assert quick == run(source_of(name), policy="llvm-22")


def test_lexing_without_flags_or_names_finds_what_the_whole_text_says():
    texts = [row.text for row in program_of(kernel("raymarch_g")).function.rows]
    texts += [
        'INLINEASM &"%a", 0, implicit %a',
        'INLINEASM &"%bc", 0, implicit %bc',
        "S_NOP 0, implicit killed %a",
    ]
    for first, second in pairwise(texts):
        assert says_the_same(first, second) == (fingerprint(first) == fingerprint(second))
        operands_found = [(each.start("name"), each.end()) for each in find_operands(second)]
        assert [each.span() for each in find_registers(second)] == operands_found


@pytest.mark.parametrize("size", [1, 63, 64, 65, 400])
def test_a_column_answers_as_a_list_does(size):
    chance = random.Random(size)
    plain = [chance.randrange(8) for _ in range(size)]
    column = Column(plain)
    for _ in range(200):
        earlier, as_it_was = column.copy(), plain.copy()
        first, stop = sorted(chance.sample(range(size + 1), 2))
        amount = chance.randint(-2, 2)
        column.add(first, stop, amount)
        plain[first:stop] = [value + amount for value in plain[first:stop]]
        assert list(column) == [column[place] for place in range(size)] == plain
        assert list(earlier) == as_it_was
        assert column.highest() == max(plain)
        places = range(*sorted(chance.sample(range(size + 1), 2)))
        least = chance.choice(plain)
        assert column.first_highest(places.start, places.stop) == max(places, key=plain.__getitem__)
        assert column.places_reaching(places.start, places.stop, least) == [
            at for at in places if plain[at] >= least
        ]


@pytest.mark.parametrize("count", [0, 1, 32, 33, 200])
def test_few_runs_and_many_are_found_alike(count):
    edges = sorted(random.Random(count).sample(range(1000), 2 * count))
    runs = list(zip(edges[::2], edges[1::2], strict=True))
    assert runs_of(sum((1 << stop) - (1 << first) for first, stop in runs)) == runs


@pytest.mark.parametrize("count", [0, 511, 512, 1300])
def test_spans_summed_in_batches_add_up_as_they_do_one_by_one(count):
    chance = random.Random(count)
    ends = (sorted(chance.randrange(40) / 2 for _ in range(2)) for _ in range(1500))
    spans = [
        (chance.randrange(3), start, end, chance.choice([-2, -1, 1, 4])) for start, end in ends
    ]
    positions = [at / 2 for at in range(41)]

    def change(bank, at):
        counted = (
            span for span in spans[:count] if span[1] < at <= span[2] or span[1] == at == span[2]
        )
        return sum(span[3] for span in counted if span[0] == bank)

    assert PressureChanges(spans).at(positions, count) == [
        [change(bank, at) for at in positions] for bank in range(3)
    ]


@pytest.mark.parametrize("seed", range(20))
def test_a_fold_counts_the_rows_that_it_hides(seed):
    timeline = analyze(
        generate(seed), Options(policy="llvm-22" if seed % 2 else "proposed")
    ).timelines[0]
    total = len(timeline.record.rows)
    for states in {(max(state - 1, 0), state) for state in range(timeline.final + 1)} | {
        (0, timeline.final)
    }:
        shown = timeline.positions(0, total, states)
        count = timeline.counter(*states)
        assert [count(-1, position) for position in shown] == list(range(len(shown)))
