import pytest

from rematviz_engine import InputError
from rematviz_engine.optimize.plans import (
    PlanFigures,
    Plans,
    Preference,
    is_no_worse,
    worth_choosing,
)
from rematviz_engine.optimize.sentences import optimize_verdict
from rematviz_engine.record.schema import BuiltLimit


def built(waves, scratch=0, work=0.0, sgpr_spills=0, vgpr_spills=None, limit=None):
    return PlanFigures(
        compiler="llc",
        occupancy=waves,
        compiler_occupancy=waves,
        vgprs=1,
        agprs=0,
        sgprs=1,
        scratch_bytes=scratch,
        vgpr_spills=scratch // 4 if vgpr_spills is None else vgpr_spills,
        sgpr_spills=sgpr_spills,
        lds_bytes=0,
        has_dynamic_stack=False,
        limit=limit and BuiltLimit(limit, None if limit == "lds" else waves + 1, 0, 0),
        added_work_percent=work,
        moves=1,
        repeated_loads=0,
        order="kept",
    )


def plans_of(baseline, options, **changes):
    usual = {"name": "k", "is_baseline_safe": True, "was_refused": False, "builds": 1, "notes": []}
    return Plans(baseline=baseline, options=options, **usual | changes)


def verdict_of(trade, preference):
    chosen = preference.choose(trade)
    result = trade.baseline if chosen is None else trade.options[chosen]
    return optimize_verdict(trade, result, result.added_work_percent, preference)


OPTIONS = [built(3, work=2.0), built(4, work=10.0), built(5, work=40.0)]


@pytest.mark.parametrize(
    ("preference", "chosen"),
    [
        (Preference(), 1),
        (Preference(9.9), 0),
        (Preference(0), None),
        (Preference(100), 2),
        (Preference(100, goal=4), 1),
        (Preference(100, goal=2), None),
        (Preference(5, goal=5), 0),
    ],
)
def test_the_most_waves_within_the_cap_are_chosen_and_no_more_than_the_goal(preference, chosen):
    assert preference.choose(plans_of(built(2), OPTIONS)) == chosen


@pytest.mark.parametrize("cap", [-1, float("nan")])
def test_a_cap_is_a_percentage(cap):
    with pytest.raises(InputError):
        Preference(cap)


@pytest.mark.parametrize(
    "worse",
    [built(1), built(4, scratch=104), built(4, sgpr_spills=1), built(4, scratch=8, vgpr_spills=26)],
)
def test_a_gain_does_not_excuse_fewer_waves_more_scratch_or_a_spill_in_any_bank(worse):
    baseline = built(2, scratch=100)
    assert is_no_worse(built(2, scratch=100), baseline)
    assert not is_no_worse(worse, baseline)


def test_a_plan_is_worth_choosing_only_if_nothing_cheaper_is_as_good():
    cheap, more_waves, less_scratch = built(2, 60, 1.0), built(3, 80, 5.0), built(2, 0, 9.0)
    beaten = [built(2, 100, 0.0), built(2, 80, 2.0), built(3, 80, 6.0), built(2, 80, 5.0)]
    found = worth_choosing(
        [less_scratch, *beaten, more_waves, cheap], lambda each: each, built(2, 100)
    )
    assert found == [cheap, more_waves, less_scratch]


@pytest.mark.parametrize(
    ("baseline", "options", "preference", "sentence"),
    [
        (
            built(2),
            OPTIONS,
            Preference(),
            "k goes from 2 to 4 waves/EU for 10% more work. 5 waves/EU would take 40% more work.",
        ),
        (
            built(2),
            OPTIONS,
            Preference(50, goal=3),
            "k goes from 2 to 3 waves/EU for 2% more work.",
        ),
        (
            built(2),
            OPTIONS,
            Preference(50, goal=8),
            "k goes from 2 to 5 waves/EU for 40% more work. No plan reaches the goal of 8 waves/EU.",
        ),
        (
            built(2),
            OPTIONS,
            Preference(1),
            "k stays at 2 waves/EU: no plan gains anything within 1% more work. 3 waves/EU would take 2% more work.",
        ),
        (built(2), OPTIONS, Preference(goal=2), "k stays at 2 waves/EU, which meets the goal."),
        (built(2, limit="lds"), [], Preference(), "k stays at 2 waves/EU: LDS allows no more."),
        (
            built(2, limit="vgpr"),
            [],
            Preference(),
            "k stays at 2 waves/EU: no plan was found that does better.",
        ),
        (
            built(2, 144),
            [built(2, 108, 3.5), built(2, 0, 20.0)],
            Preference(),
            "k goes from 144 to 108 bytes of scratch for 3.5% more work. No scratch would take 20% more work.",
        ),
    ],
)
def test_the_verdict_gives_the_gain_its_price_and_the_next_step(
    baseline, options, preference, sentence
):
    assert verdict_of(plans_of(baseline, options), preference) == sentence


@pytest.mark.parametrize(
    ("options", "preference", "sentence"),
    [
        (
            [built(2, work=3.6)],
            Preference(),
            "A safe build runs at 2 waves/EU, for 3.6% more work.",
        ),
        (
            [built(2, work=3.6)],
            Preference(3.58),
            "A safe build takes 3.6% more work, which is over the cap of 3.58%.",
        ),
        ([], Preference(), "No safe build of the module was found that is as good."),
    ],
)
def test_a_broken_baseline_comes_first_and_any_safe_build_beats_it(options, preference, sentence):
    verdict = verdict_of(plans_of(built(2), options, is_baseline_safe=False), preference)
    assert (
        verdict
        == f"The compiler's own build of k fails the checker, and must not be used. {sentence}"
    )


def test_plans_that_were_refused_are_not_called_no_better():
    untried, failed = (plans_of(built(2), [], was_refused=True, builds=builds) for builds in (0, 1))
    assert verdict_of(untried, Preference(goal=4)).endswith("no plan is offered.")
    assert verdict_of(failed, Preference()).endswith("its plans could not be built.")
