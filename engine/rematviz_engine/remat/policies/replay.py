"""What the replays share: they make a compiler's moves, and hold each against a policy's own run."""

from collections.abc import Collection
from dataclasses import replace
from itertools import takewhile

from msgspec import Struct

from rematviz_engine.analysis.carries import tied_by_carries
from rematviz_engine.analysis.regions import RegionSet
from rematviz_engine.checker.faults import Fault
from rematviz_engine.errors import InputError
from rematviz_engine.llvm.difference import Difference
from rematviz_engine.llvm.log import Dialect, LoggedStage
from rematviz_engine.mir.machine_function import Block, Instruction, Position, Reg, spelling
from rematviz_engine.options.settings import Settings
from rematviz_engine.remat.def_use import place_per_region
from rematviz_engine.remat.events import KeepGround, Kept, Rejected, Rematerialized
from rematviz_engine.remat.facts import Fate, Settled
from rematviz_engine.remat.motives import (
    BestScore,
    CompilersChoice,
    WouldMoveAtOtherTurn,
    WouldNotMove,
    WouldReject,
)
from rematviz_engine.remat.policies.policy import Policy
from rematviz_engine.remat.rematerializer import Move, with_registers
from rematviz_engine.remat.result import StageResult, Trace
from rematviz_engine.remat.rewrite import Rewrite
from rematviz_engine.remat.scheduler import Scheduler
from rematviz_engine.remat.stage_input import (
    UNRESTRICTED,
    Belief,
    Objective,
    ObjectiveKind,
    StageInput,
    no_objective,
    true_belief,
)


def adopt_reasons(trace: Trace, own: StageResult, moved: Collection[Reg]) -> None:
    """A compiler gives no reasons, so take the policy's for the registers that both leave alone."""
    for event in takewhile(lambda event: not isinstance(event, Rematerialized), own.events):
        if isinstance(event, Rejected) and event.register.reg not in moved:
            trace.note(event)
            trace.settle(event.register.reg, Fate.REJECTED)
    for reg, settled in own.fates.items():
        if settled.fate in (Fate.NOT_NEEDED, Fate.OUTRANKED) and reg not in moved:
            trace.fates[reg] = Settled(settled.fate)


def hold_against(own: StageResult, reg: Reg, turn: int | None = None) -> CompilersChoice:
    """`turn` counts the compiler's moves from 0, where their order is known."""
    settled = own.fates.get(reg)
    match own.event(settled.step) if settled else None:
        case Rejected() as rejected:
            return CompilersChoice(
                dissent=WouldReject(rejected.reason, rejected.opcode, rejected.evidence.other)
            )
        case Rematerialized(motive=motive):
            score = motive.score if isinstance(motive, BestScore) else None
            is_in_turn = turn is None or (turn < len(own.moves) and own.moves[turn].reg == reg)
            return CompilersChoice(score, None if is_in_turn else WouldMoveAtOtherTurn())
    return CompilersChoice(dissent=WouldNotMove())


# Make the moves that a scheduler's log names, in its order. The copies are the policy's.


def replay_log(logged: LoggedStage, policy: Policy, own: StageResult) -> StageResult:
    """`own` is the policy's run on the same input."""
    given = own.given
    scheduler = policy.scheduler(given)
    objective = _logged_objective(logged, own, scheduler.at_entry)
    rewrite = Rewrite(given, scheduler.at_entry, objective, policy.conventions)
    rewrite.announce_objective()
    numbers = {name: Reg(reg) for reg, name in enumerate(given.program.registers.names)}
    adopt_reasons(
        rewrite.trace, own, moved={numbers[name] for name in logged.moves if name in numbers}
    )
    for turn, name in enumerate(logged.moves):
        reg = numbers.get(name)
        if reg is None or not (
            placements := place_per_region(rewrite.def_use, reg, original_serves_its_region=True)
        ):
            raise InputError(
                f"The log moves %{name}, which its function does not define and use.",
                "log-mismatch",
            )
        rewrite.move(reg, placements, hold_against(own, reg, turn))
    if logged.moves:
        _conclude(logged, rewrite, scheduler)
    return rewrite.finish(scheduler.recorded_occupancy)


def _logged_objective(logged: LoggedStage, own: StageResult, belief: Belief) -> Objective:
    given = own.given
    regions = given.program.regions.by_index
    targets = RegionSet(sum(regions[index].bit for index in logged.targets if index < len(regions)))
    if (
        logged.objective and logged.budget is None
    ):  # The log has no target regions, and made no move.
        targets = (
            own.objective.target_regions if logged.objective != ObjectiveKind.NONE else targets
        )
    if logged.objective is None:
        return replace(own.objective, target_regions=targets)
    if logged.objective != ObjectiveKind.RAISE_OCCUPANCY:
        return Objective(None, given.limits.spill_budget, targets)
    goal = belief.occupancy + 1
    return Objective(goal, given.subtarget.budget_for_waves(goal), targets)


