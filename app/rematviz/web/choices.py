"""The settings that a request may choose, and their checks."""

import re
import shlex
from collections.abc import Collection
from typing import Annotated, Any

import msgspec
from pydantic import BeforeValidator, Field, ValidationError, create_model
from pydantic_core import ErrorDetails

from rematviz.commands import help_of
from rematviz.compilers.clang import check_clang_flags
from rematviz.inputs.text import parse_bytes
from rematviz.problems import Problem, invalid, refusals_as_problems
from rematviz_engine import Options
from rematviz_engine.options.options import ABOUT, OPTION_TYPES, Names, check_llc_flags
from rematviz_engine.pipeline.upload import check_choices

FLAG_LISTS = (
    "llc_flags",
    "clang_flags",
)  # A form splits these as a shell does, and other lists at commas.
LISTS = [name for name, kind in OPTION_TYPES.items() if kind == Names and name not in FLAG_LISTS]

_PLAIN_FAULTS = {
    "int_parsing": "give a whole number",
    "extra_forbidden": "there is no such setting",
}
_AS_TYPED: dict[str, Any] = {
    "lds": Annotated[
        int, BeforeValidator(lambda size: parse_bytes(size) if isinstance(size, str) else size)
    ],
    "waves_per_eu": str | int,
}


def _field_of(option: str) -> tuple[Any, Any]:
    """A null leaves the option at its default."""
    kind = list[str] if OPTION_TYPES[option] == Names else OPTION_TYPES[option]
    described = Field(None, description=help_of(option), max_length=ABOUT[option].longest)
    return _AS_TYPED.get(option, kind) | None, described


_FIELDS: dict[str, Any] = {option: _field_of(option) for option in ABOUT}
Choices: Any = create_model(
    "Choices",
    __doc__="A setting left out comes from the file.",
    __config__={"extra": "forbid"},
    **_FIELDS,
)
Submission = create_model(
    "Submission",
    __base__=Choices,
    source=(str, Field(description="HIP, OpenCL, LLVM IR, MIR, a dump or a scheduler log.")),
    after=(
        str | None,
        Field(
            None, description="A compiler's output for it, whose moves are replayed and checked."
        ),
    ),
    filename=(str | None, Field(None, description="Shown on the pages.")),
)


def check_fields(fields: dict[str, Any], trusted_flags: Collection[str] = ()) -> Options:
    """`trusted_flags` need not be among those that a server takes from anyone."""
    for name in FLAG_LISTS:
        if isinstance(typed := fields.get(name), str):
            _check_quotes(typed)
    try:
        chosen = Choices.model_validate(fields).model_dump(exclude_none=True)
    except ValidationError as error:
        raise invalid("; ".join(map(_describe, error.errors()[:5])) + ".") from None
    chosen = {name: value for name, value in chosen.items() if value != "" or name == "features"}
    for name in chosen.keys() & LISTS:
        values = dict.fromkeys(value.removeprefix("%") for value in chosen[name])
        chosen[name] = list(values) if name == "force" else sorted(values)
    for name in chosen.keys() & {"target", "waves_per_eu"}:
        chosen[name] = str(chosen[name]).lower()
    options = msgspec.convert(chosen, Options)
    with refusals_as_problems():
        check_clang_flags([flag for flag in options.clang_flags if flag not in trusted_flags])
        check_llc_flags(flag for flag in options.llc_flags if flag not in trusted_flags)
        check_choices(options)
    return options


def _check_quotes(flags: str) -> None:
    try:
        shlex.split(flags)
    except ValueError as error:
        raise invalid(f"The flags cannot be read: {error}.") from None


def _describe(fault: ErrorDetails) -> str:
    what = _PLAIN_FAULTS.get(fault["type"], fault["msg"].removeprefix("Value error, "))
    name = str(fault["loc"][0])[:40]
    return f"{name}: {what}"


def as_on_the_form(found: Problem) -> Problem:
    """With each setting that it names called by the label of its box."""
    labels = {name: about.box[0] for name, about in ABOUT.items() if about.box}
    detail = re.sub(
        r"(?:^|(?<=; ))\w+(?=: )", lambda name: labels.get(name[0], name[0]), found.detail
    )
    return msgspec.structs.replace(found, detail=detail)
