"""Take any kind of input through the compilers that it needs, to a small test that keeps one decision."""

from rematviz.inputs.analysing import Run, prepare_code
from rematviz.inputs.kinds import Input
from rematviz_engine import InputError
from rematviz_engine.facade.reducing import NOT_A_REPLAY, Reduction, parse_keep, reduce_upload


def reduce_input(given: Input, run: Run, keep: str) -> Reduction:
    """The toolchain's llc runs the test, whatever the order."""
    wanted = parse_keep(keep)
    if run.after is not None:
        raise InputError(NOT_A_REPLAY, "invalid-option")
    prepared = prepare_code(given, run)
    return reduce_upload(
        prepared.code,
        prepared.options,
        wanted,
        compilers=run.toolchain.llcs,
        keeps_order=run.order == "as-is",
        provenance=prepared.provenance,
        progress=run.progress,
        max_instructions=run.max_instructions,
    )
