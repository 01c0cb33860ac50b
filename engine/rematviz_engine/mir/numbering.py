"""Give virtual registers their numbers: in order of first mention, as LLVM's parser does."""

from rematviz_engine.mir.header import Declarations, Header
from rematviz_engine.mir.machine_function import Reg
from rematviz_engine.target.registers import RegisterClass, register_classes


class Numbering(dict[str, Reg]):
    """By name. Looking up a new name numbers it, so a known one costs only a `dict` look-up."""

    def __init__(self, header: Header) -> None:
        """LLVM numbers the registers that the header names before it reads the body."""
        self.classes: list[RegisterClass | None] = []  # by register; None until one is written
        self._declare(header.declarations)
        for name in header.live_ins:
            self._mention(name)

    def __missing__(self, name: str) -> Reg:
        reg = Reg(len(self))
        self[name] = reg
        self.classes.append(None)
        return reg

    def _mention(self, name: str) -> Reg:
        return self[name]

    def _declare(self, declarations: Declarations) -> None:
        classes = self.classes
        declared = map(register_classes().get, declarations.classes)
        entries = zip(declarations.ids, declared, declarations.preferred, strict=True)
        for name, register_class, preferred in entries:
            if name in self:
                classes[self[name]] = register_class
            else:  # as `__missing__`, without a call for each of 200,000 entries
                self[name] = len(classes)  # type: ignore[assignment]
                classes.append(register_class)
            if preferred:
                self._mention(preferred)
