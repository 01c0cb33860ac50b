"""Find the functions in what people hold: MIR files, lit tests, dumps, logs, bare bodies, review comments.

Lines keep their numbers throughout, so an error points into the upload.
"""

import json
import re

from rematviz_engine.errors import InputError
from rematviz_engine.mir.envelope import BODY_KEY, split_documents
from rematviz_engine.mir.instruction_parser import STOP_BEFORE_SCHEDULER
from rematviz_engine.mir.source import FunctionSource, Module, RunLine

MAX_LINE_LENGTH = 1_000_000
LOG_START = "Before MISched:"
DUMP_START = "# Machine code for function "
DUMP_END = "# End machine code for function "

_LONGEST_COMMAND = 20_000
_LOOKALIKES = {
    **dict.fromkeys("\u00a0\u2007\u2009\u202f\u3000", " "),
    **dict.fromkeys("\ufeff\u200b", ""),
    **dict.fromkeys("\u201c\u201d", '"'),
    **dict.fromkeys("\u2018\u2019", "'"),
}
_MARGIN = re.compile(r"\n([ >]*)(?:body *:|# Machine code for function )")
_FIRST_LABEL = re.compile(r"\n([ >]*)(?:\d+B +)?bb\.\d+[^\n]*:")
_COLOUR = re.compile(r"\x1b\[[0-9;]*[mK]")
_FENCE = re.compile(r"[ >]*(?:```|~~~)")
_SLOT_INDEX = re.compile(r"\d+B(?= )")
_DUMP_REGISTER = re.compile(r"%(\d{1,9})(?:\.\w+)?:(\w+)")
_IR = re.compile(r"\n *define [^\n@]*@")
_SCHEDULER_BANNER = "Machine Instruction Scheduler"


def read_module(upload: str) -> Module:
    text = _normalize(upload)
    _check_line_length(text)
    code = _inside_fences(text.split("\n")) if "```" in text or "~~~" in text else text
    is_plain_mir = bool(BODY_KEY.search(code))
    code, margin = (code, 0) if is_plain_mir else _remove_margin(code)
    try:
        module = split_documents(code) if is_plain_mir else _read_form(code)
    except InputError as error:
        raise Module("mir", "", [], upload=text, margin=margin).locate(error) from None
    module.upload, module.margin = text, margin
    module.run_lines = find_run_lines(text)
    return module


def _check_line_length(text: str) -> None:
    start = 0
    while start + MAX_LINE_LENGTH < len(text):
        end = text.rfind("\n", start, start + MAX_LINE_LENGTH + 1)
        if end < 0:
            message = f"The line is longer than {MAX_LINE_LENGTH:,} characters, which is the limit."
            raise InputError(message, "limit", text.count("\n", 0, start) + 1)
        start = end + 1


def is_llvm_ir(upload: str) -> bool:
    text = "\n" + upload
    return "define " in text and not (_MARGIN.search(text) or _FIRST_LABEL.search(text)) and bool(_IR.search(text))


def _normalize(text: str) -> str:
    if not text.isascii():
        text = text.encode(errors="replace").decode()  # JSON can carry lone surrogates
        for lookalike, plain in _LOOKALIKES.items():
            text = text.replace(lookalike, plain)
    if "\r" in text:
        text = re.sub(r"\r\r?\n?", lambda ending: "\n\n" if ending[0] == "\r\r" else "\n", text)
    text = text.replace("\x1a", "")
    if "\x1b" in text:
        text = _COLOUR.sub("", text)
    if "\0" in text:
        raise InputError("The file holds NUL bytes, so it is not text. Save it as UTF-8.", "not-text")
    text = text.expandtabs(8) if "\t" in text else text
    return text if text.endswith("\n") else text + "\n"


def _inside_fences(lines: list[str]) -> str:
    """Blank all but the Markdown code fences that hold machine code. With none such, keep everything."""
    fences = [number for number, line in enumerate(lines) if _FENCE.match(line)]
    kept = [""] * len(lines)
    for start, end in zip(fences[::2], [*fences[1::2], len(lines) - 1], strict=False):
        if _FIRST_LABEL.search("\n".join(lines[start:end])):
            kept[start + 1 : end] = lines[start + 1 : end]
    return "\n".join(kept if any(kept) else lines)


def _remove_margin(text: str) -> tuple[str, int]:
    """Undo "> " quoting and uniform indentation."""
    if "\nbody:" in text:
        return text, 0
    anchor = _MARGIN.search("\n" + text) or _FIRST_LABEL.search("\n" + text)
    if not anchor or not anchor[1]:
        return text, 0
    margin = anchor[1]
    quoting = re.compile(rf"^(?:{margin}|{margin[: margin.rfind('>') + 1]} *$)", re.M)
    lines = quoting.sub("", text)
    if ">" in margin:
        lines = re.sub(r"(?m)^>[ >]*", "", lines)
    return lines, len(margin)


