"""Read a request for an analysis, from JSON or from a form."""

import asyncio
import re
import shlex
from collections.abc import Collection
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Literal, NamedTuple

import orjson
from fastapi import Request
from pydantic import BaseModel, ConfigDict, Field, ValidationError
from starlette.datastructures import UploadFile

from rematviz.compilers.clang import Language, SourceOptions, check_clang_flags
from rematviz.compilers.toolchain import Toolchain
from rematviz.examples import EXAMPLES, WITHOUT_ROCM, recorded_toolchain
from rematviz.inputs.archives import pack_files
from rematviz.jobs.request import UNSEEN_BY_COMPILERS, AnalysisRequest, source_options_from_json
from rematviz.problems import DISK_FULL, ProblemError, input_problem, is_disk_full, problem
from rematviz.store.format import Header
from rematviz.store.reader import StoredAnalysis
from rematviz.web.guard import too_large
from rematviz.web.rendering import STATIC
from rematviz.web.services import Services
from rematviz_engine import InputError, Options
from rematviz_engine.facade.catalog import DEFAULT_POLICY, POLICIES, Switch
from rematviz_engine.facade.running import check_choices, check_scheduler_flags

_LISTS = ("enable", "disable", "force", "forbid")
_FLAGS = ("llc_flags", "clang_flags")
_MOST_FIELDS = 200
_MOST_FILES = 32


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
    compiler: str | None = Field(
        None,
        max_length=200,
        description="One of the catalog's `compilers`. Default: the one that fits the input best.",
    )
    llc_flags: list[str] | None = Field(
        None,
        max_length=20,
        description="For the compiler; only those of the catalog's `llc_flags`, as -NAME or -NAME=VALUE.",
    )
    language: Literal["hip", "opencl"] | None = Field(
        None,
        description="Of source. Default: what its name or its text shows.",
    )
    clang_flags: list[str] | None = Field(
        None,
        max_length=100,
        description="For source, after -O3 -g. Such as -DN=4, -Ipath, -std=c++20 and -ffast-math.",
    )


class Submission(Choices):
    source: str = Field(description="HIP, OpenCL, LLVM IR, MIR, a dump or a scheduler log.")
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
    compiler: str | None
    language: Language | None
    clang_flags: tuple[str, ...]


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
    uploads: dict[str, list[Upload]] = {}
    # The guard's limit comes first, with a clearer message.
    most = 2 * services.settings.max_upload_bytes
    async with request.form(max_files=_MOST_FILES, max_fields=_MOST_FIELDS, max_part_size=most) as form:
        for name, value in form.multi_items():
            if isinstance(value, UploadFile):
                content = await value.read()
                if value.filename or content:
                    uploads.setdefault(name, []).append(Upload(value.filename or "", content))
            elif name in _FLAGS:
                received.fields.setdefault(name, []).extend(_split_flags(value))
            elif name in _LISTS:
                words = filter(None, re.split(r"[,\s]+", value))
                received.fields.setdefault(name, []).extend(words)
            elif value.strip():
                is_upload = name in ("source", "file", "after")
                received.fields[name] = value if is_upload else value.strip()
    received.files = {name: _as_one(files) for name, files in uploads.items()}
    return received


def _split_flags(text: str) -> list[str]:
    try:
        return shlex.split(text)
    except ValueError as error:
        raise ProblemError(problem(422, "invalid-option", f"The flags cannot be read: {error}.")) from None


def _as_one(files: list[Upload]) -> Upload:
    """Several files are those of a Triton kernel, and are named after it."""
    if len(files) == 1:
        return files[0]
    named = {_base_name(file.filename): file.content for file in files}
    kernel = next((name.removesuffix(".llir") for name in named if name.endswith(".llir")), "files")
    return Upload(kernel, pack_files(named))


def _base_name(path: str) -> str:
    return "".join(filter(str.isprintable, re.split(r"[/\\]", path)[-1]))[:120]


def _choices(fields: dict[str, Any], trusted_flags: Collection[str] = ()) -> _Checked:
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
        check_scheduler_flags(flag for flag in chosen["llc_flags"] if flag not in trusted_flags)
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
    return _Checked(options, order, compiler, language, clang_flags)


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
        detail = "There is nothing to analyse. Paste source or MIR (`source`) or choose a file (`file`)."
        raise ProblemError(problem(422, "empty", detail))
    if len(source.content) + len(after or b"") > services.settings.max_upload_bytes:
        raise ProblemError(too_large(services.settings))
    checked = _choices(fields)
    return AnalysisRequest(
        source=source.content,
        after=after,
        filename=_base_name(named if isinstance(named, str) else source.filename) or "pasted text",
        options=checked.options,
        order=checked.order,
        toolchain=services.toolchain_for(checked.order, checked.compiler),
        source_options=SourceOptions(checked.language, checked.clang_flags),
        compiler=checked.compiler,
    )


def example_request(name: str) -> AnalysisRequest:
    example = EXAMPLES[name]
    path = STATIC / "examples" / example.file
    asked = AnalysisRequest(path.read_bytes(), None, example.file, example.options, "as-is")
    if example.is_source:
        return replace(asked, order="auto", toolchain=recorded_toolchain(path), source_options=WITHOUT_ROCM)
    return asked


def stored_choices(header: Header) -> dict[str, Any]:
    source_options = header.get("source_options", {})
    return {
        **header["options"],
        "order": header["order"],
        "compiler": header.get("chosen_compiler"),
        "language": source_options.get("language"),
        "clang_flags": source_options.get("flags", []),
    }


def inherited_choices(analysis: StoredAnalysis, changes: dict[str, Any]) -> dict[str, Any]:
    """Another policy starts with its own switches, and another target with its own features and wave size."""
    header = analysis.header
    chosen = {**asdict(Options()), **stored_choices(header)}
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
    header = analysis.header
    before = source_options_from_json(header.get("source_options", {}))
    # `rematviz analyze --open` may have stored flags that no form can give.
    own_flags = [*before.flags, *header["options"].get("llc_flags", ())] if services.settings.is_local else []
    checked = _choices(chosen, own_flags)
    source_options = replace(before, language=checked.language, flags=checked.clang_flags)

    def load() -> AnalysisRequest:
        asked = AnalysisRequest(
            source=analysis.raw("source"),
            after=analysis.raw("after") if header["has_after"] else None,
            filename=header["filename"],
            options=checked.options,
            order=checked.order,
            source_options=source_options,
            compiler=checked.compiler,
            includes_digest=header.get("includes_digest", ""),
        )
        recording = _recording_for(asked) if header.get("is_recorded") else None
        return replace(asked, toolchain=recording or services.toolchain_for(checked.order, checked.compiler))

    return await asyncio.to_thread(load)


def _recording_for(asked: AnalysisRequest) -> Toolchain | None:
    """An example's, as long as only such settings have changed as no compiler sees."""
    for recorded in (example_request(name) for name, example in EXAMPLES.items() if example.is_source):
        unseen = {name: getattr(recorded.options, name) for name in UNSEEN_BY_COMPILERS}
        is_same_input = (asked.source, asked.source_options) == (recorded.source, recorded.source_options)
        if is_same_input and not asked.compiler and replace(asked.options, **unseen) == recorded.options:
            return recorded.toolchain
    return None
