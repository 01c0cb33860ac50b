"""Read a request for a diff, from JSON or from a form."""

from dataclasses import replace
from itertools import count
from typing import Any

from msgspec import structs
from pydantic import BaseModel, ConfigDict, Field

from rematviz.diffs.files import Content, files_of_upload, pair_files
from rematviz.diffs.request import DiffJob, StoredDiff, upload_part
from rematviz.diffs.sides import Side, Sides
from rematviz.files import zstd
from rematviz.ids import is_id
from rematviz.inputs.archives import MOST_FILES, pack_files
from rematviz.jobs.analyze import AnalysisJob
from rematviz.problems import ProblemError, invalid, refusals_as_problems
from rematviz.store.format import DIFF_PART, unpack
from rematviz.web.choices import Choices, check_fields
from rematviz.web.services import Services
from rematviz.web.submissions import Received, Upload

SIDE_NAMES = ("old", "new")

_UPLOAD_FIELDS = {"file": "files", "base": "base_files"}  # each with its name in JSON
_LONGEST_NAME = 300

Files = dict[str, Content]


class DiffSubmission(BaseModel):
    model_config = ConfigDict(extra="forbid")

    files: dict[str, str] | None = Field(None, description="The text of each file, by its name.")
    base_files: dict[str, str] | None = Field(None, description="Earlier versions of them, for the old side.")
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
            raise invalid(f"{side}: give an object of settings or, in a form, fields such as {side}.policy.")
        dotted = {name.partition(".")[2]: value for name, value in fields.items() if name.startswith(f"{side}.")}
        choices[side] = {name: value for name, value in (nested | dotted).items() if value not in (None, [])}
    return choices


def diff_request(received: Received, services: Services) -> DiffJob:
    known = DiffSubmission.model_fields
    strays = [name for name in received.fields if name.partition(".")[0] not in known]
    if stray := next(iter([*strays, *(received.files.keys() - _UPLOAD_FIELDS)]), None):
        raise invalid(f"{stray[:40]}: there is no such field. Settings go under old, new or both; files in `file`.")
    choices = choices_in(received.fields)
    sides = Sides(*(_side(name, choices["both"] | choices[name], services) for name in SIDE_NAMES))
    uploads = _uploads(received, services)
    with refusals_as_problems():
        versions = {
            name: files_of_upload(*upload, services.settings.max_text_bytes) for name, upload in uploads.items()
        }
        files = pair_files(*_lined_up(versions["file"], versions.get("base")))
    if "base" not in uploads and sides.old == sides.new:
        raise invalid("The two sides are the same. Change a setting of one, or give earlier versions of the files.")
    return _first_that_holds(DiffJob(files, sides, choices, dict(uploads)), services)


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
    uploads = _of_earlier_diff(received.fields["files_of"], services) if received.fields.get("files_of") else {}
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
    if len(texts) > MOST_FILES or not all(name.isprintable() and 0 < len(name) <= _LONGEST_NAME for name in texts):
        raise invalid(f"{field}: give at most {MOST_FILES:,} files, with names of up to {_LONGEST_NAME} characters.")
    files = {name: text.encode(errors="replace") for name, text in texts.items()}
    return Upload(*files.popitem()) if len(files) == 1 else Upload(f"{len(files):,} files", pack_files(files))


def _of_earlier_diff(diff_id: object, services: Services) -> dict[str, Upload]:
    stored = stored_diff(services, diff_id) if isinstance(diff_id, str) and is_id(diff_id) else None
    if not stored:
        raise invalid("files_of: this server has no such diff. Give the files again.")
    packed = {field: services.store.part(str(diff_id), upload_part(field)) for field in stored.uploads}
    return {field: Upload(stored.uploads[field], zstd.decompress(data)) for field, data in packed.items() if data}


def _lined_up(new: Files, base: Files | None) -> tuple[Files, Files | None]:
    """Two versions of a tree seldom have one name for their top folder, nor two versions of a file for it."""
    if base is None or new.keys() & base.keys():
        return new, base
    if len(new) == len(base) == 1:
        return new, dict(zip(new, base.values(), strict=True))
    return _below_top(new), _below_top(base)


def _below_top(files: Files) -> Files:
    has_one_top = all("/" in path for path in files) and len({path.partition("/")[0] for path in files}) == 1
    return {path.partition("/")[2]: content for path, content in files.items()} if has_one_top else files


def _first_that_holds(asked: DiffJob, services: Services) -> DiffJob:
    """A stored diff in which a limit or a crash cost a file keeps its address, and is not the answer a second time."""
    for attempt in count(1):
        stored = stored_diff(services, asked.id)
        if not stored or not any(failure.may_pass for failure in stored.diff.failed):
            break
        asked = replace(asked, attempt=str(attempt))
    return asked
