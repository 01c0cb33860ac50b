"""Seeded OpenCL kernels whose lanes part ways, and whose output every value bears on.

They have divergent and uniform branches and loops, operations across lanes, addresses and 64-bit
sums. Each is well defined: a lane that is off is read only in a value that was computed for the
whole wave.
"""

import random
from dataclasses import dataclass, field

_HEAD = """\
uint whole_wave(uint) __asm("llvm.amdgcn.strict.wwm.i32");
uint write_lane(uint, uint, uint) __asm("llvm.amdgcn.writelane.i32");
__attribute__((reqd_work_group_size(64, 1, 1)))
kernel void k(global uint *restrict out, global const uint *restrict in) {
uint t = __builtin_amdgcn_workitem_id_x(), a = in[t], b = in[64 + t], acc = in[128 + t], n = in[200];
"""
_DEPTH = 2  # of nested control flow
_BARRIER = "__builtin_amdgcn_sched_barrier(0);"


@dataclass
class _Writer:
    random: random.Random
    lines: list[str] = field(default_factory=list)
    values: list[str] = field(default_factory=lambda: ["t", "a", "b"])  # those in scope
    scalars: list[str] = field(
        default_factory=lambda: ["n"]
    )  # likewise, and the same in every lane
    of_whole_wave: list[str] = field(default_factory=lambda: ["a", "b"])
    reads: list[str] = field(
        default_factory=list
    )  # of the values in scope that are no `uint`; `{}` is any that is
    names: list[str] = field(default_factory=list)
    declarations: list[str] = field(default_factory=list)  # of those others
    depth: int = 0
    branches: int = 0  # how many of the enclosing statements are branches

    def constant(self) -> str:
        return f"{self.random.getrandbits(31):#x}u"

    def value(self) -> str:
        return self.random.choice(self.values[-6:] if self.random.random() < 0.5 else self.values)

    def mix(self, expression: str) -> None:
        self.lines.append(f"acc = (acc ^ {expression}) * 33u + (acc >> 7);")

    def define(self, expression: str, among: list[str]) -> str:
        name = f"x{len(self.names)}"
        self.names.append(name)
        self.lines.append(f"{name} = {expression};")
        self.mix(name)
        among.append(name)
        return name

    def arithmetic(self) -> None:
        first, second, scalar = self.value(), self.value(), self.random.choice(self.scalars[-3:])
        forms = [
            f"{first} ^ {self.constant()}",
            f"{first} + {scalar}",
            f"{first} ^ {scalar}",
            f"{first} + {second}",
            f"{first} >> {self.random.randint(1, 9)}",
            f"({first} & 4) ? {second} : {scalar}",
            f"as_uint((float)({first} & 1023) * 1.5f)",
        ]
        name = self.define(self.random.choice(forms), self.values)
        if not self.depth:
            self.of_whole_wave.append(name)

    def other_type(self) -> None:
        """Addresses and 64-bit sums take carry pairs, and a condition a lane mask."""
        first, second, scalar = self.value(), self.value(), self.random.choice(self.scalars[-3:])
        big = f"{self.random.getrandbits(63):#x}ul"
        of_long = "(uint)(($ ^ {}) * 0x9e3779b97f4a7c15ul >> 29)"
        kind, expression, read = self.random.choice(
            [
                (
                    "global const uint *",
                    f"in + (ulong)({first} & 1023) + {self.random.randrange(9999)}",
                    "$[{} & 7]",
                ),
                (
                    "global const uint *",
                    f"in + ({scalar} & 4095) + (ulong)({first} & 255)",
                    "$[{} & 7]",
                ),
                ("ulong", f"((ulong){first} << 31) + {big}", of_long),
                ("ulong", f"((ulong){first} << 30) - ((ulong){scalar} << 7)", of_long),
                ("ulong", f"(ulong){first} * {second} + {big}", of_long),
                ("ulong", f"((ulong){scalar} << 29) + {big}", of_long),
                ("bool", f"{first} < {second}", f"($ ? {{}} : {self.constant()})"),
                ("uint", f"in[{first} & 4095]", "($ + {})"),
            ]
        )
        name = f"y{len(self.declarations)}"
        self.declarations.append(f"{kind} {name};")
        self.lines.append(f"{name} = {expression};")
        self.reads.append(read.replace("$", name))
        self.mix(self.reads[-1].format("acc"))

    def read_other_type(self) -> None:
        if self.reads:
            self.mix(self.random.choice(self.reads).format("acc"))

    def scalar_arithmetic(self) -> None:
        self.define(f"{self.scalars[-1]} * {self.constant()}", self.scalars)

    def across_lanes(self) -> None:
        everywhere, lane = self.random.choice(self.of_whole_wave), self.random.randrange(32)
        read_by_asm = (
            f'__asm volatile("v_readlane_b32 %0, %1, {lane}" : "=s"(r) : "v"({everywhere}));'
        )
        match self.random.randrange(7):
            case 0:
                self.define(f"__builtin_amdgcn_readfirstlane({self.value()})", self.scalars)
            case 1:
                self.mix(f"__builtin_amdgcn_readlane({everywhere}, {lane})")
            case 2:
                self.mix(f"({{ uint r; {read_by_asm} r; }})")
            case 3:
                self.mix(f"__builtin_amdgcn_ballot_w32({self.value()} & 8)")
            case 4:
                self.mix(f"__builtin_amdgcn_update_dpp(0, {everywhere}, 0xb1, 15, 15, true)")
                self.mix(
                    everywhere
                )  # An emulator that works lane by lane goes wrong if DPP overwrites its source.
            case 5:
                self.written_in_lanes_that_are_off(
                    f"a ^ ({self.scalars[-1]} * {self.constant()})", "whole_wave({})"
                )
            case 6 if (
                not self.branches
            ):  # LLVM gives the register's other lanes to the other side of a branch.
                self.written_in_lanes_that_are_off(
                    f"write_lane({self.scalars[-1]}, {lane}, b ^ {self.constant()})", "{}"
                )

    def written_in_lanes_that_are_off(self, expression: str, use: str) -> None:
        """Only what is computed from it stays in scope, since it changes behind a lane's back."""
        source = self.define(expression, [])
        self.mix(use.format(source))
        for _ in range(self.random.randint(2, 4)):
            self.define(f"{source} ^ {self.constant()}", self.values)

    def nested(self) -> None:
        self.depth += 1
        self.statements(self.random.randint(2, 6))
        self.depth -= 1

    def branch(self) -> None:
        tested = self.random.choice([self.value(), self.value(), "n"])
        openings = [f"if (({tested} >> {self.random.randrange(5)}) & 1) {{", "else {"]
        for opening in openings[: self.random.randint(1, 2)]:
            values, scalars, reads = self.values.copy(), self.scalars.copy(), self.reads.copy()
            self.lines += [opening, _BARRIER]
            self.branches += 1
            self.nested()
            self.branches -= 1
            self.lines.append("}")
            self.values, self.scalars, self.reads = values, scalars, reads

    def loop(self) -> None:
        """It runs at least once, so its values stay in scope below it."""
        bound = self.random.choice([self.value(), self.value(), "n"])
        scalars = self.scalars.copy()
        counter = self.define("0", self.scalars)
        self.lines += ["#pragma nounroll", "do {", f"{counter}++;"]
        self.nested()
        self.lines.append(f"}} while ({counter} <= ({bound} & 3));")
        self.scalars = scalars

    def statements(self, count: int) -> None:
        nesting = 2 if self.depth < _DEPTH else 0
        kinds = {
            self.arithmetic: 8,
            self.scalar_arithmetic: 1,
            self.other_type: 6,
            self.read_other_type: 2,
            self.across_lanes: 3,
            lambda: self.mix(self.value()): 2,
            self.branch: nesting,
            self.loop: nesting,
        }
        for kind in self.random.choices(list(kinds), list(kinds.values()), k=count):
            kind()


def generate_kernel(seed: int, peak_vgprs: int = 16) -> str:
    writer = _Writer(random.Random(seed))
    writer.statements(4)
    writer.loop()
    writer.statements(5)
    # A peak that none of the values is needed for, so that moving any of them helps.
    writer.lines += [_BARRIER, *_peak(peak_vgprs), _BARRIER]
    for value in writer.values:
        writer.mix(value)
    for read in writer.reads:
        writer.mix(read.format("acc"))
    declarations = [f"uint {', '.join(writer.names)};", *writer.declarations]
    return "\n".join([_HEAD, *declarations, *writer.lines, "out[t] = acc;", "}\n"])


def _peak(vgprs: int) -> list[str]:
    types = ["uint16"] * (vgprs // 16) + ["uint"] * (vgprs % 16)
    defs = [
        f'{kind} peak{at}; __asm volatile("" : "=v"(peak{at}));' for at, kind in enumerate(types)
    ]
    return [*defs, *(f'__asm volatile("" :: "v"(peak{at}));' for at in range(len(types)))]
