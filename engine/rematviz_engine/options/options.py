"""What the user chose."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field, fields, replace
from typing import Any, Literal, NamedTuple, TypeVar, get_type_hints

from msgspec import Struct

from rematviz_engine.errors import InputError, invalid_option, suggest
from rematviz_engine.target.limits import MAX_WORK_GROUP_SIZE, integers
from rematviz_engine.target.processors import CODE_NAMES, PROCESSORS

# Which of llc's flags anyone may pass: those that steer code generation, and can do nothing else.
#
# A RUN line is someone else's text, and llc has flags that load a plug-in, run a program or write a
# file.

SCHEDULER_FLAGS = (
    "amdgpu-disable-clustered-low-occupancy-reschedule",
    "amdgpu-disable-rewrite-mfma-form-sched-stage",
    "amdgpu-disable-unclustered-high-rp-reschedule",
    "amdgpu-sched-strategy",
    "amdgpu-schedule-metric-bias",
    "amdgpu-schedule-relaxed-occupancy",
    "amdgpu-scheduler-pending-queue-limit",
    "amdgpu-use-amdgpu-trackers",
    "enable-aa-sched-mi",
    "enable-misched",
    "misched",
    "misched-bottomup",
    "misched-cluster",
    "misched-cyclicpath",
    "misched-fusion",
    "misched-limit",
    "misched-prera-direction",
    "misched-regpressure",
    "misched-topdown",
)

_FLAG = re.compile(r"--?(?P<name>[\w-]+)(?:=(?P<value>[\w,+-]{1,60}))?", re.ASCII)
_LEVEL = re.compile(r"O[0-3]?")
_STEERS_CODE_GENERATION = re.compile(
    r"O[0-3]?|amdgpu-(?!module-splitting|print|dump)[\w-]+|amdhsa-code-object-version"
    r"|(enable|disable|misched|greedy|stress|join|unroll|inline|structurizecfg|combiner|tail-dup)-[\w-]+"
    r"|[\w-]+-(threshold|limit)|global-isel(-abort)?|new-reg-bank-select|fast-isel|((sgpr|vgpr|wwm)-)?regalloc"
    r"|fp-contract|denormal-fp-math(-f32)?|(function|data)-sections|(relocation|code)-model|frame-pointer"
    r"|early-live-intervals|schedmodel|sink-insts-to-avoid-spills|post-RA-scheduler|split-spill-mode"
)
# These choose the target, which is read apart; or which passes run, and what is printed or checked
# on the way.
_LEAVES_THE_CODE = re.compile(
    r"m(cpu|triple|arch|attr)|o|x|filetype|run-pass|passes|(start|stop)-(before|after)|stats|asm-verbose"
    r"|(debug|print|verify|pass-remarks|show|amdgpu-print|amdgpu-dump|amdgpu-verify|mir)(-[\w-]+)?|simplify-mir"
)


def is_scheduler_flag(flag: str) -> bool:
    found = _FLAG.fullmatch(flag)
    return found is not None and found["name"] in SCHEDULER_FLAGS


def is_harmless_flag(flag: str) -> bool:
    found = _FLAG.fullmatch(flag)
    if found is None or _LEAVES_THE_CODE.fullmatch(found["name"]):
        return False
    return found["name"] in SCHEDULER_FLAGS or bool(
        _STEERS_CODE_GENERATION.fullmatch(found["name"])
    )


def unpassed_flags(flags: Iterable[str]) -> list[str]:
    """Those of a RUN line that may change the code, and that are not known to be harmless."""
    return [
        flag
        for flag in flags
        if not is_harmless_flag(flag) and not _LEAVES_THE_CODE.fullmatch(flag_name(flag))
    ]


def check_llc_flags(flags: Iterable[str]) -> None:
    for flag in flags:
        if not is_harmless_flag(flag):
            hint = suggest(flag_name(flag), SCHEDULER_FLAGS) or " The Docs page lists those."
            message = f"A server passes only flags that steer code generation, and {flag[:60]} is not one.{hint}"
            raise invalid_option(message)


def flag_name(flag: str) -> str:
    """That of each optimization level is O."""
    name = flag.lstrip("-").partition("=")[0]
    return "O" if _LEVEL.fullmatch(name) else name


def merge_flags(flags: Iterable[str]) -> tuple[str, ...]:
    """Of two with one name, the later stays."""
    return tuple({flag_name(flag): flag for flag in flags}.values())


AUTO_POLICY = "auto"

_TRIPLE = re.compile(r"(amdgcn|amdgpu[0-9a-z.]{0,10})(-[A-Za-z0-9_.]{0,20}){0,3}")
_FEATURES = re.compile(r"[+-]?[A-Za-z0-9][A-Za-z0-9_.-]{0,60}")
_MOST_WAVES = max(processor.max_waves for processor in PROCESSORS.values())

_Value = TypeVar("_Value")

Names = tuple[str, ...]
Order = Literal["auto", "as-is", "llc"]
Language = Literal["hip", "opencl"]


class About(Struct, frozen=True):
    """What the flags, the form and the API say of an option."""

    help: str
    metavar: str | None = None
    longest: int | None = None  # that a server takes, in characters or items
    box: tuple[str, str] | None = None  # the label and the example of its box in the form
    reaches_compilers: bool = True


def _option(default: _Value, help: str, metavar: str | None = None, **more: Any) -> _Value:
    return field(default=default, metadata={"about": About(help, metavar, **more)})


def _model_option(default: _Value, help: str, metavar: str | None = None, **more: Any) -> _Value:
    return _option(default, help, metavar, reaches_compilers=False, **more)


@dataclass(frozen=True, slots=True, kw_only=True)
class Options:
    """A setting left at None comes from the file, or is assumed; the result says which.

    Each field is also a flag of the commands, a field of the API and, with `box`, one of the form.
    """

    target: str | None = _option(None, "Such as gfx90a or gfx90a:xnack+.", "CPU", longest=100)
    policy: str = _model_option(AUTO_POLICY, "Whose rules decide the moves.")
    enable: Names = _model_option((), "Add a switch to the policy.", "SWITCH", longest=20)
    disable: Names = _model_option((), "Take a switch from the policy.", "SWITCH", longest=20)
    lds: int | None = _option(
        None,
        "A work-group's total LDS, static and dynamic.",
        "BYTES",
        box=("LDS bytes, dynamic included", "32768"),
    )
    work_group_size: int | None = _option(
        None, "Source and IR are rebuilt for this size.", "N", box=("Work-group size", "256")
    )
    wave_size: int | None = _option(None, "32 or 64.", "N", box=("Wave size", "32 or 64"))
    waves_per_eu: str | None = _option(
        None, "As the attribute amdgpu-waves-per-eu.", "MIN[,MAX]", box=("Waves per EU", "2,4")
    )
    goal: int | None = _model_option(
        None, "Aim at this occupancy.", "WAVES", box=("Occupancy goal", "waves")
    )
    triple: str | None = _option(
        None, "In the place of the file's.", longest=100, box=("Triple", "amdgcn-amd-amdhsa")
    )
    features: str | None = _option(
        None, "Added to the file's, as by llc's -mattr.", longest=4000, box=("Features", "+cumode")
    )
    force: Names = _model_option((), "Move a register whatever the rules say.", "REG", longest=1000)
    forbid: Names = _model_option((), "Never move this register.", "REG", longest=1000)
    function: str | None = _option(None, "Take this function only.", "NAME", longest=4000)
    replay: bool = _option(False, "Replay the moves between the input's two dumps.")
    already_scheduled: bool = _model_option(False, "Show the pressure, and run no stage.")
    llc_flags: Names = _option((), "For llc, as -NAME or -NAME=VALUE.", "FLAG", longest=20)
    versions: bool = _model_option(False, "Show what each LLVM does to each function.")
    passes: bool = _model_option(False, "Show the peak pressure after each machine pass.")
    after_checks: str | None = _option(
        None, "Replay and check the moves in the CHECK lines of this prefix.", "PREFIX", longest=100
    )
    follow_compiler: bool = _model_option(False, "Check and show the compiler's own moves.")
    run_line: int | None = _option(None, "Follow this one of a test's llc commands.", "N")
    order: Order = _option("auto", "Whose instruction order. auto is a compiler's, if any.")
    compiler: str | None = _option(None, "One of the catalog's `compilers`.", longest=200)
    language: Language | None = _option(None, "Of source. Default: by its name or its text.")
    clang_flags: Names = _option((), "For source, after -O3, such as -DN=4.", longest=100)

    @property
    def seen_by_compilers(self) -> "Options":
        """Equal for options that ask the same of a compiler."""
        unseen: dict[str, Any] = {name: getattr(Options(), name) for name in UNSEEN_BY_COMPILERS}
        return replace(self, **unseen, order="as-is" if self.order == "as-is" else "auto")

    def without_replays(self) -> "Options":
        return replace(self, replay=False, after_checks=None, follow_compiler=False)


ABOUT: dict[str, About] = {each.name: each.metadata["about"] for each in fields(Options)}
OPTION_TYPES: dict[str, Any] = get_type_hints(Options)
UNSEEN_BY_COMPILERS = [name for name, about in ABOUT.items() if not about.reaches_compilers]


def asks_for_a_policy(options: Options) -> bool:
    """And so for what the stage would do, and not for what a compiler did."""
    what_ifs = options.enable or options.disable or options.goal or options.force or options.forbid
    return options.policy != AUTO_POLICY or bool(what_ifs)


def check_options(options: Options) -> None:
    """All but the policy and its switches, and what depends on the function."""
    if options.target:
        parse_target(options.target)
    if options.triple:
        check_triple(options.triple)
    parse_features(options.features or "")
    _require(options.wave_size in (None, 32, 64), "The wave size must be 32 or 64.")
    _require(0 <= (options.lds or 0) < 2**32, "LDS must be a number of bytes.")
    _require(
        _within(options.work_group_size, MAX_WORK_GROUP_SIZE),
        "The work-group size must be from 1 to 1024.",
    )
    _require(_within(options.goal, _MOST_WAVES), f"The goal must be from 1 to {_MOST_WAVES} waves.")
    _require(
        _is_wave_range(options.waves_per_eu), "Waves per EU must be MIN or MIN,MAX, such as 2,4."
    )
    _require(
        all(flag.startswith("-") for flag in options.llc_flags),
        "A flag for llc must be one word, as -NAME=VALUE.",
    )
    _require(options.run_line is None or options.run_line >= 1, "RUN lines count from 1.")
    both = set(register_names(options.force)) & set(register_names(options.forbid))
    _require(not both, f"%{min(both, default='')} is both forced and forbidden.")


def register_names(given: Iterable[str]) -> list[str]:
    """Each once, and without its `%`."""
    return list(dict.fromkeys(name.removeprefix("%") for name in given))


def _require(is_valid: bool, message: str) -> None:
    if not is_valid:
        raise invalid_option(message)


def _within(value: int | None, most: int) -> bool:
    return value is None or 1 <= value <= most


def _is_wave_range(text: str | None) -> bool:
    if text is None:
        return True
    waves = integers(text)
    return len(waves) in (1, 2) and 1 <= waves[0] <= waves[-1] <= _MOST_WAVES


class Target(NamedTuple):
    processor: str
    features: list[str]


def parse_target(target: str) -> Target:
    """`GFX90A:xnack+` gives `gfx90a` and `+xnack`."""
    name, *flags = target.strip().lower().split(":")
    name = CODE_NAMES.get(name, name)
    if name not in PROCESSORS:
        hint = suggest(name, PROCESSORS) or " Name one such as gfx90a."
        raise InputError(f"Unknown processor {name[:60]}.{hint}", "unknown-target")
    if not all(re.fullmatch(r"(xnack|sramecc)[+-]", flag) for flag in flags):
        raise InputError(
            "A target takes only xnack and sramecc, as in gfx90a:xnack+.", "unknown-target"
        )
    return Target(name, [flag[-1] + flag[:-1] for flag in flags])


def check_triple(triple: str) -> str:
    if not _TRIPLE.fullmatch(triple):
        message = f"{triple[:60]} is not an AMDGPU triple. Expected one such as amdgcn-amd-amdhsa."
        raise InputError(message, "unknown-target")
    return triple


def parse_features(features: str) -> list[str]:
    listed = [feature.strip() for feature in features.split(",") if feature.strip()]
    if len(listed) > 500 or not all(map(_FEATURES.fullmatch, listed)):
        raise invalid_option("Features must be a list such as +wavefrontsize64,-xnack.")
    return [feature if feature[0] in "+-" else f"+{feature}" for feature in listed]
