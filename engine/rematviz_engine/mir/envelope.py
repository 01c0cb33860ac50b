"""The YAML around a function's body.

Loading all of it costs more than LLVM's whole run, so the keys that matter are sliced out and only those reach
the YAML library. Every other key is ignored.
"""

import re
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import yaml

from rematviz_engine.errors import InputError
from rematviz_engine.mir.instruction_parser import MAX_NESTING
from rematviz_engine.mir.ir import IrModule
from rematviz_engine.mir.lexing import VIRTUAL_REGISTER
from rematviz_engine.mir.source import FunctionSource, Module

BODY_KEY = re.compile(r"\nbody *: *(?:\|[-+\d]*)? *(?:#.*)?\n")

_DOCUMENT_EDGE = re.compile(r"\n(?:---(?=[ \n])|\.\.\. *(?=\n))")
_BODY_END = re.compile(r"\n(?:\.\.\.|(?!successors|liveins)[A-Za-z]\w*:(?= |\n))")
_MISPLACED_BODY = re.compile(r"\n *(?:body\b|bb\.\d)")
_KEY = re.compile(r"\n(\w+) *:")
_NAME = re.compile(r"\n(name *:.*(?:\n +\S.*)*)")
_REGISTER_ENTRY = re.compile(
    r"\n *- \{ id: ([0-9]{1,10}), class: (\w+)"
    r"(?:, preferred-register: '(?:%([0-9]{1,10})|[^'%\n]*)')?(?:,\s+flags: \[[\w ,]*\])? \}"
)
_LOADER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)


@dataclass(slots=True)
class Header:
    """LLVM numbers the registers that these name, in this order, before it reads the body."""

    listed: list[str]  # the ids under `registers:`
    classes: list[str]  # of each of those
    preferred: list[str]  # likewise, where that is a virtual register
    live_ins: list[str]
    info: dict[str, str]


def split_documents(text: str) -> Module:
    text = "\n" + text
    edges = (edge.start() if "-" in edge[0] else edge.end() for edge in _DOCUMENT_EDGE.finditer(text))
    cuts = [0, *edges, len(text) - 1]
    module = Module("mir", "", [])
    line = 1
    for start, end in pairwise(cuts):
        document = text[start : end + 1]  # from the newline before it
        is_ir = document.startswith("\n--- |")
        if is_ir and not module.functions:
            module.ir = IrModule(document)
        if body := BODY_KEY.search(document):
            module.functions.append(_function(document, body, line))
        elif not is_ir and "\nname:" in document and (misplaced := _MISPLACED_BODY.search(document)):
            message = "Expected `body: |` alone on a line, unindented, above the blocks."
            raise InputError(message, "syntax", line + document.count("\n", 0, misplaced.start()))
        elif module.functions:
            module.functions[-1].tail += _comments(document[1:])
        else:
            module.preamble += document[1:] if is_ir else _comments(document[1:])
        line += document.count("\n") - 1
    return module


def _comments(text: str) -> str:
    return re.sub(r"(?m)^(?!#).+\n", "", text)


def _function(document: str, body: re.Match[str], line: int) -> FunctionSource:
    found = _BODY_END.search(document, body.end() - 1)
    end = found.start() + 1 if found else len(document)
    head, tail = document[1 : body.end()], document[end:]
    first_line = line + head.count("\n")
    named = _NAME.search(document, 0, body.start() + 1) or _NAME.search(document, end - 1)
    name = _load(named[1], line + document.count("\n", 0, named.start())).get("name") if named else "function"
    if not isinstance(name, str) or not name:
        raise InputError("Expected the function's name after `name:`.", "syntax", line)
    return FunctionSource(name, head, document[body.end() : end].split("\n")[:-1], first_line, tail)


