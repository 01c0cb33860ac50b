"""Read a request for an analysis, from JSON or from a form, and hand a refused one back."""

import base64
import re
import shlex
from collections.abc import Callable
from dataclasses import asdict, dataclass, field, replace
from typing import Any, NamedTuple

import msgspec
from fastapi import Request, Response
from starlette.datastructures import UploadFile

from rematviz.examples import EXAMPLES, recorded_toolchain
from rematviz.inputs.archives import MOST_FILES, pack_files
from rematviz.inputs.text import MIB
from rematviz.jobs.analyze import AnalysisJob
from rematviz.problems import DISK_FULL, Problem, ProblemError, invalid, is_disk_full, problem
from rematviz.render.templates import STATIC
from rematviz.web.choices import FLAG_LISTS, LISTS, check_fields
from rematviz.web.guard import too_large
from rematviz.web.late_refusals import SentForm
from rematviz.web.services import Services, services_of

_FILE_FIELDS = ("file", "source", "after")
_MOST_FIELDS = 200
_MOST_FILES = 32


class Upload(NamedTuple):
    filename: str  # empty for pasted text
    content: bytes


@dataclass(slots=True)
class Received:
    fields: dict[str, Any] = field(default_factory=dict)
    files: dict[str, Upload] = field(default_factory=dict)

    def as_sent_form(
        self, show: Callable[[Request, Services, "Received", Problem], Response]
    ) -> SentForm:
        return SentForm(
            lambda request, found: show(request, services_of(request), self, found),
            sum(len(upload.content) for upload in self.files.values()),
        )


async def receive(
    request: Request, services: Services, *, takes_a_folder: bool = False
) -> Received:
    """Several files of one field become one archive. Those of a folder keep their paths."""
    media_type = request.headers.get("content-type", "").partition(";")[0].strip().lower()
    if media_type == "application/json":
        try:
            fields = msgspec.json.decode(await request.body())
        except (ValueError, RecursionError) as error:
            raise ProblemError(
                problem(400, "invalid-json", f"The body is not valid JSON: {error}.")
            ) from None
        if not isinstance(fields, dict):
            raise invalid("The body must be a JSON object.")
        return Received(fields)
    if media_type not in ("multipart/form-data", "application/x-www-form-urlencoded"):
        detail = "Send application/json with `source`, or multipart/form-data with `file`."
        raise ProblemError(problem(415, "unsupported-media-type", detail))
    try:
        return await _receive_form(request, services, takes_a_folder)
    except OSError as error:  # A large file goes through the disk.
        if is_disk_full(error):
            raise ProblemError(DISK_FULL) from None
        raise


async def _receive_form(request: Request, services: Services, takes_a_folder: bool) -> Received:
    received = Received()
    uploads: dict[str, list[Upload]] = {}
    # The guard's limit comes first, with a clearer message.
    most = 2 * services.settings.max_upload_bytes
    most_files = MOST_FILES if takes_a_folder else _MOST_FILES
    async with request.form(
        max_files=most_files, max_fields=_MOST_FIELDS, max_part_size=most
    ) as form:
        for name, value in form.multi_items():
            setting = name.rpartition(".")[
                2
            ]  # A diff has each twice, as `old.policy` and `new.policy`.
            if isinstance(value, UploadFile):
                content = await value.read()
                if value.filename or content:
                    uploads.setdefault(name, []).append(Upload(value.filename or "", content))
            elif setting in FLAG_LISTS:
                _add_flags(received.fields, name, value)
            elif setting in LISTS:
                words = filter(None, re.split(r"[,\s]+", value))
                received.fields.setdefault(name, []).extend(words)
            elif value.strip():
                is_upload = name in ("source", "file", "after")
                received.fields[name] = value if is_upload else value.strip()
    received.files = {
        name: _as_folder(files) if takes_a_folder else _as_one(files)
        for name, files in uploads.items()
    }
    return received


def _add_flags(fields: dict[str, Any], name: str, text: str) -> None:
    """What cannot be split stays as it was typed, to be refused once the whole form is read."""
    earlier = fields.get(name, [])
    try:
        fields[name] = earlier if isinstance(earlier, str) else [*earlier, *shlex.split(text)]
    except ValueError:
        fields[name] = text


def _as_one(files: list[Upload]) -> Upload:
    """Several files are those of a Triton kernel, and are named after it."""
    if len(files) == 1:
        return files[0]
    named = {_base_name(file.filename): file.content for file in files}
    if len(named) < len(files):
        raise invalid("Several of the files have one name. Give one of them.")
    shown = (name for name in named if not name.startswith("."))
    kernel = next((name.removesuffix(".llir") for name in shown if name.endswith(".llir")), "files")
    return Upload(kernel, pack_files(named))


