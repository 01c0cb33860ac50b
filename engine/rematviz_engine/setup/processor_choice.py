"""Which processor a function is analysed for."""

from dataclasses import dataclass

from rematviz_engine.errors import InputError
from rematviz_engine.mir.ir import IrFunction
from rematviz_engine.mir.source import Module, RunLine
from rematviz_engine.setup.function_settings import Source, Sourced
from rematviz_engine.setup.options import Options, parse_target
from rematviz_engine.target.processors import PROCESSORS, Processor, processor_of_triple


@dataclass(frozen=True, slots=True)
class ProcessorChoice:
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
        return ProcessorChoice(PROCESSORS[name], Source.CHOSEN, features, own[0].value if own else None)
    if own:
        name, features = parse_target(own[0].value)
        return ProcessorChoice(PROCESSORS[name], own[0].source, features)
    if implied := processor_of_triple(options.triple or ""):
        return ProcessorChoice(PROCESSORS[implied], Source.CHOSEN, [])
    raise InputError(
        "The input names no processor. Choose a target, such as gfx90a, and the work-group size if you know it.",
        "target-needed",
    )


def _named_by_file(module: Module, ir: IrFunction) -> list[Sourced]:
    """The one that the code was compiled for or, with none such, those of the RUN lines."""
    if name := ir.attributes.get("target-cpu"):
        return [Sourced(name, Source.TARGET_CPU)]
    if name := processor_of_triple(module.ir.triple or ""):
        return [Sourced(name, Source.TRIPLE)]
    return [Sourced(run.processor, source_of(run)) for run in module.run_lines if run.processor]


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
    named = [canonical_name(run.processor) for run in module.run_lines if run.processor]
    return list(dict.fromkeys(name for name in named if name in PROCESSORS))
