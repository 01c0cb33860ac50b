"""The registers that could be recomputed, in dependency order (LLVM's `Rematerializer::analyze`)."""

from collections.abc import Callable, Iterator

from rematviz_engine.mir.model import Reg
from rematviz_engine.remat.rules import Rejection, Rules


def build_model(
    rules: Rules, reject: Callable[[Reg, Rejection], None], forbidden: Callable[[Reg], Rejection | None] | None = None
) -> list[Reg]:
    """Registers are visited by number, inputs first, so an entry comes after all the entries that it reads."""
    order: list[Reg] = []
    visited = bytearray(len(rules.defs))
    needs_entry_inputs = rules.policy.family == "scored"
    stack: list[tuple[Reg, Iterator[Reg]]] = [(-1, iter(range(len(visited))))]
    while stack:
        for reg in stack[-1][1]:
            if not visited[reg] and rules.defs[reg]:
                visited[reg] = 1
                if rejection := (forbidden(reg) if forbidden else None) or rules.model_failure(reg):
                    reject(reg, rejection)
                else:
                    stack.append((reg, iter(rules.inputs(reg))))
                    break
        else:
            reg = stack.pop()[0]
            if not stack:
                break
            if needs_entry_inputs and (proof := rules.multi_def_with_input(reg)):
                reject(reg, ("multi-def-with-input", proof))
            else:
                rules.entries.add(reg)
                order.append(reg)
    return order
