"""The JSON of an analysis. Stored results are never rewritten, so a key added here must be `NotRequired`."""

from typing import Literal, NotRequired

from typing_extensions import TypedDict

from rematviz_engine.target.pressure import Pressure

Objective = Literal["raise-occupancy", "reduce-spilling", "none"]
Outcome = Literal["unchanged", "kept", "rolled-back"]
StepKind = Literal["objective", "reject", "round", "rematerialize", "stale", "recount", "give-up", "keep", "rollback"]
Bank = Literal["sgpr", "arch_vgpr", "agpr"]
BANKS: tuple[Bank, ...] = ("sgpr", "arch_vgpr", "agpr")
BANK_NAMES: dict[str, str] = {"sgpr": "SGPR", "arch_vgpr": "VGPR", "agpr": "AGPR"}


class Counts(TypedDict):
    """Live 32-bit virtual registers; `av_*` classes count as `arch_vgpr`."""

    sgpr: int
    arch_vgpr: int
    agpr: int


def counts(pressure: tuple[int, int, int]) -> Counts:
    return {"sgpr": pressure[0], "arch_vgpr": pressure[1], "agpr": pressure[2]}


def pressure_of(counted: Counts) -> Pressure:
    return Pressure(counted["sgpr"], counted["arch_vgpr"], counted["agpr"])


class BudgetInfo(Counts):
    """The most that a region may hold. `unified` bounds VGPRs and AGPRs together, where they share a file."""

    unified: int | None


class Occupancy(TypedDict):
    """Waves per EU. `before` and `after` are true; `start`, `goal` and `recorded` are the modelled LLVM's."""

    before: int | None
    after: int | None
    recorded: int | None
    start: int | None
    goal: int | None


class Finding(TypedDict):
    severity: Literal["error", "warning"]
    code: str
    message: str
    step: NotRequired[int]
    register: NotRequired[str]
    operand: NotRequired[str]
    line: NotRequired[int]
    column: NotRequired[int]


class Setting(TypedDict):
    name: str
    value: str
    source: str


class RegionInfo(TypedDict):
    index: int
    block: int
    is_target: bool
    before: Counts
    after: Counts
    seen: Counts
    waves_before: int
    waves_after: int
    excess_before: int
    excess_after: int
    first_line: int
    last_line: int
    instructions: int
    loop_depth: int
    frequency: float
    rows: list[int]
    peak_rows: Counts
    profile: list[int]
    steps: list[int]


class BlockInfo(TypedDict):
    number: int
    row: int
    successors: list[int]
    loop_depth: int
    loop_header: int | None
    regions: list[int]


class Limiter(TypedDict):
    """What holds occupancy where it is after the stage, and what the next wave would take."""

    resource: Literal["vgpr", "sgpr", "lds", "work-group-size", "waves-per-eu", "hardware"]
    bank: Bank
    region: int
    line: int
    row: float
    instruction: str
    next_waves: int | None
    vgprs_to_free: int
    sgprs_to_free: int


class Stair(TypedDict):
    waves: int
    most_vgprs: int
    most_sgprs: int


class Ceiling(TypedDict):
    name: str
    waves: int


class CompilerInfo(TypedDict):
    """What a real compiler did. `regions` holds the pressures after it rescheduled, where they are known."""

    version: str
    moved: list[str]
    recorded: int | None
    agrees: bool
    only_compiler: list[str]
    only_engine: list[str]
    occupancy: int | None
    regions: list[Counts]


class OpcodeShare(TypedDict):
    opcode: str
    registers: int


class Obstacle(TypedDict):
    """Why `best` found no way to the next wave, or out of spilling."""

    region: int
    bank: Bank
    allowed: int
    live: int
    recomputable: int
    others: list[OpcodeShare]


class FunctionSummary(TypedDict):
    name: str
    key: str
    status: Literal["analysed", "allocated", "failed"]
    verdict: str
    explanation: str
    order: Literal["as-is", "llc", "log"]
    order_note: str
    decided_by: Literal["engine", "log", "diff"]
    objective: Objective
    outcome: Outcome
    occupancy: Occupancy
    compiler: CompilerInfo | None
    findings: list[Finding]
    regions: list[RegionInfo]
    step_count: int
    target: str | None
    policy: str
    policy_description: str
    switches: list[str]
    rules: list[str]
    settings: list[Setting]
    budget: BudgetInfo | None
    spill_budget: BudgetInfo | None
    spill_excess: list[int]
    limiter: Limiter | None
    obstacle: Obstacle | None
    staircase: list[Stair]
    ceilings: list[Ceiling]
    blocks: list[BlockInfo]
    instructions: int
    moved: list[str]
    rejections: dict[str, int]
    first_change: int | None
    has_later_dump: bool
    unknown_opcodes: list[str]


class Score(TypedDict):
    """Compared in this order, higher first. Frequencies are LLVM's integers."""

    register: str
    max_frequency: int
    frequency_difference: int
    impact: int


class RegionChange(TypedDict):
    index: int
    before: Counts
    after: Counts


class StepDetail(TypedDict, total=False):
    """Lists of regions and copies are cut at 24. Each has a count of the whole, which older analyses may lack."""

    note: str
    regions: list[int]
    region_count: int
    changes: list[RegionChange]
    peak_before: Counts
    peak_after: Counts
    peak_row: float
    bank: Bank
    to_go: int
    copies: list[str]
    chain: list[str]
    into: list[int]
    copy_count: int
    into_count: int
    live_in_lost: list[int]
    live_in_lost_count: int
    original_deleted: bool
    original_frequency: float
    copy_frequency: float
    narrowed: bool
    forced: bool
    score: Score
    runner_up: Score
    round: int
    candidates: int
    ranking: list[Score]
    achieved: int
    entry: Counts
    undone: list[int]
    restored_in_place: bool
    disagreement: str


class Evidence(TypedDict):
    line: int
    text: str


class StepInfo(TypedDict):
    index: int
    kind: str
    message: str
    register: NotRequired[str]
    llvm_register: NotRequired[str]
    reason: NotRequired[str]
    opcode: NotRequired[str]
    region: NotRequired[int]
    evidence: NotRequired[list[Evidence]]
    detail: NotRequired[StepDetail]


class FunctionAnalysis(FunctionSummary):
    steps: list[StepInfo]
    pressure: NotRequired[list[Counts]]
