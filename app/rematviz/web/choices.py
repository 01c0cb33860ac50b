"""The settings that a request may choose, and their checks."""

from collections.abc import Collection
from typing import Any, Literal, NamedTuple

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator
from pydantic_core import ErrorDetails

from rematviz.compilers.source import Language, check_clang_flags
from rematviz.inputs.amounts import parse_bytes
from rematviz.problems import ProblemError, input_problem, problem
from rematviz.store.format import Header
from rematviz_engine import InputError, Options
from rematviz_engine.facade.catalog import DEFAULT_POLICY, POLICIES, Switch
from rematviz_engine.facade.running import check_choices, check_llc_flags

LISTS = ("enable", "disable", "force", "forbid")

_PLAIN_FAULTS = {"int_parsing": "give a whole number", "extra_forbidden": "there is no such setting"}


class Choices(BaseModel):
    """A setting left out comes from the file."""

    model_config = ConfigDict(extra="forbid")

    target: str | None = Field(
        None,
        max_length=100,
        description="A processor, such as gfx90a or gfx90a:xnack+.",
    )
    triple: str | None = Field(None, max_length=100, description="Such as amdgcn-amd-amdhsa.")
    features: str | None = Field(
        None,
        max_length=4000,
        description="Added to the file's, as by llc's -mattr.",
    )
    policy: str | None = Field(
        None,
        description=f"One of {', '.join(POLICIES)}. Default: {DEFAULT_POLICY}, that of the compiler or the log.",
    )
    enable: list[str] | None = Field(
        None,
        max_length=20,
        description=f"Switches to add: {', '.join(Switch)}.",
    )
    disable: list[str] | None = Field(
        None,
        max_length=20,
        description="Switches to take from the policy.",
    )
    order: Literal["auto", "as-is", "llc"] | None = Field(
        None,
        description="Default: auto, a compiler's if there is one.",
    )
    wave_size: int | None = Field(None, description="32 or 64.")
    lds: int | None = Field(None, description="Bytes of LDS per work-group, dynamic LDS included.")
    work_group_size: int | None = Field(None, description="Work-items per work-group.")
    waves_per_eu: str | int | None = Field(
        None,
        description="MIN or MIN,MAX, as in amdgpu-waves-per-eu.",
    )
    run_line: int | None = Field(None, description="Follow this one of a test's llc commands, counting from 1.")
    goal: int | None = Field(None, description="Aim at this many waves/EU.")
    force: list[str] | None = Field(
        None,
        max_length=1000,
        description="Registers to move whatever the rules say.",
    )
    forbid: list[str] | None = Field(None, max_length=1000, description="Registers never to move.")
    function: str | None = Field(None, max_length=4000, description="Analyse this function only.")
    replay: bool | None = Field(
        None,
        description="Replay the moves between the two dumps in the source.",
    )
    after_checks: str | None = Field(
        None,
        max_length=100,
        description="Replay and check the moves in the source's CHECK lines of this prefix.",
    )
    follow_compiler: bool | None = Field(
        None,
        description="Check the compiler's output, and show its moves where they are not the policy's.",
    )
    already_scheduled: bool | None = Field(
        None,
        description="Show the pressure of this order, and run no stage.",
    )
    versions: bool | None = Field(
        None,
        description="Run each of LLVM's versions on each function. Small functions get that unasked.",
    )
    compiler: str | None = Field(
        None,
        max_length=200,
        description="One of the catalog's `compilers`. Default: the one that fits the input best.",
    )
    llc_flags: list[str] | None = Field(
        None,
        max_length=20,
        description="For the compiler, as -NAME or -NAME=VALUE. Only flags that steer code generation are taken.",
    )
    language: Literal["hip", "opencl"] | None = Field(
        None,
        description="Of source. Default: what its name or its text shows.",
    )
    clang_flags: list[str] | None = Field(
        None,
        max_length=100,
        description="For source, after -O3. Such as -DN=4, -Ipath, -std=c++20 and -ffast-math.",
    )

    @field_validator("lds", mode="before")
    @classmethod
    def _read_size(cls, size: object) -> object:
        return parse_bytes(size) if isinstance(size, str) else size


class Submission(Choices):
    source: str = Field(description="HIP, OpenCL, LLVM IR, MIR, a dump or a scheduler log.")
    after: str | None = Field(
        None,
        description="A compiler's output for the source: its moves are replayed and checked.",
    )
    filename: str | None = Field(None, description="Shown on the pages.")


class Checked(NamedTuple):
    options: Options
    order: str
    compiler: str | None
    language: Language | None
    clang_flags: tuple[str, ...]


def check_fields(fields: dict[str, Any], trusted_flags: Collection[str] = ()) -> Checked:
    """`trusted_flags` need not be among those that a server takes from anyone."""
    try:
        chosen = Choices.model_validate(fields).model_dump(exclude_none=True)
        order = chosen.pop("order", "auto")
        chosen = {name: value for name, value in chosen.items() if value != "" or name == "features"}
        compiler = chosen.pop("compiler", None)
        language = Language(chosen.pop("language")) if "language" in chosen else None
        clang_flags = tuple(chosen.pop("clang_flags", ()))
        chosen["llc_flags"] = tuple(chosen.get("llc_flags", ()))
        check_clang_flags([flag for flag in clang_flags if flag not in trusted_flags])
        check_llc_flags(flag for flag in chosen["llc_flags"] if flag not in trusted_flags)
        for name in chosen.keys() & LISTS:
            values = dict.fromkeys(value.removeprefix("%") for value in chosen[name])
            chosen[name] = tuple(values if name == "force" else sorted(values))
        chosen |= {name: str(chosen[name]).lower() for name in ("target", "waves_per_eu") if name in chosen}
        options = Options(**chosen)
        check_choices(options)
    except ValidationError as error:
        faults = map(_describe, error.errors()[:5])
        raise ProblemError(problem(422, "invalid-option", "; ".join(faults) + ".")) from None
    except InputError as error:
        raise ProblemError(input_problem(error)) from None
    return Checked(options, order, compiler, language, clang_flags)


def _describe(fault: ErrorDetails) -> str:
    what = _PLAIN_FAULTS.get(fault["type"], fault["msg"].removeprefix("Value error, "))
    return f"{str(fault['loc'][0])[:40]}: {what}"


def stored_choices(header: Header) -> dict[str, Any]:
    source_options = header.get("source_options", {})
    return {
        **header["options"],
        "order": header["order"],
        "compiler": header.get("chosen_compiler"),
        "language": source_options.get("language"),
        "clang_flags": source_options.get("flags", []),
    }
