import pytest

from rematviz_engine import InputError
from tests.support import LLVM_22, case, run


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"policy": LLVM_22, "enable": ("multi-region",)}, "later design of the stage"),
        ({"policy": "best", "enable": ("chains",)}, "takes no switch"),
        ({"policy": "proposed", "disable": ("multi-user",)}, "multi-region needs multi-user"),
        ({"enable": ("sop2",), "disable": ("sop2",)}, "both"),
        ({"enable": ("multi-regoin",)}, "Did you mean multi-region"),
        ({"target": "gfx900", "wave_size": 32}, "no wave size 32"),
        ({"target": "gfx9000"}, "Unknown processor"),
        ({"triple": "x86_64-linux"}, "not an AMDGPU triple"),
        ({"features": "+a -o/etc"}, "Features"),
        ({"force": ("77",)}, "No function defines %77"),
        ({"goal": 11}, "at most 10"),
    ],
)
def test_options_that_make_no_sense_get_a_message(options, words):
    with pytest.raises(InputError, match=words):
        run(case("occupancy-gain"), **options)
