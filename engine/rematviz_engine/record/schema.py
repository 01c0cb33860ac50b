"""The result of an analysis. Its fields are the keys of its JSON, and its class names those of the
OpenAPI document.

Stored results are never rewritten, so a field that is added here needs a default. With
`omit_defaults`, the JSON has no key for a field that is at its default.
"""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from msgspec import Struct, structs

from rematviz_engine.names import short_title
from rematviz_engine.record.allocation import Allocation
from rematviz_engine.record.passes import Pass
from rematviz_engine.target.pressure import Budget, Pressure
from rematviz_engine.target.registers import Bank

BankKey = Literal["sgpr", "arch_vgpr", "agpr"]
BANK_KEYS: tuple[BankKey, ...] = ("sgpr", "arch_vgpr", "agpr")  # by `Bank`
BANK_OF_KEY = dict(zip(BANK_KEYS, Bank, strict=True))

OutcomeKey = Literal["unchanged", "kept", "rolled-back"]
Status = Literal["analysed", "built", "allocated", "failed"]
ReferenceKind = Literal["register", "region", "step", "line", "source"]
RowNumber = int | float  # A copy lies between two rows.
Cap = Literal["lds", "work-group-size", "waves-per-eu", "hardware"]
Resource = Literal["vgpr", "sgpr", Cap]


class Counts(Struct, frozen=True):
    """Live 32-bit virtual registers; `av_*` classes count as `arch_vgpr`."""

    sgpr: int
    arch_vgpr: int
    agpr: int

    def __getitem__(self, bank: BankKey) -> int:
        count: int = getattr(self, bank)
        return count


def counts(by_bank: Sequence[int]) -> Counts:
    return Counts(*by_bank)


def pressure_of(counted: Counts) -> Pressure:
    return Pressure(counted.sgpr, counted.arch_vgpr, counted.agpr)


class BudgetInfo(Counts, frozen=True, kw_only=True):
    """The most that a region may hold. `unified` bounds VGPRs and AGPRs together, where they share a file."""

    unified: int | None


def budget_info(budget: Budget) -> BudgetInfo:
    return BudgetInfo(budget.sgpr, budget.vgpr, budget.vgpr, unified=budget.unified)


class Occupancy(Struct, frozen=True):
    """Waves per EU. `before` and `after` are true; `start`, `goal` and `recorded` are the modelled LLVM's."""

    before: int | None = None
    after: int | None = None
    recorded: int | None = None
    start: int | None = None
    goal: int | None = None


class Reference(Struct, frozen=True, omit_defaults=True):
    """The characters of a sentence from `start` up to `end` name a register, a region, a step or a
    line.

    A `line` is one of the MIR. The target of a `source` is FILE:LINE.
    """

    start: int
    end: int
    kind: ReferenceKind
    target: str
    bank: BankKey | None = None  # that the sentence says something of, in that region

    def shifted(self, offset: int) -> "Reference":
        return structs.replace(self, start=self.start + offset, end=self.end + offset)


class Finding(Struct, frozen=True, omit_defaults=True):
    severity: Literal["error", "warning"]
    code: str
    message: str
    step: int | None = None
    register: str | None = None
    operand: str | None = None
    line: int | None = None
    column: int | None = None
    references: list[Reference] | None = None


class Setting(Struct, frozen=True):
    name: str
    value: str
    source: str


class RegionInfo(Struct, frozen=True):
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


class BlockInfo(Struct, frozen=True):
    number: int
    row: int
    successors: list[int]
    loop_depth: int
    loop_header: int | None
    regions: list[int]


class Limiter(Struct, frozen=True):
    """What holds occupancy where it is after the stage, and what the next wave would take."""

    resource: Resource
    bank: BankKey
    region: int
    line: int
    row: RowNumber
    instruction: str
    next_waves: int | None
    vgprs_to_free: int
    sgprs_to_free: int


class Stair(Struct, frozen=True):
    waves: int
    most_vgprs: int
    most_sgprs: int


class Ceiling(Struct, frozen=True):
    name: str
    waves: int


class CompilerInfo(Struct, frozen=True):
    """What a real compiler did. `regions` holds the pressures after it rescheduled, where they are known."""

    version: str
    moved: list[str]
    recorded: int | None
    agrees: bool
    only_compiler: list[str]
    only_engine: list[str]
    occupancy: int | None
    regions: list[Counts]
    region_waves: list[int] = []  # what each of those allows


class OpcodeShare(Struct, frozen=True):
    opcode: str
    registers: int


class Obstacle(Struct, frozen=True):
    """Why `best` found no way to the next wave, or out of spilling."""

    region: int
    bank: BankKey
    allowed: int
    live: int
    recomputable: int
    others: list[OpcodeShare]


class BuiltLimit(Struct, frozen=True):
    """What holds a built kernel's occupancy where it is, and what the next wave would take."""

    resource: Resource
    next_waves: int | None
    vgprs_to_free: int
    sgprs_to_free: int


