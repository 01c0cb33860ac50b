"""Read a request for an analysis, from JSON or from a form."""

import asyncio
import re
from dataclasses import asdict, dataclass, field
from typing import Any, Literal, NamedTuple

import orjson
from fastapi import Request
from pydantic import BaseModel, ConfigDict, Field, ValidationError
from starlette.datastructures import UploadFile

from rematviz.jobs.request import AnalysisRequest
from rematviz.problems import DISK_FULL, ProblemError, input_problem, is_disk_full, problem
from rematviz.store.reader import StoredAnalysis
from rematviz.web.guard import too_large
from rematviz.web.services import Services
from rematviz_engine import InputError, Options
from rematviz_engine.facade.catalog import DEFAULT_POLICY, POLICIES, Switch
from rematviz_engine.facade.running import check_choices

_LISTS = ("enable", "disable", "force", "forbid")
_MOST_FIELDS = 200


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
        description=f"One of {', '.join(POLICIES)}. Default: {DEFAULT_POLICY}.",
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
    already_scheduled: bool | None = Field(
        None,
        description="Show the pressure of this order, and run no stage.",
    )


class Submission(Choices):
    source: str = Field(description="MIR, a dump, a scheduler log or LLVM IR.")
    after: str | None = Field(
        None,
        description="A compiler's output for the source: its moves are replayed and checked.",
    )
    filename: str | None = Field(None, description="Shown on the pages.")


class Upload(NamedTuple):
    filename: str  # empty for pasted text
    content: bytes


class _Checked(NamedTuple):
    options: Options
    order: str


@dataclass(slots=True)
class Received:
    fields: dict[str, Any] = field(default_factory=dict)
    files: dict[str, Upload] = field(default_factory=dict)


async def receive(request: Request, services: Services) -> Received:
    media_type = request.headers.get("content-type", "").partition(";")[0].strip().lower()
    if media_type == "application/json":
        try:
            fields = orjson.loads(await request.body())
        except orjson.JSONDecodeError as error:
            raise ProblemError(problem(400, "invalid-json", f"The body is not valid JSON: {error}.")) from None
        if not isinstance(fields, dict):
            raise ProblemError(problem(422, "invalid-option", "The body must be a JSON object."))
        return Received(fields)
    if media_type not in ("multipart/form-data", "application/x-www-form-urlencoded"):
        detail = "Send application/json with `source`, or multipart/form-data with `file`."
        raise ProblemError(problem(415, "unsupported-media-type", detail))
    try:
        return await _receive_form(request, services)
    except OSError as error:  # A large file goes through the disk.
        if is_disk_full(error):
            raise ProblemError(DISK_FULL) from None
        raise


async def _receive_form(request: Request, services: Services) -> Received:
    received = Received()
    # The guard's limit comes first, with a clearer message.
    most = 2 * services.settings.max_upload_bytes
    async with request.form(max_files=2, max_fields=_MOST_FIELDS, max_part_size=most) as form:
        for name, value in form.multi_items():
            if isinstance(value, UploadFile):
                content = await value.read()
                if value.filename or content:
                    received.files[name] = Upload(value.filename or "", content)
            elif name in _LISTS:
                words = filter(None, re.split(r"[,\s]+", value))
                received.fields.setdefault(name, []).extend(words)
            elif value.strip():
                is_upload = name in ("source", "file", "after")
                received.fields[name] = value if is_upload else value.strip()
    return received


def _choices(fields: dict[str, Any]) -> _Checked:
    try:
        chosen = Choices.model_validate(fields).model_dump(exclude_none=True)
        order = chosen.pop("order", "auto")
        chosen = {name: value for name, value in chosen.items() if value != "" or name == "features"}
        for name in chosen.keys() & _LISTS:
            values = dict.fromkeys(value.removeprefix("%") for value in chosen[name])
            chosen[name] = tuple(values if name == "force" else sorted(values))
        chosen |= {name: str(chosen[name]).lower() for name in ("target", "waves_per_eu") if name in chosen}
        options = Options(**chosen)
        check_choices(options)
    except ValidationError as error:
        faults = (f"{str(each['loc'][0])[:40]}: {each['msg']}" for each in error.errors()[:5])
        raise ProblemError(problem(422, "invalid-option", "; ".join(faults) + ".")) from None
    except InputError as error:
        raise ProblemError(input_problem(error)) from None
    return _Checked(options, order)


def _text(received: Received, fields: dict[str, Any], *names: str) -> Upload | None:
    """A chosen file wins over pasted text."""
    pasted = [value for name in names if (value := fields.pop(name, None)) is not None]
    if not all(isinstance(value, str) for value in pasted):
        raise ProblemError(problem(422, "invalid-option", f"{names[0]}: Input should be text."))
    for name in names:
        if name in received.files:
            return received.files[name]
    return Upload("", pasted[0].encode(errors="replace")) if pasted else None


def new_request(received: Received, services: Services) -> AnalysisRequest:
    fields = dict(received.fields)
    source = _text(received, fields, "source", "file")
    later = _text(received, fields, "after")
    after = later.content if later else None
    named = fields.pop("filename", None)
    if source is None:
        detail = "There is nothing to analyse. Paste MIR (`source`) or choose a file (`file`)."
        raise ProblemError(problem(422, "empty", detail))
    if len(source.content) + len(after or b"") > services.settings.max_upload_bytes:
        raise ProblemError(too_large(services.settings))
    options, order = _choices(fields)
    filename = re.split(r"[/\\]", named if isinstance(named, str) else source.filename)[-1]
    filename = "".join(filter(str.isprintable, filename))[:120] or "pasted text"
    compiler = services.compiler_for(order)
    return AnalysisRequest(source.content, after, filename, options, order, compiler)


def inherited_choices(analysis: StoredAnalysis, changes: dict[str, Any]) -> dict[str, Any]:
    """Another policy starts with its own switches, and another target with its own features and wave size."""
    header = analysis.header
    chosen = {**asdict(Options()), **header["options"], "order": header["order"]}
    if changes.get("policy", chosen["policy"]) != chosen["policy"]:
        chosen |= {"enable": [], "disable": []}
    present = (chosen["target"], *(each["target"] for each in header["functions"]))
    if changes.get("target", chosen["target"]) not in present:
        chosen |= {"features": None, "wave_size": None}
    return chosen


async def rerun_request(
    analysis: StoredAnalysis,
    chosen: dict[str, Any],
    services: Services,
) -> AnalysisRequest:
    options, order = _choices(chosen)
    compiler = services.compiler_for(order)
    header = analysis.header

    def load() -> AnalysisRequest:
        after = analysis.raw("after") if header["has_after"] else None
        return AnalysisRequest(
            analysis.raw("source"),
            after,
            header["filename"],
            options,
            order,
            compiler,
        )

    return await asyncio.to_thread(load)