def _read_form(text: str) -> Module:
    if BODY_KEY.search(text) or BODY_KEY.match("\n" + text[:200]):
        return split_documents(text)
    if DUMP_START in text:
        return _read_dumps(text.split("\n"))
    if label := _FIRST_LABEL.search("\n" + text):
        if "\nname:" in "\n" + text[: label.start()] and (module := split_documents(text)).functions:
            return module
        first_line = text.count("\n", 0, label.start()) + 1
        if stray := re.search(r"(?m)^ *(?:undef )?[%$][\w.:]+ = [A-Z]", text[: label.start()]):
            message = "Expected a block label such as `bb.0:` above the first instruction."
            raise InputError(message, "syntax", text.count("\n", 0, stray.start()) + 1)
        body = text[label.start() :].partition("\n...")[0].partition(DUMP_END)[0].rstrip("\n").split("\n")
        return Module("body", "", [_wrap("function", body, first_line, numbered_by_llvm=False)])
    raise _explain_missing_function(text)


def _wrap(name: str, body: list[str], first_line: int, numbered_by_llvm: bool) -> FunctionSource:
    body = [_move_slot_index(line) for line in body]
    head = f"---\nname: {json.dumps(name)}\ntracksRegLiveness: true\n"
    if numbered_by_llvm:
        classes = {int(number): name for number, name in _DUMP_REGISTER.findall("\n".join(body))}
        entries = "".join(f"  - {{ id: {number}, class: {classes[number]} }}\n" for number in sorted(classes))
        head += f"registers:\n{entries}" if entries else ""
    head += "machineFunctionInfo:\n  isEntryFunction: true\nbody: |\n"
    return FunctionSource(name, head, body, first_line, "...\n", is_yaml=False, numbered_by_llvm=numbered_by_llvm)


def _move_slot_index(line: str) -> str:
    """MIR has no slot indexes, so one becomes a comment."""
    index = _SLOT_INDEX.match(line)
    return f"{' ' * index.end()}{line[index.end() :]} ; {index[0]}" if index else line


def _read_dumps(lines: list[str]) -> Module:
    starts = [number for number, line in enumerate(lines) if line.startswith(DUMP_START)]
    dumps: dict[str, list[tuple[str, FunctionSource]]] = {}
    for start, limit in zip(starts, [*starts[1:], len(lines)], strict=False):
        end = next((number for number in range(start, limit) if lines[number].startswith(DUMP_END)), limit)
        first = next((number for number in range(start, end) if _FIRST_LABEL.match("\n" + lines[number])), end)
        name = lines[start].removeprefix(DUMP_START).rpartition(":")[0] or "function"
        source = _wrap(name, lines[first:end], first + 1, numbered_by_llvm=True)
        banner = lines[start - 1] if start else ""
        if banner.startswith(LOG_START):
            source.log = lines[end:limit]
        dumps.setdefault(name, []).append((banner, source))
    functions = [_dump_before_scheduler(found) for found in dumps.values()]
    if not functions:
        raise _explain_missing_function("\n".join(lines))
    return Module("log" if any(source.log for source in functions) else "dump", "", functions)


def _dump_before_scheduler(dumps: list[tuple[str, FunctionSource]]) -> FunctionSource:
    logged = next((source for _, source in dumps if source.log), None)
    if logged:
        return logged
    named = (number for number, (banner, _) in enumerate(dumps) if f"After {_SCHEDULER_BANNER}" in banner)
    after = max(next(named, 1), 1)
    before = dumps[after - 1][1]
    before.after = dumps[after][1] if after < len(dumps) else None
    return before


def _explain_missing_function(text: str) -> InputError:
    if not text.strip():
        return InputError("The input is empty. Paste MIR or choose a file.", "empty")
    if "[PreRARemat]" in text or "MI Scheduling" in text:
        return InputError(
            f"This log holds no function. Upload the whole -debug-only=machine-scheduler log, from `{LOG_START}` on, "
            "or the MIR itself.",
            "log-without-function",
        )
    if is_llvm_ir(text):
        named = re.search(r'"target-cpu"="(\w+)"', text)
        command = STOP_BEFORE_SCHEDULER.replace("CPU", named[1] if named else "CPU")
        return InputError(f"This is LLVM IR, and no compiler is in use. Make MIR from it with: {command}", "llvm-ir")
    return InputError(
        "No machine function was found. Expected MIR with `body: |`, a -print-before dump, or blocks that start "
        f"with `bb.0:`. To get MIR: {STOP_BEFORE_SCHEDULER}",
        "no-function",
    )


def find_run_lines(text: str) -> list[RunLine]:
    """The targets of the `llc` commands in RUN lines or, with none such, in the text around the code."""
    text = text[: text.rfind("llc") + _LONGEST_COMMAND]
    if not any(flag in text for flag in ("-mcpu", "-mtriple", "-march")):
        return []
    commands = [line for line in re.sub(r"\\ *\n[ >#;]*(?:RUN:)?", " ", text).split("\n") if "llc" in line]
    commands = [command for command in commands if re.search(r"\bllc\b.* --?(?:mcpu|mtriple|march)\b", command[:2000])]
    runs = [command for command in commands if "RUN:" in command]

    def option(name: str, command: str) -> str | None:
        found = re.search(rf"\s--?(?:{name})[= ]['\"]?([\w.+,:-]*[\w+-])", command)
        return found[1] if found else None

    origin = "RUN line" if runs else "llc command in the text"
    found = (
        RunLine(option("mcpu", command), option("mtriple|march", command), option("mattr", command), origin)
        for command in runs or commands
    )
    return list(dict.fromkeys(found))