class Built(Struct, frozen=True, omit_defaults=True):
    """What the compiler's assembly says, callees and inline asm included. Null where it does not
    say.

    Only a kernel has an `occupancy`: the waves that can be resident, by its registers, its LDS in
    granules, and whole work-groups of its declared `work_group_size`. It is 0 for one that cannot
    be launched. `compiler_occupancy` is the compiler's own comment. With `has_unknown_lds` the
    launch adds LDS, so `occupancy` is only an upper bound. `waves_per_work_group` is there where a
    work-group puts several waves on each EU, which start and end together.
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
    waves_per_work_group: int | None = None
    work_group_size: int | None = None
    may_spill_in_callees: bool = False  # A binary states the kernel's own spills alone.
    has_unknown_lds: bool = False
    # Where no size is declared, and LDS makes that lower.
    occupancy_in_groups_of_256: int | None = None
    spilling_callees: list[str] = []


class FileLine(Struct, frozen=True):
    file: str
    line: int


class Source(Struct, frozen=True):
    """The registers that one line of the author's answers for. `file` and `line` are null where
    unknown.

    `held_across_loop` of them are computed before the loop that they are held through.
    `charged_to_users` of them have lost their own location, and this is the line that uses them.
    """

    file: str | None
    line: int | None
    text: str | None
    inlined_at: list[FileLine]
    variables: list[str]
    count: int
    held_across_loop: int
    charged_to_users: int


class Peak(Struct, frozen=True):
    """The fullest instruction after the stage. The counts of `sources` add up to `count`.

    `at` is its line or, if it has none, that of the nearest instruction that has one.
    """

    region: int
    bank: BankKey
    count: int
    row: RowNumber
    at: FileLine | None
    loop: FileLine | None
    sources: list[Source]


class Cause(Struct, frozen=True):
    """Something that fills the peak or caps the waves. `count` is in registers, or for a cap in waves."""

    kind: str
    count: int
    sentence: str
    references: list[Reference]
    advice: str


PhaseName = Literal["given", "scheduled", "rematerialized", "rescheduled", "allocated"]


class Phase(Struct, frozen=True):
    """Each bank's peak after one phase of the compile. `note` says why it differs from the phase before."""

    name: PhaseName
    peak: Counts
    note: str


class VersionRow(Struct, frozen=True):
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


class Versions(Struct, frozen=True):
    """Each LLVM as it was released, oldest first, all on the analysis's one instruction order."""

    sentence: str
    first_change: str | None
    rows: list[VersionRow]


class CheckRow(Struct, frozen=True):
    """`difference` is empty where the policy moves the same registers as the CHECK lines."""

    policy: str
    agrees: bool
    only_checks: list[str]
    only_policy: list[str]
    difference: str


class CheckLines(Struct, frozen=True):
    """The replayed CHECK lines, held against each of LLVM's versions."""

    prefix: str
    sentence: str
    order_note: str
    rows: list[CheckRow]
    target_note: str = ""  # empty unless their RUN lines name only other processors


class Figures(Struct, frozen=True, kw_only=True):
    """The defaults are those of a function that was not analysed."""

    objective: Literal["raise-occupancy", "reduce-spilling", "none"] = "none"
    outcome: OutcomeKey = "unchanged"
    occupancy: Occupancy = Occupancy()
    regions: list[RegionInfo] = []
    step_count: int = 0
    target: str | None = None
    rules: list[str] = []
    budget: BudgetInfo | None = None
    spill_budget: BudgetInfo | None = None
    spill_excess: list[int] = []
    limiter: Limiter | None = None
    obstacle: Obstacle | None = None
    staircase: list[Stair] = []
    ceilings: list[Ceiling] = []
    blocks: list[BlockInfo] = []
    instructions: int = 0
    moved: list[str] = []
    rejections: dict[str, int] = {}
    first_change: int | None = None
    unknown_opcodes: list[str] = []


class FunctionSummary(Figures, frozen=True, kw_only=True):
    """Its sentences are stored as they were made, so that a quotation stays true of its permalink."""

    name: str
    key: str
    status: Status
    verdict: str
    verdict_references: list[Reference] = []
    explanation: str
    explanation_references: list[Reference] = []
    order: Literal["as-is", "llc", "log"] = "as-is"
    order_note: str = ""
    decided_by: Literal["engine", "log", "diff"] = "engine"
    compiler: CompilerInfo | None = None
    findings: list[Finding]
    policy: str
    policy_description: str
    switches: list[str]
    settings: list[Setting] = []
    has_later_dump: bool = False
    built: Built | None = None
    build_command: str = ""  # that gave `built`; empty where that is MIR's, or came with the input
    resident_waves: int | None = None  # as `built.occupancy`, but by the pressure after the stage
    headline: str = ""  # the start of `verdict`, which tells of `built`
    peak: Peak | None = None
    causes: list[Cause] = []
    phases: list[Phase] = []
    source_files: list[str] = []
    policy_note: str = ""  # why `auto` stood for this policy
    matching_policy: str | None = None  # another, which makes the compiler's moves
    versions: Versions | None = None
    reuses_inputs: bool = False  # An input that dies is not counted beside the results.
    has_what_ifs: bool | None = None  # There was a goal, or a register was forced or forbidden.
    check_prefixes: list[str] = []  # of the CHECK lines that hold the scheduler's output
    checks: CheckLines | None = None
    title: str = ""  # the name, demangled
    allocation: Allocation | None = None
    passes: list[Pass] = []  # if they were asked for
    passes_message: str = ""
    placed_by: dict[str, str] = {}  # for a register, the last pass that moved its def to its block

    @property
    def label(self) -> str:
        return short_title(self.name, self.title)

    @property
    def errors(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.severity == "error"]

    @property
    def scheduler(self) -> str | None:
        """The compiler whose order this is."""
        return self.compiler.version if self.compiler and self.order == "llc" else None


