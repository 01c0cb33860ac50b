"""Make a variable fresh with an empty `asm`, so that what is computed from it is computed again.

The statement emits no instruction and changes no value. The optimizer no longer knows that, so it
can neither hoist what depends on the variable, nor keep such a value from before.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

from msgspec import Struct

from rematviz_engine.attribution.causes import CauseKind
from rematviz_engine.explain.text import agreeing, listed
from rematviz_engine.fixes.change import Edit, Knob
from rematviz_engine.fixes.outline import Definition, Outline, Variable
from rematviz_engine.record.allocation import BuiltLoop
from rematviz_engine.record.schema import FileLine, FunctionSummary

_LANE_ID = r"[tT]hreadIdx|workitem_id|get_(?:global|local)_\w*id|lane_id|mbcnt"
_LANE_MACRO = re.compile(rf"#\s*define\s+(\w+).*(?:{_LANE_ID})")
_ASSIGNMENT = re.compile(r"\b(\w+)\s*(?:\[[^;=]*\]|\.\w+)*\s*[-+*/%&|^]?=(?!=)(?=([^;]*))")
_WORD = re.compile(r"(?<![\w.])[A-Za-z_]\w*")
_IS_KERNEL = re.compile(r"__global__|\bglobal\b|\b(__)?kernel\b")
_TOO_NARROW = re.compile(r"\b(bool|u?char|u?short|half|__half|_Float16|u?int(8|16)_t|u(8|16))\b")
_PLACES_TRIED = 2
_TRIED_ALONE = 2
_MOST_OPERANDS = 8


class _Place(Struct, frozen=True):
    """The statement goes before `span`, whose values are then made anew."""

    function: Definition
    span: range
    phrase: str
    repeats: bool = False


def fresh_knobs(
    outline: Outline, file: str, summary: FunctionSummary, *, is_opencl: bool
) -> Iterator[Knob]:
    built = summary.built
    lacks_sgprs = built and (built.sgpr_spills or (built.limit and built.limit.sgprs_to_free))
    for place in _places(outline, file, summary):
        finder = _Finder(outline, place, is_opencl)
        varying = finder.varying()
        for variable in varying[:_TRIED_ALONE]:
            yield finder.knob([variable], "v")
        if len(varying) > 1:
            yield finder.knob(varying[:_MOST_OPERANDS], "v")
        if lacks_sgprs and place.repeats and (arguments := finder.kernel_arguments()):
            knob = finder.knob(arguments[:_MOST_OPERANDS], "s")
            names = listed([each.name for each in arguments[:_MOST_OPERANDS]], most=_MOST_OPERANDS)
            yield replace(
                knob, assumes=f"no macro or function that the kernel uses changes {names}"
            )


def _places(outline: Outline, file: str, summary: FunctionSummary) -> Iterator[_Place]:
    peak = summary.peak
    loops = summary.allocation.loops if summary.allocation else []
    dearest = sorted(loops, key=lambda loop: -(loop.reloads + loop.sgpr_reloads))
    starts: list[FileLine | BuiltLoop] = [*([peak.loop] if peak and peak.loop else []), *dearest]
    lines = dict.fromkeys(start.line for start in starts if start.file == file and start.line)
    for line in list(lines)[:_PLACES_TRIED]:
        function = outline.definition_at(line)
        loop = next((each for each in outline.loops if outline.line_of(each.start) == line), None)
        if function and loop and loop.has_braces:
            yield _Place(function, loop.body, f"in the loop at line {line}", repeats=True)
            if peak and peak.loop and peak.loop.line == line:
                hoisted = (
                    each for each in peak.sources if each.file == file and each.held_across_loop
                )
                for source in list(hoisted)[:_PLACES_TRIED]:
                    yield from _before_line(outline, function, loop.body, source.line or 0)
    for cause in summary.causes:
        if cause.kind == CauseKind.KEPT_FOR_REUSE:
            named = (each.target.rpartition(":") for each in cause.references)
            functions = (
                outline.definition_at(int(line)) for name, _, line in named if name == file
            )
            for function in dict.fromkeys(filter(None, functions)):
                yield _Place(function, function.body, f"in each call of {function.name}")
    at = peak.at if peak and not peak.loop else None
    if at and at.file == file and (function := outline.definition_at(at.line)):
        # An address that a load used is often kept for a store.
        yield from _before_line(outline, function, function.body, at.line + 1)


def _before_line(
    outline: Outline, function: Definition, block: range, line: int
) -> Iterator[_Place]:
    """After the last of the block's own statements that ends above the line."""
    limit = outline.start_of_line(line)
    ends = [end for end in outline.ends_of_statements(block) if end <= limit]
    if ends and limit < block.stop:
        following = outline.next_code(ends[-1])
        phrase = f"before line {outline.line_of(following)}"
        yield _Place(function, range(ends[-1], block.stop), phrase)


