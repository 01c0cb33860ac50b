"""Turn a compilation database into builds of its GPU code, one for each entry and target.

The file may come from anyone. So only a compiler that this machine offers is run, and never with a
flag that loads or starts another program.
"""

import os
import re
import shlex
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import msgspec

from rematviz.compilers.clang import Folders
from rematviz.compilers.discovery import find_clangs, find_llcs, find_programs
from rematviz.compilers.process import SHOW_JOBS, Tool
from rematviz.compilers.toolchain import Toolchain
from rematviz.scan.units import Project, Unit
from rematviz_engine.binary.metadata import is_for
from rematviz_engine.errors import InputError
from rematviz_engine.explain.text import listed, plural
from rematviz_engine.llvm.compiler import CompilerError
from rematviz_engine.options.options import Language, parse_target
from rematviz_engine.scan.result import Skipped

_LAUNCHER = re.compile(r"ccache|sccache|distcc|icecc|buildcache|env|\w+=.*")
_CLANG = r"(?:amd)?clang(?:\+\+)?"
_COMPILER = re.compile(rf"({_CLANG}|hipcc)(-[\d.]+)?")
_TARGET_FLAGS = ("--offload-arch", "--amdgpu-target", "--cuda-gpu-arch", "-mcpu")
_HIP_SUFFIXES = (".hip", ".cu", ".cpp", ".cc", ".cxx", ".c++")
_MOST_RESPONSE_FILES = 100
_HIPCCS_OWN = ("-amdgpu-early-inline-all", "-amdgpu-function-calls")

_RUNS_A_PROGRAM = re.compile(
    r"(-mllvm=|-Xclang=|-Wp,|-Wa,)?(-+load|-+f(pass-)?plugin|-+(add-)?plugin|--hipspv-pass-plugin"
    r"|-B|--prefix|--config|-ccc-|--ld-path|-fuse-ld|-fdepscan|--driver-mode|-fthin|-wrapper"
    r"|--(amdgpu|offload|nvptx)-arch-tool|-fno-integrated-as|-no-integrated-as|-Wp,.*@|-+fcas-plugin)"
)
# These choose a language, an output, a linker's input or a report, and leave the code as it is.
_DROPPED_WITH_VALUE = re.compile(
    r"-[oxLl]|-M[FTQJ]|--output|--?serialize-diagnostics|-Xlinker|-Xoffload-linker\S*|-dependency-file"
)
_DROPPED = re.compile(
    r"-[cSEvl]|-M[DMPGV]*|-M[FTQJ].+|-[oxLl].+|--output=.*|--|--genco|-shared|-Wl,.*|-Wp,-M.*|-Werror.*"
    r"|-emit-llvm|--?save-(temps|stats).*|-ftime-(trace|report).*|-f(save-)?optimization-record.*"
    r"|-f(no-)?(color-diagnostics|diagnostics-color.*)|-fcrash-diagnostics.*|-fproc-stat-report.*"
    r"|-fstack-usage|-gsplit-dwarf.*|--(no-)?(offload-compress|gpu-bundle-output)|--hip-link"
    r"|--offload-compression-level=.*|--(offload|cuda)-device-only|-parallel-jobs=.*|--offload-jobs=.*"
    r"|--driver-mode=g\+\+|-pedantic-errors"
)
_TAKES_ANY_WORD = re.compile(
    r"-mllvm|-Xclang|-Xarch_\w+|-[DUI]|-i(nclude|system|quote|dirafter|macros)"
)
_HOST_ONLY = ("--offload-host-only", "--cuda-host-only")


class _Entry(msgspec.Struct):
    directory: str
    file: str
    arguments: list[str] | None = None
    command: str = ""


class _Command(NamedTuple):
    program: str
    language: Language | None  # None for the host's code
    targets: list[str]
    flags: list[str]


class _Compiler(NamedTuple):
    toolchain: Toolchain
    flags: list[str]  # that its wrapper adds


