"""Find the functions in what people hold: MIR, lit tests, dumps, logs, bare bodies, comments.

Lines keep their numbers throughout, so an error points into the upload.
"""

import re
from itertools import pairwise

from rematviz_engine.errors import InputError
from rematviz_engine.mir.dumps import (
    DUMP_END,
    DUMP_START,
    LOG_START,
    STRATEGY_START,
    read_dumps,
    wrap_body,
)
from rematviz_engine.mir.header import load_mapping
from rematviz_engine.mir.instruction_parser import STOP_BEFORE_SCHEDULER
from rematviz_engine.mir.ir import IrModule
from rematviz_engine.mir.pasted import (
    FIRST_LABEL,
    MAX_LINE_LENGTH,
    added_mir,
    check_line_length,
    find_margin,
    inside_fences,
    line_at,
    normalize,
    remove_margin,
)
from rematviz_engine.mir.source import FunctionSource, Module, find_run_lines

# Cut a MIR file into its YAML documents, and each function into head, body and tail.
#
# Loading all of the YAML costs more than LLVM's whole run, so it is sliced as text.

BODY_KEY = re.compile(r"\nbody *: *(?:\|[-+\d]*)? *(?:#.*)?\n")

_DOCUMENT_EDGE = re.compile(r"\n(?:(?P<opening>---)(?=[ \n])|\.\.\. *(?=\n))")
_BODY_END = re.compile(r"\n(?:\.\.\.|(?!successors|liveins)[A-Za-z]\w*:(?= |\n))")
_MISPLACED_BODY = re.compile(r"\n *(?:body\b|bb\.\d)")
_NAME = re.compile(r"\n(name *:.*(?:\n +\S.*)*)")
_NOT_A_COMMENT = re.compile(r"^(?!#).+\n", re.M)


def split_documents(text: str) -> Module:
    text = "\n" + text  # Each pattern starts with a newline, which is quicker to find than `^`.
    edges = _DOCUMENT_EDGE.finditer(text)
    cuts = [edge.start() if edge["opening"] else edge.end() for edge in edges]
    module = Module(form="mir", preamble="", functions=[])
    line = 1
    for start, end in pairwise([0, *cuts, len(text) - 1]):
        document = text[start : end + 1]  # from the newline before it
        _add_document(module, document, line)
        line += document.count("\n") - 1
    return module


def _add_document(module: Module, document: str, line: int) -> None:
    is_ir = document.startswith("\n--- |")
    if is_ir and not module.functions:
        module.ir = IrModule(document)
    if body_key := BODY_KEY.search(document):
        module.functions.append(_read_function(document, body_key, line))
        return
    if not is_ir:
        _check_no_misplaced_body(document, line)
    text = document.removeprefix("\n")
    if module.functions:
        module.functions[-1].tail += _comments(text)
    else:
        module.preamble += text if is_ir else _comments(text)


def _check_no_misplaced_body(document: str, line: int) -> None:
    if "\nname:" in document and (misplaced := _MISPLACED_BODY.search(document)):
        message = "Expected `body: |` alone on a line, unindented, above the blocks."
        raise InputError(message, "syntax", line + document.count("\n", 0, misplaced.start()))


def _comments(text: str) -> str:
    return _NOT_A_COMMENT.sub("", text)


def _read_function(document: str, body_key: re.Match[str], line: int) -> FunctionSource:
    start = body_key.end()
    following = _BODY_END.search(document, start - 1)
    end = following.start() + 1 if following else len(document)
    named = _NAME.search(document, 0, body_key.start() + 1) or _NAME.search(document, end - 1)
    head = document[1:start]
    return FunctionSource(
        name=_read_name(document, named, line) if named else "function",
        head=head,
        body=document[start:end].split("\n")[:-1],
        first_line=line + head.count("\n"),
        tail=document[end:],
    )


def _read_name(document: str, named: re.Match[str], line: int) -> str:
    name_line = line + document.count("\n", 0, named.start())
    name = load_mapping(named[1], name_line).get("name")
    if not isinstance(name, str) or not name:
        raise InputError("Expected the function's name after `name:`.", "syntax", line)
    return name


__all__ = [
    "DUMP_END",
    "DUMP_START",
    "LOG_START",
    "MAX_LINE_LENGTH",
    "STRATEGY_START",
    "find_run_lines",
    "is_llvm_ir",
    "read_module",
]

