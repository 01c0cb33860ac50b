"""From any input to a small test that keeps one decision."""

from dataclasses import dataclass, replace

from rematviz.compilers.toolchain import Toolchain
from rematviz.ids import make_id
from rematviz.inputs.kinds import Input
from rematviz.inputs.run import Run, prepare_code
from rematviz.jobs.analyze import AnalysisJob
from rematviz.jobs.job import FunctionJob, Output, PartAddress, Workplace
from rematviz.store.format import pack
from rematviz.store.reader import StoredFunction
from rematviz_engine import InputError
from rematviz_engine.errors import invalid_option
from rematviz_engine.reduce.keep import Reduction
from rematviz_engine.reduce.reduction import parse_keep, reduce_upload
from rematviz_engine.reduce.sentences import NOT_A_REPLAY


def reduce_input(given: Input, run: Run, keep: str) -> Reduction:
    """The toolchain's llc runs the test, whatever the order."""
    wanted = parse_keep(keep)
    if run.after is not None:
        raise invalid_option(NOT_A_REPLAY)
    prepared = prepare_code(given, run)
    return reduce_upload(
        prepared.code,
        prepared.options,
        wanted,
        compilers=run.toolchain.llcs,
        keeps_order=run.options.order == "as-is",
        provenance=prepared.provenance,
        progress=run.progress,
        max_instructions=run.max_instructions,
    )


def reduction_address(function: StoredFunction, keep: str) -> PartAddress:
    name = make_id(keep.encode(errors="replace"))
    return PartAddress(function.analysis.id, f"{function.number}/reductions/{name}")


@dataclass(frozen=True)
class ReduceJob(FunctionJob):
    keep: str
    upload: AnalysisJob

    @staticmethod
    def of(function: StoredFunction, keep: str, toolchain: Toolchain) -> "ReduceJob":
        upload = AnalysisJob.of_stored(function.analysis)
        upload = replace(upload, after=None, options=function.own_options, toolchain=toolchain)
        return ReduceJob(reduction_address(function, keep), keep, upload)

    def run(self, workplace: Workplace) -> Output:
        given, run = self.upload.unpack(workplace)
        stops: list[str] = []
        run = replace(run, toolchain=run.toolchain.reporting_to(stops))
        reduction = reduce_input(given, run, self.keep)
        if stops:  # A stored result would outlast the cause.
            raise InputError(stops[0], "limit")
        return Output({self.address.part: pack(reduction)})
