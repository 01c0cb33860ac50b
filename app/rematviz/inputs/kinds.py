"""Tell what an upload is: text that the engine reads, source, bitcode, a build, or a Triton kernel."""

import io
import re
from pathlib import PurePosixPath
from typing import BinaryIO

from msgspec import Struct

from rematviz.compilers.clang import Source
from rematviz.inputs import triton
from rematviz.inputs.archives import is_archive, list_files, pack_files, unpack_files
from rematviz.inputs.text import (
    MAX_TEXT_BYTES,
    MAX_UNPACKED_BYTES,
    MIB,
    read_upload,
    size_phrase,
    unpacking,
)
from rematviz.inputs.triton import TritonKernel
from rematviz_engine import InputError
from rematviz_engine.binary.assembly import is_assembly
from rematviz_engine.binary.containers import BINARY_MAGICS
from rematviz_engine.explain.text import listed
from rematviz_engine.options.options import Language

MAX_SOURCE_BYTES = 16 * MIB

_BITCODE_MAGICS = (b"BC\xc0\xde", b"\xde\xc0\x17\x0b")
_FIRST_BYTES = 512
_LANGUAGES: dict[str, Language] = {
    ".cl": "opencl",
    **dict.fromkeys((".hip", ".cu", ".cpp", ".cc", ".cxx"), "hip"),
}
_UNNAMED = {"hip": "kernel.hip", "opencl": "kernel.cl"}
_COMPILED_CODE = re.compile(r"\bbb\.\d+[ .:]|\n *define [^\n@]*@|\nbody:|MI Scheduling")
_MIR_OR_IR_NAME = re.compile(r"\.(mir|ll|llir)(\.(gz|xz|zst))?$", re.I)
_C_COMMENT = re.compile(r"//[^\n]*|/\*(?:[^*]|\*(?!/)){0,5000}+\*/")
_HIP_KERNEL = re.compile(r"__global__|__attribute__\(\(global\)\)")
_OPENCL_KERNEL = re.compile(r"\b(__)?kernel\s+(void|__attribute__)")
_NO_BREAK_SPACE = "\N{NO-BREAK SPACE}"


class Bitcode(Struct, frozen=True):
    content: bytes


class Binary(Struct, frozen=True):
    """A code object, or a file that holds some."""

    content: bytes


class AssemblyText(Struct, frozen=True):
    text: str


Input = str | Source | Bitcode | Binary | AssemblyText | TritonKernel


def read_input(
    upload: BinaryIO,
    filename: str,
    language: Language | None = None,
    max_text: int = MAX_TEXT_BYTES,
    max_unpacked: int = MAX_UNPACKED_BYTES,
) -> Input:
    with unpacking(upload) as stream:
        start = stream.read(_FIRST_BYTES)
        is_binary = start.startswith((*_BITCODE_MAGICS, *BINARY_MAGICS)) or is_archive(start)
        content = start + stream.read(max_text) if is_binary else b""
    if not is_binary:
        return _read_text(read_upload(upload, max_text, max_unpacked), filename, language)
    if len(content) > max_text:
        raise InputError(
            f"The file is larger than {size_phrase(max_text)} once unpacked, which is the limit.",
            "limit",
        )
    if start.startswith(_BITCODE_MAGICS):
        return Bitcode(content)
    if start.startswith(BINARY_MAGICS):
        return Binary(content)
    paths = list_files(content)
    if len(paths) == 1 and not paths[0].endswith(".llir"):
        (only,) = unpack_files(content, paths, max_text).values()
        if not is_archive(only):
            return read_input(
                io.BytesIO(only), PurePosixPath(paths[0]).name, language, max_text, max_unpacked
            )
    if not any(path.endswith(".llir") for path in paths):
        named = listed([path[-100:] for path in paths], most=4) or "nothing"
        message = (
            f"This holds {named}. Give one file at a time. A compiler's output for it has an option of its "
            "own. Only a Triton kernel, with its .llir, comes as several."
        )
        raise InputError(message, "no-kernel")
    return triton.read_kernel(unpack_files(content, triton.SUFFIXES, max_text))


def source_name(filename: str) -> str | None:
    """The name that a compiler is to see, if it is that of a source file."""
    name = re.sub(r"\.(gz|xz|zst)$", "", filename)
    if PurePosixPath(name).suffix.lower() not in _LANGUAGES:
        return None
    return re.sub(r"[^\w.+ -]", "_", name).lstrip("-")[-60:]


def _read_text(text: str, filename: str, language: Language | None) -> str | Source | AssemblyText:
    """A suffix that names a kind decides. Otherwise the text does, less its comments."""
    if not text.strip():
        return text
    name = source_name(filename)
    language = language or (_LANGUAGES[PurePosixPath(name).suffix.lower()] if name else None)
    if language is None and not _MIR_OR_IR_NAME.search(filename):
        code = _C_COMMENT.sub("", text) if len(text) <= MAX_SOURCE_BYTES else text
        if is_assembly(code):
            return AssemblyText(text)
        language = None if is_compiled_code(code) else _language_of(code)
    if language is None:
        if filename.endswith(".py") or ("@triton.jit" in text and not is_compiled_code(text)):
            raise InputError(
                f"This is Python, which rematviz never runs. {triton.HOW_TO_FIND}", "python-source"
            )
        return text
    if len(text) > MAX_SOURCE_BYTES:
        raise InputError(
            f"The source is larger than {size_phrase(MAX_SOURCE_BYTES)}, which is the limit.",
            "limit",
        )
    plain = re.sub(r"\r\n?", "\n", text).replace(_NO_BREAK_SPACE, " ")
    return Source(name or _UNNAMED[language], plain, language)


def is_compiled_code(text: str) -> bool:
    return bool(_COMPILED_CODE.search(_C_COMMENT.sub("", "\n" + text[: 4 * MIB])))


def _language_of(text: str) -> Language | None:
    if len(text) > MAX_SOURCE_BYTES:
        return None
    if _HIP_KERNEL.search(text):
        return "hip"
    return "opencl" if _OPENCL_KERNEL.search(text) else None


def stored_form(given: Input) -> bytes:
    """What is kept of an upload. `read_input` gives the same back from it."""
    match given:
        case str():
            return given.encode()
        case Source() | AssemblyText():
            return given.text.encode()
        case Bitcode() | Binary():
            return given.content
    return pack_files(given.files)


def has_known_suffix(filename: str) -> bool:
    return bool(source_name(filename) or _MIR_OR_IR_NAME.search(filename))
