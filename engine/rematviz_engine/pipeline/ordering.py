"""Whose order a function is in when the stage receives it."""

from dataclasses import replace

from rematviz_engine.assess import warnings
from rematviz_engine.assess.result import Order, OrderSource
from rematviz_engine.pipeline.task import Task
from rematviz_engine.policy_choice import guess_from_compiler
from rematviz_engine.toolchain.compiler import llvm_major
from rematviz_engine.toolchain.log import LogGap, order_at_entry
from rematviz_engine.toolchain.log_decisions import LoggedStage
from rematviz_engine.toolchain.scheduling import Attempt, CompilerRun, FailedRun


def settle_order(task: Task, attempt: Attempt | None, logged: LoggedStage | None) -> Order:
    if task.source.log:
        return _order_of_log(task, task.source.log, logged)
    if isinstance(attempt, CompilerRun):
        return _order_of_compiler(task, attempt)
    if isinstance(attempt, FailedRun):
        return Order(OrderSource.UPLOAD, task.uploaded, [warnings.CompilerFailed(attempt)])
    return Order(OrderSource.UPLOAD, task.uploaded, is_final=task.is_past_the_stage)


def _order_of_log(task: Task, log: list[str], logged: LoggedStage | None) -> Order:
    entry = order_at_entry(task.uploaded.program, log)
    if isinstance(entry, LogGap):
        return Order(OrderSource.UPLOAD, task.uploaded, [warnings.LogIncomplete(entry)])
    occupancy = logged.start_waves if logged else None
    given = replace(task.uploaded, program=task.uploaded.program.other_version(entry), occupancy=occupancy)
    return Order(OrderSource.LOG, given)


def _order_of_compiler(task: Task, run: CompilerRun) -> Order:
    occupancy = _occupancy_for(task, run)
    given = replace(task.uploaded, program=task.uploaded.program.other_version(run.entry), occupancy=occupancy)
    return Order(OrderSource.COMPILER, given, [warnings.IrReplaced()] if run.lost_ir else [])


def order_under(order: Order, task: Task, attempt: Attempt | None) -> Order:
    """The same order, for a task that has another policy."""
    if isinstance(attempt, CompilerRun):
        occupancy = _occupancy_for(task, attempt)
    else:
        occupancy = order.given.occupancy
    is_reordered = order.given.program is not order.given.uploaded
    program = order.given.program.counted_as(task.policy.release) if is_reordered else task.uploaded.program
    return replace(order, given=replace(task.uploaded, program=program, occupancy=occupancy))


def _occupancy_for(task: Task, run: CompilerRun) -> int | None:
    """Another LLVM counts, and rates SGPRs and LDS, in its own way. So its occupancy is not this policy's."""
    plausible = guess_from_compiler(run.compiler.version).plausible
    is_alike = llvm_major(run.compiler.version) == task.policy.release.major or plausible[0].name == task.policy.name
    return run.occupancy if is_alike else None
