"""Write a compiler's output into a test as CHECK lines, in the form that LLVM's tests have them."""

import re

from rematviz_engine.mir.forms import split_documents

_REGISTER = re.compile(r"%\d+\b")
_DEFS = re.compile(
    r"((?:[a-z-]+ )*[%$][\w.:]+(?:\([^)]*\))?(?:, )?)+ = (?:[a-z-]+ )*(?P<opcode>\w+)"
)


def with_check_lines(test, output, prefix="CHECK"):
    """`output` is MIR with the test's functions."""
    bodies = {function.name: function.body for function in split_documents(output).functions}
    lines = test.split("\n")
    for function in reversed(split_documents(test).functions):
        if function.name in bodies:
            first, *rest = _patterns(bodies[function.name])
            checks = [
                f"-LABEL: name: {function.name}",
                f": {first}",
                *(f"-NEXT: {each}" for each in rest),
            ]
            at = function.first_line - 1
            lines[at:at] = [f"  ; {prefix}{check}" for check in checks]
    return "\n".join(lines)


def _patterns(body):
    lines = [
        line.strip()
        for line in "\n".join(body).strip().split("\n")
        if not line.lstrip().startswith(";")
    ]
    if sum(line.startswith("bb.") for line in lines) == 1:
        lines = lines[1:]
    variables = {}
    return [_pattern(line, variables) if line else "{{  $}}" for line in lines]


def _pattern(line, variables):
    defs = _DEFS.match(line)

    def spell(found):
        if defs and found.start() < defs.start("opcode"):
            variable = variables.setdefault(found[0], f"{defs['opcode']}_{len(variables)}")
            return f"[[{variable}:%[0-9]+]]"
        return f"[[{variables[found[0]]}]]" if found[0] in variables else found[0]

    return _REGISTER.sub(spell, line)