def project_of_database(path: str, like: Unit, chosen_clang: str | None) -> Project:
    try:
        entries = msgspec.json.decode(Path(path).read_text("utf-8-sig"), type=list[_Entry])
    except (OSError, ValueError, RecursionError) as error:
        return Project(skipped=[Skipped(path, f"This is no compilation database: {error}.")])
    reader = _Reader(os.path.dirname(os.path.abspath(path)), like, chosen_clang)
    return reader.read(entries)


class _Reader:
    def __init__(self, folder: str, like: Unit, chosen_clang: str | None) -> None:
        self._folder = folder
        self._like = like
        self._chosen_clang = chosen_clang
        self._compilers: dict[str, _Compiler] = {}
        self._project = Project()

    def read(self, entries: Sequence[_Entry]) -> Project:
        project = self._project
        of_host = 0
        for entry in entries:
            directory = os.path.normpath(os.path.join(self._folder, entry.directory))
            source = os.path.normpath(os.path.join(directory, entry.file))
            try:
                command = _read_command(entry, directory, source)
                project.units += self._units(command, directory, source) if command.language else ()
                of_host += not command.language
            except InputError as error:
                project.skipped.append(Skipped(self._shown(source), error.message))
        project.units = list(dict.fromkeys(project.units))
        if of_host:
            project.notes.append(
                f"Left out, with no code for an AMD GPU: {plural(of_host, 'command')}."
            )
        return project

    def _shown(self, source: str) -> str:
        """As from the database, so that it is the same wherever the project is checked out."""
        relative = os.path.relpath(source, self._folder)
        return re.sub(r"^(\.\./){1,2}(?!\.\./)", "", relative)

    def _units(self, command: _Command, directory: str, source: str) -> Iterator[Unit]:
        like = self._like
        wanted = like.options.target
        targets = [each for each in command.targets if is_for(each, wanted)] or [wanted or ""]
        if not all(targets):
            raise InputError("Its command names no processor. Choose a target.", "target-needed")
        name = os.path.basename(command.program)
        if not _COMPILER.fullmatch(name) and not self._chosen_clang:
            message = f"Its command runs {name[:80]}, and rematviz runs only clang. Name one with --clang."
            raise InputError(message, "no-compiler")
        if refused := next(filter(_RUNS_A_PROGRAM.match, command.flags), None):
            raise InputError(f"Its flag {refused[:80]} could make clang run another program.")
        if command.program not in self._compilers:
            self._compilers[command.program] = self._find_compiler(command.program, directory)
        toolchain, added = self._compilers[command.program]
        is_optimized = name.startswith("hipcc") or command.language == "opencl"
        level = [] if is_optimized else ["-O0"]  # clang's own default, which a later level replaces
        flags = (*level, *added, *command.flags, *like.options.clang_flags)
        for target in targets:
            options = replace(
                like.options, target=target, language=command.language, clang_flags=flags
            )
            folders = Folders(os.path.dirname(source), directory)
            yield Unit(
                self._shown(source), Path(source), options, toolchain, folders, is_named=False
            )

    def _find_compiler(self, program: str, directory: str) -> _Compiler:
        name = os.path.basename(program)
        located = shutil.which(os.path.join(directory, program) if os.sep in program else program)
        added: list[str] = []
        clang = self._chosen_clang
        if located and not clang:
            offered = map(os.path.realpath, find_programs(f"(?:{_CLANG}|hipcc)", []))
            if os.path.realpath(located) not in offered:
                where = "neither on PATH nor in ROCm"
                raise InputError(
                    f"Its compiler {located} is {where}. To run it, name it with --clang."
                )
            clang, added = _behind_hipcc(located) if name.startswith("hipcc") else (located, [])
        clangs = find_clangs(clang)
        if not clangs:
            raise InputError(
                f"Neither {name} nor any clang for an AMD GPU was found.", "no-compiler"
            )
        toolchain = Toolchain(find_llcs(beside=clangs), clangs, reads_local_files=True)
        assert toolchain.clang
        if clang is None:
            note = f"{program} is not on this machine, so these are the figures of {toolchain.clang.version}."
            self._project.notes.append(note)
        return _Compiler(toolchain, added)


