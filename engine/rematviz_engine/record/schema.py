"""The JSON of an analysis. Its class names are those of the OpenAPI document.

Stored results are never rewritten, so a key added here must be `NotRequired`.
"""

from collections.abc import Sequence
from typing import Literal, NotRequired

from typing_extensions import TypedDict

from rematviz_engine.target.banks import Bank
from rematviz_engine.target.pressure import Budget, Pressure

BankKey = Literal["sgpr", "arch_vgpr", "agpr"]
BANK_KEYS: tuple[BankKey, ...] = ("sgpr", "arch_vgpr", "agpr")  # by `Bank`
BANK_OF_KEY = dict(zip(BANK_KEYS, Bank, strict=True))

OutcomeKey = Literal["unchanged", "kept", "rolled-back"]
ReferenceKind = Literal["register", "region", "step", "line", "source"]
Cap = Literal["lds", "work-group-size", "waves-per-eu", "hardware"]
Resource = Literal["vgpr", "sgpr", Cap]


class Counts(TypedDict):
    """Live 32-bit virtual registers; `av_*` classes count as `arch_vgpr`."""

    sgpr: int
    arch_vgpr: int
    agpr: int


def counts(by_bank: Sequence[int]) -> Counts:
    sgpr, arch_vgpr, agpr = by_bank
    return {"sgpr": sgpr, "arch_vgpr": arch_vgpr, "agpr": agpr}


def pressure_of(counted: Counts) -> Pressure:
    return Pressure(counted["sgpr"], counted["arch_vgpr"], counted["agpr"])


class BudgetInfo(Counts):
    """The most that a region may hold. `unified` bounds VGPRs and AGPRs together, where they share a file."""

    unified: int | None


def budget_info(budget: Budget) -> BudgetInfo:
    return {"sgpr": budget.sgpr, "arch_vgpr": budget.vgpr, "agpr": budget.vgpr, "unified": budget.unified}


def budget_of(info: BudgetInfo) -> Budget:
    return Budget(info["sgpr"], info["arch_vgpr"], info["unified"])


class Occupancy(TypedDict):
    """Waves per EU. `before` and `after` are true; `start`, `goal` and `recorded` are the modelled LLVM's."""

    before: int | None
    after: int | None
    recorded: int | None
    start: int | None
    goal: int | None


class Reference(TypedDict):
    """The characters of a sentence from `start` up to `end` name a register, a region, a step or a line.

    A `line` is one of the MIR. The target of a `source` is FILE:LINE.
    """

    start: int
    end: int
    kind: ReferenceKind
    target: str
    bank: NotRequired[BankKey]  # that the sentence says something of, in that region


class Finding(TypedDict):
    severity: Literal["error", "warning"]
    code: str
    message: str
    step: NotRequired[int]
    register: NotRequired[str]
    operand: NotRequired[str]
    line: NotRequired[int]
    column: NotRequired[int]
    references: NotRequired[list[Reference]]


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

    resource: Resource
    bank: BankKey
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
    bank: BankKey
    allowed: int
    live: int
    recomputable: int
    others: list[OpcodeShare]


class BuiltLimit(TypedDict):
    """What holds a built kernel's occupancy where it is, and what the next wave would take."""

    resource: Resource
    next_waves: int | None
    vgprs_to_free: int
    sgprs_to_free: int


class Built(TypedDict):
    """What the compiler's assembly says, callees and inline asm included. Null where it does not say.

    Only a kernel has an `occupancy`: the waves that can be resident, by its registers, its LDS in granules, and whole
    work-groups of its declared `work_group_size`. It is 0 for one that cannot be launched. `compiler_occupancy` is the
    compiler's own comment. With `has_unknown_lds` the launch adds LDS, so `occupancy` is only an upper bound.
    `waves_per_work_group` is there where a work-group puts several waves on each EU, which start and end together.
    """

    compiler: str
    occupancy: int | None
    vgprs: int
    agprs: int
    sgprs: int
    scratch_bytes: int
    vgpr_spills: int | None
    sgpr_spills: int | None
    compiler_occupancy: int | None
    lds_bytes: int
    has_dynamic_stack: bool
    limit: BuiltLimit | None
    waves_per_work_group: NotRequired[int]
    work_group_size: NotRequired[int]
    has_unknown_lds: NotRequired[bool]
    occupancy_in_groups_of_256: NotRequired[int]  # where no size is declared, and LDS makes that lower
    spilling_callees: NotRequired[list[str]]


class FileLine(TypedDict):
    file: str
    line: int


