"""What a compiler built, with the dynamic LDS that it did not know of, and what holds its occupancy there."""

from rematviz_engine.assess.limiter import caps
from rematviz_engine.record.schema import Built, BuiltLimit, Cap
from rematviz_engine.setup.function_settings import Settings
from rematviz_engine.target.limits import waves_with_lds
from rematviz_engine.target.pressure import Pressure
from rematviz_engine.target.releases import RELEASES, release_nearest
from rematviz_engine.target.subtarget import Subtarget
from rematviz_engine.toolchain.assembly import Assembled
from rematviz_engine.toolchain.compiler import llvm_major


def describe_build(assembled: Assembled, settings: Settings) -> Built:
    launch_adds = max(settings.total_lds_bytes - assembled.lds_bytes, 0)
    lds_bytes = assembled.lds_bytes + launch_adds
    occupancy = assembled.occupancy
    if occupancy and launch_adds:
        occupancy = min(occupancy, waves_with_lds(settings.subtarget, settings.limits.work_group_size, lds_bytes))
    built: Built = {
        "compiler": assembled.compiler,
        "occupancy": occupancy,
        "vgprs": assembled.vgprs,
        "agprs": assembled.agprs,
        "sgprs": assembled.sgprs,
        "scratch_bytes": assembled.scratch_bytes,
        "vgpr_spills": assembled.spills.vgprs if assembled.spills else None,
        "sgpr_spills": assembled.spills.sgprs if assembled.spills else None,
        "compiler_occupancy": assembled.occupancy,
        "lds_bytes": lds_bytes,
        "has_dynamic_stack": assembled.has_dynamic_stack,
        "limit": _find_limit(assembled, occupancy, settings) if occupancy else None,
    }
    if occupancy and (step := settings.limits.waves_per_work_group) > 1:
        built["waves_per_work_group"] = step
    return built


def resident_waves(built: Built) -> int:
    """LLVM's occupancy counts waves one by one, but an EU holds whole work-groups."""
    waves = built["occupancy"] or 0
    return waves - waves % built.get("waves_per_work_group", 1) or waves


def _find_limit(assembled: Assembled, occupancy: int, settings: Settings) -> BuiltLimit | None:
    """None unless our formulas give the compiler's own occupancy from its own figures."""
    cap = settings.limits.wave_cap
    used = Pressure(assembled.sgprs, assembled.vgprs, assembled.agprs)
    releases = (release_nearest(llvm_major(assembled.compiler)), *RELEASES)
    subtargets = [settings.subtarget.as_in(release) for release in releases]
    if occupancy == cap:
        return _limit_by_cap(subtargets[0], used, cap, list(caps(settings))[-1])
    agreeing = (each for each in subtargets if occupancy < cap and each.occupancy(used) == occupancy)
    subtarget = next(agreeing, None)
    return _limit_by_registers(subtarget, used, occupancy, cap) if subtarget else None


def _limit_by_cap(subtarget: Subtarget, used: Pressure, waves: int, cap: Cap) -> BuiltLimit:
    """With the registers to free, if they would stand in the way once the cap is lifted."""
    if waves == subtarget.max_waves or subtarget.occupancy(used) > waves:
        return {"resource": cap, "next_waves": None, "vgprs_to_free": 0, "sgprs_to_free": 0}
    return {**_limit_by_registers(subtarget, used, waves, waves), "resource": cap, "next_waves": None}


def _limit_by_registers(subtarget: Subtarget, used: Pressure, occupancy: int, cap: int) -> BuiltLimit:
    budget = subtarget.exact_budget_for_waves(occupancy + 1)
    vectors = used.vector_count(subtarget.processor.unified)
    fitting_vectors = min(vectors, budget.unified or budget.vgpr)
    # The reserved SGPRs count here, so more than the addressable ones may fit.
    fitting_sgprs = max(count for count in range(used.sgpr + 1) if subtarget.occupancy_with_sgprs(count) > occupancy)
    return {
        "resource": "vgpr" if fitting_vectors < vectors else "sgpr",
        "next_waves": min(cap, subtarget.occupancy(Pressure(fitting_sgprs, fitting_vectors, 0))),
        "vgprs_to_free": vectors - fitting_vectors,
        "sgprs_to_free": used.sgpr - fitting_sgprs,
    }
