"""One register in a list of those that are live at a row."""

from typing_extensions import TypedDict

from rematviz.views.function import Place, StoredFunction
from rematviz.views.holdings import RegisterSource, source_of
from rematviz_engine.facade.records import LaneMask, Reg, count_dwords

_USES_SHOWN = 4


class LiveRegister(TypedDict):
    """`step` is the one that settled its fate."""

    register: str
    register_class: str
    live: int
    size: int
    lanes: str
    opcode: str
    definition: Place | None
    uses: list[Place]
    use_count: int
    fate: str
    reason: str | None
    step: int | None
    source: RegisterSource | None


def describe_live(function: StoredFunction, reg: Reg, lanes: LaneMask, state: int) -> LiveRegister:
    record = function.timeline.register(reg)
    defs, uses = function.timeline.mentions(reg, state)
    rejection = function.rejection_of(record)
    return {
        "register": record.name,
        "register_class": record.register_class,
        "live": count_dwords(lanes),
        "size": count_dwords(record.lanes),
        "lanes": f"{lanes:#x}",
        "opcode": record.opcode,
        "definition": function.place(defs[0], state) if defs else None,
        "uses": [function.place(position, state) for position in uses[:_USES_SHOWN]],
        "use_count": len(uses),
        "fate": record.fate,
        "reason": rejection.reason if rejection else None,
        "step": record.step or None,
        "source": source_of(function, reg),
    }
