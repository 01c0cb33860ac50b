"""Read what a compiler's assembly says of each function: registers, spills, scratch and occupancy."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from rematviz_engine.target.subtarget import Subtarget
from rematviz_engine.toolchain.expressions import Symbols, UnknownValueError, extra_sgprs

_BEGIN = re.compile(r"; -- Begin function ([^\n]+)")
_END = "; -- End function"
_FIGURE = re.compile(r"\n; (\w+): ([^\n]+)")
_SPILLS_IN_CONFIG = re.compile(r"\.long\s+4\n\s*\.long\s+(\d{1,9})\n\s*\.long\s+8\n\s*\.long\s+(\d{1,9})\n")
_KERNEL_FIELD = re.compile(r"\n    \.(name|[sv]gpr_spill_count|uses_dynamic_stack): +([^\n]+)")
_SPILLED_BYTES = re.compile(r"; (\d{1,4})-byte (?:Folded )?Spill")
_CALL = re.compile(r"\ts_(swap_?pc|call)_|\ts_set_?pc_\w+ (?!s\[30:31\])")  # A return goes through s[30:31].
_REFERENCE = re.compile(r'[ ,]("[^"\n]+"|[\w.$]+)@(?:gotpc)?rel')
_DEFINITION = re.compile(r'\n(?:("[^"\n]+"|[\w.$]+)(?::| = )|\s*\.(?:set|comm|amdgpu_lds)\s+("[^"\n]+"|[\w.$]+))')
_BYTES_PER_REGISTER = 4
_LDS_BYTES = re.compile(r"\d{1,10}")


class Spills(NamedTuple):
    sgprs: int | None
    vgprs: int


@dataclass(frozen=True, slots=True, kw_only=True)
class Assembled:
    """Callees and inline asm are included."""

    compiler: str
    occupancy: int | None  # Only a kernel has one.
    vgprs: int
    agprs: int
    sgprs: int
    scratch_bytes: int
    lds_bytes: int
    spills: Spills
    has_dynamic_stack: bool
    code: str
    spilling_callees: Sequence[str] = ()
    command: str = ""


class _Section(NamedTuple):
    above: str  # from the previous function's end
    code: str
    figures: dict[str, str]


class Assembly:
    def __init__(self, compiler: str, text: str) -> None:
        self.compiler = compiler
        self._text = text
        self._symbols = Symbols(text)

    @cached_property
    def _sections(self) -> dict[str, _Section]:
        above, *named = _BEGIN.split(self._text)
        sections = {}
        for name, rest in zip(named[::2], named[1::2], strict=True):
            code, _, below = rest.partition(_END)
            sections[name.strip()] = _Section(above, code, dict(_FIGURE.findall(below)))
            above = below
        return sections

    @cached_property
    def _kernel_metadata(self) -> dict[str, dict[str, str]]:
        entries = self._text.partition("\namdhsa.kernels:")[2].split("\n  - ")
        kernels = (dict(_KERNEL_FIELD.findall(f"\n    {entry}")) for entry in entries)
        return {kernel["name"].removeprefix("!str ").strip("'"): kernel for kernel in kernels if "name" in kernel}

    @property
    def functions(self) -> list[str]:
        return list(self._sections)

    @cached_property
    def _defined(self) -> set[str]:
        return {(label or symbol).strip('"') for label, symbol in _DEFINITION.findall(self._text)}

    def code_of(self, function: str) -> str:
        return self._sections[function].code

    def _reached_from(self, function: str) -> list[str]:
        """The symbols that its calls may lead to, at any depth."""
        reached = [function]
        for name in reached:
            section = self._sections.get(name)
            if section and _CALL.search(section.code):
                named = (symbol.strip('"') for symbol in _REFERENCE.findall(section.code))
                reached += (symbol for symbol in dict.fromkeys(named) if symbol not in reached)
        return reached[1:]

    def undefined_callees(self, function: str) -> list[str]:
        return sorted(name for name in self._reached_from(function) if name not in self._defined)

    def _spilling_callees(self, function: str, subtarget: Subtarget) -> list[str]:
        """A call through a pointer may lead to any function."""
        callees = [name for name in self._reached_from(function) if name in self._sections]
        with suppress(UnknownValueError):
            if self._symbols.of_function(function, "has_indirect_call", subtarget):
                callees = [name for name, section in self._sections.items() if "Occupancy" not in section.figures]
        return [name for name in callees if name != function and _SPILLED_BYTES.search(self._sections[name].code)]

    def read(self, function: str, subtarget: Subtarget) -> Assembled:
        """Raises `UnknownValueError` unless the assembly has all of the function's figures."""
        section = self._sections.get(function)
        if section is None or not {"NumVgprs", "ScratchSize"} <= section.figures.keys():
            raise UnknownValueError("its register counts")

        def figure(*names: str) -> int:
            written = (section.figures[name] for name in names if name in section.figures)
            return self._symbols.evaluate(next(written, "0"), subtarget)

        if "Occupancy" in section.figures and not figure("Occupancy"):
            return self._read_symbols(function, section, subtarget)
        metadata = self._kernel_metadata.get(function, {})
        lds_bytes = _LDS_BYTES.match(section.figures.get("LDSByteSize", ""))
        occupancy = figure("Occupancy") or None
        return Assembled(
            compiler=self.compiler,
            occupancy=occupancy,
            vgprs=figure("NumVgprs"),
            agprs=figure("NumAgprs"),
            sgprs=figure("TotalNumSgprs", "NumSgprs"),  # LLVM 19 has the second name.
            scratch_bytes=figure("ScratchSize"),
            lds_bytes=int(lds_bytes[0]) if lds_bytes else 0,
            spills=(_stated_spills(metadata, section) if occupancy else None) or _counted_spills(section),
            spilling_callees=self._spilling_callees(function, subtarget),
            has_dynamic_stack=metadata.get("uses_dynamic_stack") == "true",
            code=section.code,
        )

    def _read_symbols(self, function: str, section: _Section, subtarget: Subtarget) -> Assembled:
        """A test's MIR may set `isEntryFunction` on a function that is no kernel. Its comments then hold zeros."""

        def symbol(figure: str) -> int:
            return self._symbols.of_function(function, figure, subtarget)

        vcc = bool(symbol("uses_vcc"))
        flat_scratch = bool(symbol("uses_flat_scratch"))
        return Assembled(
            compiler=self.compiler,
            occupancy=None,
            vgprs=symbol("num_vgpr"),
            agprs=symbol("num_agpr"),
            sgprs=symbol("numbered_sgpr") + extra_sgprs(subtarget, vcc=vcc, flat_scratch=flat_scratch, xnack=False),
            scratch_bytes=symbol("private_seg_size"),
            lds_bytes=0,
            spills=_counted_spills(section),
            has_dynamic_stack=False,
            code=section.code,
        )


def _stated_spills(metadata: dict[str, str], section: _Section) -> Spills | None:
    """HSA has them in the metadata, Mesa in a section above the function, and PAL nowhere."""
    counts = [metadata.get(f"{bank}_spill_count", "") for bank in ("sgpr", "vgpr")]
    if all(re.fullmatch(r"[0-9]{1,9}", count) for count in counts):
        return Spills(*map(int, counts))
    found = _SPILLS_IN_CONFIG.search(section.above.rpartition(".AMDGPU.config")[2])
    return Spills(int(found[1]), int(found[2])) if found else None


def _counted_spills(section: _Section) -> Spills:
    """By the comment on each store, as LLVM counts a kernel's. An SGPR goes to a lane, with no comment."""
    return Spills(None, sum(map(int, _SPILLED_BYTES.findall(section.code))) // _BYTES_PER_REGISTER)
