"""The forms in which an optimized module is handed out."""

from enum import StrEnum

from rematviz.compilers.objects import Binutils
from rematviz_engine import InputError
from rematviz_engine.facade.optimizing import Combination, Optimization


class Form(StrEnum):
    """Each is its file's suffix."""

    ASSEMBLY = "s"
    OBJECT = "o"
    CODE_OBJECT = "hsaco"
    MIR = "mir"


def make_product(form: Form, optimization: Optimization, combination: Combination, tools: Binutils) -> bytes:
    """Raises `InputError` where this form would be wrong, or its tool is missing."""
    if form is Form.MIR:
        return optimization.mir(combination).encode()
    assembly = optimization.assembly(combination)
    if form is Form.ASSEMBLY:
        return assembly.encode()
    if optimization.why_not_runnable:
        raise InputError(f"{optimization.why_not_runnable} So it comes as assembly or MIR only.", "not-runnable")
    relocatable = tools.assemble(assembly)
    return relocatable if form is Form.OBJECT else tools.link(relocatable)
