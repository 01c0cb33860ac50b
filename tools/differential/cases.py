"""The functions that are compared, and LLVM's answers as a file."""

import json
import lzma
import re
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from tools.differential.llc import is_mir, target_flags, with_run_line

Facts = dict[str, Any]


@dataclass(frozen=True, slots=True)
class Case:
    """One function of some MIR or IR."""

    origin: str  # a seed, or a file's name
    function: str
    source: str


@dataclass(frozen=True, slots=True)
class Answer:
    """What LLVM says about a function, and the MIR to give the engine."""

    origin: str
    function: str
    mir: str
    facts: Facts

    @property
    def label(self) -> str:
        return f"{self.origin} @{self.function}"


def cases_of(origin: str, source: str) -> list[Case]:
    name = r"^name: +(\S+)" if is_mir(source) else r"^define [^@]*@([\w.$]+)"
    return [Case(origin, function, source) for function in re.findall(name, source, re.M)]


def read_source(path: Path) -> str:
    """A file without a RUN line gets one from its `target triple` and its name, as in `fft.gfx1201.mir.xz`."""
    content = path.read_bytes()
    source = (lzma.decompress(content) if path.suffix == ".xz" else content).decode()
    if target_flags(source):
        return source
    triple = re.search(r'target triple = "(.+)"', source)
    processor = re.search(r"\.(gfx[\w-]+)\.", path.name)
    if not triple or not processor:
        raise SystemExit(f"{path} needs a RUN line with -mtriple and -mcpu.")
    return with_run_line(source, [f"-mtriple={triple[1]}", f"-mcpu={processor[1]}"])


def read_answers(path: Path) -> list[Answer]:
    entries = json.loads(lzma.decompress(path.read_bytes()))
    return [Answer(**entry) for entry in entries]


def write_answers(path: Path, answers: list[Answer]) -> None:
    entries = [asdict(answer) for answer in answers]
    path.write_bytes(lzma.compress(json.dumps(entries).encode()))
