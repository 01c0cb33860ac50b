"""What the result says of the machine passes before allocation."""

from msgspec import Struct, field


class Stretched(Struct, frozen=True):
    """`count` registers of one line and opcode."""

    file: str | None
    line: int | None
    opcode: str
    count: int
    registers: list[str]  # the first few


class Pass(Struct, frozen=True):
    """`name` is as llc's `-stop-after` spells it, and the counts are the peaks after it.

    The rest is there only where it changes the peak of the bank that limits. `stretched` has the
    values at the new peak that were not live at that instruction before. `pressure` samples the
    function from its start to its end, and `share` is the part of that which those values take.
    """

    name: str
    occurrence: int
    title: str
    vgprs: int
    agprs: int
    sgprs: int
    stretched: list[Stretched] = []
    pressure_before: list[int] = []
    pressure: list[int] = []
    share: list[int] = []

    @property
    def label(self) -> str:
        return self.name if self.occurrence == 1 else f"{self.name} (run {self.occurrence})"


class Regression(Struct, frozen=True):
    """`pass` is null where the builds differ before any pass of the back end. `undo` has flags that
    a compile has shown to give the new side the old figures, and is null if none was found.
    """

    pass_name: str | None = field(name="pass")
    sentence: str
    undo: list[str] | None