class Score(Struct, frozen=True, omit_defaults=True):
    """Compared in this order, higher first. Frequencies are LLVM's integers, and the entry block has its own."""

    register: str
    max_frequency: int
    frequency_difference: int
    impact: int
    entry_frequency: int | None = None


class RegionChange(Struct, frozen=True):
    index: int
    before: Counts
    after: Counts


class StepDetail(Struct, frozen=True, omit_defaults=True):
    """Lists of regions and copies are cut at 24. Each has a count of the whole."""

    note: str | None = None
    regions: list[int] | None = None
    region_count: int | None = None
    changes: list[RegionChange] | None = None
    peak_before: Counts | None = None
    peak_after: Counts | None = None
    peak_row: RowNumber | None = None
    bank: BankKey | None = None
    to_go: int | None = None
    copies: list[str] | None = None
    chain: list[str] | None = None
    into: list[int] | None = None
    copy_count: int | None = None
    into_count: int | None = None
    live_in_lost: list[int] | None = None
    live_in_lost_count: int | None = None
    original_deleted: bool | None = None
    original_frequency: float | None = None
    copy_frequency: float | None = None
    narrowed: bool | None = None
    forced: bool | None = None
    score: Score | None = None
    runner_up: Score | None = None
    round: int | None = None
    candidates: int | None = None
    ranking: list[Score] | None = None
    achieved: int | None = None
    entry: Counts | None = None
    counted: Counts | None = None
    undone: list[int] | None = None
    restored_in_place: bool | None = None
    disagreement: str | None = None


class Evidence(Struct, frozen=True):
    line: int
    text: str


class StepInfo(Struct, frozen=True, omit_defaults=True):
    index: int
    kind: str
    message: str
    register: str | None = None
    llvm_register: str | None = None
    reason: str | None = None
    opcode: str | None = None
    region: int | None = None
    evidence: list[Evidence] | None = None
    detail: StepDetail | None = None


class Amount(NamedTuple):
    """The one figure of a pressure that a sentence quotes against a budget."""

    used: int
    allowed: int
    bank: BankKey
    is_unified: bool = False  # VGPRs and AGPRs are counted together.


def amount(pressure: Pressure, budget: Budget, like: Pressure | None = None) -> Amount:
    """The figure that is over the budget, in `like` if that is given."""
    judged = like or pressure
    has_vectors = judged.arch_vgpr or judged.agpr
    if not budget.vector_excess(judged) and (judged.sgpr > budget.sgpr or not has_vectors):
        return Amount(pressure.sgpr, budget.sgpr, "sgpr")
    if judged.agpr and budget.unified:
        each_bank_fits = max(judged.arch_vgpr, judged.agpr) <= budget.vgpr
        if each_bank_fits or judged.vector_count(True) > budget.unified:
            return Amount(pressure.vector_count(True), budget.unified, "arch_vgpr", is_unified=True)
    if judged.agpr > judged.arch_vgpr:
        return Amount(pressure.agpr, budget.vgpr, "agpr")
    return Amount(pressure.arch_vgpr, budget.vgpr, "arch_vgpr")


def goal_budget(figures: Figures) -> Budget:
    """Of a function that was analysed."""
    assert figures.budget is not None
    return Budget(figures.budget.sgpr, figures.budget.arch_vgpr, figures.budget.unified)


def excess_in_bank(figures: Figures, counted: Counts, bank: BankKey) -> int:
    """How far over the goal a pressure is, in the registers that freeing one of `bank` can help."""
    budget = goal_budget(figures)
    pressure = pressure_of(counted)
    if bank == "sgpr":
        return budget.sgpr_excess(pressure)
    in_shared_file = pressure.vector_count(True) - budget.unified if budget.unified else 0
    return max(counted[bank] - budget.vgpr, in_shared_file, 0)


def buckets_of(length: int, most: int) -> list[slice]:
    """Cuts a sequence into parts of nearly equal length."""
    count = min(most, length)
    return [slice(at * length // count, (at + 1) * length // count) for at in range(count)]


def bucket_maxima(values: list[int], buckets: int) -> list[int]:
    """Each bucket keeps its maximum, so no spike is averaged away."""
    return [max(values[bucket]) for bucket in buckets_of(len(values), buckets)]


def worst_first(regions: Sequence[RegionInfo]) -> list[RegionInfo]:
    def rank(region: RegionInfo) -> tuple[int, ...]:
        return -region.excess_before, region.waves_before, -region.before.arch_vgpr, region.index

    return sorted(regions, key=rank)
