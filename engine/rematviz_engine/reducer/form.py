"""What makes a move more than the simplest kind. A test without it would pass without the patch that allows it."""

from enum import Enum

from rematviz_engine.analysis.program import Program
from rematviz_engine.mir.machine_function import Instruction, Reg
from rematviz_engine.remat.result import StageResult


class Form(Enum):
    SEVERAL_DEFS = "several defs"
    SEVERAL_USERS = "several users in one region"
    SEVERAL_REGIONS = "users in several regions"
    USER_AT_HOME = "a user in the region of its def"
    CHAIN = "inputs that are copied along"


def form_of_move(stage: StageResult, reg: Reg) -> set[Form]:
    """Nothing for a register that the stage never moved."""
    moves = [move for move in stage.moves if move.reg == reg]
    program = stage.given.program
    at_home, groups = _users_by_region(program, reg)
    has = {
        Form.SEVERAL_DEFS: len(program.defs[reg]) > 1,
        Form.SEVERAL_USERS: any(len(users) > 1 for users in groups),
        Form.SEVERAL_REGIONS: len(groups) > 1,
        Form.USER_AT_HOME: bool(at_home),
        Form.CHAIN: any(move.chain for move in moves),
    }
    return {form for form in Form if moves and has[form]}


def users_for_form(program: Program, reg: Reg) -> list[Instruction]:
    """The fewest that are spread as all of them are."""
    at_home, groups = _users_by_region(program, reg)
    fullest, *others = sorted(groups, key=len, reverse=True) or [[]]
    return [*fullest[:2], *(users[0] for users in others[:1]), *at_home[:1]]


def _users_by_region(program: Program, reg: Reg) -> tuple[list[Instruction], list[list[Instruction]]]:
    """Those beside a def, and those of each other region."""
    region_of = program.regions.closed_by_or_holding
    groups: dict[object, list[Instruction]] = {}
    for row in program.users[reg]:
        if not row.def_lanes(reg):
            groups.setdefault(region_of(row.position), []).append(row)
    at_home = [user for row in program.defs[reg] for user in groups.pop(region_of(row.position), [])]
    return at_home, list(groups.values())
