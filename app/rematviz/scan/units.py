"""What a scan reads one at a time: a file, a Triton kernel, or one build of a source file."""

import io
import os
import posixpath
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from rematviz.compilers.clang import Folders
from rematviz.compilers.toolchain import Toolchain
from rematviz.inputs import triton
from rematviz.inputs.archives import is_archive, list_files, pack_files, unpack_files
from rematviz.inputs.folders import files_in
from rematviz.inputs.text import size_phrase, unpacking
from rematviz_engine.binary.assembly import is_assembly
from rematviz_engine.binary.containers import BINARY_MAGICS
from rematviz_engine.errors import InputError
from rematviz_engine.options.options import Options
from rematviz_engine.scan.result import Skipped

DATABASE_NAME = "compile_commands.json"

_NEEDS_A_COMPILER = re.compile(r"(?i)\.(mir|ll|bc|hip|cu|cl)(\.(gz|xz|zst))?$")
_NAMES_ASSEMBLY = re.compile(r"(?i)\.(s|amdgcn|isa)$")
_NAMES_A_BUILD = re.compile(r"(?i)\.(hsaco|co|hipfb)$")
_FIRST_BYTES = 4096


@dataclass(frozen=True, slots=True)
class Unit:
    file: str  # as it is shown
    content: Path | bytes
    options: Options
    toolchain: Toolchain
    folders: Folders = Folders()
    is_named: bool = True  # If it was only come upon, it is no fault that it holds no kernel.

    @property
    def size(self) -> int:
        if isinstance(self.content, bytes):
            return len(self.content)
        return self.content.stat().st_size if self.content.exists() else 0

    def read(self) -> bytes:
        content = self.content
        if isinstance(content, bytes):
            return content
        if content.is_dir() or triton.is_in_a_cache(content):
            return triton.pack_folder(content)
        return content.read_bytes()


@dataclass(slots=True)
class Project:
    units: list[Unit] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def add(self, other: "Project") -> None:
        self.units += other.units
        self.skipped += other.skipped
        self.notes += other.notes


def needs_compilers(units: Sequence[Unit]) -> bool:
    """Finding them takes time, which a binary should not have to wait for."""
    return any(
        not (_is_built(unit.file, _start_of(unit.content)) or _has_tritons_assembly(unit.content))
        for unit in units
    )


def _has_tritons_assembly(content: Path | bytes) -> bool:
    return isinstance(content, Path) and content.is_dir() and any(content.glob("*.amdgcn"))


def _start_of(content: Path | bytes) -> bytes:
    if isinstance(content, bytes):
        return content[:_FIRST_BYTES]
    if not content.is_file():
        return b""
    try:
        with content.open("rb") as file:
            return file.read(_FIRST_BYTES)
    except OSError:
        return b""


def _is_built(name: str, start: bytes) -> bool:
    if start.startswith(BINARY_MAGICS) or _NAMES_A_BUILD.search(name):
        return True
    if not start and name.endswith(".so"):  # as a link that was cut off leaves it
        return True
    return bool(_NAMES_ASSEMBLY.search(name)) and is_assembly(start.decode("latin-1"))


def _is_taken(name: str, content: Path | bytes) -> bool:
    if posixpath.basename(name).startswith("."):
        return False
    is_locked = isinstance(content, Path) and content.is_file() and not os.access(content, os.R_OK)
    return is_locked or bool(_NEEDS_A_COMPILER.search(name)) or _is_built(name, _start_of(content))


def project_at(path: str, like: Unit, most_bytes: int) -> Project:
    """A file or a folder. Each unit is `like` that one, with its own file."""
    top = Path(path)
    if not top.is_dir():
        if _is_packed_folder(_start_of(top), path):
            return project_of_upload(path, top.read_bytes(), like, most_bytes)
        return Project([_on_disk(top, like)])
    # A library's links lead to the one file, which should come under its own name.
    found = sorted(files_in(top, lambda each: _is_taken(each.name, each)), key=Path.is_symlink)
    distinct = {os.path.realpath(each): each for each in reversed(found)}
    units = [replace(_on_disk(each, like), is_named=False) for each in reversed(distinct.values())]
    has_source = any(_NEEDS_A_COMPILER.search(unit.file) for unit in units)
    databases = [*top.glob(DATABASE_NAME), *top.glob(f"*/{DATABASE_NAME}")] if has_source else []
    notes = [f"To build each file with its own flags, scan {each}." for each in databases[:1]]
    return Project(units, notes=notes)


def _is_packed_folder(start: bytes, name: str) -> bool:
    return is_archive(start) or bool(re.search(r"(?i)\.(tgz|tar\.(gz|xz|zst))$", name))


def _on_disk(path: Path, like: Unit) -> Unit:
    folders = Folders(os.path.abspath(path.parent), os.getcwd())
    shown = os.fsencode(os.path.normpath(path)).decode(errors="replace")
    return replace(like, file=shown, content=path, folders=folders)


def project_of_upload(name: str, content: bytes, like: Unit, most_bytes: int) -> Project:
    """The files of a tar or a zip, or else the upload itself."""
    try:
        return Project(list(_units_of_upload(name, content, like, most_bytes)))
    except InputError as error:
        return Project(skipped=[Skipped(name, error.message)])


def _units_of_upload(name: str, content: bytes, like: Unit, most_bytes: int) -> Iterator[Unit]:
    with unpacking(io.BytesIO(content)) as stream:
        start = stream.read(_FIRST_BYTES)
        archive = start + stream.read(most_bytes) if is_archive(start) else b""
    if not archive:
        yield replace(like, file=name, content=content)
        return
    if len(archive) > most_bytes:
        raise InputError(f"It unpacks to more than {size_phrase(most_bytes)}, the limit.", "limit")
    members = unpack_files(archive, list_files(archive), most_bytes)
    kernels: dict[str, dict[str, bytes]] = {
        posixpath.dirname(path): {} for path in members if path.endswith(".llir")
    }
    for path, data in members.items():
        if (folder := posixpath.dirname(path)) in kernels:
            kernels[folder] |= {path: data} if path.endswith(triton.SUFFIXES) else {}
        elif _is_taken(path, data) or len(members) == 1:
            yield replace(like, file=path, content=data, is_named=False)
    for folder, files in kernels.items():
        yield replace(like, file=folder or name, content=pack_files(files))