def _behind_hipcc(hipcc: str) -> tuple[str, list[str]]:
    """Its clang, and the flags for LLVM that it adds. It would pass a project's flags to a shell."""
    asked = (SHOW_JOBS, "--offload-arch=gfx900", "--cuda-device-only", "-c", "empty.hip")
    try:
        shown = Tool((hipcc,), "hipcc").run(asked, "empty.hip", b"")
    except CompilerError as error:
        raise InputError(
            f"{hipcc} does not say which clang it runs: {error}", "no-compiler"
        ) from None
    words = shlex.split(next((line for line in shown.splitlines() if '"-cc1"' in line), ""))
    if not words:
        raise InputError(f"{hipcc} does not say which clang it runs.", "no-compiler")
    added = (pair for pair in pairwise(words) if pair[1].startswith(_HIPCCS_OWN))
    return words[0], [word for pair in added for word in pair]


def _read_command(entry: _Entry, directory: str, source: str) -> _Command:
    try:
        words = shlex.split(entry.command) if entry.arguments is None else list(entry.arguments)
    except ValueError as error:
        raise InputError(f"Its command cannot be read: {error}.") from None
    while words and (
        _LAUNCHER.fullmatch(words[0]) or _LAUNCHER.fullmatch(os.path.basename(words[0]))
    ):
        del words[0]
    if not words or any("\0" in word for word in (*words, source)):
        raise InputError("It has no command.")
    program, *rest = words
    arguments = _with_response_files(rest, directory)

    flags, targets, language = [], [], None
    pending = iter(arguments)
    for word in pending:
        flag, equals, value = word.partition("=")
        if flag in _TARGET_FLAGS:
            targets += (value if equals else next(pending, "")).split(",")
        elif flag == "--no-offload-arch":
            targets = [each for each in targets if value not in (each, "all")]
        elif word.startswith("-x"):
            language = word[2:] or next(pending, "")
        elif _TAKES_ANY_WORD.fullmatch(word):
            flags += [word, next(pending, "")]
        elif _DROPPED_WITH_VALUE.fullmatch(word):
            next(pending, "")
        elif not (_DROPPED.fullmatch(word) or _is_left_behind(word, directory, source)):
            flags.append(word)
    named = [each for each in dict.fromkeys(targets) if each.startswith("gfx")]
    for target in named:
        parse_target(target)
    kind = None if set(_HOST_ONLY) & set(flags) else _language(program, language, source, named)
    return _Command(program, kind, named, flags)


def _is_left_behind(word: str, directory: str, source: str) -> bool:
    """The source itself, another input, or a ROCm that this machine lacks."""
    flag, _, path = word.partition("=")
    if flag in ("--rocm-path", "--hip-path", "--rocm-device-lib-path"):
        return not os.path.isdir(os.path.join(directory, path))
    is_source = os.path.realpath(os.path.join(directory, word)) == os.path.realpath(source)
    return is_source or (not word.startswith("-") and word.endswith((".o", ".a", *_HIP_SUFFIXES)))


def _language(program: str, named: str | None, source: str, targets: list[str]) -> Language | None:
    suffix = os.path.splitext(source)[1]
    is_hipcc = os.path.basename(program).startswith("hipcc")
    if named == "hip" or (
        named is None and (suffix == ".hip" or (is_hipcc and suffix in _HIP_SUFFIXES))
    ):
        return "hip"
    if targets and (named == "cl" or suffix == ".cl"):
        return "opencl"
    if targets and (named == "cuda" or suffix == ".cu"):
        return "hip"
    return None


def _with_response_files(words: list[str], directory: str) -> list[str]:
    expanded = []
    pending = words[::-1]
    read: list[str] = []
    while pending:
        word = pending.pop()
        if not word.startswith("@"):
            expanded.append(word)
            continue
        read.append(word)
        if len(read) > _MOST_RESPONSE_FILES:
            raise InputError(f"Its response files {listed(read[:2])} lead in a circle.")
        try:
            pending += shlex.split(Path(directory, word[1:]).read_text("utf-8-sig"))[::-1]
        except (OSError, ValueError) as error:
            raise InputError(f"Its response file {word[1:200]} cannot be read: {error}.") from None
    return expanded
