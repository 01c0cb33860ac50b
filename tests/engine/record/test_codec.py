from typing import get_args

import msgspec
import pytest

from rematviz_engine import Options, analyze
from rematviz_engine.pipeline.analyze import Analysis
from rematviz_engine.record.codec import FORMAT, decode_record, encode_record, table_lengths
from rematviz_engine.remat.events import Event
from rematviz_engine.remat.motives import Dissent, Motive
from rematviz_engine.remat.rules.registry import evidence_types
from tests.support import CASES, LLVM_POLICIES, case, form


def through_the_codec(record):
    parts = dict(encode_record(record))
    return decode_record(lambda name, decode: decode(parts[name]), table_lengths(record), FORMAT)


def assert_survives(analysis):
    stored = Analysis(
        list(map(through_the_codec, analysis.records)), analysis.preamble, analysis.form, []
    )
    assert [list(record.steps) for record in stored.records] == [
        list(record.steps) for record in analysis.records
    ]
    assert stored.functions(pressure=True) == analysis.functions(pressure=True)
    assert stored.mir() == analysis.mir()


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize("policy", [*LLVM_POLICIES, "best"])
def test_a_record_reads_back_as_it_was_written(name, policy):
    assert_survives(analyze(case(name), Options(policy=policy)))


def test_so_does_a_replay():
    assert_survives(analyze(form("debug-only"), Options(target="gfx900", policy="llvm-22")))


def test_the_names_that_format_2_stores_are_all_still_there():
    stored = {
        "Skipped": "cause strategy",
        "ObjectiveSet": "target_regions region",
        "Rejected": "register opcode region reason evidence",
        "RoundScored": "number candidates leaders",
        "Rematerialized": "register opcode region defs motive copies copy_count chain into live_in_lost "
        "is_original_deleted is_narrowed original_frequency copy_frequency effect",
        "ScoreWentStale": "register score",
        "Recounted": "still_over region corrections",
        "NoCandidateHelps": "region to_go still_over",
        "PlanDropped": "region to_go still_over planned_moves",
        "NoPlanGains": "region to_go",
        "Kept": "achieved ground",
        "RolledBack": "region at_entry achieved undone is_restored_in_place effect",
        "BestScore": "score runner_up",
        "NextInRegionOrder": "",
        "InBestPlan": "",
        "Forced": "",
        "CompilersChoice": "score dissent",
        "WouldReject": "reason opcode other",
        "WouldNotMove": "",
        "WouldMoveAtOtherTurn": "",
        "Evidence": "rows other",
        "UnavailableInput": "rows other how",
        "Unrepeatable": "rows other objection subject",
        "ChangingInput": "rows other physical is_written",
        "LiveScc": "rows other is_at_user",
        "Users": "rows other are_in_several_regions",
        "PhiUser": "rows other",
    }
    kinds = {
        kind.__name__: kind for union in (Event, Motive, Dissent) for kind in get_args(union)
    } | evidence_types()
    for name, written in stored.items():
        fields = msgspec.structs.fields(kinds[name])
        assert {field.name for field in fields if field.required} <= set(written.split()), name
        assert set(written.split()) <= {field.name for field in fields}, name
