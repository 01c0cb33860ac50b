"""What was found in an upload, before any instruction is parsed."""

from collections.abc import Collection
from dataclasses import dataclass, field

from rematviz_engine.errors import InputError
from rematviz_engine.mir.ir import IrModule

_EXCERPT_PAST_COLUMN = 300  # characters
_REWRITES_MFMAS = {f"-amdgpu-disable-rewrite-mfma-form-sched-stage={no}" for no in ("false", "0")}
_SCHEDULER_ALONE = (
    {"-run-pass=machine-scheduler"},
    {"-passes=machine-scheduler"},
    {"-start-before=machine-scheduler", "-stop-after=machine-scheduler"},
)


@dataclass(frozen=True, slots=True)
class RunLine:
    """The target of one `llc` command. It is read, never run."""

    processor: str | None
    triple: str | None
    features: str | None
    flags: tuple[str, ...]  # all of them
    is_lit_directive: bool  # If not, it stands in the text around the code.
    check_prefixes: tuple[str, ...] = ()  # of the FileCheck that reads its output
    is_piped: bool = False  # Another program writes its input.

    @property
    def overrides_triple(self) -> bool:
        """`-march` leaves the system to the IR."""
        return any(flag.startswith("-mtriple=") for flag in self.flags)

    @property
    def is_scheduler_alone(self) -> bool:
        """Then its output is the input, reordered and with some defs moved."""
        passes = {flag for flag in self.flags if flag.startswith(("-run-pass", "-passes", "-start-", "-stop-"))}
        return passes in _SCHEDULER_ALONE and _REWRITES_MFMAS.isdisjoint(self.flags)


@dataclass(slots=True)
class FunctionSource:
    name: str
    head: str  # the YAML above the body
    body: list[str]
    first_line: int  # of the body, in the upload
    tail: str
    is_yaml: bool = True  # If not, `head` and `tail` are ours, and printing indents the body.
    numbered_by_llvm: bool = False  # a dump: register numbers are LLVM's own
    is_past_the_stage: bool = False  # by its banner
    is_early: bool = False  # likewise: several passes above the scheduler
    build: tuple[int, int] = (1, 1)  # which of how many dumps with its name
    after: "FunctionSource | None" = None  # the same function in a later dump
    log: list[str] | None = None  # the scheduler's log for it

    def text(self) -> str:
        indent = "" if self.is_yaml else "  "
        return self.head + "".join(f"{indent}{line}\n" for line in self.body) + self.tail


@dataclass(slots=True)
class Module:
    form: str  # mir, body, dump or log
    preamble: str  # comments and the IR
    functions: list[FunctionSource]
    ir: IrModule = field(default_factory=IrModule)
    run_lines: list[RunLine] = field(default_factory=list)
    checked_run_lines: list[RunLine] = field(default_factory=list)  # all whose output FileCheck reads
    dynamic_lds_bytes: int | None = None  # where something beside the code says how much the launch adds
    upload: str = ""  # for error excerpts
    margin: int = 0  # columns of quoting or indentation that were removed
    hunks_left_out: list[int] = field(default_factory=list)  # of a patch, by their lines
    is_compiled: bool = False  # A compiler made it from the upload, so its lines are not the upload's.
    build_flags: tuple[str, ...] = ()  # for llc, from the command that made it
    assumed_flags: tuple[str, ...] = ()  # of those, the ones that nobody stated
    sized_kernels: Collection[str] = ()  # Their work-group size is declared, although it looks like the default.

    def locate(self, error: InputError) -> InputError:
        """Add the offending line, and make the column the upload's."""
        if error.line and error.line <= self.upload.count("\n"):
            error.column = (error.column or 1) + self.margin
            line = self.upload.split("\n", error.line)[error.line - 1]
            error.excerpt = line[: error.column + _EXCERPT_PAST_COLUMN]
        return in_compiled_mir(error) if self.is_compiled else error


def in_compiled_mir(error: InputError) -> InputError:
    """Its line would be taken for one of the upload."""
    if not error.line:
        return error
    quoted = (error.excerpt or "").strip()[:_EXCERPT_PAST_COLUMN]
    return InputError(f"The MIR that the compiler made could not be read. {error.message} At: {quoted}", error.code)
