from rematviz_engine import Options, analyze
from rematviz_engine.explain.registers import register_message
from tests.support import case


def test_a_rollback_is_not_counted_among_the_moves_that_met_the_goal():
    (timeline,) = analyze(case("rollback"), Options(policy="llvm-22")).timelines
    (unasked,) = (record for record in timeline.record.registers if record and record.name == "1")
    assert "already met by moving %0 before its turn" in register_message(timeline, unasked)
