"""What a module's debug information says: where an instruction came from, and which variable a register is."""

import posixpath
import re
from collections import ChainMap
from collections.abc import Iterator, MutableMapping
from functools import cached_property
from typing import NamedTuple

from msgspec import Struct

from rematviz_engine.mir.escapes import unescape

_NODE = re.compile(r"\n[ '-]*!(\d{1,9}) = (?:distinct )?(![^\n]*)")
_DEFINITION = re.compile(r'\n *define [^@\n]*@("[^"\n]*"|[\w.$-]+)\([^\n]* !dbg (!\d+)')
_FIELD = re.compile(r'(\w+): ("[^"]*"|!DILocation\(.*|[^,)]*)')
_DEBUG_LOCATION = re.compile(r"debug-location (!\d+|!DILocation\(.*)")
_DEBUG_VALUE = re.compile(
    r"DBG_VALUE [^,]+, [^,]+, (?P<variable>!\d+), !DIExpression\((?P<expression>[^)]*)\)"
)
_LOOP_START = re.compile(r"!\{!\d+, (!\d+)")
# These say where the value lies, or which part of the variable it is. Any other operation computes
# from it.
_PLAIN_OPERATIONS = re.compile(
    r"DW_OP_constu, \d+, DW_OP_swap, DW_OP_xderef|DW_OP_LLVM_fragment, \d+, \d+|[, ]"
)
_LIBRARY_PATH = re.compile(
    r"^/usr/(include|lib)/|^/opt/rocm|/lib/clang/|/include/(hip|c\+\+)/|/triton/(language|experimental)/"
)
_DEEPEST_INLINING = 64

KERNEL_TWIN = "__clang_ocl_kern_imp_"


class SourceLine(NamedTuple):
    file: str
    line: int


class SourceLocation(NamedTuple):
    """The innermost line in the author's own files (LLVM's `DILocation`)."""

    file: str
    line: int
    inlined_at: tuple[SourceLine, ...] = ()  # outwards

    @property
    def innermost(self) -> SourceLine:
        return SourceLine(self.file, self.line)


class Variable(NamedTuple):
    name: str
    line: int  # of its declaration


class DebugFile(Struct, frozen=True):
    """LLVM's `DIFile`."""

    name: str
    path: str
    md5: str | None
    text: str | None  # if it is embedded


