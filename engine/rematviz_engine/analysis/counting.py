"""Which registers count at an instruction.

Until 1cc81891, LLVM counts all that is live before it together with all that it defines. Since
then a result *reuses* the registers of the inputs that die there, unless it is `early-clobber`. The
pressure is then the larger of two counts: going in, and coming out with the dead defs.
"""

from collections.abc import Mapping

from rematviz_engine.mir.machine_function import Reg
from rematviz_engine.target.lanes import LaneMask, count_dwords

Counted = dict[Reg, LaneMask]


def fuller(going_in: Mapping[Reg, LaneMask], coming_out: Mapping[Reg, LaneMask]) -> Counted:
    """Of one bank's registers. A tie goes to the side that has the results."""
    chosen = max(coming_out, going_in, key=lambda side: sum(map(count_dwords, side.values())))
    return {reg: lanes for reg, lanes in chosen.items() if lanes}
