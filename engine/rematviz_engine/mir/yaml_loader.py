"""Load a slice of an upload as YAML, safely, with errors that point into the upload."""

from typing import Any

import yaml

from rematviz_engine.errors import InputError
from rematviz_engine.mir.instruction_parser import MAX_NESTING

_LOADER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)  # Every scalar stays a string.


def load_mapping(text: str, line: int) -> dict[str, Any]:
    """`line` is where `text` starts in the upload."""
    try:
        _check_limits(text, line)
        loaded = yaml.load(text, _LOADER)
    except yaml.MarkedYAMLError as error:
        raise _locate(error, line) from None
    except (yaml.YAMLError, UnicodeError):
        raise InputError("Invalid YAML: it holds a control character.", "syntax", line) from None
    if not isinstance(loaded, dict):
        raise InputError("Invalid YAML: expected a space after the key's colon.", "syntax", line)
    return loaded


def _check_limits(text: str, line: int) -> None:
    depth = 0
    for event in yaml.parse(text, _LOADER):
        if isinstance(event, yaml.CollectionStartEvent):
            depth += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            depth -= 1
        if isinstance(event, yaml.AliasEvent) or depth > MAX_NESTING:
            message = f"YAML aliases and nesting past {MAX_NESTING} levels are refused."
            raise InputError(message, "limit", line)


def _locate(error: yaml.MarkedYAMLError, line: int) -> InputError:
    message = f"Invalid YAML: {error.problem}."
    code = "limit" if "nest" in (error.problem or "") else "syntax"
    if mark := error.problem_mark:
        return InputError(message, code, line + mark.line, mark.column + 1)
    return InputError(message, code, line, column=1)
