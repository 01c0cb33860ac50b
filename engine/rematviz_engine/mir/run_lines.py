"""The targets that an upload's own `llc` commands name."""

import re

from rematviz_engine.mir.source import RunLine

_LONGEST_COMMAND = 20_000
_TARGET_WITHIN = 2000  # A command's first target option comes within this many characters.
_TARGET_OPTIONS = ("-mcpu", "-mtriple", "-march")
_CONTINUATION = re.compile(r"\\ *\n[ >#;]*(?:RUN:)?")
_FLAG = re.compile(r"\s-?(-[\w-]+(?:=\S*)?)")
_LLC_WITH_TARGET = re.compile(r"\bllc\b.* --?(?:mcpu|mtriple|march)\b")


def find_run_lines(text: str) -> list[RunLine]:
    """From the `llc` commands in RUN lines or, with none such, in the text around the code."""
    commands = _llc_commands(text)
    runs = [command for command in commands if "RUN:" in command]
    return list(dict.fromkeys(map(_read_command, runs or commands)))


def _llc_commands(text: str) -> list[str]:
    text = text[: text.rfind("llc") + _LONGEST_COMMAND]
    if not any(option in text for option in _TARGET_OPTIONS):
        return []
    lines = _CONTINUATION.sub(" ", text).split("\n")
    candidates = [line for line in lines if "llc" in line]
    return [line for line in candidates if _LLC_WITH_TARGET.search(line[:_TARGET_WITHIN])]


def _read_command(command: str) -> RunLine:
    return RunLine(
        processor=_option("mcpu", command),
        triple=_option("mtriple|march", command),
        features=_option("mattr", command),
        flags=tuple(_FLAG.findall(command.partition(" | ")[0])),
        is_lit_directive="RUN:" in command,
    )


def _option(names: str, command: str) -> str | None:
    found = re.search(rf"\s--?(?:{names})[= ]['\"]?([\w.+,:-]*[\w+-])", command)
    return found[1] if found else None
