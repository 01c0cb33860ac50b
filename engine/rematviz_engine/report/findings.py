"""Warnings about a result as a whole: wherever a figure may not mean what a reader takes it to mean."""

from collections.abc import Iterator
from itertools import compress, count

from rematviz_engine.analysis.regions import Region
from rematviz_engine.mir.instruction_parser import STOP_BEFORE_SCHEDULER
from rematviz_engine.mir.machine_function import spelling
from rematviz_engine.record.phrases import listed, plural, region_list, waves_phrase
from rematviz_engine.record.schema import BANK_NAMES, BANKS, Finding, FunctionSummary
from rematviz_engine.remat.stage import Stage
from rematviz_engine.target.opcodes import opcodes


def warning(code: str, message: str) -> Finding:
    return {"severity": "warning", "code": code, "message": message}


def find_warnings(stage: Stage, summary: FunctionSummary) -> Iterator[Finding]:
    if retargeted := stage.given.settings.retargeted:
        message = (
            f"The code was not recompiled for {listed(retargeted)}. Only the limits changed, not the instructions."
        )
        yield warning("retargeted", message)
    yield from _about_the_input(stage, summary)
    if stage.policy.family != "best":
        yield from _about_llvms_counts(stage, summary)
    yield from _about_physical_registers(stage, summary)


def _about_the_input(stage: Stage, summary: FunctionSummary) -> Iterator[Finding]:
    program, major = stage.given.program, stage.policy.release.major
    known = opcodes(stage.policy.release)
    names = {member.opcode for shape in program.function.shapes for member in shape.members or [shape]}
    summary["unknown_opcodes"] = unknown = sorted(name for name in names if name and name not in known)
    if unknown:
        affected = sum(rows for shape, rows in program.function.shapes.items() if shape.opcode in unknown)
        message = (
            f"LLVM {major} has no opcode {listed(unknown)} ({plural(affected, 'instruction')}). "
            "An unknown opcode is treated as not rematerializable."
        )
        yield warning("unknown-opcode", message)
    if "PHI" in names:
        command = STOP_BEFORE_SCHEDULER.replace("CPU", stage.subtarget.processor.name)
        message = (
            f"This MIR still has PHIs, a form that the stage never sees, so LLVM's figures will differ. Use: {command}"
        )
        yield warning("ssa-form", message)
    undefined = [
        spelling(program.registers.names[reg])
        for reg in compress(count(), program.users)
        if not program.defs[reg] and any(row.read_lanes(reg) for row in program.users[reg])
    ]
    if undefined:
        yield warning("undefined-register", f"Read but never defined, and so not counted: {listed(undefined)}.")


def _about_llvms_counts(stage: Stage, summary: FunctionSummary) -> Iterator[Finding]:
    program = stage.given.program
    stale: list[Region] = []
    separate: list[Region] = []
    bundled: list[Region] = []
    for region in stage.regions.by_index:
        true, seen = program.pressure(region), stage.seen[region.place]
        if seen != true:
            tracked = program.tracked_pressure(region)
            (separate if seen == tracked else stale if stage.stale_live_ins[region.place] else bundled).append(region)

    for regions, code, cause in (
        (stale, "stale-live-ins", "counts registers that are no longer live"),
        (separate, "separate-peaks", "adds up the separate peaks of VGPR and av_* classes"),
        (bundled, "bundle-miscount", "sees only the first instruction of a bundle"),
    ):
        if regions:
            first = max(regions, key=lambda region: sum(stage.seen[region.place]))
            true, seen = program.pressure(first), stage.seen[first.place]
            bank = max(range(3), key=lambda bank: abs(seen[bank] - true[bank]))
            names = [spelling(program.registers.names[reg]) for reg in sorted(stage.stale_live_ins[first.place])]
            which = f" (stale: {listed(names)})" if regions is stale else ""
            message = (
                f"In {region_list([region.index for region in regions])} LLVM {cause}: it sees {seen[bank]} "
                f"{BANK_NAMES[BANKS[bank]]}s in R{first.index}, where {true[bank]} are live{which}. "
                "Its decisions follow its own count."
            )
            yield warning(code, message)
    reached = min([stage.limits.work_group_waves, *map(stage.subtarget.occupancy, set(stage.program.pressures()))])
    if stage.occupancy.recorded > reached and summary["decided_by"] != "diff":
        after = summary["occupancy"]["after"]
        message = f"LLVM records {waves_phrase(stage.occupancy.recorded)}, but the code reaches only {after}."
        yield warning("occupancy-not-reached", message)


def _about_physical_registers(stage: Stage, summary: FunctionSummary) -> Iterator[Finding]:
    if limiter := summary["limiter"]:
        position = summary["regions"][limiter["region"]]["peak_rows"][limiter["bank"]]
        kind = BANK_NAMES[limiter["bank"]]
        live = [
            name for name in stage.program.physical.general_registers_live(position) if name.startswith(kind.lower())
        ]
        if live:
            subject = f"{plural(len(live), f'physical {kind}')} {'is' if len(live) == 1 else 'are'}"
            message = (
                f"{subject} live at the peak of R{limiter['region']} too. Pressure counts only virtual registers, "
                "as LLVM's does, so the allocated code needs more."
            )
            yield warning("physical-registers", message)
