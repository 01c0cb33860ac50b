import csv

import pytest

from rematviz_engine.target.limits import compute_limits
from rematviz_engine.target.pressure import Pressure
from rematviz_engine.target.processors import LLVM_22, LLVM_24, PROCESSORS, processor_of_triple
from rematviz_engine.target.subtarget import Subtarget
from tests.support import DATA
from tools.differential.generator import PROCESSORS_OF_LLVM_22


def subtarget(name, formulas=LLVM_24, **modes):
    return Subtarget(PROCESSORS[name], formulas, PROCESSORS[name].wave_sizes[0], **modes)


def test_every_occupancy_that_llvm_22_gave_is_reproduced():
    with (DATA / "occupancy.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert len(rows) == 2124
    assert {row["processor"] for row in rows} == set(PROCESSORS_OF_LLVM_22)
    for row in rows:
        target = Subtarget(PROCESSORS[row["processor"]], LLVM_22, int(row["wave_size"]))
        occupancy = (
            target.occupancy_with_vgprs
            if row["resource"] == "vgpr"
            else target.occupancy_with_sgprs
        )
        assert occupancy(int(row["count"])) == int(row["waves"]), row


def test_the_newer_processors_have_the_occupancies_that_llvm_24_gave():
    """From the assembly of kernels that clobber one register, by 6bc4aaf6."""
    with (DATA / "occupancy-24.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert {row["processor"] for row in rows} == set(PROCESSORS) - {
        *PROCESSORS_OF_LLVM_22,
        "gfx940",
        "gfx941",
    }
    for row in rows:
        name, wave_size, vgprs, sgprs, lds_bytes, size, waves = (
            row["processor"],
            *map(int, list(row.values())[1:]),
        )
        target = Subtarget(PROCESSORS[name], LLVM_24, wave_size, trap_handler=True)
        by_lds = target.occupancy_with_work_groups(lds_bytes, size, size).most
        assert min(target.occupancy(Pressure(sgprs, vgprs, 0)), by_lds) == waves, row


@pytest.mark.parametrize(
    ("name", "trap_handler", "most_sgprs"),
    [
        ("gfx600", False, {10: 48, 9: 56, 8: 64, 7: 72, 6: 80, 5: 96}),
        ("gfx600", True, {10: 32, 9: 40, 8: 48, 7: 56, 6: 64, 5: 80}),
        ("gfx900", False, {10: 80, 8: 96, 7: 112}),
        ("gfx900", True, {10: 64, 8: 80, 7: 96}),
    ],
)
def test_llvm_24_rates_sgprs_by_formula(name, trap_handler, most_sgprs):
    target = subtarget(name, trap_handler=trap_handler)
    for waves, count in most_sgprs.items():
        assert target.occupancy_with_sgprs(count) == waves > target.occupancy_with_sgprs(count + 1)


def test_only_llvm_24_rounds_lds_to_its_granule():
    _, most_in_22 = subtarget("gfx900", LLVM_22).occupancy_with_work_groups(1600, 64, 64)
    _, most_in_24 = subtarget("gfx900", LLVM_24).occupancy_with_work_groups(1600, 64, 64)
    assert most_in_22 == 10
    assert most_in_24 == 8


def test_a_unified_file_rounds_arch_vgprs_up_to_four():
    assert subtarget("gfx90a").occupancy(Pressure(0, 58, 5)) == 7
    assert subtarget("gfx90a").occupancy(Pressure(0, 58, 4)) == 8


@pytest.mark.parametrize(
    ("name", "sgprs", "vgprs"),
    [
        ("gfx700", 100, 64),
        ("gfx802", 90, 64),
        ("gfx900", 102, 64),
        ("gfx90a", 102, 128),
        ("gfx1100", 106, 192),
    ],
)
def test_default_spill_limits(name, sgprs, vgprs):
    budget = compute_limits(subtarget(name), {}, "", 0).spill_budget
    assert budget.sgpr == sgprs
    assert budget.vgpr == vgprs


def test_waves_per_eu_is_ignored_unless_the_work_group_allows_it():
    asked = {"amdgpu-waves-per-eu": "1,2"}
    ignored = compute_limits(subtarget("gfx900"), asked, "", 0)
    obeyed = compute_limits(
        subtarget("gfx900"), {**asked, "amdgpu-flat-work-group-size": "1,64"}, "", 0
    )
    assert ignored.min_waves == 4
    assert ignored.max_waves == 10
    assert obeyed.min_waves == 1
    assert obeyed.max_waves == 2


def test_the_triple_of_llvm_24_can_name_the_processor():
    triples = ("amdgpu9.42-amd-amdhsa", "amdgpu9.0a", "amdgpu10.3", "amdgcn-amd-amdhsa")
    assert list(map(processor_of_triple, triples)) == ["gfx942", "gfx90a", "gfx10-3-generic", None]