def _conclude(logged: LoggedStage, rewrite: Rewrite, scheduler: Scheduler) -> None:
    program = rewrite.program
    objective = rewrite.objective
    waves = {
        region: rewrite.given.subtarget.occupancy(program.pressure(region))
        for region in program.regions
    }
    achieved = logged.achieved or min(waves.values(), default=1)
    if logged.objective is None:  # Such a log does not say what became of its moves.
        rewrite.trace.note(Kept(achieved, KeepGround.NOT_TOLD))
        return
    if logged.rolled_back and waves:
        missed = max(
            waves,
            key=lambda region: (-waves[region], objective.budget.excess(program.pressure(region))),
        )
        rewrite.roll_back(achieved, missed)
        return
    if logged.dialect is Dialect.PLANNED:
        scheduler.set_occupancy(max(achieved, scheduler.min_occupancy))
    else:
        scheduler.set_occupancy(objective.goal or rewrite.given.limits.min_waves)
    rewrite.trace.note(
        Kept(achieved, KeepGround.GOAL_MET if objective.goal else KeepGround.AGAINST_SPILLING)
    )


# Make the moves between a function before the stage and after it, one by one.
#
# Each copy and each changed operand is taken from the later function as it stands, so the checker
# judges the compiler's rewrite and not ours. *Theirs* is of the later function, *ours* of the
# earlier.


def replay_difference(difference: Difference, policy: Policy, own: StageResult) -> StageResult:
    """`own` is the policy's run on the earlier function."""
    given = own.given
    scheduler = policy.scheduler(given)
    rewrite = Rewrite(given, scheduler.at_entry, own.objective, policy.conventions)
    editor = _Editor(rewrite, difference)
    rewrite.announce_objective()
    adopt_reasons(rewrite.trace, own, moved=editor.moved)
    for origin, their_copies in editor.copies_by_origin().items():
        rewrite.note_move(editor.apply(origin, their_copies), hold_against(own, origin))
    if rewrite.trace.edits:
        achieved = min(map(given.subtarget.occupancy, rewrite.program.pressures()), default=1)
        rewrite.trace.note(Kept(achieved, KeepGround.NOT_JUDGED))
    return rewrite.finish(scheduler.recorded_occupancy if policy.models_llvm else None)


def check_difference(difference: Difference, settings: Settings) -> list[Fault]:
    """What the checker finds in those moves, with no policy to hold them against."""
    given = StageInput(difference.before, difference.before, settings)
    rewrite = Rewrite(given, true_belief(given), no_objective(given), UNRESTRICTED)
    editor = _Editor(rewrite, difference)
    for origin, their_copies in editor.copies_by_origin().items():
        rewrite.note_move(editor.apply(origin, their_copies), CompilersChoice())
    return [found.fault for found in rewrite.finish(recorded_occupancy=None).faults]


class _Draft(Struct):
    """A move that is being put together."""

    copied: list[Reg] = []  # ours
    new_defs: list[Instruction] = []
    new_users: dict[Position, Instruction] = {}


