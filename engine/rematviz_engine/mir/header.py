"""The YAML keys around a function's body: `registers`, `liveins` and `machineFunctionInfo`.

Only these reach the YAML library. Every other key is ignored.
"""

import re
from typing import Any, NamedTuple

import msgspec
import yaml
from msgspec import Struct

from rematviz_engine.errors import InputError
from rematviz_engine.mir.instruction_parser import MAX_NESTING
from rematviz_engine.mir.lexing import VIRTUAL_REGISTER
from rematviz_engine.mir.source import FunctionSource

# Load a slice of an upload as YAML, safely, with errors that point into the upload.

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


_KEY = re.compile(r"\n(\w+) *:")
_PRINTED_DECLARATION = re.compile(
    r"\n *- \{ id: ([0-9]{1,10}), class: (\w+)"
    r"(?:, preferred-register: '(?:%([0-9]{1,10})|[^'%\n]*)')?(?:,\s+flags: \[[\w ,]*\])? \}"
)
_REGISTER_ID = re.compile("[0-9]{1,10}")
_WHOLE_NUMBER = re.compile(r"[0-9]{1,10}|0x[0-9a-fA-F]{1,8}")
_NUMERIC_FIELDS = ("occupancy", "ldsSize", "dynamicVGPRBlockSize")
_LONGEST_QUOTED = 40  # characters of a value, in a message


class Declarations(Struct):
    """The entries of `registers:`, as columns: a large kernel has 200,000."""

    ids: list[str] = []
    classes: list[str] = []
    preferred: list[str] = []  # false unless it is a virtual register


class Header(Struct):
    declarations: Declarations = msgspec.field(default_factory=Declarations)
    live_ins: list[str] = []  # the virtual registers under `liveins:`
    info: dict[str, str] = {}  # the scalars of `machineFunctionInfo:`


class _Section(NamedTuple):
    """A top-level key, with all that is under it."""

    key: str
    text: str
    line: int

    def load(self) -> object:
        return load_mapping(self.text, self.line).get(self.key)


def read_header(source: FunctionSource) -> Header:
    sections = _sections_by_key(source)
    header = Header()
    if section := sections.get("registers"):
        header.declarations = _printed_declarations(section) or _load_declarations(section)
    if section := sections.get("liveins"):
        header.live_ins = _load_live_ins(section)
    if section := sections.get("machineFunctionInfo"):
        header.info = _load_function_info(section)
    return header


def argument_registers(head: str) -> dict[str, str]:
    """The register of each entry of `argumentInfo:`, in the YAML above a body."""
    for section in _split_sections(head, 1):
        info = section.load() if section.key == "machineFunctionInfo" else None
        if isinstance(info, dict) and isinstance(arguments := info.get("argumentInfo"), dict):
            entries = (each for each in arguments.items() if isinstance(each[1], dict))
            return {name: str(place.get("reg", "")) for name, place in entries}
    return {}


def _sections_by_key(source: FunctionSource) -> dict[str, _Section]:
    above = _split_sections(source.head, source.first_line - source.head.count("\n"))
    below = _split_sections(source.tail, source.first_line + len(source.body))
    sections: dict[str, _Section] = {}
    for section in above + below:
        if section.key in sections:
            message = f"`{section.key}:` is given twice. Is a `---` missing between functions?"
            raise InputError(message, "syntax", section.line)
        sections[section.key] = section
    return sections


def _split_sections(text: str, line: int) -> list[_Section]:
    text = "\n" + text
    keys = list(_KEY.finditer(text))
    if not keys:
        return []
    line += text.count("\n", 0, keys[0].start())
    ends = [key.start() for key in keys[1:]] + [len(text)]
    sections = []
    for key, end in zip(keys, ends, strict=True):
        content = text[key.start() + 1 : end].partition("\n...")[0]
        sections.append(_Section(key[1], content, line))
        line += text.count("\n", key.start(), end)
    return sections


def _printed_declarations(section: _Section) -> Declarations | None:
    """A shortcut past the YAML library, for speed. None unless each entry is as LLVM prints it."""
    pieces = _PRINTED_DECLARATION.split(section.text)  # unmatched text, then each group, in turn
    stride = 1 + _PRINTED_DECLARATION.groups
    if "id:" in "".join(pieces[::stride]):
        return None
    return Declarations(pieces[1::stride], pieces[2::stride], pieces[3::stride])


def _load_declarations(section: _Section) -> Declarations:
    declarations = Declarations()
    for entry in _load_entries(section):
        if not _REGISTER_ID.fullmatch(entry.get("id", "")) or "class" not in entry:
            message = "Each entry of `registers:` needs an id and a class."
            raise InputError(message, "syntax", section.line)
        declarations.ids.append(entry["id"])
        declarations.classes.append(entry["class"])
        declarations.preferred.append(_virtual_name(entry.get("preferred-register", "")))
    return declarations


def _load_live_ins(section: _Section) -> list[str]:
    names = [_virtual_name(entry.get("virtual-reg", "")) for entry in _load_entries(section)]
    return [name for name in names if name]


def _load_function_info(section: _Section) -> dict[str, str]:
    fields = section.load() or {}
    if not isinstance(fields, dict):
        message = "Expected `key: value` lines under `machineFunctionInfo:`."
        raise InputError(message, "syntax", section.line)
    for key in _NUMERIC_FIELDS:
        value = str(fields.get(key, "0"))
        if not _WHOLE_NUMBER.fullmatch(value):
            line = section.line + section.text.count("\n", 0, section.text.find(key))
            message = f"Expected a whole number for `{key}:`, found `{value[:_LONGEST_QUOTED]}`."
            raise InputError(message, "syntax", line)
    return _scalars(fields)


def _load_entries(section: _Section) -> list[dict[str, str]]:
    entries = section.load() or []
    if not isinstance(entries, list) or not all(isinstance(entry, dict) for entry in entries):
        message = f"Expected a list of {{ ... }} entries under `{section.key}:`."
        raise InputError(message, "syntax", section.line)
    return [_scalars(entry) for entry in entries]


def _scalars(mapping: dict[str, object]) -> dict[str, str]:
    return {key: value for key, value in mapping.items() if isinstance(value, str)}


def _virtual_name(register: str) -> str:
    """Without its `%`; empty for a physical register."""
    return register.removeprefix("%") if VIRTUAL_REGISTER.fullmatch(register) else ""
