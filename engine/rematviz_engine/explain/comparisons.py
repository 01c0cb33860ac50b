"""Sentences about several results at once: the functions of a file, or one function in two analyses."""

from rematviz_engine.explain.built import figures_phrase
from rematviz_engine.explain.phrases import agreeing, plural, waves_phrase
from rematviz_engine.explain.text import Text, join, register, say
from rematviz_engine.record.function_record import FunctionRecord
from rematviz_engine.record.schema import Built


def file_message(*, functions: int, broken: int, changed: int, gaining: int) -> str:
    if broken:
        return f"Broken rewrite in {broken:,} of {functions:,} functions."
    return f"Of {functions:,} functions, the stage changes {changed:,} and raises the occupancy of {gaining:,}."


def differing_functions_message(differing: int, functions: int) -> str:
    return f"{differing:,} of {plural(functions, 'function')} {agreeing(differing, 'differs', 'differ')}."


def comparison_message(a: FunctionRecord, b: FunctionRecord, first_difference: str | None) -> Text:
    """`first_difference` is the name of a register."""
    broken = [f"{name} has a broken rewrite." for name, side in (("B", b), ("A", a)) if _is_broken(side)]
    if first_difference:
        parting = say("They first disagree about {register}.", register=register(first_difference))
    else:
        parting = Text("They agree on every register.")
    builds = _builds(a.summary.get("built"), b.summary.get("built"))
    waves = f"Before allocation: {_waves(a, b)}" if builds else _waves(a, b)
    return join([*broken, builds, waves, _moves(a, b), _excess(a, b), parting])


def _builds(a: Built | None, b: Built | None) -> str:
    in_a, in_b = (built and figures_phrase(built) for built in (a, b))
    if in_a and in_a == in_b:
        return f"Both are built with {in_a}."
    return " ".join(f"{name} is built with {figures}." for name, figures in (("A", in_a), ("B", in_b)) if figures)


def _is_broken(record: FunctionRecord) -> bool:
    return any(finding["severity"] == "error" for finding in record.summary["findings"])


def _waves(a: FunctionRecord, b: FunctionRecord) -> str:
    in_a = a.summary["occupancy"]["after"]
    in_b = b.summary["occupancy"]["after"]
    if in_a == in_b:
        return f"Both reach {waves_phrase(in_a)}."
    return f"A reaches {waves_phrase(in_a)}, B reaches {in_b}."


def _moves(a: FunctionRecord, b: FunctionRecord) -> str:
    in_a = _what_it_does(a)
    in_b = _what_it_does(b)
    return f"Each {in_a}." if in_a == in_b else f"B {in_b} where A {in_a}."


def _what_it_does(record: FunctionRecord) -> str:
    moved = record.summary["moved"]
    if record.summary["outcome"] == "rolled-back" and not moved:
        return f"rolls back {plural(len(record.edits) - 1, 'move')}"
    return f"moves {plural(len(moved), 'register')}"


def _excess(a: FunctionRecord, b: FunctionRecord) -> str:
    _, in_a = a.summary["spill_excess"]
    _, in_b = b.summary["spill_excess"]
    return "" if in_a == in_b else f"The excess that may spill is {in_a} in A and {in_b} in B."