class _Editor:
    def __init__(self, rewrite: Rewrite, difference: Difference) -> None:
        self.program = rewrite.program
        self.rematerializer = rewrite.rematerializer
        self.difference = difference
        self.later = difference.after
        self.as_ours = dict(difference.same)
        self.moved = set(difference.origins.values())
        self.tied = tied_by_carries(difference.before)
        self.positions = self._place_copies()

    def copies_by_origin(self) -> dict[Reg, list[Reg]]:
        """The copies that instructions which stayed now use."""
        copies: dict[Reg, list[Reg]] = {}
        for theirs, origin in sorted(self.difference.origins.items()):
            is_used = any(row in self.difference.matches for row in self.later.users[theirs])
            if is_used and self.difference.before.defs[origin]:
                copies.setdefault(self._first_of_its_pair(origin), []).append(theirs)
        return copies

    def _first_of_its_pair(self, reg: Reg) -> Reg:
        """The halves of a carry pair move in one step, or else one would be left without the other."""
        return next(each for each in self.tied.get(reg, [reg]) if each in self.moved)

    def _place_copies(self) -> dict[Instruction, Position]:
        anchors: dict[Instruction, Position] = {}
        for theirs, ours in zip(
            self.later.function.blocks, self.program.function.blocks, strict=True
        ):
            anchors |= self._anchors(theirs, ours)
        copies = [row for row in self.later.function.rows if row in self.difference.sources]
        return {row: self.program.reserve_position_before(anchors[row]) for row in copies}

    def _anchors(self, theirs: Block, ours: Block) -> dict[Instruction, Position]:
        """A copy goes where the compiler put it; in a block that it also reordered, before its first user."""
        matches = self.difference.matches
        rows = self.later.function.rows[theirs.start : theirs.end]
        stayed = [matches[row].position for row in rows if row in matches]
        is_reordered = stayed != sorted(stayed)
        anchors: dict[Instruction, Position] = {}
        following: Position = ours.end
        for row in reversed(rows):
            if row in matches:
                following = anchors[row] = matches[row].position
            elif row in self.difference.sources:
                users = [
                    user for slot in row.shape.defs for user in self.later.users[row.regs[slot]]
                ]
                below = [anchors[user] for user in users if user in anchors]
                anchors[row] = min(below) if is_reordered and below else following
        return anchors

    def apply(self, origin: Reg, their_copies: list[Reg]) -> Move:
        draft = _Draft()
        copies = []
        for theirs in their_copies:
            copies.append(self._make(theirs, draft))
            self._hand_over_users(theirs, draft)
        removed = list(filter(None, map(self.program.at, draft.new_users)))
        self._delete_defs([self.difference.origins[theirs] for theirs in their_copies], removed)
        edit = self.program.apply(removed, [*draft.new_defs, *draft.new_users.values()])
        chain = [reg for reg in dict.fromkeys(draft.copied) if reg != origin]
        return Move(origin, edit, copies, chain)

    def _make(self, theirs: Reg, draft: _Draft) -> Reg:
        """Our register for one of theirs. A new one gets its defs, and its new inputs get theirs."""
        if theirs in self.as_ours:
            return self.as_ours[theirs]
        origin = self.difference.origins[theirs]
        copy = self.rematerializer.new_register(origin, self._name_of_copy(theirs, origin))
        self.as_ours[theirs] = copy
        self.program.registers.classes[copy] = self.later.registers.classes[theirs]
        draft.copied.append(origin)
        for row in self.later.defs[theirs]:
            if row in self.positions:
                position = self.positions.pop(row)
                slots = {slot: self._make(named, draft) for slot, named in enumerate(row.regs)}
                definition = with_registers(row, slots, self.program.registers)
                definition.line = self.difference.sources[row].line
                definition.position = position
                draft.new_defs.append(definition)
        return copy

    def _name_of_copy(self, theirs: Reg, origin: Reg) -> str:
        """The later function's name for it, unless that is taken."""
        name = self.later.registers.names[theirs]
        our_names = self.program.registers.names
        unique = f"copy{len(self.as_ours)}"
        if name == our_names[origin]:
            return f"{spelling(name).removeprefix('%')}~{unique}"
        return unique if name in our_names else name

    def _hand_over_users(self, theirs: Reg, draft: _Draft) -> None:
        matches = self.difference.matches
        for row in filter(matches.__contains__, self.later.users[theirs]):
            position = matches[row].position
            user = draft.new_users.get(position) or self.program.at(position)
            assert user is not None
            for slot in row.use_slots(theirs):
                index = row.shape.slots[slot].index
                written = f".{index.name}" if index else ""
                user = with_registers(
                    user, {slot: self.as_ours[theirs]}, self.program.registers, index=written
                )
            draft.new_users[position] = user

    def _delete_defs(self, origins: list[Reg], removed: list[Instruction]) -> None:
        """A def waits for readers that a later step moves. Losing a reader that stays is for the checker."""
        gone = self.difference.gone
        pending = list(origins)
        for reg in pending:
            together = self.tied.get(reg, [reg])
            defs = dict.fromkeys(row for each in together for row in self.program.defs[each])
            users = (user for each in together for user in self.program.users[each])
            readers = [user for user in users if user not in removed and user not in defs]
            if any(map(self._is_moved_later, readers)):
                continue
            if reg not in origins and not gone.issuperset(readers):
                continue
            deleted = [row for row in defs if row in gone and row not in removed]
            removed += deleted
            pending += (
                read
                for row in deleted
                for read in row.regs
                if read not in together and read in self.moved
            )

    def _is_moved_later(self, row: Instruction) -> bool:
        is_deleted = self.program.function.rows[int(row.position)] in self.difference.gone
        return is_deleted and any(row.regs[slot] in self.moved for slot in row.shape.defs)
