"""Cut a MIR file into its YAML documents, and each function into head, body and tail.

Loading all of the YAML costs more than LLVM's whole run, so it is sliced as text.
"""

import re
from itertools import pairwise

from rematviz_engine.errors import InputError
from rematviz_engine.mir.ir import IrModule
from rematviz_engine.mir.source import FunctionSource, Module
from rematviz_engine.mir.yaml_loader import load_mapping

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
