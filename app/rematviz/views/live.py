"""One register in a list of those that are live at a row."""

from msgspec import Struct

from rematviz.store.function import Place, StoredFunction
from rematviz.views.holdings import RegisterSource, source_of
from rematviz_engine.mir.machine_function import Position, Reg
from rematviz_engine.target.lanes import LaneMask, count_dwords

_USES_SHOWN = 4


class LiveRegister(Struct, frozen=True):
    """`step` is the one that settled its fate. `opcode`, `definition` and `reason` are about the same def."""

    register: str
    register_class: str
    live: int
    size: int
    lanes: str
    opcode: str
    definition: Place | None
    def_count: int
    uses: list[Place]
    use_count: int
    fate: str
    reason: str | None
    step: int | None
    source: RegisterSource | None


def telling_def(function: StoredFunction, reg: Reg, state: int) -> tuple[Position | None, str]:
    """With its opcode. Of several defs, it is the one that the register's rejection is about, or else the last."""
    record = function.timeline.register(reg)
    defs = function.timeline.mentions(reg, state).defs
    rejection = function.rejection_of(record) if len(defs) > 1 else None
    if rejection is None:
        return next(reversed(defs), None), record.opcode
    rows = ((position, function.timeline.row(position, state)) for position in defs)
    alike = [position for position, row in rows if row and rejection.opcode in row.text.split()]
    cited = [position for position in alike if position in rejection.evidence.rows]
    return next(((position, rejection.opcode) for position in cited or alike), (defs[-1], record.opcode))


def describe_live(function: StoredFunction, reg: Reg, lanes: LaneMask, state: int) -> LiveRegister:
    record = function.timeline.register(reg)
    defs, uses = function.timeline.mentions(reg, state)
    rejection = function.rejection_of(record)
    shown, opcode = telling_def(function, reg, state)
    return LiveRegister(
        register=record.name,
        register_class=record.register_class,
        live=count_dwords(lanes),
        size=count_dwords(record.lanes),
        lanes=f"{lanes:#x}",
        opcode=opcode,
        definition=None if shown is None else function.place(shown, state),
        def_count=len(defs),
        uses=[function.place(position, state) for position in uses[:_USES_SHOWN]],
        use_count=len(uses),
        fate=record.fate,
        reason=rejection.reason if rejection else None,
        step=record.step or None,
        source=source_of(function, reg),
    )
