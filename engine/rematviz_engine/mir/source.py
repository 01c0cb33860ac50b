"""What was found in an upload, before any instruction is parsed."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace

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
        passes = {
            flag
            for flag in self.flags
            if flag.startswith(("-run-pass", "-passes", "-start-", "-stop-"))
        }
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
    checked_run_lines: list[RunLine] = field(
        default_factory=list
    )  # all whose output FileCheck reads
    dynamic_lds_bytes: int | None = (
        None  # where something beside the code says how much the launch adds
    )
    upload: str = ""  # for error excerpts
    margin: int = 0  # columns of quoting or indentation that were removed
    hunks_left_out: list[int] = field(default_factory=list)  # of a patch, by their lines
    is_compiled: bool = (
        False  # A compiler made it from the upload, so its lines are not the upload's.
    )
    build_flags: tuple[str, ...] = ()  # for llc, from the command that made it
    assumed_flags: tuple[str, ...] = ()  # of those, the ones that nobody stated
    sized_kernels: Collection[
        str
    ] = ()  # Their work-group size is declared, although it looks like the default.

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
    return InputError(
        f"The MIR that the compiler made could not be read. {error.message} At: {quoted}",
        error.code,
    )


# The targets that an upload's own `llc` commands name.

_LONGEST_COMMAND = 20_000
_TARGET_WITHIN = 2000  # A command's first target option comes within this many characters.
_TARGET_OPTIONS = ("-mcpu", "-mtriple", "-march")
_CONTINUATION = re.compile(r"\\ *\n[ >#;]*(?:RUN:|(?:RE)?DEFINE:)?")
_COMMAND_SEPARATOR = re.compile(r"(\|\|?|&&)")
_PLAIN_LLC = re.compile(r"(?:^|\s)llc\s")
_LLC_WITH_TARGET = re.compile(r"\bllc\b.* --?(?:mcpu|mtriple|march)\b")
_DEFINITION = re.compile(r"DEFINE: *(%\{[\w:-]+\}) *= *(.{0,2000})")
_MOST_DEFINITIONS = 50
_PREFIXES = re.compile(r"-check-prefix(?:es)?[= ]['\"]?([\w,-]+)")
_TAKES_NEXT_WORD = (
    "mcpu|mtriple|march|mattr|misched|amdgpu-sched-strategy|run-pass|passes|start-before|stop-after"
)
_BEFORE_VALUE = r"=| +(?=\d+(?:\s|$))|(?![\w-])"
_FLAG = re.compile(
    rf"\s--?(?:({_TAKES_NEXT_WORD}) +|([\w-]+)(?:{_BEFORE_VALUE}))['\"]?((?:[\w.+,:-]*[\w+-])?)"
)


def find_run_lines(text: str) -> list[RunLine]:
    """From the `llc` commands in RUN lines or, with none such, in the text around the code."""
    lines = _lines_with_llc(text)
    directives = [line for line in lines if "RUN:" in line]
    runs = (run for line in directives or lines for run in _commands_in(line, bool(directives)))
    return list(dict.fromkeys(runs))


def run_lines_of_ir(text: str) -> list[RunLine]:
    """A command in a comment may name the target. Its flags are talk, and not the user's build."""
    return [run if run.is_lit_directive else replace(run, flags=()) for run in find_run_lines(text)]


def _commands_in(line: str, is_lit_directive: bool) -> Iterator[RunLine]:
    parts = ["", *_COMMAND_SEPARATOR.split(line), "", ""]
    for before, command, reader in zip(parts[::2], parts[1::2], parts[3::2], strict=False):
        if _names_a_target(command) or (is_lit_directive and _PLAIN_LLC.search(command)):
            yield _read_command(command, reader, is_lit_directive, is_piped=before == "|")


def _names_a_target(command: str) -> bool:
    return "llc" in command and bool(_LLC_WITH_TARGET.search(command[:_TARGET_WITHIN]))


def _lines_with_llc(text: str) -> list[str]:
    text = text[: text.rfind("llc") + _LONGEST_COMMAND]
    if not any(sign in text for sign in (*_TARGET_OPTIONS, "RUN:")):
        return []
    lines = _CONTINUATION.sub(" ", text).split("\n")
    written = _substituted(lines) if "DEFINE:" in text else lines
    return [line for line in written if _names_a_target(line) or ("RUN:" in line and "llc" in line)]


def _substituted(lines: list[str]) -> Iterator[str]:
    """The RUN lines, after lit's DEFINE and REDEFINE. A later definition is expanded first."""
    definitions: dict[str, str] = {}
    for line in lines:
        if (defined := _DEFINITION.search(line)) and len(definitions) < _MOST_DEFINITIONS:
            definitions[defined[1]] = defined[2]
        elif "RUN:" in line:
            for name, value in reversed(definitions.items()):
                line = line.replace(name, value, _MOST_DEFINITIONS)[:_LONGEST_COMMAND]
            yield line


def _check_prefixes(command: str) -> tuple[str, ...]:
    if "FileCheck" not in command:
        return ()
    return tuple(
        prefix for listed in _PREFIXES.findall(command) for prefix in listed.split(",")
    ) or ("CHECK",)


def _read_command(command: str, reader: str, is_lit_directive: bool, *, is_piped: bool) -> RunLine:
    """As in llc, every `-mattr` counts, and of any other option the last."""
    options = [
        (spaced or name, value)
        for spaced, name, value in _FLAG.findall(command.partition("llc")[2])
    ]
    last = dict(options)
    return RunLine(
        processor=last.get("mcpu") or None,
        triple=last.get("mtriple") or last.get("march") or None,
        features=",".join(value for name, value in options if name == "mattr" and value) or None,
        flags=tuple(f"-{name}={value}" if value else f"-{name}" for name, value in options),
        is_lit_directive=is_lit_directive,
        check_prefixes=_check_prefixes(reader),
        is_piped=is_piped and is_lit_directive,
    )