class _Finder:
    def __init__(self, outline: Outline, place: _Place, is_opencl: bool) -> None:
        self._outline = outline
        self._place = place
        self._is_opencl = is_opencl
        function = place.function
        self._head = outline.code[function.start : function.name_start]
        self._is_kernel = bool(_IS_KERNEL.search(self._head))
        self._body = outline.code_in(function.body)

    def _in_scope(self) -> list[Variable]:
        """Those that the span reads, most often first."""
        outline, span = self._outline, self._place.span
        variables = outline.variables(self._place.function)
        visible = {each.name: each for each in variables if span.start in each.scope}
        code = outline.code_in(span)
        mentions = Counter(_WORD.findall(code))
        assigned = _assigned_in(code) if self._place.repeats else set()
        usable = (
            each
            for each in visible.values()
            if mentions[each.name] and each.name not in assigned and self._fits_a_register(each)
        )
        return sorted(usable, key=lambda each: -mentions[each.name])

    def _fits_a_register(self, variable: Variable) -> bool:
        namesake = rf"(&\s*|(__shared__|\bstatic|local)\s[^;=]*)\b{variable.name}\s*[=:;,]"
        if re.search(namesake, self._body):  # Other work-items may see that one.
            return False
        if variable.stars:
            return "const" not in variable.stars
        has_members = re.search(rf"\b{variable.name}\s*\.", self._body) and not self._is_opencl
        return not (has_members or _TOO_NARROW.search(self._outline.code_in(variable.type)))

    def varying(self) -> list[Variable]:
        """Those that seem to differ from lane to lane. Any other would only take more VGPRs."""
        outline = self._outline
        seeds = re.compile("|".join([_LANE_ID, *_LANE_MACRO.findall(outline.text)]))
        variables = list(outline.variables(self._place.function))
        pointers = {each.name for each in variables if each.stars and each.value is None}
        names = {each.name for each in variables if each.value is None and not self._is_kernel}
        for name, value in _ASSIGNMENT.findall(self._body):
            varies = seeds.search(value) or not names.isdisjoint(_WORD.findall(value))
            if varies and name not in pointers:  # What is stored through one does not change it.
                names.add(name)
        return [each for each in self._in_scope() if each.name in names]

    def kernel_arguments(self) -> list[Variable]:
        """Unless something changes them, they are the same in every lane, as an SGPR needs."""
        if not self._is_kernel:
            return []
        assigned = _assigned_in(self._body) | set(re.findall(r"&\s*(\w+)", self._body))
        arguments = (each for each in self._in_scope() if each.value is None and not each.stars)
        return [each for each in arguments if each.name not in assigned]

    def knob(self, variables: Sequence[Variable], constraint: str) -> Knob:
        operands = ", ".join(f'"+{constraint}"({each.name})' for each in variables)
        statement = self._statement(f'__asm__ volatile("" : {operands});')
        names = listed([each.name for each in variables], most=_MOST_OPERANDS)
        unconst = list(filter(None, map(self._without_const, variables)))
        which = agreeing(len(variables), "variable", "variables")
        return Knob(
            slot=f"fresh {constraint} at {self._place.span.start}",
            phrase=f"make the {which} {names} fresh {self._place.phrase}{' (it drops a const)' if unconst else ''}",
            edits=(statement, *unconst),
        )

    def _statement(self, statement: str) -> Edit:
        outline, start = self._outline, self._place.span.start
        following = outline.next_code(start)
        indent = max(outline.indent_at(following), outline.indent_at(start), key=len)
        lines = [indent + statement]
        is_device_only = "__device__" in self._head and "__host__" not in self._head
        if not (self._is_opencl or self._is_kernel or is_device_only):
            lines = ["#ifdef __HIP_DEVICE_COMPILE__", *lines, "#endif"]  # The host has no "v".
        next_line = outline.start_of_line(outline.line_of(start) + 1)
        if start < next_line <= following and "/*" not in outline.text[start:next_line]:
            return Edit(next_line, next_line, "\n".join([*lines, ""]))
        return Edit(start, start, "\n".join(["", *lines, ""]))

    def _without_const(self, variable: Variable) -> Edit | None:
        span = variable.type
        found = re.compile(r"\bconst\b\s?").search(self._outline.code, span.start, span.stop + 1)
        return Edit(*found.span(), "") if found and not variable.stars else None


def _assigned_in(code: str) -> set[str]:
    plain = re.findall(r"\b(\w+)\s*(?:(?:[-+*/%&|^]|<<|>>)?=(?!=)|\+\+|--)", code)
    return {*plain, *re.findall(r"(?:\+\+|--)\s*(\w+)", code)}
