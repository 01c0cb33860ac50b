"""To put a result into words."""

from rematviz_engine.explain.built import callee_spills_phrase, figures_phrase, spilled_phrase, why_it_cannot_launch
from rematviz_engine.explain.comparisons import (
    FileCounts,
    Parting,
    builds_difference,
    comparison_message,
    difference_sentence,
    differing_functions_message,
    file_message,
)
from rematviz_engine.explain.holders import held_across_loop_sentence, holders_sentence
from rematviz_engine.explain.moves import (
    cost_sentence,
    disagreement_sentence,
    live_ins_sentence,
    motive_sentence,
    relative_frequency,
)
from rematviz_engine.explain.notes import (
    changed_switches,
    compiler_sentence,
    is_known_to_differ,
    is_order_known,
    policy_phrase,
    pressure_note,
    unconfirmed_note,
)
from rematviz_engine.explain.phases import PHASE_LABELS, phase_message
from rematviz_engine.explain.phrases import BANK_NAMES, listed, plural, register_list, shortened, waves_phrase
from rematviz_engine.explain.regions import region_message, shares_phrase
from rematviz_engine.explain.registers import (
    HeldAtPeak,
    charge_sentence,
    decision_phrase,
    physical_register_message,
    register_explanation,
    register_message,
)
from rematviz_engine.explain.rejections import nature_of_rule
from rematviz_engine.explain.setting_sources import ASSUMED, IGNORED
from rematviz_engine.explain.step_json import describe_step
from rematviz_engine.explain.steps import step_message
from rematviz_engine.explain.text import references_of
from rematviz_engine.explain.versions import NO_VERSIONS
