"""What a refused form gets back. A browser cannot be handed a file, so each travels in a field."""

import base64
import binascii
from dataclasses import asdict
from typing import Any, NamedTuple

from rematviz.inputs.text import MIB
from rematviz.jobs.analyze import AnalysisJob
from rematviz.problems import invalid
from rematviz.web.submissions import Received, Upload

_LARGEST_ECHO = 16 * MIB
_FILE_FIELDS = ("file", "after", "base")


class KeptFile(NamedTuple):
    name: str
    encoded: str  # empty for one that is too large to keep


def take_kept_files(received: Received) -> None:
    """A newly chosen file replaces a kept one."""
    for field in _FILE_FIELDS:
        name = str(received.fields.pop(f"kept_{field}_name", ""))
        if (encoded := received.fields.pop(f"kept_{field}", None)) and field not in received.files:
            try:
                received.files[field] = Upload(name, base64.b64decode(str(encoded)))
            except (binascii.Error, ValueError):
                raise invalid(f"Choose {name[:120]} again.") from None


def refilled(received: Received) -> dict[str, Any]:
    fields = dict(received.fields)
    kept = dict(received.files)
    if "file" in kept and "source" not in fields and (text := _as_text(kept["file"].content)):
        fields |= {"source": text, "filename": kept.pop("file").filename}
    return fields | {"kept": kept_files(kept)}


def kept_files(files: dict[str, Upload]) -> dict[str, KeptFile]:
    return {field: _keep(files[field]) for field in _FILE_FIELDS if field in files}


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
