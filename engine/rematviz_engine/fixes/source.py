"""Edits of HIP or OpenCL source, at the lines that the analysis blames.

Each leaves the program's meaning as it is, or says what it assumes.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

from rematviz_engine.assess.built import USUAL_SIZE
from rematviz_engine.explain.text import agreeing, lines_phrase, listed
from rematviz_engine.fixes.change import Edit, Knob
from rematviz_engine.fixes.fresh import fresh_knobs
from rematviz_engine.fixes.knobs import Kernel, Knobs, launch_assumption, may_declare_its_size
from rematviz_engine.fixes.outline import Definition, Outline, SourceLoop
from rematviz_engine.llvm.compiler import Build
from rematviz_engine.mir.debug_info import SourceLine
from rematviz_engine.mir.ir import IrModule
from rematviz_engine.names import demangled, short_title
from rematviz_engine.record.schema import FileLine, FunctionSummary, Source
from rematviz_engine.target.limits import WAVES_PER_EU, WORK_GROUP_SIZE

_WAVES_ATTRIBUTE = re.compile(r"amdgpu_waves_per_eu\s*\(([^()]*)\)")
_UNROLL_PRAGMA = re.compile(
    r'(?:#[ \t]*pragma[ \t]+|_Pragma\s*\(\s*")(?P<request>(?:no)?unroll[ \t]*[\w()]*?)'
    r'(?:"\s*\)|[ \t]*(?://[^\n]*)?\n)\s*\Z'
)
_NOT_INLINED = {"__noinline__": "__forceinline__", "noinline": "always_inline"}
_WAVE_INDEX = re.compile(
    r"\s*\(?\s*(threadIdx\.x|get_local_id\(0\)|__builtin_amdgcn_workitem_id_x\(\)|\w*tid\w*)\s*\)?"
    r"\s*(/\s*(?P<divisor>32|64|warpSize)|>>\s*(?P<shift>[56]))\s*",
    re.I,
)
_LOOPS_TRIED = 2
_UNROLL_COUNTS = (1, 4)
_LONGEST_PRAGMA = 200


class SourceKnobs(Knobs):
    def __init__(self, build: Build, ir: IrModule) -> None:
        super().__init__(build)
        self.text = build.content.decode()
        self._outline = Outline(self.text)
        self._debug = ir.debug
        self._is_opencl = "--target=amdgcn-amd-amdhsa" in build.flags
        kernels = (name for name, function in ir.functions.items() if function.convention)
        self._definitions = {name: self._find_definition(name) for name in kernels}

    def _find_definition(self, symbol: str) -> Definition | None:
        title = short_title(symbol, demangled(symbol))
        name = title.partition("<")[0].rpartition("::")[2].rpartition(" ")[2]
        named = [each for each in self._outline.definitions if each.name == name]
        if written := self._debug.subprogram(symbol):
            _, place = written
            there = self._outline.definition_at(place.line)
            return there if place.file == self.build.name and there in named else None
        return named[0] if len(named) == 1 else None

    def _kernels_of(self, definition: Definition | None) -> frozenset[str]:
        """A template defines several, and a device function none."""
        if definition is None:
            return frozenset()
        return frozenset(name for name, each in self._definitions.items() if each == definition)

    def note_on(self, kernel: Kernel) -> str | None:
        if self._definitions.get(kernel.name):
            return None
        return (
            f"It is defined in a header or by a macro, and only {self.build.name} itself is edited, "
            "so no attribute was tried."
        )

    def waves_knob(self, kernel: Kernel, waves: int, most: int | None = None) -> Knob | None:
        definition = self._definitions.get(kernel.name)
        if definition is None:
            return None
        value = f"{waves}, {most}" if most else str(waves)
        attribute = f"amdgpu_waves_per_eu({value})"
        edit = self._in_head(definition, f"__attribute__(({attribute}))")
        code = self._outline.code
        if written := _WAVES_ATTRIBUTE.search(code, definition.start, definition.name_start):
            edit = Edit(*written.span(1), value)
        return self._attribute_knob(definition, attribute, edit, (WAVES_PER_EU, value))

    def _attribute_knob(
        self, definition: Definition, written: str, edit: Edit, attribute: tuple[str, str]
    ) -> Knob:
        return Knob(
            slot=f"{attribute[0]} at {definition.start}",
            phrase=f"declare it with {written}",
            edits=(edit,),
            kernels=self._kernels_of(definition),
            attribute=attribute,
        )

    def _in_head(self, definition: Definition, words: str) -> Edit:
        head = self._outline.code[definition.start : definition.name_start]
        result = re.search(r"\bvoid\s*$", head)
        at = definition.start + result.start() if result else definition.name_start
        return Edit(at, at, f"{words} ")

    def by_figures(self, kernel: Kernel) -> Iterator[Knob]:
        yield from super().by_figures(kernel)
        own = kernel.own.assembled
        if "\tv_pk_" in own.code:
            yield from self._clang_flag("-fno-slp-vectorize")
        if "\tv_pk_" in own.code and kernel.own.work.loops:
            yield from self._clang_flag("-fno-vectorize", unrolls=True)
        yield from self._clang_flag("-fno-unroll-loops", unrolls=True)
        widest = [own.widest_callee.name] if own.widest_callee else []
        for callee in dict.fromkeys([*widest, *own.spilling_callees]):
            yield from self._inlining(callee)
        if definition := self._definitions.get(kernel.name):
            yield from self._restrict(definition)
            yield from self._uniform(definition, kernel.own.settings.subtarget.wave_size)
            if may_declare_its_size(kernel):
                yield self._launch_bounds(definition)

    def _clang_flag(self, flag: str, *, unrolls: bool = False) -> Iterator[Knob]:
        if flag not in self.build.flags:
            yield Knob(slot=flag, phrase=f"compile with {flag}", flags=(flag,), unrolls=unrolls)

    def _launch_bounds(self, definition: Definition) -> Knob:
        written = f"__launch_bounds__({USUAL_SIZE})"
        if not re.search(r"hip/|__launch_bounds__|threadIdx", self._outline.text):
            written = f"__attribute__((amdgpu_flat_work_group_size(1, {USUAL_SIZE})))"
        attribute = WORK_GROUP_SIZE, f"1,{USUAL_SIZE}"
        edit = self._in_head(definition, written)
        knob = self._attribute_knob(definition, written, edit, attribute)
        return replace(knob, assumes=launch_assumption(USUAL_SIZE))

    def _inlining(self, callee: str) -> Iterator[Knob]:
        definition = self._find_definition(callee)
        if definition is None:
            return
        edit = self._in_head(definition, "__attribute__((always_inline))")
        for word, opposite in _NOT_INLINED.items():
            pattern = re.compile(rf"\b{word}\b")
            if found := pattern.search(self._outline.code, definition.start, definition.name_start):
                edit = Edit(*found.span(), opposite)
        yield Knob(slot=f"inline {callee}", phrase=f"inline {definition.name}", edits=(edit,))

    def _restrict(self, definition: Definition) -> Iterator[Knob]:
        parameters = (each for each in self._outline.variables(definition) if each.value is None)
        pointers = [each for each in parameters if each.stars and "restrict" not in each.stars]
        if not pointers:
            return
        names: str = listed([each.name for each in pointers], most=len(pointers))
        names = f"any one of {names}" if pointers[1:] else names
        word = "restrict " if self._is_opencl else "__restrict__ "
        yield Knob(
            slot=f"restrict at {definition.start}",
            phrase=f"mark its pointers {word.strip()}",
            edits=tuple(Edit(each.name_start, each.name_start, word) for each in pointers),
            kernels=self._kernels_of(definition),
            assumes=(
                f"no other pointer reaches the memory of {names}, and no work-item reads there what "
                "another one writes"
            ),
        )

    def _uniform(self, definition: Definition, wave_size: int) -> Iterator[Knob]:
        """The compiler does not see that the number of a wave is the same in all its lanes."""
        outline = self._outline
        for variable in outline.variables(definition):
            if variable.value and _is_number_of_wave(outline.code_in(variable.value), wave_size):
                start = outline.next_code(variable.value.start)
                end = variable.value.start + len(outline.code_in(variable.value).rstrip())
                opening = Edit(start, start, "__builtin_amdgcn_readfirstlane(")
                yield Knob(
                    slot=f"uniform at {start}",
                    phrase=f"read the variable {variable.name} from the first lane at line {outline.line_of(start)}",
                    edits=(opening, Edit(end, end, ")")),
                    kernels=self._kernels_of(definition),
                    assumes=f"every lane of a wave has the same value in {variable.name}",
                )

    def by_diagnosis(self, kernel: Kernel, summary: FunctionSummary) -> Iterator[Knob]:
        name = self.build.name
        knobs = [
            *fresh_knobs(self._outline, name, summary, is_opencl=self._is_opencl),
            *self._rolling_up(summary),
            *self._unrolling(summary),
        ]
        for knob in knobs:
            lines = (self._outline.line_of(edit.start) for edit in knob.edits)
            definitions = set(map(self._outline.definition_at, lines))
            is_in_one = len(definitions) == 1
            yield replace(knob, kernels=self._kernels_of(definitions.pop() if is_in_one else None))

    def _built_loops(self, summary: FunctionSummary) -> set[int | None]:
        loops = summary.allocation.loops if summary.allocation else ()
        return {loop.line for loop in loops if loop.file == self.build.name}

    def _rolling_up(self, summary: FunctionSummary) -> Iterator[Knob]:
        """The unrolled loops whose lines hold the most registers."""
        outline = self._outline
        kept = self._built_loops(summary)
        held = Counter[SourceLoop]()
        for source in summary.peak.sources if summary.peak else ():
            places: list[Source | FileLine] = [source, *source.inlined_at]
            lines = [place.line for place in places if place.file == self.build.name]
            for loop in outline.loops:
                span = outline.lines_of(loop.start, loop.body.stop)
                if span.start not in kept and any(line in span for line in lines):
                    held[loop] += source.count
        for loop, _ in held.most_common(_LOOPS_TRIED):
            for count in _UNROLL_COUNTS:
                yield self._pragma_knob([loop], f"unroll {count}")

    def _unrolling(self, summary: FunctionSummary) -> Iterator[Knob]:
        """An array leaves scratch once each of its indexes is a constant."""
        outline = self._outline
        kept = self._built_loops(summary)
        for part in summary.allocation.scratch if summary.allocation else ():
            indexed = re.compile(rf"\b{re.escape(part.name)}\s*\[")
            loops = [
                loop
                for loop in outline.loops
                if outline.line_of(loop.start) in kept
                and indexed.search(outline.code_in(loop.body))
            ]
            if part.kind == "variable" and loops:
                yield self._pragma_knob(loops, "unroll")

    def _pragma_knob(self, loops: Sequence[SourceLoop], request: str) -> Knob:
        lines = [SourceLine("", self._outline.line_of(loop.start)) for loop in loops]
        which = agreeing(len(loops), "loop", "loops")
        return Knob(
            slot=f"unroll at {loops[0].start}",
            phrase=f"give the {which} at {lines_phrase(lines, '')} #pragma {request}",
            edits=tuple(self._pragma(loop, request) for loop in loops),
            unrolls=True,
        )

    def _pragma(self, loop: SourceLoop, request: str) -> Edit:
        outline = self._outline
        above = max(loop.start - _LONGEST_PRAGMA, 0)
        if written := _UNROLL_PRAGMA.search(outline.text, above, loop.start):
            return Edit(*written.span("request"), request)
        if outline.begins_its_line(loop.start):
            return Edit(
                loop.start, loop.start, f"#pragma {request}\n{outline.indent_at(loop.start)}"
            )
        return Edit(loop.start, loop.start, f'_Pragma("{request}") ')


def _is_number_of_wave(expression: str, wave_size: int) -> bool:
    """Code from CUDA divides by 32, which in a wave of 64 gives two values."""
    found = _WAVE_INDEX.fullmatch(expression)
    if found is None:
        return False
    divisor = found["divisor"] or str(2 ** int(found["shift"]))
    return not divisor.isdigit() or int(divisor) >= wave_size
