"""How the moves in a test's CHECK lines stand to each policy's."""

from collections.abc import Sequence

from rematviz_engine.assess.departures import Departure
from rematviz_engine.explain.phrases import agreeing, listed, register_list
from rematviz_engine.explain.rejections import failure_phrase
from rematviz_engine.record.schema import CheckLines, CheckRow
from rematviz_engine.remat.motives import WouldReject

_REGISTERS_NAMED = 4


def describe_checks(prefix: str, departures: Sequence[Departure], compiler: str | None) -> CheckLines:
    """`compiler` gave the order that the policies ran on."""
    alike = [each.policy.name for each in departures if each.agreement.has_same_moves]
    deed = "the same registers" if departures[0].agreement.moved else "nothing either"
    if len(alike) == len(departures):
        sentence = f"Every policy moves {deed}."
    elif alike:
        sentence = f"{listed(alike, most=len(alike))} {agreeing(len(alike), 'moves', 'move')} {deed}."
    else:
        sentence = "No policy moves the same registers."
    order = f"in the order that the scheduler of {compiler} gives it" if compiler else "in the order of the test"
    return CheckLines(
        prefix=prefix,
        sentence=str(sentence),
        order_note=f"Each policy ran on the code {order}. The test's own LLVM may have ordered it otherwise.",
        rows=list(map(_row, departures)),
    )


def other_target_note(prefix: str, written_for: Sequence[str], target: str) -> str:
    if not written_for:
        return ""
    return (
        f"The {prefix} lines were written for {listed(written_for)}. A compiler for {target} may move other registers."
    )


def _row(departure: Departure) -> CheckRow:
    agreement = departure.agreement
    return CheckRow(
        policy=departure.policy.name,
        agrees=agreement.has_same_moves,
        only_checks=list(agreement.only_compiler),
        only_policy=list(agreement.only_policy),
        difference=" ".join(filter(None, (_left(departure), _added(departure)))),
    )


def _left(departure: Departure) -> str:
    names = departure.agreement.only_compiler
    if not names:
        return ""
    left = f"It leaves {register_list(names, most=_REGISTERS_NAMED)}"
    if isinstance(dissent := departure.dissent, WouldReject):
        failure = failure_phrase(dissent.reason, dissent.opcode, dissent.other)
        return f"{left}, and rejects {names[0] if names[1:] else 'it'}: {failure}."
    return f"{left}, as it rolls its moves back." if departure.is_rolled_back and not dissent else f"{left} in place."


def _added(departure: Departure) -> str:
    names = departure.agreement.only_policy
    return f"It moves {register_list(names, most=_REGISTERS_NAMED)}, which the lines do not." if names else ""
