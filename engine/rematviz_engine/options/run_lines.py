"""Which processor a function is analysed for."""

from collections.abc import Collection, Sequence

from msgspec import Struct

from rematviz_engine.errors import InputError, invalid_option
from rematviz_engine.mir.ir import IrFunction
from rematviz_engine.mir.source import Module, RunLine
from rematviz_engine.options.options import (
    Options,
    flag_name,
    is_harmless_flag,
    parse_target,
    unpassed_flags,
)
from rematviz_engine.options.settings import Source, Sourced
from rematviz_engine.target.processors import (
    DEFAULT_PROCESSOR,
    PROCESSORS,
    Processor,
    processor_of_triple,
)


class ProcessorChoice(Struct, frozen=True):
    processor: Processor
    source: Source
    features: list[str]  # given with it, as in gfx90a:xnack+
    replaced: str | None = None  # the file's own processor, if that is another


def choose_processor(module: Module, ir: IrFunction, options: Options) -> ProcessorChoice:
    own = _named_by_file(module, ir)
    if options.target:
        name, features = parse_target(options.target)
        for named in own:
            if canonical_name(named.value) == name:
                return ProcessorChoice(PROCESSORS[name], named.source, features)
        replaced = next((named.value for named in own if named.source is not Source.ASSUMED), None)
        return ProcessorChoice(PROCESSORS[name], Source.CHOSEN, features, replaced)
    implied = processor_of_triple(options.triple or "")
    if own and not (implied and own[0].source is Source.ASSUMED):
        name, features = parse_target(own[0].value)
        return ProcessorChoice(PROCESSORS[name], own[0].source, features)
    if implied:
        return ProcessorChoice(PROCESSORS[implied], Source.CHOSEN, [])
    raise InputError(
        "The input names no processor. Choose a target, such as gfx90a, and the work-group size if you know it.",
        "target-needed",
    )


def _named_by_file(module: Module, ir: IrFunction) -> list[Sourced]:
    """The one that the code was compiled for or, with none such, those of the RUN lines."""
    if name := ir.attributes.get("target-cpu"):
        runs = module.run_lines if module.is_compiled else []  # llc writes its -mcpu into the IR.
        asking = next((run for run in runs if processor_of(run) == name), None)
        return [Sourced(name, source_of(asking) if asking else Source.TARGET_CPU)]
    if name := processor_of_triple(module.ir.triple or ""):
        return [Sourced(name, Source.TRIPLE)]
    named = [
        Sourced(name, source_of(run)) for run in module.run_lines if (name := processor_of(run))
    ]
    return named or (
        [Sourced(DEFAULT_PROCESSOR, Source.ASSUMED)] if leave_it_to_llvm(module.run_lines) else []
    )


def leave_it_to_llvm(runs: Sequence[RunLine]) -> bool:
    """A test's commands have no `-mcpu`, not even one whose value could not be read."""
    return any(run.is_lit_directive for run in runs) and not any(
        "-mcpu" in run.flags for run in runs
    )


def processor_of(run: RunLine) -> str | None:
    return run.processor or processor_of_triple(run.triple or "")


def run_lines_for(processor: str, runs: Sequence[RunLine]) -> list[RunLine]:
    """Those that name it or, with none such, those that name no processor."""
    naming = [run for run in runs if canonical_name(processor_of(run) or "") == processor]
    return naming or [run for run in runs if not processor_of(run)]


def source_of(run: RunLine) -> Source:
    return Source.RUN_LINE if run.is_lit_directive else Source.COMMAND_IN_TEXT


def canonical_name(target: str) -> str:
    """An unknown processor's name is left as it is."""
    try:
        return parse_target(target).processor
    except InputError:
        return target


def offered_targets(module: Module) -> list[str]:
    """The known processors that the RUN lines name."""
    named = [canonical_name(name) for run in module.run_lines if (name := processor_of(run))]
    return list(dict.fromkeys(name for name in named if name in PROCESSORS))


# Which of a test's llc commands is followed, and how far it can be.


def chosen_run_lines(runs: list[RunLine], options: Options) -> list[RunLine]:
    if options.run_line is None:
        return runs
    if options.run_line > len(runs):
        message = (
            f"There is no RUN line {options.run_line}: the input has {len(runs)} that run llc."
        )
        raise invalid_option(message)
    return [runs[options.run_line - 1]]


def build_of(run: RunLine) -> str:
    """The flags that decide what it builds. Two lines with the same give the same code."""
    target = {"mtriple": run.triple, "mcpu": run.processor, "mattr": run.features}
    named = (f"-{option}={value}" for option, value in target.items() if value)
    source = ["(on the output of another program)"] if run.is_piped else []
    return " ".join(
        [*named, *filter(is_harmless_flag, run.flags), *unpassed_flags(run.flags), *source]
    )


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
