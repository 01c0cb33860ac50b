"""The registers that could be recomputed, in dependency order (LLVM's `Rematerializer::analyze`)."""

from collections.abc import Callable, Container, Iterator
from itertools import compress, count

from rematviz_engine.mir.machine_function import Reg
from rematviz_engine.remat.rules import Rejection, Rules


def build_model(rules: Rules, reject: Callable[[Reg, Rejection], None], forbidden: Container[Reg] = ()) -> list[Reg]:
    """Registers are visited by number, inputs first, so an entry comes after all the entries that it reads."""
    order: list[Reg] = []
    all_defs = rules.defs
    defined = list(compress(count(), all_defs))
    unvisited = set(defined)
    needs_entry_inputs = rules.policy.family == "scored"

    def enter(reg: Reg) -> None:
        if len(all_defs[reg]) > 1 and needs_entry_inputs and (proof := rules.multi_def_with_input(reg)):
            reject(reg, ("multi-def-with-input", proof))
        else:
            rules.entries.add(reg)
            order.append(reg)

    stack: list[tuple[Reg, Iterator[Reg]]] = [(-1, iter(defined))]
    while stack:
        for reg in filter(unvisited.__contains__, stack[-1][1]):
            unvisited.remove(reg)
            defs = all_defs[reg]
            if rejection := rules.forbidden(reg) if reg in forbidden else rules.model_failure(reg):
                reject(reg, rejection)
            elif len(defs) == 1 and unvisited.isdisjoint(defs[0].regs):
                enter(reg)
            else:
                stack.append((reg, iter(rules.inputs(reg))))
                break
        else:
            reg = stack.pop()[0]
            if stack:
                enter(reg)
    return order