def _as_folder(files: list[Upload]) -> Upload:
    paths = {_clean_path(file.filename): file.content for file in files}
    if len(paths) < len(files):
        raise invalid("Several of the files have one name. Give their folder.")
    if len(files) == 1:
        return Upload(*paths.popitem())
    tops = {path.partition("/")[0] for path in paths}
    return Upload(f"{len(files):,} files" if len(tops) > 1 else tops.pop(), pack_files(paths))


def _clean_path(path: str) -> str:
    return "".join(filter(str.isprintable, path.replace("\\", "/")))[-300:] or "file"


def _base_name(path: str) -> str:
    return "".join(filter(str.isprintable, re.split(r"[/\\]", path)[-1]))[:120]


def _text(received: Received, fields: dict[str, Any], *names: str) -> Upload | None:
    """A chosen file wins over pasted text."""
    pasted = [value for name in names if (value := fields.pop(name, None)) is not None]
    if not all(isinstance(value, str) for value in pasted):
        raise invalid(f"{names[0]}: Input should be text.")
    for name in names:
        if name in received.files:
            return received.files[name]
    return Upload("", pasted[0].encode(errors="replace")) if pasted else None


def new_request(received: Received, services: Services) -> AnalysisJob:
    fields = dict(received.fields)
    if stray := next((name for name in received.files if name not in _FILE_FIELDS), None):
        detail = f"{stray[:40]}: there is no such file field. Use `file`, and `after` for a compiler's output."
        raise invalid(detail)
    source = _text(received, fields, "source", "file")
    later = _text(received, fields, "after")
    after = later.content if later else None
    named = fields.pop("filename", None)
    if source is None:
        detail = (
            "There is nothing to analyse. Paste source or MIR (`source`) or choose a file (`file`)."
        )
        raise invalid(detail, "empty")
    if len(source.content) + len(after or b"") > services.settings.max_upload_bytes:
        raise ProblemError(too_large(services.settings))
    options = check_fields(fields)
    return AnalysisJob(
        source=source.content,
        after=after,
        filename=_base_name(named if isinstance(named, str) else source.filename) or "pasted text",
        options=options,
        toolchain=services.toolchain_for(options),
    )


def example_request(name: str) -> AnalysisJob:
    example = EXAMPLES[name]
    path = STATIC / "examples" / example.file
    asked = AnalysisJob(path.read_bytes(), None, example.file, example.options)
    if example.is_source:
        return replace(asked, toolchain=recorded_toolchain(path))
    return replace(asked, options=replace(example.options, order="as-is"))


# What a refused form gets back. A browser cannot be handed a file, so each travels in a field.

_LARGEST_ECHO = 16 * MIB
_KEPT_FIELDS = ("file", "after", "base")


class KeptFile(NamedTuple):
    name: str
    encoded: str  # empty for one that is too large to keep


def take_kept_files(received: Received) -> None:
    """A newly chosen file replaces a kept one."""
    for kind in _KEPT_FIELDS:
        name = str(received.fields.pop(f"kept_{kind}_name", ""))
        encoded = received.fields.pop(f"kept_{kind}", None)
        if encoded and kind not in received.files:
            try:
                received.files[kind] = Upload(name, base64.b64decode(str(encoded)))
            except ValueError:
                raise invalid(f"Choose {name[:120]} again.") from None


def refilled(received: Received) -> dict[str, Any]:
    fields = dict(received.fields)
    kept = dict(received.files)
    if "file" in kept and "source" not in fields and (text := _as_text(kept["file"].content)):
        fields |= {"source": text, "filename": kept.pop("file").filename}
    return fields | {"kept": kept_files(kept)}


def kept_files(files: dict[str, Upload]) -> dict[str, KeptFile]:
    return {field: _keep(files[field]) for field in _KEPT_FIELDS if field in files}


def refilled_from(asked: AnalysisJob) -> dict[str, Any]:
    files = {"file": Upload(asked.filename, asked.source)}
    if asked.after is not None:
        files["after"] = Upload("the compiler's output", asked.after)
    return refilled(Received(asdict(asked.options), files))


def _keep(upload: Upload) -> KeptFile:
    fits = len(upload.content) <= _LARGEST_ECHO
    return KeptFile(upload.filename, base64.b64encode(upload.content).decode() if fits else "")


def _as_text(content: bytes) -> str:
    """Nothing unless a text box can hold it."""
    if len(content) > _LARGEST_ECHO or b"\0" in content:
        return ""
    try:
        return content.decode("utf-8-sig")
    except UnicodeError:
        return ""
