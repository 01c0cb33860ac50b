"""Where each setting comes from, and what it does to the limits."""

from tests.support import case, codes, mir, run


def test_another_target_discards_the_files_occupancy_and_warns():
    source = case("occupancy-gain").replace(
        "isEntryFunction: true", "isEntryFunction: true\n  occupancy: 5"
    )
    own = run(source, target="GFX900")
    assert own["occupancy"]["start"] == 5
    assert codes(own) == []
    other = run(source, target="gfx90a:xnack+")
    assert other["occupancy"]["start"] == 8
    assert codes(other) == ["retargeted"]


def test_lds_caps_occupancy_and_is_named():
    function = run(case("occupancy-gain"), lds=32768, work_group_size=256)
    assert function["occupancy"]["after"] == 2
    assert function["limiter"]["resource"] == "lds"
    assert "capped by LDS" in function["verdict"]
    assert {"name": "LDS bytes", "value": "32768", "source": "chosen"} in function["settings"]


def test_a_wave_size_from_the_ir_is_not_credited_to_other_features():
    ir = '--- |\n  define amdgpu_kernel void @f() "target-features"="+wavefrontsize64" { ret void }\n...\n'
    source = ir + mir("bb.0:\n  %0:vgpr_32 = IMPLICIT_DEF", "gfx1030")
    wave_size = {"name": "wave size", "value": "64", "source": "the IR's target-features"}
    assert wave_size in run(source, features="+cumode")["settings"]