class Source(TypedDict):
    """The registers that one line of the author's answers for. `file` and `line` are null where unknown.

    `held_across_loop` of them are computed before the loop that they are held through. `charged_to_users`
    of them have lost their own location, and this is the line that uses them.
    """

    file: str | None
    line: int | None
    text: str | None
    inlined_at: list[FileLine]
    variables: list[str]
    count: int
    held_across_loop: int
    charged_to_users: int


class Peak(TypedDict):
    """The fullest instruction after the stage. The counts of `sources` add up to `count`.

    `at` is its line or, if it has none, that of the nearest instruction that has one.
    """

    region: int
    bank: BankKey
    count: int
    row: float
    at: FileLine | None
    loop: FileLine | None
    sources: list[Source]


class Cause(TypedDict):
    """Something that fills the peak or caps the waves. `count` is in registers, or for a cap in waves."""

    kind: str
    count: int
    sentence: str
    references: list[Reference]
    advice: str


PhaseName = Literal["given", "scheduled", "rematerialized", "rescheduled", "allocated"]


class Phase(TypedDict):
    """Each bank's peak after one phase of the compile. `note` says why it differs from the phase before."""

    name: PhaseName
    peak: Counts
    note: str


class VersionRow(TypedDict):
    """What one LLVM does. `changed_by` is empty unless its moves, waves or checks differ from the row before."""

    policy: str
    description: str
    outcome: OutcomeKey
    moved: list[str]
    moves: str
    occupancy: Occupancy
    errors: list[str]
    warnings: list[str]
    changed_by: list[str]


class Versions(TypedDict):
    """Each LLVM as it was released, oldest first, all on the analysis's one instruction order."""

    sentence: str
    first_change: str | None
    rows: list[VersionRow]


class CheckRow(TypedDict):
    """`difference` is empty where the policy moves the same registers as the CHECK lines."""

    policy: str
    agrees: bool
    only_checks: list[str]
    only_policy: list[str]
    difference: str


class CheckLines(TypedDict):
    """The replayed CHECK lines, held against each of LLVM's versions."""

    prefix: str
    sentence: str
    order_note: str
    target_note: NotRequired[str]  # empty unless their RUN lines name only other processors
    rows: list[CheckRow]


class Figures(TypedDict):
    objective: Literal["raise-occupancy", "reduce-spilling", "none"]
    outcome: OutcomeKey
    occupancy: Occupancy
    regions: list[RegionInfo]
    step_count: int
    target: str | None
    rules: list[str]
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
    unknown_opcodes: list[str]


class FunctionSummary(Figures):
    """Its sentences are stored as they were made, so that a quotation stays true of its permalink."""

    name: str
    key: str
    status: Literal["analysed", "built", "allocated", "failed"]
    verdict: str
    verdict_references: NotRequired[list[Reference]]
    explanation: str
    explanation_references: NotRequired[list[Reference]]
    order: Literal["as-is", "llc", "log"]
    order_note: str
    decided_by: Literal["engine", "log", "diff"]
    compiler: CompilerInfo | None
    findings: list[Finding]
    policy: str
    policy_description: str
    switches: list[str]
    settings: list[Setting]
    has_later_dump: bool
    built: NotRequired[Built | None]
    build_command: NotRequired[str]  # that gave `built`; empty where that is MIR's, or came with the input
    resident_waves: NotRequired[int | None]  # as `built.occupancy`, but going by the pressure after the stage
    headline: NotRequired[str]  # the start of `verdict`, which tells of `built`
    peak: NotRequired[Peak | None]
    causes: NotRequired[list[Cause]]
    phases: NotRequired[list[Phase]]
    source_files: NotRequired[list[str]]
    policy_note: NotRequired[str]  # why `auto` stood for this policy
    matching_policy: NotRequired[str | None]  # another, which makes the compiler's moves where this one does not
    versions: NotRequired[Versions | None]
    reuses_inputs: NotRequired[bool]  # An input that dies at an instruction is not counted beside its results.
    has_what_ifs: NotRequired[bool]  # The stage ran with a goal, or a register forced or forbidden.
    check_prefixes: NotRequired[list[str]]  # of the CHECK lines in its body that hold the scheduler's output
    checks: NotRequired[CheckLines | None]


class Score(TypedDict):
    """Compared in this order, higher first. Frequencies are LLVM's integers, and the entry block has its own."""

    register: str
    max_frequency: int
    frequency_difference: int
    impact: int
    entry_frequency: NotRequired[int]


class RegionChange(TypedDict):
    index: int
    before: Counts
    after: Counts


class StepDetail(TypedDict, total=False):
    """Lists of regions and copies are cut at 24. Each has a count of the whole."""

    note: str
    regions: list[int]
    region_count: int
    changes: list[RegionChange]
    peak_before: Counts
    peak_after: Counts
    peak_row: float
    bank: BankKey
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
    counted: Counts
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