_LONGEST_BODY_KEY = 200  # characters, where it is the upload's first line
_IR_DEFINITION = re.compile(r"\n *define [^\n@]*@")
_INSTRUCTION = re.compile(r"^ *(?:undef )?[%$][\w.:]+ = [A-Z]", re.M)
_TARGET_CPU = re.compile(r'"target-cpu"="(\w+)"')
_PATCH = re.compile(r"^[> ]*(diff --git |@@ -\d+(,\d+)? \+\d)", re.M)
_RESULTS_OF_A_COMPILE = {
    re.compile(
        r"\.amdgcn_target|\.amdhsa_kernel|^[ >]*(s_endpgm|s_waitcnt|[sv]_[a-z0-9_]+ +[sv][\[\d])",
        re.M,
    ): ("This is assembly"),
    re.compile(r"kernel-resource-usage|Occupancy \[waves/SIMD\]|^; (NumVgprs|Occupancy): ", re.M): (
        "These are remarks on a kernel's resources"
    ),
}
_WHAT_TO_UPLOAD = (
    "Upload the kernel's source, its folder in Triton's cache, its LLVM IR (clang -S -emit-llvm), "
    "or its MIR (clang -S -mllvm -stop-before=machine-scheduler)."
)


def read_module(upload: str) -> Module:
    text = normalize(upload)
    check_line_length(text)
    code = inside_fences(text)
    margin = 0
    patch = None if "\nbody:" in code or DUMP_START in code else added_mir(code)
    try:
        if patch:
            code, margin, left_out = patch
            module = _read_any_form(code)
            module.hunks_left_out = left_out
        elif BODY_KEY.search(code):
            module = split_documents(code)
        else:
            code, margin = remove_margin(code)
            module = _read_any_form(code)
    except InputError as error:
        unread = Module(form="mir", preamble="", functions=[], upload=text, margin=margin)
        raise unread.locate(error) from None
    module.upload = text
    module.margin = margin
    module.run_lines = find_run_lines(code) if patch else []
    module.run_lines = module.run_lines or find_run_lines(text)
    module.checked_run_lines = [run for run in module.run_lines if run.check_prefixes]
    return module


def is_llvm_ir(upload: str) -> bool:
    """IR alone, and not the IR inside a MIR file."""
    if "define " not in upload or find_margin(upload) is not None:
        return False
    return bool(_IR_DEFINITION.search("\n" + upload))


def _read_any_form(text: str) -> Module:
    if BODY_KEY.search(text) or BODY_KEY.match("\n" + text[:_LONGEST_BODY_KEY]):
        return split_documents(text)
    if DUMP_START in text:
        return _read_dump_or_log(text)
    if label := FIRST_LABEL.search("\n" + text):
        return _read_bare_body(text, label.start())
    raise _explain_missing_function(text)


def _read_dump_or_log(text: str) -> Module:
    functions = read_dumps(text)
    if not functions:
        raise _explain_missing_function(text)
    form = "log" if any(source.log for source in functions) else "dump"
    return Module(form, preamble="", functions=functions)


def _read_bare_body(text: str, start: int) -> Module:
    """`start` is where the first label's line starts."""
    above = text[:start]
    if "\nname:" in "\n" + above:
        module = split_documents(text)  # This reports a `body:` that is missing or misplaced.
        if module.functions:
            return module
    if stray := _INSTRUCTION.search(above):
        message = "Expected a block label such as `bb.0:` above the first instruction."
        raise InputError(message, "syntax", line_at(text, stray.start()))
    body = text[start:]
    for ending in ("\n...", DUMP_END):
        body = body.partition(ending)[0]
    lines = body.rstrip("\n").split("\n")
    source = wrap_body("function", lines, line_at(text, start), numbered_by_llvm=False)
    return Module(form="body", preamble="", functions=[source])


def _explain_missing_function(text: str) -> InputError:
    if not text.strip():
        return InputError("The input is empty.", "empty")
    if "[PreRARemat]" in text or STRATEGY_START in text or "MI Scheduling" in text:
        return InputError(
            "This log holds no function. Upload the whole -debug-only=machine-scheduler log, "
            f"from `{LOG_START}` on, or the MIR itself.",
            "log-without-function",
        )
    for sign, what in _RESULTS_OF_A_COMPILE.items():
        if sign.search(text) and not is_llvm_ir(text):
            return InputError(
                f"{what}, from after registers are allocated. {_WHAT_TO_UPLOAD}", "no-function"
            )
    if _PATCH.search(text):
        return InputError(
            "This is a patch, and it adds no MIR. Upload the file as the patch leaves it.",
            "no-function",
        )
    if is_llvm_ir(text):
        named = _TARGET_CPU.search(text)
        command = STOP_BEFORE_SCHEDULER.replace("CPU", named[1] if named else "CPU")
        message = f"This is LLVM IR, and no compiler is in use. Make MIR from it with: {command}"
        return InputError(message, "llvm-ir")
    return InputError(
        "No machine function was found. Expected MIR with `body: |`, a -print-before dump, "
        f"or blocks that start with `bb.0:`. To get MIR: {STOP_BEFORE_SCHEDULER}",
        "no-function",
    )
