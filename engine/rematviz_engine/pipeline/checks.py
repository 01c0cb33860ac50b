"""A test's CHECK lines in the place of a compiler's output: which of them belong to which RUN line."""

from collections.abc import Sequence

from rematviz_engine.errors import InputError
from rematviz_engine.mir.check_lines import UNUSABLE_CHECKS, labelled_prefixes
from rematviz_engine.mir.source import FunctionSource, Module, RunLine
from rematviz_engine.setup.options import Options
from rematviz_engine.setup.processor_choice import canonical_name, processor_of, run_lines_for

_PREFIXES_NAMED = 8
_LABEL_WITHIN = 50  # lines of a body


def offered_prefixes(module: Module, source: FunctionSource) -> list[str]:
    """Those under which the function's body has the scheduler's output."""
    if module.is_compiled or not any("-LABEL:" in line for line in source.body[:_LABEL_WITHIN]):
        return []
    runs = module.checked_run_lines
    usable = {prefix for run in runs if run.is_scheduler_alone for prefix in run.check_prefixes}
    return [prefix for prefix in labelled_prefixes(source) if prefix in usable or not runs]


def choose_run_lines(module: Module, prefix: str, options: Options) -> set[str]:
    """Leaves the module only the RUN lines of that prefix, and returns the prefixes that all of them check."""
    runs = module.checked_run_lines
    own = [run for run in runs if prefix in run.check_prefixes]
    if not runs and any(prefix in labelled_prefixes(source) for source in module.functions):
        return {prefix}
    if not own:
        raise InputError(f"No RUN line checks the prefix {prefix[:60]}. {_choices(module)}", UNUSABLE_CHECKS)
    own = [run for run in own if run.is_scheduler_alone]
    if not own:
        message = f"The lines of {prefix} show more than the machine scheduler's order and moves. {_choices(module)}"
        raise InputError(message, UNUSABLE_CHECKS)
    chosen = _for_target(own, options)
    module.run_lines = chosen
    return set.intersection(*(set(run.check_prefixes) for run in chosen))


def other_processors(module: Module, target: str) -> list[str]:
    """Those that the replayed lines were written for, unless `target` is among them."""
    named = dict.fromkeys(canonical_name(processor_of(run) or "") for run in module.run_lines)
    return [] if target in named or "" in named else list(named)


def _for_target(runs: Sequence[RunLine], options: Options) -> list[RunLine]:
    return (options.target and run_lines_for(canonical_name(options.target), runs)) or list(runs)


def _choices(module: Module) -> str:
    offered = dict.fromkeys(prefix for source in module.functions for prefix in offered_prefixes(module, source))
    if offered:
        return f"Choose {' or '.join(list(offered)[:_PREFIXES_NAMED])}."
    return "This takes the lines that update_mir_test_checks.py writes for -run-pass=machine-scheduler."
