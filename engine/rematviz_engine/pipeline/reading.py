"""From an upload's text to the functions that are to be analysed."""

import re
from collections import Counter
from itertools import islice

from rematviz_engine.errors import InputError, suggest
from rematviz_engine.explain.summary import Identity
from rematviz_engine.mir.debug_info import KERNEL_TWIN, DebugInfo
from rematviz_engine.mir.forms import read_module
from rematviz_engine.mir.source import FunctionSource, Module

MAX_INSTRUCTIONS = 1_000_000

_LINES_PER_INSTRUCTION = 5  # A compiled kernel, with its IR and its list of registers, has three or four.
_LONGEST_NAME = 80
_TWIN_SYMBOL = re.compile(rf"@({KERNEL_TWIN}\w+)")


def read_within_limits(text: str, max_instructions: int) -> Module:
    _check_line_count(text, _LINES_PER_INSTRUCTION * max(max_instructions, MAX_INSTRUCTIONS))
    module = read_module(text)
    if _has_more_instructions(module, max_instructions):
        raise InputError(f"The input has more than {max_instructions:,} instructions, which is the limit.", "limit")
    return module


def _check_line_count(text: str, most: int) -> None:
    """Before any line is split off, since a short one takes twenty times its size as an object."""
    if len(text) > most and any(ending in text and text.count(ending) > most for ending in "\n\r"):
        raise InputError(f"The input has more than {most:,} lines, which is the limit.", "limit")


def _has_more_instructions(module: Module, most: int) -> bool:
    if sum(len(function.body) for function in module.functions) <= most:
        return False
    lines = (line for function in module.functions for line in function.body)
    code = (line for line in lines if line.lstrip()[:1] not in ("", ";", "#"))
    return any(islice(code, most, None))


def pair_with_later(module: Module, later: Module) -> None:
    """By name; but two files of one function each are a pair whatever their names."""
    by_name = {function.name: function for function in later.functions}
    if len(module.functions) == len(by_name) == 1:
        by_name = {module.functions[0].name: later.functions[0]}
    for function in module.functions:
        function.after = by_name.get(function.name)
    if not any(function.after for function in module.functions):
        raise InputError("The two files have no function name in common.", "not-the-same-function")


def leave_out_kernel_twins(module: Module) -> None:
    """Clang gives each OpenCL kernel a callable twin. The author wrote none, and mostly nothing calls it."""
    called = {name for function in module.functions for line in function.body for name in _TWIN_SYMBOL.findall(line)}
    module.functions = [
        each for each in module.functions if each.name in called or not each.name.startswith(KERNEL_TWIN)
    ]


def select_functions(module: Module, name: str | None) -> dict[Identity, FunctionSource]:
    """All, or those of one name. That is their symbol or, failing that, their name in the source."""
    selected = [function for function in module.functions if name in (None, function.name)]
    if not selected:
        debug = DebugInfo(module.ir.text)
        written = ((function, debug.subprogram(function.name)) for function in module.functions)
        selected = [function for function, found in written if found and name in (found[0], found[0].partition("<")[0])]
    if not selected:
        hint = suggest(name or "", (function.name for function in module.functions))
        raise InputError(f"The input has no function {(name or '')[:_LONGEST_NAME]}.{hint}", "invalid-option")
    return {Identity(source.name, key): source for key, source in _by_key(selected).items()}


def _by_key(sources: list[FunctionSource]) -> dict[str, FunctionSource]:
    keyed: dict[str, FunctionSource] = {}
    repeats = Counter[str]()
    for source in sources:
        base = re.sub(r"[^A-Za-z0-9_.-]+", "-", source.name)[:_LONGEST_NAME].strip("-.") or "function"
        key = base
        while key in keyed:
            repeats[base] += 1
            key = f"{base}-{repeats[base] + 1}"
        keyed[key] = source
    return keyed
