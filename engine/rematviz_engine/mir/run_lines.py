"""The targets that an upload's own `llc` commands name."""

import re
from collections.abc import Iterator

from rematviz_engine.mir.source import RunLine

_LONGEST_COMMAND = 20_000
_TARGET_WITHIN = 2000  # A command's first target option comes within this many characters.
_TARGET_OPTIONS = ("-mcpu", "-mtriple", "-march")
_CONTINUATION = re.compile(r"\\ *\n[ >#;]*(?:RUN:|(?:RE)?DEFINE:)?")
_COMMAND_SEPARATOR = re.compile(r"(\|\|?|&&)")
_PLAIN_LLC = re.compile(r"(?:^|\s)llc\s")
_LLC_WITH_TARGET = re.compile(r"\bllc\b.* --?(?:mcpu|mtriple|march)\b")
_DEFINITION = re.compile(r"DEFINE: *(%\{[\w:-]+\}) *= *(.{0,2000})")
_MOST_DEFINITIONS = 50
_PREFIXES = re.compile(r"-check-prefix(?:es)?[= ]['\"]?([\w,-]+)")
_TAKES_NEXT_WORD = "mcpu|mtriple|march|mattr|misched|amdgpu-sched-strategy|run-pass|passes|start-before|stop-after"
_BEFORE_VALUE = r"=| +(?=\d+(?:\s|$))|(?![\w-])"
_FLAG = re.compile(rf"\s--?(?:({_TAKES_NEXT_WORD}) +|([\w-]+)(?:{_BEFORE_VALUE}))['\"]?((?:[\w.+,:-]*[\w+-])?)")


def find_run_lines(text: str) -> list[RunLine]:
    """From the `llc` commands in RUN lines or, with none such, in the text around the code."""
    lines = _lines_with_llc(text)
    directives = [line for line in lines if "RUN:" in line]
    runs = (run for line in directives or lines for run in _commands_in(line, bool(directives)))
    return list(dict.fromkeys(runs))


def _commands_in(line: str, is_lit_directive: bool) -> Iterator[RunLine]:
    parts = ["", *_COMMAND_SEPARATOR.split(line), "", ""]
    for before, command, reader in zip(parts[::2], parts[1::2], parts[3::2], strict=False):
        if _names_a_target(command) or (is_lit_directive and _PLAIN_LLC.search(command)):
            yield _read_command(command, reader, is_lit_directive, is_piped=before == "|")


def _names_a_target(command: str) -> bool:
    return "llc" in command and bool(_LLC_WITH_TARGET.search(command[:_TARGET_WITHIN]))


def _lines_with_llc(text: str) -> list[str]:
    text = text[: text.rfind("llc") + _LONGEST_COMMAND]
    if not any(sign in text for sign in (*_TARGET_OPTIONS, "RUN:")):
        return []
    lines = _CONTINUATION.sub(" ", text).split("\n")
    written = _substituted(lines) if "DEFINE:" in text else lines
    return [line for line in written if _names_a_target(line) or ("RUN:" in line and "llc" in line)]


def _substituted(lines: list[str]) -> Iterator[str]:
    """The RUN lines, after lit's DEFINE and REDEFINE. A later definition is expanded first."""
    definitions: dict[str, str] = {}
    for line in lines:
        if (defined := _DEFINITION.search(line)) and len(definitions) < _MOST_DEFINITIONS:
            definitions[defined[1]] = defined[2]
        elif "RUN:" in line:
            for name, value in reversed(definitions.items()):
                line = line.replace(name, value, _MOST_DEFINITIONS)[:_LONGEST_COMMAND]
            yield line


def _check_prefixes(command: str) -> tuple[str, ...]:
    if "FileCheck" not in command:
        return ()
    return tuple(prefix for listed in _PREFIXES.findall(command) for prefix in listed.split(",")) or ("CHECK",)


def _read_command(command: str, reader: str, is_lit_directive: bool, *, is_piped: bool) -> RunLine:
    """As in llc, every `-mattr` counts, and of any other option the last."""
    options = [(spaced or name, value) for spaced, name, value in _FLAG.findall(command.partition("llc")[2])]
    last = dict(options)
    return RunLine(
        processor=last.get("mcpu") or None,
        triple=last.get("mtriple") or last.get("march") or None,
        features=",".join(value for name, value in options if name == "mattr" and value) or None,
        flags=tuple(f"-{name}={value}" if value else f"-{name}" for name, value in options),
        is_lit_directive=is_lit_directive,
        check_prefixes=_check_prefixes(reader),
        is_piped=is_piped and is_lit_directive,
    )