class DebugInfo:
    def __init__(self, text: str) -> None:
        """`text` holds the metadata nodes of a module's IR."""
        self._text = text
        self._locations: dict[str, SourceLocation | None] = {}

    def with_nodes_of(self, head: str) -> "DebugInfo":
        """Newer LLVMs print some locations in a function's own YAML. The module is not read again."""
        if "!DILocation(" not in head:
            return self
        extended = DebugInfo(self._text)
        extended._nodes = ChainMap(DebugInfo(head)._nodes, self._nodes)
        extended._files = self._files
        extended._subprograms = self._subprograms
        extended.loop_starts = self.loop_starts
        return extended

    @cached_property
    def _nodes(self) -> MutableMapping[str, str]:
        found = _NODE.findall(self._text) if "!DI" in self._text else ()
        return {f"!{number}": node for number, node in found}

    def _fields(self, node: str) -> dict[str, str]:
        """`node` is a reference such as `!7`, or a node written in place."""
        return dict(_FIELD.findall(self._nodes.get(node, node)))

    def _of_kind(self, kind: str) -> Iterator[tuple[str, dict[str, str]]]:
        return (
            (key, self._fields(key))
            for key, node in self._nodes.items()
            if node.startswith(f"!{kind}(")
        )

    @cached_property
    def _files(self) -> dict[str, DebugFile]:
        """The author's own, by node. One file can have several nodes."""
        main_files = {fields.get("file") for _, fields in self._of_kind("DICompileUnit")}
        by_path: dict[str, DebugFile] = {}
        paths: dict[str, str] = {}
        for key, fields in self._of_kind("DIFile"):
            file = _read_file(fields, taken={each.name for each in by_path.values()})
            if key in main_files or file.path in by_path or not is_of_a_library(file.path):
                paths[key] = file.path
                known = by_path.setdefault(file.path, file)
                if known.text is None and (file.text or file.md5):
                    by_path[file.path] = DebugFile(known.name, file.path, file.md5, file.text)
        return {key: by_path[path] for key, path in paths.items()}

    @cached_property
    def files(self) -> dict[str, DebugFile]:
        """The author's own, by name."""
        return {file.name: file for file in self._files.values()}

    def location(self, instruction: str) -> SourceLocation | None:
        """None where no line of the author's is known. Line 0 is LLVM's "no line"."""
        found = _DEBUG_LOCATION.search(instruction) if "debug-location" in instruction else None
        return self._location(found[1].partition(" :: ")[0]) if found else None

    def _location(self, node: str) -> SourceLocation | None:
        if node not in self._locations:
            lines = list(self._own_lines(node))
            self._locations[node] = SourceLocation(*lines[0], tuple(lines[1:])) if lines else None
        return self._locations[node]

    def _own_lines(self, node: str) -> Iterator[SourceLine]:
        for _ in range(_DEEPEST_INLINING):
            fields = self._fields(node)
            file = self._files.get(self._fields(fields.get("scope", "")).get("file", ""))
            line = _number(fields.get("line"))
            if file and line:
                yield SourceLine(file.name, line)
            if "inlinedAt" not in fields or self._is_body_of_kernel(fields.get("scope", "")):
                return
            node = fields["inlinedAt"]

    def _is_body_of_kernel(self, scope: str) -> bool:
        """Clang makes an OpenCL kernel's body a function, and inlines it. The author wrote no such call."""
        for _ in range(_DEEPEST_INLINING):
            if not self._nodes.get(scope, "").startswith("!DILexicalBlock"):
                break
            scope = self._fields(scope).get("scope", "")
        fields = self._fields(scope)
        return KERNEL_TWIN in fields.get("linkageName", fields.get("name", ""))

    def variable(self, instruction: str) -> Variable | None:
        """The author's variable whose value a `DBG_VALUE` finds in its register."""
        found = _DEBUG_VALUE.match(instruction)
        if not found or _PLAIN_OPERATIONS.sub("", found["expression"]):
            return None
        return self.variable_of(found["variable"])

    def variable_of(self, node: str) -> Variable | None:
        fields = self._fields(node)
        if "name" not in fields or fields.get("file") not in self._files:
            return None
        return Variable(unescape(fields["name"]), _number(fields.get("line")))

    @cached_property
    def loop_starts(self) -> set[SourceLine]:
        """The lines on which the front end says that a loop begins (`!llvm.loop`)."""
        starts = (
            _LOOP_START.match(node)
            for key, node in self._nodes.items()
            if node.startswith(f"!{{{key}, ")
        )
        return {
            location.innermost
            for start in starts
            if start and (location := self._location(start[1]))
        }

    def subprogram(self, symbol: str) -> tuple[str, SourceLine] | None:
        """A function's name in the source, and the line that declares it."""
        return self._subprograms.get(symbol)

    @cached_property
    def _subprograms(self) -> dict[str, tuple[str, SourceLine]]:
        """Line tables give no linkage name, so a definition's own link to its node counts too."""
        found = {}
        symbols = {node: symbol for symbol, node in _DEFINITION.findall(self._text)}
        for node, fields in self._of_kind("DISubprogram"):
            file = self._files.get(fields.get("file", ""))
            if file and "name" in fields:
                symbol = unescape(symbols.get(node) or fields.get("linkageName", fields["name"]))
                if node in symbols or symbol not in found:
                    found[symbol] = (
                        unescape(fields["name"]),
                        SourceLine(file.name, _number(fields.get("line"))),
                    )
        return found


def is_of_a_library(path: str) -> bool:
    return bool(_LIBRARY_PATH.search(path))


def _read_file(fields: dict[str, str], taken: set[str]) -> DebugFile:
    name = posixpath.normpath(unescape(fields.get("filename", "")))
    path = posixpath.normpath(posixpath.join(unescape(fields.get("directory", "")), name))
    return DebugFile(
        name=path if name in taken else name,
        path=path,
        md5=unescape(fields.get("checksum", ""))
        if fields.get("checksumkind") == "CSK_MD5"
        else None,
        text=unescape(fields.get("source", "")) or None,
    )


def _number(text: str | None) -> int:
    return int(text) if text and re.fullmatch(r"[0-9]{1,9}", text) else 0
