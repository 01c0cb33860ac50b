"""What an analysis can shrug off, and a binary cannot: code from the wrong stage, or made for other settings."""

import re
from collections.abc import Sequence
from dataclasses import replace

from rematviz_engine.errors import InputError
from rematviz_engine.mir.ir import IrFunction, IrModule
from rematviz_engine.mir.source import Module
from rematviz_engine.pipeline.task import Task
from rematviz_engine.setup.function_settings import SettingName
from rematviz_engine.setup.options import Options, parse_features, parse_target
from rematviz_engine.setup.resolver import resolve_settings
from rematviz_engine.target.limits import WORK_GROUP_SIZE, integers
from rematviz_engine.target.processors import PROCESSORS
from rematviz_engine.toolchain.from_ir import own_processor

CANNOT_FINISH = "cannot-finish"

_ALLOCATED = re.compile(r"^noVRegs: *true", re.M)
_IN_SSA = re.compile(r"^isSSA: *true", re.M)
_WAVE_SIZE = re.compile(r"\+wavefrontsize(32|64)")
_STOP_HERE = "Give its source or IR, or MIR from -stop-before=machine-scheduler."


def check_ir(ir: IrModule, options: Options, *, is_launch_known: bool) -> None:
    """A front end folds the processor, the wave size and the work-group's size into the code."""
    if ir.is_from_triton and not is_launch_known:
        message = "Triton's IR does not say whether to fuse multiplies and adds. Give the kernel's whole folder."
        raise InputError(message, CANNOT_FINISH)
    processor = own_processor(ir)
    if processor and options.target and parse_target(options.target).processor != processor:
        raise _made_for_other(SettingName.TARGET, "IR")
    asked = (
        [str(options.wave_size)]
        if options.wave_size
        else _WAVE_SIZE.findall(",".join(parse_features(options.features or "")))
    )
    for function in ir.functions.values():
        own = _WAVE_SIZE.findall(function.attributes.get("target-features", ""))
        own += [str(PROCESSORS[processor].wave_sizes[0])] if processor else []
        if asked and own and asked[-1] != own[0]:
            raise _made_for_other(SettingName.WAVE_SIZE, "IR")
        if options.work_group_size and not _allows_size(ir, function, options.work_group_size):
            message = f"This code was made for another work-group size than {options.work_group_size}."
            raise InputError(f"{message} Change that in its source.", CANNOT_FINISH)


def _allows_size(ir: IrModule, function: IrFunction, size: int) -> bool:
    """Triton states a range, and lays its kernel out for the largest."""
    sizes = integers(function.attributes.get(WORK_GROUP_SIZE))
    if len(sizes) != 2 or not function.convention:
        return True
    return size == sizes[1] if ir.is_from_triton else sizes[0] <= size <= sizes[1]


def check_mir(module: Module, tasks: Sequence[Task]) -> None:
    """Whatever passes is MIR that a compiler can finish as it stands."""
    lacking = module.ir.functions.keys() - {task.source.name for task in tasks}
    if lacking and not module.is_compiled:
        raise InputError(f"The IR defines {min(lacking)[:80]}, but its MIR is missing. {_STOP_HERE}", CANNOT_FINISH)
    if len({task.uploaded.subtarget.processor for task in tasks}) > 1:
        raise InputError("The functions are for several processors, and a binary is for one.", CANNOT_FINISH)
    for task in tasks:
        _check_lds(task)
    for task in () if module.is_compiled else tasks:
        if cause := _out_of_place(task, is_only=len(tasks) == 1):
            raise InputError(f"{task.source.name[:80]} is {cause}. {_STOP_HERE}", CANNOT_FINISH)
        if setting := _changed_setting(task):
            raise _made_for_other(setting, "MIR")


def _made_for_other(setting: SettingName, form: str) -> InputError:
    other = "other features" if setting is SettingName.FEATURES else f"another {setting}"
    message = f"This {form} was compiled for {other}, and would not run correctly. Compile its source again."
    return InputError(message, CANNOT_FINISH)


def _check_lds(task: Task) -> None:
    chosen = task.options.lds
    if chosen is None or task.options.function not in (None, task.source.name):
        return
    function = task.uploaded.program.function
    static = resolve_settings(task.module, function, replace(task.options, lds=None), task.policy.release).lds_bytes
    if chosen < static:
        message = (
            f"{task.source.name[:80]} has {static:,} bytes of static LDS, and the LDS that you give includes those."
        )
        raise InputError(message, "invalid-option")


def _out_of_place(task: Task, is_only: bool) -> str | None:
    shapes = task.uploaded.program.function.shapes
    has_virtual_registers = any(shape.mentions for shape in shapes)
    if not has_virtual_registers and (is_only or _ALLOCATED.search(task.source.head)):
        return "already allocated"
    if any(shape.is_phi for shape in shapes) or (task.module.ir.functions and _IN_SSA.search(task.source.head)):
        return "still in SSA form"
    return None


def _changed_setting(task: Task) -> SettingName | None:
    """One that instruction selection has relied on."""
    settings = task.uploaded.settings
    if changed := [each.name for each in settings.retargeted if each.name is not SettingName.LDS]:
        return changed[0]
    written = task.module.ir.functions.get(task.source.name)
    if written is None or "target-cpu" not in written.attributes:
        return None
    plain = replace(task.options, target=None, triple=None, features=None)
    own = resolve_settings(task.module, task.uploaded.program.function, plain, task.policy.release)
    if set(settings.features) != set(own.features):
        return SettingName.FEATURES
    return SettingName.TRIPLE if task.module.ir.triple and settings.triple != own.triple else None
