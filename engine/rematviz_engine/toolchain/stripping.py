"""Take out of a binary what the user's own build would not have: our debug information, and any source text."""

import re

_SOURCE_IN_ASSEMBLY = re.compile(r'(?m)^(\t\.file\t\d+ .*?) source "(?:[^"\\\n]|\\.)*+"')
_SOURCE_IN_IR = re.compile(r'(!DIFile\([^\n]*?), source: "[^"\n]*"')
_SECTION = re.compile(r"\t\.(section|text|data|bss|amdgpu_metadata)\b")
_DEBUG_SECTION = re.compile(r"\t\.section\t\.debug_")
_DEBUG_DIRECTIVE = re.compile(r"\t\.(loc\t|file\t\d|cfi_)")
_IDENT = "\t.ident\t"


def without_source_text(code: str) -> str:
    """Of assembly, or of MIR with its IR."""
    return _SOURCE_IN_IR.sub(r"\1", _SOURCE_IN_ASSEMBLY.sub(r"\1", code))


def without_debug_information(assembly: str) -> str:
    kept = []
    is_in_debug_section = False
    for line in assembly.split("\n"):
        if _SECTION.match(line):
            is_in_debug_section = bool(_DEBUG_SECTION.match(line))
        if line.startswith(_IDENT) or not (is_in_debug_section or _DEBUG_DIRECTIVE.match(line)):
            kept.append(line)
    return "\n".join(kept).rstrip("\n") + "\n"
