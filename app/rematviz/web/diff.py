"""A diff over many files: its form, its page, and their JSON."""

import asyncio
from functools import partial
from typing import Any

from fastapi import APIRouter, Request, Response
from msgspec import structs
from pydantic import BaseModel, ConfigDict, Field

from rematviz.compare import result as diff_view
from rematviz.compare.diff import DiffUpload, StoredDiff, upload_part
from rematviz.compare.result import DiffView, build_diff
from rematviz.compare.sides import Side, Sides
from rematviz.ids import is_id
from rematviz.inputs.archives import MOST_FILES, pack_files
from rematviz.jobs.analyze import AnalysisJob
from rematviz.jobs.job import first_that_holds
from rematviz.jobs.runner import Running
from rematviz.problems import Problem, ProblemError, invalid
from rematviz.render.diff import SIGNS, diff_markdown
from rematviz.store.format import DIFF_PART, unpack
from rematviz.views.navigation import Pager
from rematviz.web.choices import Choices, check_fields
from rematviz.web.frame import render
from rematviz.web.parameters import Count, Text
from rematviz.web.responses import (
    answers,
    answers_with,
    creates,
    file_field,
    json_response,
    new_api_router,
    retry_header,
    takes,
)
from rematviz.web.services import PendingError, Server, Services
from rematviz.web.submissions import Received, Upload, kept_files, receive, take_kept_files
from rematviz_engine.compression import zstd

SIDE_NAMES = ("old", "new")

_UPLOAD_FIELDS = {"file": "files", "base": "base_files"}  # each with its name in JSON
_LONGEST_NAME = 300


class DiffSubmission(BaseModel):
    model_config = ConfigDict(extra="forbid")

    files: dict[str, str] | None = Field(None, description="The text of each file, by its name.")
    base_files: dict[str, str] | None = Field(
        None, description="Earlier versions of them, for the old side."
    )
    files_of: str | None = Field(None, description="The id of a diff, whose files are used again.")
    old: Choices | None = None
    new: Choices | None = None
    both: Choices | None = Field(None, description="For each side that does not choose otherwise.")


def stored_diff(services: Services, diff_id: str) -> StoredDiff | None:
    packed = services.store.part(diff_id, DIFF_PART) if services.store.stamp(diff_id) else None
    return unpack(packed, StoredDiff) if packed else None


