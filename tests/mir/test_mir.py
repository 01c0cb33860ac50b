"""Runs each MIR file below this folder, and holds the result against what the file's comments
expect.

    # WITH: policy=llvm-22,proposed enable=dead-scc
    # EXPECT: %sum is rejected: scc-live

`WITH` opens a section and sets fields of `Options`. Commas part the items of a list, and a section
runs once for each policy that it names. `function=NAME` picks one function of several. A section
needs at least one `EXPECT`:

    %x is rejected: REASON
    %x is offered the switch SWITCH             or: is offered no switch
    %x has the fate FATE
    the step of %x says "WORDS"
    the evidence for %x is "CODE", "CODE"       the instructions that its step cites, in order
    the verdict says "WORDS"
    the output has "CODE"
    "CODE" comes from source line 7             or: "CODE" has no source line
    error FINDING at "CODE" says "WORDS"        or: warning; `at` and `says` may be left out
    no findings

Quoted text needs to be only a part of the sentence or instruction. A finding that the section does
not expect fails it.

What follows a line `# AFTER:` is a later version of the file, and the moves between the two are
replayed. `# RUN:` names the target, as in LLVM's tests. `# XFAIL: WHY` marks a file that the engine
is known to get wrong, and fails once it gets it right. Any other directive is an error.

Most files have a peak that takes all 64 VGPRs, or all 102 SGPRs, that a gfx900 function may use.
Whatever is live across it spills, so the stage moves every register that its rules allow, and never
rolls back.
"""

import re
from dataclasses import dataclass, field
from pathlib import Path

import pytest

from rematviz_engine import Options, analyze
from rematviz_engine.remat import events
from rematviz_engine.remat.rules.registry import reasons

FOLDER = Path(__file__).parent
FILES = sorted(FOLDER.rglob("*.mir"))

DIRECTIVE = re.compile(
    r"\s*#\s*(?P<name>[A-Z][A-Z-]+(?=:)|WITH|EXPECT|(?i:with|expect|after)(?=:))(?P<rest>.*)"
)
LIST_OPTIONS = {"enable", "disable", "force", "forbid"}
NUMBER_OPTIONS = {"wave_size", "lds", "work_group_size", "goal"}
FLAG_OPTIONS = {"already_scheduled", "replay"}


# These three are all that the runner knows of the engine beyond its public API.
def fate_of(analysis, name):
    fates = {
        register.name: register.fate
        for register in analysis.timelines[0].record.registers
        if register
    }
    return fates[name]


def switch_offered_to(analysis, name):
    rejections = (
        step for step in analysis.timelines[0].record.steps if isinstance(step, events.Rejected)
    )
    (rejection,) = (each for each in rejections if each.register.name == name)
    return reasons()[rejection.reason].switch_for(rejection.evidence)


def source_line_of(analysis, code):
    (row,) = (row for row in analysis.timelines[0].record.rows if code in row.text)
    return row.source_line or None


class Result:
    def __init__(self, source, after, options):
        self.lines = source.splitlines()
        self.analysis = analyze(source, options, after=after)
        (self.function,) = self.analysis.functions()
        self.unexpected_findings = list(self.function["findings"])

    def step_of(self, name):
        """The step that rejected or moved a register."""
        steps = [
            step for step in self.function["steps"] if step["kind"] in ("reject", "rematerialize")
        ]
        own = [step for step in steps if step["register"] == f"%{name}"]
        assert own, f"no step rejects or moves %{name}"
        return own[-1]


EXPECTATIONS = {}


def expectation(pattern):
    def register(check):
        EXPECTATIONS[re.compile(pattern)] = check
        return check

    return register


@expectation(r"%(\S+) is rejected: (\S+)")
def check_reason(result, name, reason):
    step = result.step_of(name)
    assert step.get("reason") == reason, step["message"]
    assert fate_of(result.analysis, name) == "rejected"
    assert reason in ("forbidden", *result.function["rules"])


@expectation(r"%(\S+) is offered (?:the switch (\S+)|no switch)")
def check_switch(result, name, switch):
    assert switch_offered_to(result.analysis, name) == switch


@expectation(r"%(\S+) has the fate (\S+)")
def check_fate(result, name, fate):
    assert fate_of(result.analysis, name) == fate


