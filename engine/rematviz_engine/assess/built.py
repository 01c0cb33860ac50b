"""What a compiler built: how many of its waves can be resident, and what holds them there."""

from dataclasses import replace

from msgspec import structs

from rematviz_engine.llvm.assembly import Assembled
from rematviz_engine.llvm.compiler import llvm_major
from rematviz_engine.options.settings import Settings
from rematviz_engine.record.schema import Built, BuiltLimit, Cap
from rematviz_engine.target.limits import Residency, WorkGroupSizes
from rematviz_engine.target.pressure import Pressure
from rematviz_engine.target.processors import RELEASES, release_nearest
from rematviz_engine.target.subtarget import Subtarget

USUAL_SIZE = 256  # of a work-group


def describe_build(assembled: Assembled, settings: Settings) -> Built:
    residency = residency_of(settings, assembled.lds_bytes)
    built = Built(
        compiler=assembled.compiler,
        occupancy=None,
        vgprs=assembled.vgprs,
        agprs=assembled.agprs,
        sgprs=assembled.sgprs,
        scratch_bytes=assembled.scratch_bytes,
        vgpr_spills=assembled.spills.vgprs,
        sgpr_spills=assembled.spills.sgprs,
        compiler_occupancy=assembled.occupancy,
        lds_bytes=residency.lds_bytes,
        has_dynamic_stack=assembled.has_dynamic_stack,
        limit=None,
        spilling_callees=list(assembled.spilling_callees),
    )
    if assembled.occupancy is None:
        return built
    occupancy = residency.waves(assembled.occupancy)
    together = residency.waves_per_work_group
    return structs.replace(
        built,
        occupancy=occupancy,
        limit=_find_limit(assembled, occupancy, settings, residency),
        work_group_size=residency.sizes.largest if settings.declares_size else None,
        waves_per_work_group=together if together > 1 else None,
        has_unknown_lds=settings.dynamic_lds_bytes is None,
        occupancy_in_groups_of_256=_in_usual_groups(residency, assembled.occupancy),
    )


def _in_usual_groups(residency: Residency, by_registers: int) -> int | None:
    """Where the size is open, and LDS makes these fewer than those of the best size."""
    if not residency.sizes.smallest <= USUAL_SIZE <= residency.sizes.largest:
        return None
    usual = replace(residency, sizes=WorkGroupSizes(USUAL_SIZE, USUAL_SIZE))
    without_lds = replace(usual, lds_bytes=0).waves(by_registers)
    waves = usual.waves(by_registers)
    return waves if waves < min(without_lds, residency.waves(by_registers)) else None


def residency_of(settings: Settings, lds_bytes: int) -> Residency:
    """The assembly may state more LDS than the MIR did."""
    return replace(settings.residency, lds_bytes=max(settings.total_lds_bytes, lds_bytes))


def tightest_cap(settings: Settings, residency: Residency) -> tuple[Cap, int]:
    """What allows the fewest waves, whatever the registers. Of equals, the hardest to change."""
    most = settings.subtarget.max_waves
    caps: dict[Cap, int] = {
        "hardware": most,
        "work-group-size": replace(residency, lds_bytes=0).waves(most),
        "lds": residency.waves(min(most, settings.limits.work_group_waves)),
        "waves-per-eu": residency.waves(settings.limits.llvms_wave_cap),
    }
    return min(caps.items(), key=lambda cap: cap[1])


def _find_limit(
    assembled: Assembled, occupancy: int, settings: Settings, residency: Residency
) -> BuiltLimit | None:
    """None unless our formulas give that occupancy from the compiler's own figures."""
    name, cap = tightest_cap(settings, residency)
    used = Pressure(assembled.sgprs, assembled.vgprs, assembled.agprs)
    releases = (release_nearest(llvm_major(assembled.compiler)), *RELEASES)
    subtargets = [settings.subtarget.as_in(release) for release in releases]
    if occupancy == cap:
        return _limit_by_cap(subtargets[0], used, cap, name)
    for subtarget in subtargets if occupancy < cap else ():
        if residency.waves(min(subtarget.occupancy(used), cap)) == occupancy:
            goal = next(waves for waves in residency.steps(cap) if waves > occupancy)
            limit = _limit_by_registers(subtarget, used, goal)
            reached = residency.waves(min(limit.next_waves or goal, cap))
            return structs.replace(limit, next_waves=reached)
    return None


def _limit_by_cap(subtarget: Subtarget, used: Pressure, waves: int, cap: Cap) -> BuiltLimit:
    """With the registers to free, if they would stand in the way once the cap is lifted."""
    if waves == subtarget.max_waves or subtarget.occupancy(used) > waves:
        return BuiltLimit(resource=cap, next_waves=None, vgprs_to_free=0, sgprs_to_free=0)
    limit = _limit_by_registers(subtarget, used, waves + 1)
    return structs.replace(limit, resource=cap, next_waves=None)


def _limit_by_registers(subtarget: Subtarget, used: Pressure, goal: int) -> BuiltLimit:
    budget = subtarget.exact_budget_for_waves(goal)
    vectors = used.vector_count(subtarget.processor.unified)
    fitting_vectors = min(vectors, budget.unified or budget.vgpr)
    # The reserved SGPRs count here, so more than the addressable ones may fit.
    fitting_sgprs = max(
        count for count in range(used.sgpr + 1) if subtarget.occupancy_with_sgprs(count) >= goal
    )
    return BuiltLimit(
        resource="vgpr" if fitting_vectors < vectors else "sgpr",
        next_waves=subtarget.occupancy(Pressure(fitting_sgprs, fitting_vectors, 0)),
        vgprs_to_free=vectors - fitting_vectors,
        sgprs_to_free=used.sgpr - fitting_sgprs,
    )