def _sections(head: str, tail: str, body_line: int, body_length: int) -> dict[str, tuple[str, int]]:
    """Each top-level key's text, and the line where it starts."""
    sections: dict[str, tuple[str, int]] = {}
    for text, line in (("\n" + head, body_line - head.count("\n")), ("\n" + tail, body_line + body_length)):
        keys = list(_KEY.finditer(text))
        line += text.count("\n", 0, keys[0].start()) if keys else 0
        for key, end in zip(keys, [*(key.start() for key in keys[1:]), len(text)], strict=False):
            if key[1] in sections:
                raise InputError(f"`{key[1]}:` is given twice. Is a `---` missing between functions?", "syntax", line)
            sections[key[1]] = (text[key.start() + 1 : end].partition("\n...")[0], line)
            line += text.count("\n", key.start(), end)
    return sections


def _load(text: str, line: int) -> dict[str, Any]:
    try:
        depth = 0
        for event in yaml.parse(text, _LOADER):
            depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
            if isinstance(event, yaml.AliasEvent) or depth > MAX_NESTING:
                raise InputError(f"YAML aliases and nesting past {MAX_NESTING} levels are refused.", "limit", line)
        loaded = yaml.load(text, _LOADER)
    except yaml.MarkedYAMLError as error:
        row, column = (error.problem_mark.line, error.problem_mark.column) if error.problem_mark else (0, 0)
        code = "limit" if "nest" in (error.problem or "") else "syntax"
        raise InputError(f"Invalid YAML: {error.problem}.", code, line + row, column + 1) from None
    except (yaml.YAMLError, UnicodeError):
        raise InputError("Invalid YAML: it holds a control character.", "syntax", line) from None
    if not isinstance(loaded, dict):
        raise InputError("Invalid YAML: expected a space after the key's colon.", "syntax", line)
    return loaded


def _entries(key: str, text: str, line: int) -> list[dict[str, str]]:
    entries = _load(text, line).get(key) or []
    if not isinstance(entries, list) or not all(isinstance(entry, dict) for entry in entries):
        raise InputError(f"Expected a list of {{ ... }} entries under `{key}:`.", "syntax", line)
    return [{name: value for name, value in entry.items() if isinstance(value, str)} for entry in entries]


def _declarations(text: str, line: int) -> tuple[list[str], list[str], list[str]]:
    """Three columns for the entries of `registers:`: id, class, and preferred virtual register if any."""
    pieces = _REGISTER_ENTRY.split(text)
    if "id:" not in "".join(pieces[::4]):
        return pieces[1::4], pieces[2::4], pieces[3::4]
    entries = _entries("registers", text, line)
    if not all(re.fullmatch("[0-9]{1,10}", entry.get("id", "")) and "class" in entry for entry in entries):
        raise InputError("Each entry of `registers:` needs an id and a class.", "syntax", line)
    preferred = [_virtual_name(entry.get("preferred-register", "")) for entry in entries]
    return [entry["id"] for entry in entries], [entry["class"] for entry in entries], preferred


def _virtual_name(register: str) -> str:
    return register[1:] if VIRTUAL_REGISTER.fullmatch(register) else ""


def read_header(source: FunctionSource) -> Header:
    sections = _sections(source.head, source.tail, source.first_line, len(source.body))
    listed, classes, preferred = _declarations(*sections["registers"]) if "registers" in sections else ([], [], [])
    entries = _entries("liveins", *sections["liveins"]) if "liveins" in sections else []
    live_ins = [name for entry in entries if (name := _virtual_name(entry.get("virtual-reg", "")))]
    info = _function_info(*sections["machineFunctionInfo"]) if "machineFunctionInfo" in sections else {}
    return Header(listed, classes, preferred, live_ins, info)


def _function_info(text: str, line: int) -> dict[str, str]:
    fields = _load(text, line).get("machineFunctionInfo") or {}
    if not isinstance(fields, dict):
        raise InputError("Expected `key: value` lines under `machineFunctionInfo:`.", "syntax", line)
    for key in ("occupancy", "ldsSize", "dynamicVGPRBlockSize"):
        if not re.fullmatch(r"[0-9]{1,10}|0x[0-9a-fA-F]{1,8}", value := str(fields.get(key, "0"))):
            at = line + text[: text.find(key)].count("\n")
            raise InputError(f"Expected a whole number for `{key}:`, found `{value[:40]}`.", "syntax", at)
    return {key: value for key, value in fields.items() if isinstance(value, str)}
