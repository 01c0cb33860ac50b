"""Which of a test's llc commands is followed, and how far it can be."""

from collections.abc import Collection, Sequence

from rematviz_engine.errors import InputError
from rematviz_engine.mir.source import RunLine
from rematviz_engine.setup.llc_flags import flag_name, is_harmless_flag, unpassed_flags
from rematviz_engine.setup.options import Options
from rematviz_engine.setup.processor_choice import canonical_name, run_lines_for


def chosen_run_lines(runs: list[RunLine], options: Options) -> list[RunLine]:
    if options.run_line is None:
        return runs
    if options.run_line > len(runs):
        message = f"There is no RUN line {options.run_line}: the input has {len(runs)} that run llc."
        raise InputError(message, "invalid-option")
    return [runs[options.run_line - 1]]


def build_of(run: RunLine) -> str:
    """The flags that decide what it builds. Two lines with the same give the same code."""
    target = {"mtriple": run.triple, "mcpu": run.processor, "mattr": run.features}
    named = (f"-{option}={value}" for option, value in target.items() if value)
    source = ["(on the output of another program)"] if run.is_piped else []
    return " ".join([*named, *filter(is_harmless_flag, run.flags), *unpassed_flags(run.flags), *source])


def distinct_builds(runs: Sequence[RunLine], target: str | None) -> dict[int, str]:
    """Each by the number of its first RUN line. With a target, only those for it."""
    fitting = set(run_lines_for(canonical_name(target), runs) if target else runs)
    numbers: dict[str, int] = {}
    for number, run in enumerate(runs, 1):
        if run in fitting:
            numbers.setdefault(build_of(run), number)
    return {number: build for build, number in numbers.items()}


def what_is_not_followed(run: RunLine, chosen_flags: Collection[str]) -> list[str]:
    """The parts of the command that rematviz does not run for it."""
    given = set(map(flag_name, chosen_flags))
    flags = [flag for flag in unpassed_flags(run.flags) if flag_name(flag) not in given]
    return ["the program in front of llc", *flags] if run.is_piped else flags


def triple_for(processor: str, runs: Sequence[RunLine]) -> str | None:
    """What a command for that processor puts in the place of the IR's own."""
    run = next(iter(run_lines_for(processor, runs)), None)
    return run.triple if run and run.overrides_triple and run.is_lit_directive else None
