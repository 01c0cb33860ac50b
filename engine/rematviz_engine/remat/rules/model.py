"""The *model*: the registers that could be recomputed at all (LLVM's `Rematerializer::analyze`)."""

from collections.abc import Callable, Iterator
from itertools import compress, count

from rematviz_engine.mir.machine_function import Reg, Shape
from rematviz_engine.remat.facts import Rejection
from rematviz_engine.remat.rules.rule import Rule, RuleBook, RuleContext, first_failure, says_it_all
from rematviz_engine.target.registers import Bank


def build_model(
    book: RuleBook, context: RuleContext, reject: Callable[[Reg, Rejection], None]
) -> list[Reg]:
    """Registers are visited by number, inputs first, so each comes after all those that it reads."""
    model: list[Reg] = []
    defined = list(compress(map(Reg, count()), context.defs))
    unvisited = set(defined)
    shortcut = ShapeShortcut(book.model, context)

    def enter(reg: Reg) -> None:
        if rejection := first_failure(book.inputs, reg, context):
            reject(reg, rejection)
        else:
            context.in_model.add(reg)
            model.append(reg)

    # A chain of inputs can be far deeper than Python's stack, so the walk keeps its own.
    waiting: list[Reg] = []
    to_visit: list[Iterator[Reg]] = [iter(defined)]  # all, then the inputs of each that waits
    while to_visit:
        for reg in filter(unvisited.__contains__, to_visit[-1]):
            unvisited.remove(reg)
            defs = context.defs[reg]
            if rejection := shortcut.first_failure(reg):
                reject(reg, rejection)
            elif len(defs) == 1 and unvisited.isdisjoint(defs[0].regs):
                enter(reg)
            else:
                waiting.append(reg)
                to_visit.append(iter(context.inputs(reg)))
                break
        else:
            to_visit.pop()
            if waiting:
                enter(waiting.pop())
    return model


class ShapeShortcut:
    """Once a register has passed, those like it skip the rules that are decided by shape.

    It holds for the unedited program only.
    """

    def __init__(self, rules: tuple[Rule, ...], context: RuleContext) -> None:
        self._rules = rules
        self._other_rules = tuple(rule for rule in rules if not rule.is_decided_by_shape)
        self._context = context
        self._passed: set[tuple[Shape, Bank]] = set()
        function = context.program.function
        odd = {
            shape for shape in function.shapes if shape.members or shape.is_phi or shape.is_boundary
        }
        self._oddly_placed = {reg for row in function.rows if row.shape in odd for reg in row.regs}

    def first_failure(self, reg: Reg) -> Rejection | None:
        context = self._context
        program = context.program
        defs = program.defs[reg]
        users = program.users[reg]
        is_plain = len(defs) == 1 and users and users[0].position > defs[0].position
        if not is_plain or reg in self._oddly_placed:
            return first_failure(self._rules, reg, context)
        kind = (defs[0].shape, program.registers.classes[reg].bank)
        if kind in self._passed:
            return first_failure(self._other_rules, reg, context)
        rejection = first_failure(self._rules, reg, context)
        if not rejection and says_it_all(defs[0].shape):
            self._passed.add(kind)
        return rejection
