"""What two versions of a function differ in outside their instructions."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import NamedTuple

from msgspec import Struct

from rematviz_engine.errors import InputError
from rematviz_engine.explain.text import listed, shortened
from rematviz_engine.mir.header import load_mapping
from rematviz_engine.mir.ir import IrModule
from rematviz_engine.mir.lexing import VIRTUAL_REGISTER
from rematviz_engine.record.function_record import FunctionRecord

_SECTION = re.compile(r"(?m)^(?=\w+ *:)")
_END_OF_DOCUMENT = re.compile(r"(?ms)^(\.\.\.|---).*")
_COMPARED_APART = ("name", "body", "registers")
_HINT = re.compile(r"preferred-register: *'?([$%][\w.]+)")
_METADATA = re.compile(r"(?:debug-\w+|mmra|pcsections) (?:!DILocation\(.*?\)|!?\d+)")
_NOT_IR = re.compile(r"(?m)^\s*(?:[#;].*|--- \||\.\.\.|source_filename.*)$")
_NAMED = 3


class PropertyEdit(Struct, frozen=True):
    """A side is null where it lacks the property, or where its value is too long to quote."""

    name: str
    a: str | None
    b: str | None


class InFile(NamedTuple):
    """A function, and the text above the functions of its file."""

    record: FunctionRecord
    preamble: str


def edited_properties(
    a: InFile, b: InFile, *, is_compiled: bool, has_other_edits: bool
) -> list[PropertyEdit]:
    """A compiler prints the keys that it knows, so of compiled code only the shared ones count."""
    ours, theirs = (dict(_properties(side.record)) for side in (a, b))
    names = ours.keys() & theirs.keys() if is_compiled else ours.keys() | theirs.keys()
    edits = [
        PropertyEdit(name, ours.get(name), theirs.get(name))
        for name in sorted(names)
        if ours.get(name) != theirs.get(name)
    ]
    if not is_compiled:
        edits += _edits_of_ir(a, b)
        if not (edits or has_other_edits) and _debug_text(a.record) != _debug_text(b.record):
            edits.append(PropertyEdit("debug information", None, None))
    return edits


def edited_settings(a: FunctionRecord, b: FunctionRecord) -> list[PropertyEdit]:
    ours, theirs = ({each.name: each.value for each in side.summary.settings} for side in (a, b))
    names = (name for name in ours | theirs if ours.get(name) != theirs.get(name))
    return [PropertyEdit(name, ours.get(name), theirs.get(name)) for name in names]


def _properties(record: FunctionRecord) -> Iterator[tuple[str, str]]:
    layout = record.layout[0]
    for text in (layout.head, layout.tail):
        for section in _SECTION.split(text)[1:]:
            key = section.partition(":")[0].strip()
            if key == "registers" and (hints := _HINT.findall(section)):
                yield "preferred registers", _unnamed(" ".join(hints))
            if key not in _COMPARED_APART:
                yield from _flattened(key, _loaded(key, _END_OF_DOCUMENT.sub("", section)))


def _loaded(key: str, section: str) -> object:
    with suppress(InputError):
        return load_mapping(section, line=1).get(key)
    return " ".join(section.split())


def _flattened(name: str, value: object) -> Iterator[tuple[str, str]]:
    if isinstance(value, Mapping):
        for key, inner in value.items():
            yield from _flattened(f"{name}.{key}", inner)
    elif isinstance(value, list):
        for place, inner in enumerate(value):
            yield from _flattened(f"{name}[{place}]", inner)
    else:
        yield name, _unnamed(str(value))


def _unnamed(text: str) -> str:
    return VIRTUAL_REGISTER.sub("%", text)


def _edits_of_ir(a: InFile, b: InFile) -> Iterator[PropertyEdit]:
    if a.preamble == b.preamble:
        return
    ours, theirs = (_ir_of(side) for side in (a, b))
    for name in sorted(ours.keys() | theirs.keys()):
        if ours.get(name) != theirs.get(name):
            is_text = name.startswith("the ")
            yield PropertyEdit(
                name, *(None if is_text else side.get(name) for side in (ours, theirs))
            )


def _ir_of(side: InFile) -> dict[str, str]:
    """Its attributes, its own text, and what all functions share."""
    ir = IrModule("\n" + _NOT_IR.sub("", side.preamble))
    shared = re.sub(r"(?ms)^ *define .*?\} *$|^ *attributes #.*?$", "", ir.text)
    found = {"the module's IR": " ".join(shared.split())}
    if function := ir.functions.get(side.record.summary.name):
        start = ir.text.rindex("\n", 0, function.parameters.start)
        own = re.split(r"(?m)\} *$", ir.text[start : function.body.stop])[0]
        found["the function's IR"] = " ".join(re.sub(r"#\d+", "", own).split())
        found |= {f"attribute {name}": value for name, value in function.attributes.items()}
    return found


def _debug_text(record: FunctionRecord) -> list[str]:
    rows = sorted(record.rows, key=lambda row: row.line)
    texts = (row.text if row.is_debug else " ".join(_METADATA.findall(row.text)) for row in rows)
    return [_unnamed(" ".join(text.split())) for text in texts if text]


def properties_phrase(edits: list[PropertyEdit], sides: tuple[str, str]) -> str:
    def described(edit: PropertyEdit) -> str:
        name = shortened(edit.name.removeprefix("machineFunctionInfo."))
        if edit.a is None and edit.b is None:
            return name
        a, b = (
            "none" if value is None else shortened(value, 40) or "empty"
            for value in (edit.a, edit.b)
        )
        return f"{name} ({a} in {sides[0]}, {b} in {sides[1]})"

    return str(listed(list(map(described, edits[:_NAMED])), len(edits)))
