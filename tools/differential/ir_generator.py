"""Seeded LLVM IR kernels whose loops are full of constants.

LLVM hoists the constants out of the loops, and the stage then has them to move back. A 64-bit
constant in VGPRs has two defs. Some constants have several users in one loop, and some have users
in two loops.
"""

import random
import struct
from dataclasses import dataclass, field

from tools.differential.generator import processor_for

_FMA = {"float": "llvm.fma.f32", "double": "llvm.fma.f64"}
_WORK_GROUP_SIZES = (64, 64, 128, 256, 512, 1024)
_DECLARATIONS = """\
declare i32 @llvm.amdgcn.workitem.id.x()
declare float @llvm.fma.f32(float, float, float)
declare double @llvm.fma.f64(double, double, double)
"""


@dataclass(frozen=True, slots=True)
class _Value:
    type: str
    text: str

    def __str__(self) -> str:
        return f"{self.type} {self.text}"


@dataclass
class _Kernel:
    random: random.Random
    share_of_doubles: float
    share_of_repeats: float
    lines: list[str] = field(default_factory=list)
    block: str = "entry"
    constants: list[_Value] = field(default_factory=list)

    def emit(self, text: str) -> None:
        self.lines.append(f"  {text}")

    def define(self, type: str, operation: str) -> _Value:
        value = _Value(type, f"%v{len(self.lines)}")
        self.emit(f"{value.text} = {operation}")
        return value

    def label(self, block: str) -> None:
        self.lines.append(f"{block}:")
        self.block = block

    def load(self, type: str) -> _Value:
        return self.define(type, f"load volatile {type}, ptr addrspace(1) %place")

    def store(self, value: _Value) -> None:
        self.emit(f"store volatile {value}, ptr addrspace(1) %place")

    def constant(self) -> _Value:
        """A new one, or one of the latest again."""
        if self.constants and self.random.random() < self.share_of_repeats:
            return self.random.choice(self.constants[-6:])
        type = "double" if self.random.random() < self.share_of_doubles else "float"
        number = self.random.randrange(3, 1000) / 7
        if type == "float":
            (number,) = struct.unpack("f", struct.pack("f", number))
        self.constants.append(_Value(type, f"0x{struct.pack('>d', number).hex().upper()}"))
        return self.constants[-1]

    def arithmetic(self, statements: int) -> None:
        """A polynomial of each type. An addend or a stored constant tends to need VGPRs, a factor SGPRs."""
        inputs = {type: self.load(type) for type in _FMA}
        sums = inputs.copy()
        for _ in range(statements):
            constant = self.constant()
            type = constant.type
            kind = self.random.choices(["addend", "factor", "store"], [5, 2, 2])[0]
            if kind == "addend":
                sums[type] = self.define(
                    type, f"call {type} @{_FMA[type]}({sums[type]}, {inputs[type]}, {constant})"
                )
            elif kind == "factor":
                sums[type] = self.define(
                    type, f"call {type} @{_FMA[type]}({sums[type]}, {constant}, {inputs[type]})"
                )
            else:
                self.store(constant)
        for total in sums.values():
            self.store(total)

    def conditional(self, name: str) -> None:
        self.emit(f"br i1 %odd, label %{name}.then, label %{name}.join")
        self.label(f"{name}.then")
        self.arithmetic(self.random.randint(1, 8))
        self.emit(f"br label %{name}.join")
        self.label(f"{name}.join")

    def loop(self, name: str, may_nest: bool) -> None:
        above = self.block
        self.emit(f"br label %{name}")
        self.label(name)
        self.emit(f"%{name}.i = phi i32 [ 0, %{above} ], [ %{name}.next, %{name}.latch ]")
        self.arithmetic(self.random.randint(4, 28))
        if self.random.random() < 0.25:
            self.conditional(name)
        if may_nest and self.random.random() < 0.2:
            self.loop(f"{name}.inner", may_nest=False)
        self.emit(f"br label %{name}.latch")
        self.label(f"{name}.latch")
        bound = self.random.choice(
            ["%count", "%count", "%lane"]
        )  # the last makes the loop divergent
        self.emit(f"%{name}.next = add i32 %{name}.i, 1")
        self.emit(f"%{name}.again = icmp ult i32 %{name}.next, {bound}")
        self.emit(f"br i1 %{name}.again, label %{name}, label %{name}.done")
        self.label(f"{name}.done")

    def body(self) -> str:
        self.label("entry")
        self.emit("%lane = call i32 @llvm.amdgcn.workitem.id.x()")
        self.emit("%odd = trunc i32 %lane to i1")
        self.emit("%place = getelementptr <4 x i32>, ptr addrspace(1) %data, i32 %lane")
        ballast = [self.load("<4 x i32>") for _ in range(self.random.randint(0, 22))]
        for number in range(self.random.randint(1, 2)):
            self.loop(f"loop{number}", may_nest=True)
        for value in ballast:
            self.store(value)
        self.emit("ret void")
        return "\n".join(self.lines)


def generate_ir(seed: int) -> str:
    """One kernel."""
    chance = random.Random(seed)
    attributes = f'"amdgpu-flat-work-group-size"="1,{chance.choice(_WORK_GROUP_SIZES)}"'
    if chance.random() < 0.25:
        attributes += f' "amdgpu-waves-per-eu"="{chance.choice(["4", "6", "8", "2,4"])}"'
    kernel = _Kernel(
        chance,
        share_of_doubles=chance.choice([0, 0.3, 0.6, 1]),
        share_of_repeats=chance.choice([0, 0.2, 0.5]),
    )
    return (
        f"; RUN: llc -mtriple=amdgcn-amd-amdhsa -mcpu={processor_for(seed)} -o - %s\n"
        f"define amdgpu_kernel void @k{seed}(ptr addrspace(1) %data, i32 %count) {attributes} {{\n"
        f"{kernel.body()}\n"
        "}\n"
        f"{_DECLARATIONS}"
    )