def choices_in(fields: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """By side, and `both`. JSON nests them, and a form names them as `old.policy`."""
    choices: dict[str, dict[str, Any]] = {}
    for side in (*SIDE_NAMES, "both"):
        nested = fields.get(side) or {}
        if not isinstance(nested, dict):
            raise invalid(
                f"{side}: give an object of settings or, in a form, fields such as {side}.policy."
            )
        dotted = {
            name.partition(".")[2]: value
            for name, value in fields.items()
            if name.startswith(f"{side}.")
        }
        choices[side] = {
            name: value for name, value in (nested | dotted).items() if value not in (None, [])
        }
    return choices


def diff_request(received: Received, services: Services) -> DiffUpload:
    known = DiffSubmission.model_fields
    strays = [name for name in received.fields if name.partition(".")[0] not in known]
    if stray := next(iter([*strays, *(received.files.keys() - _UPLOAD_FIELDS)]), None):
        raise invalid(
            f"{stray[:40]}: there is no such field. Settings go under old, new or both; files in `file`."
        )
    choices = choices_in(received.fields)
    sides = Sides(*(_side(name, choices["both"] | choices[name], services) for name in SIDE_NAMES))
    uploads = _uploads(received, services)
    if "base" not in uploads and sides.old == sides.new:
        raise invalid(
            "The two sides are the same. Change a setting of one, or give earlier versions of the files."
        )

    def may_pass(job: DiffUpload) -> bool:
        stored = stored_diff(services, job.id)
        return bool(stored and any(failure.may_pass for failure in stored.diff.failed))

    return first_that_holds(DiffUpload(dict(uploads), sides, choices), may_pass)


def _side(name: str, fields: dict[str, Any], services: Services) -> Side:
    try:
        options = check_fields(fields)
        toolchain = services.toolchain_for(options)
    except ProblemError as error:
        raise ProblemError(
            structs.replace(error.problem, detail=f"{name.capitalize()}: {error.problem.detail}")
        ) from None
    return Side(AnalysisJob(b"", None, "", options, toolchain=toolchain))


def _uploads(received: Received, services: Services) -> dict[str, Upload]:
    """What is given now replaces what an earlier diff had."""
    uploads = (
        _of_earlier_diff(received.fields["files_of"], services)
        if received.fields.get("files_of")
        else {}
    )
    for field, in_json in _UPLOAD_FIELDS.items():
        if upload := received.files.get(field) or _of_texts(in_json, received.fields.get(in_json)):
            uploads[field] = upload
    if "file" not in uploads:
        detail = "There is nothing to compare. Choose files, a folder or an archive (`file`), or send `files`."
        raise invalid(detail, "empty")
    return uploads


def _of_texts(field: str, texts: object) -> Upload | None:
    if not texts:
        return None
    if not isinstance(texts, dict) or not all(isinstance(text, str) for text in texts.values()):
        raise invalid(f"{field}: give an object with the text of each file, by its name.")
    if len(texts) > MOST_FILES or not all(
        name.isprintable() and 0 < len(name) <= _LONGEST_NAME for name in texts
    ):
        raise invalid(
            f"{field}: give at most {MOST_FILES:,} files, with names of up to {_LONGEST_NAME} characters."
        )
    files = {name: text.encode(errors="replace") for name, text in texts.items()}
    return (
        Upload(*files.popitem())
        if len(files) == 1
        else Upload(f"{len(files):,} files", pack_files(files))
    )


def _of_earlier_diff(diff_id: object, services: Services) -> dict[str, Upload]:
    stored = stored_diff(services, diff_id) if isinstance(diff_id, str) and is_id(diff_id) else None
    if not stored:
        raise invalid("files_of: this server has no such diff. Give the files again.")
    packed = {
        field: services.store.part(str(diff_id), upload_part(field)) for field in stored.uploads
    }
    return {
        field: Upload(stored.uploads[field], zstd.decompress(data))
        for field, data in packed.items()
        if data
    }


_ROWS_PER_PAGE = 100
_FORM_FIELDS = {
    "file": file_field(
        "A file or an archive; repeatable. Settings are fields such as `new.enable`."
    ),
    "base": file_field("Earlier versions of the files, for the old side."),
}

router = APIRouter(include_in_schema=False)
api_router = new_api_router()


def _find(services: Services, diff_id: str) -> StoredDiff:
    return services.stored_or_refused("diff", diff_id, partial(stored_diff, services, diff_id))


def _view(request: Request, services: Services, diff_id: str) -> DiffView:
    return build_diff(diff_id, _find(services, diff_id).diff, services.base_url(request))


async def _start(services: Services, received: Received) -> tuple[DiffUpload, Running | None]:
    asked = await asyncio.to_thread(diff_request, received, services)
    return asked, await services.submit_unless_stored(asked)


@api_router.post(
    "/diffs",
    status_code=201,
    responses=creates(DiffView),
    openapi_extra=takes(DiffSubmission, _FORM_FIELDS),
)
async def create_diff(request: Request, services: Server) -> Response:
    """List the functions that change between two settings. Takes `Prefer: respond-async`."""
    asked, running = await _start(services, await receive(request, services, takes_a_folder=True))
    await services.finish(request, running)
    view = await asyncio.to_thread(_view, request, services, asked.id)
    location = f"{services.base_url(request)}/api/v1/diffs/{asked.id}"
    return json_response(view, 201, {"Location": location}) if running else json_response(view)


@api_router.get("/diffs/{id}", responses=answers(DiffView))
def get_diff(request: Request, services: Server, id: str) -> Response:
    """The functions that change, largest effect first, each with a link to the cause."""
    return json_response(_view(request, services, id))


@api_router.get("/diffs/{id}/markdown", responses=answers_with("text/markdown"))
def get_diff_markdown(request: Request, services: Server, id: str) -> Response:
    """The same as a comment for a pull request."""
    return Response(_markdown(_view(request, services, id), services), media_type="text/markdown")


def _markdown(view: DiffView, services: Services) -> str:
    return diff_markdown(view, None if services.settings.is_local else view.permalink)


def _form(request: Request, found: Problem | None = None, **context: Any) -> Response:
    blank: dict[str, Any] = {
        "choices": choices_in({}),
        "kept": {},
        "files_of": None,
        "earlier": None,
    }
    response = render(
        request, "diff_form.html", found.status if found else 200, problem=found, **blank | context
    )
    response.headers.update(retry_header(found) if found else {})
    return response


@router.get("/diff")
def diff_form(request: Request, services: Server, like: str = "") -> Response:
    """With `like`, it has the settings and the files of that diff."""
    if not like:
        return _form(request)
    stored = _find(services, like)
    return _form(request, choices=choices_in({}) | stored.choices, files_of=like, earlier=stored)


@router.post("/diffs")
async def submit_diff(request: Request, services: Server) -> Response:
    received = Received()
    try:
        received = await receive(request, services, takes_a_folder=True)
        take_kept_files(received)
        asked, running = await _start(services, received)
        return await services.go_when_done(
            running, f"/diffs/{asked.id}", received.as_sent_form(_refused)
        )
    except ProblemError as error:
        return await asyncio.to_thread(_refused, request, services, received, error.problem)


def _refused(request: Request, services: Services, received: Received, found: Problem) -> Response:
    dotted = {name: value for name, value in received.fields.items() if "." in name}
    files_of = str(received.fields.get("files_of", ""))
    earlier = stored_diff(services, files_of)
    kept = kept_files(received.files)
    return _form(
        request, found, choices=choices_in(dotted), kept=kept, files_of=files_of, earlier=earlier
    )


@router.get("/diffs/{id}")
def diff_page(
    request: Request, services: Server, id: str, offset: Count = 0, q: Text = ""
) -> Response:
    try:
        stored = _find(services, id)
    except PendingError as pending:
        return render(request, "pending_batch.html", 202, pending=pending)
    view = build_diff(id, stored.diff, services.base_url(request))
    listed = [entry for entry in view.changed if diff_view.matches(entry, q)]
    pager = Pager(offset, _ROWS_PER_PAGE, len(listed))
    return render(
        request,
        "diff.html",
        twin=f"/diffs/{id}",
        view=view,
        uploads=stored.uploads,
        entries=listed[pager.items],
        pager=pager,
        q=q.strip(),
        signs=SIGNS,
        paths=diff_view,
        markdown=_markdown(view, services),
    )