@expectation(r'the step of %(\S+) says "(.+)"')
def check_step(result, name, words):
    assert words in result.step_of(name)["message"]


@expectation(r'the evidence for %(\S+) is "(.+)"')
def check_evidence(result, name, quoted):
    expected = quoted.split('", "')
    cited = [row["text"] for row in result.step_of(name)["evidence"]]
    assert len(cited) == len(expected), cited
    for code, text in zip(expected, cited, strict=True):
        assert code in text


@expectation(r'the verdict says "(.+)"')
def check_verdict(result, words):
    assert words in result.function["verdict"]


@expectation(r'the output has "(.+)"')
def check_output(result, code):
    # The comments above the body are printed too, and hold this very expectation.
    assert code in result.analysis.mir().partition("\nbody:")[2]


@expectation(r'"(.+)" (?:comes from source line (\d+)|has no source line)')
def check_source_line(result, code, line):
    assert source_line_of(result.analysis, code) == (int(line) if line else None)


@expectation(r'(error|warning) (\S+)(?: at "([^"]+)")?(?: says "(.+)")?')
def check_finding(result, severity, finding_code, code, words):
    def matches(finding):
        line = result.lines[finding["line"] - 1] if "line" in finding else ""
        is_of_kind = (finding["severity"], finding["code"]) == (severity, finding_code)
        return is_of_kind and (code or "") in line and (words or "") in finding["message"]

    matching = list(filter(matches, result.unexpected_findings))
    assert matching, result.function["findings"]
    result.unexpected_findings.remove(matching[0])


@expectation("no findings")
def check_no_findings(result):
    assert result.function["findings"] == []


@dataclass
class Section:
    line: int
    settings: str
    expectations: list = field(default_factory=list)


def read_sections(text):
    sections = []
    for number, line in enumerate(text.splitlines(), 1):
        directive = DIRECTIVE.match(line)
        if not directive:
            continue
        name = directive["name"]
        rest = directive["rest"]
        if name == "WITH" and rest.startswith(":"):
            sections.append(Section(number, rest[1:].strip()))
        elif name == "EXPECT" and rest.startswith(":") and sections:
            sections[-1].expectations.append(rest[1:].strip())
        elif name not in ("RUN", "XFAIL") and line != "# AFTER:":
            raise ValueError(f"line {number}: unknown or misplaced directive: {line}")
    if not sections or not all(section.expectations for section in sections):
        raise ValueError("a file needs a WITH, and each WITH an EXPECT")
    return sections


def read_options(settings):
    """One `Options` for each policy."""
    fields = {}
    for setting in settings.split():
        name, value = setting.split("=")
        if name in LIST_OPTIONS:
            fields[name] = tuple(value.split(","))
        elif name in NUMBER_OPTIONS:
            fields[name] = int(value)
        elif name in FLAG_OPTIONS:
            fields[name] = {"yes": True, "no": False}[value]
        else:
            fields[name] = value
    policies = fields.pop("policy", Options().policy).split(",")
    return [Options(policy=policy, **fields) for policy in policies]


def check_expectation(result, sentence):
    for pattern, check in EXPECTATIONS.items():
        if found := pattern.fullmatch(sentence):
            try:
                check(result, *found.groups())
            except (AssertionError, KeyError, ValueError) as error:
                error.add_note(f"EXPECT: {sentence}")
                raise
            return
    raise ValueError(f"unknown expectation: {sentence}")


def check_file(text):
    source, _, after = text.partition("# AFTER:\n")
    for section in read_sections(text):
        for options in read_options(section.settings):
            try:
                result = Result(source, after or None, options)
                for sentence in section.expectations:
                    check_expectation(result, sentence)
                assert result.unexpected_findings == []
            except Exception as error:
                error.add_note(f"in the section at line {section.line}, under {options.policy}")
                raise


def parameter_for(path):
    faults = re.findall(r"^# XFAIL: (.+)", path.read_text(), re.MULTILINE)
    marks = [
        pytest.mark.xfail(reason=fault, raises=AssertionError, strict=True) for fault in faults
    ]
    return pytest.param(path, id=path.relative_to(FOLDER).as_posix(), marks=marks)


@pytest.mark.parametrize("path", [parameter_for(path) for path in FILES])
def test_file(path):
    check_file(path.read_text())
