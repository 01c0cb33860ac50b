"""Seeded MIR that is valid by construction: every read has a def on every path.

Functions have loops, diamonds, fall-throughs, tuples and sub-registers, boundaries, debug values
and attributes. Ballast brings the pressure near a step of occupancy, so that the stage has
something to do.
"""

import random
import re
from dataclasses import dataclass, field
from typing import NamedTuple

from rematviz_engine.target.processors import LLVM_24, PROCESSORS, Processor
from rematviz_engine.target.subtarget import Subtarget

_UNKNOWN_TO_LLVM_22 = (
    "generic",
    "gfx940",
    "gfx941",
    "gfx1154",
    "gfx117",
    "gfx11-7",
    "gfx12-5",
    "gfx1250-",
    "gfx13",
)
PROCESSORS_OF_LLVM_22 = [name for name in PROCESSORS if not name.startswith(_UNKNOWN_TO_LLVM_22)]

_STATEMENTS = 6  # about how many a block has
_DEPTH = 2  # of nested control flow
_TUPLE_SIZES = (32, 16, 8, 4, 2, 1)
_DEBUG_METADATA = """\
  !llvm.dbg.cu = !{!0}
  !llvm.module.flags = !{!2}
  !0 = distinct !DICompileUnit(language: DW_LANG_C99, file: !1, emissionKind: FullDebug)
  !1 = !DIFile(filename: "k.c", directory: ".")
  !2 = !{i32 2, !"Debug Info Version", i32 3}
  !3 = distinct !DISubprogram(name: "k", scope: !1, file: !1, line: 1, type: !4, spFlags: DISPFlagDefinition, unit: !0)
  !4 = !DISubroutineType(types: !{null})
  !5 = !DILocalVariable(name: "x", scope: !3, file: !1, line: 2)
  !7 = !DILocation(line: 2, column: 1, scope: !3)
"""


@dataclass(slots=True)
class _Value:
    name: str
    bank: str
    dwords: int
    uses: int = 0


class _NewValue(NamedTuple):
    value: _Value
    defined: str  # the operand that defines it, with its class


class _Weights(NamedTuple):
    """How often a kind of statement comes among the opening definitions, and after them."""

    opening: float
    later: float


@dataclass
class _Writer:
    random: random.Random
    processor: str
    narrows_loads: bool
    wave_size: int
    lines: list[str] = field(default_factory=list)
    registers: int = 0
    blocks: int = 1

    def register_class(self, bank: str, dwords: int) -> str:
        if dwords == 1:
            return {"v": "vgpr_32", "s": "sreg_32", "a": "agpr_32", "av": "av_32"}[bank]
        aligned = PROCESSORS[self.processor].unified or self.processor.startswith("gfx125")
        stem = {"v": "vreg", "s": "sgpr", "a": "areg", "av": "av"}[bank]
        suffix = "_align2" if aligned and bank != "s" else ""
        return f"{stem}_{dwords * 32}{suffix}"

    def new(self, bank: str, dwords: int = 1) -> _NewValue:
        self.registers += 1
        # Out of order on purpose: LLVM renumbers by first mention.
        value = _Value(f"%{self.registers ^ 5}", bank, dwords)
        return _NewValue(value, f"{value.name}:{self.register_class(bank, dwords)}")

    def emit(self, text: str) -> None:
        self.lines.append(f"    {text}")

    def vector_bank(self) -> str:
        has_agprs = PROCESSORS[self.processor].unified or self.processor == "gfx908"
        return self.random.choice(["v", "v", "v", "a", "av"]) if has_agprs else "v"

    def opaque(self, bank: str, dwords: int) -> list[_Value]:
        values = []
        while dwords:
            size = next(size for size in _TUPLE_SIZES if size <= dwords)
            value, defined = self.new(bank, size)
            self.emit(f"S_NOP {self.registers}, implicit-def {defined}")
            values.append(value)
            dwords -= size
        return values

    def pick(
        self, live: list[_Value], bank: str | None = None, dwords: int | None = None
    ) -> _Value | None:
        fitting = [
            value for value in live if bank in (None, value.bank) and dwords in (None, value.dwords)
        ]
        if not fitting:
            return None
        weights = [0.15 if each.uses else 1 for each in fitting]
        value = self.random.choices(fitting, weights)[0]
        value.uses += 1
        return value

    def dword_of(self, value: _Value) -> str:
        if value.dwords == 1:
            return value.name
        return f"{value.name}.sub{self.random.randrange(value.dwords)}"

    def constant(self, live: list[_Value]) -> None:
        number = self.random.randrange(65, 999)
        bank = self.random.choice([self.vector_bank(), "v", "s"])
        value, defined = self.new(bank)
        if bank == "av":
            self.emit(f"{defined} = IMPLICIT_DEF")
        elif bank == "a":
            self.emit(f"{defined} = V_ACCVGPR_WRITE_B32_e64 {number % 64}, implicit $exec")
        elif bank == "s":
            self.emit(f"{defined} = S_MOV_B32 {number}")
        else:
            self.emit(f"{defined} = V_MOV_B32_e32 {number}, implicit $exec")
        live.append(value)

    def computed(self, live: list[_Value]) -> None:
        bank = self.random.choice("vvs")
        if source := self.pick(live, bank):
            value, defined = self.new(bank)
            operand = self.dword_of(source)
            scalar = [f"S_BREV_B32 {operand}", f"S_ADD_I32 {operand}, 7, implicit-def dead $scc"]
            vector = [
                f"V_XOR_B32_e32 {self.random.randrange(64)}, {operand}, implicit $exec",
                f"nofpexcept V_CVT_F32_I32_e32 {operand}, implicit $mode, implicit $exec",
                f"COPY {operand}",
            ]
            choices = scalar if bank == "s" else vector
            weights = [5, 2, 1][: len(choices)]
            operation = self.random.choices(choices, weights)[0]
            self.emit(f"{defined} = {operation}")
            live.append(value)

    def pair(self, live: list[_Value]) -> None:
        value, defined = self.new("v", 2)
        first, second = self.random.sample(["sub0", "sub1"], 2)
        first_half = defined.replace(":", f".{first}:")
        second_half = defined.replace(":", f".{second}:")
        self.emit(f"undef {first_half} = V_MOV_B32_e32 {self.registers}, implicit $exec")
        if self.random.random() < 0.7:
            self.emit(f"{second_half} = V_MOV_B32_e32 {self.registers + 100}, implicit $exec")
        else:
            value.name = f"{value.name}.{first}"
            value.dwords = 1
        live.append(value)

    def wide_load(self, live: list[_Value]) -> None:
        base = self.opaque("s", 2)[0]
        value, defined = self.new("s", 8)
        self.emit(
            f"{defined} = S_LOAD_DWORDX8_IMM {base.name}, 16, 0 :: (invariant load (s256), addrspace 4)"
        )
        half = self.random.choice(["sub0_sub1_sub2_sub3", "sub4_sub5_sub6_sub7"])
        if self.narrows_loads:
            value = _Value(f"{value.name}.{half}", "half", 1)
        live += [base, value]

    def use(self, live: list[_Value]) -> None:
        text = f"S_NOP {len(self.lines)}"
        for _ in range(self.random.randint(1, 3)):
            if value := self.pick(live):
                operand = self.dword_of(value) if self.random.random() < 0.3 else value.name
                text += f", implicit {operand}"
        self.emit(text)

    def overwrite(self, live: list[_Value]) -> None:
        if (value := self.pick(live, "v")) and "." not in value.name:
            part = self.dword_of(value)
            source = part if self.random.random() < 0.6 else "3"
            undef = "undef " if "." in part and source == "3" and self.random.random() < 0.2 else ""
            if (
                undef
            ):  # the other lanes may now be undefined, so later reads take the register whole
                value.bank = "partial"
                value.dwords = 1
            self.emit(f"{undef}{part} = V_NOT_B32_e32 {source}, implicit $exec")

    def oddity(self, live: list[_Value]) -> None:
        """Operands and opcodes at the edges of the rules."""
        source = self.pick(live, "v")
        if source is None:
            return
        operand = self.dword_of(source)
        whole = source.name.partition(".")[0]
        value, defined = self.new("v")
        mask, mask_class = self.new("s", self.wave_size // 32)
        written = f"{mask.name}:{'sreg_64' if mask.dwords == 2 else 'sreg_32'}"
        compare = f"{written} = V_CMP_EQ_U32_e64 {operand}, 3, implicit $exec"
        text = self.random.choice(
            [
                f"{defined} = V_NOT_B32_e32 undef {operand}, implicit $exec",
                f"{defined} = V_MOV_B32_e32 5, implicit $exec, implicit {whole}",
                f"{defined} = V_CVT_F32_I32_e32 {operand}, implicit $mode, implicit $exec",
                f"{defined} = V_AND_B32_e32 {operand}, {operand}, implicit $exec",
                f"early-clobber {defined} = V_NOT_B32_e32 {operand}, implicit $exec",
                f'INLINEASM &"; $0 %1", 0, 10, implicit-def {defined}, 9, implicit {operand}',
                f"BUNDLE implicit-def {defined}, implicit {operand} {{\n      S_NOP 0, implicit-def {value.name}, "
                f"implicit {operand}\n    }}",
                compare,
                f"{mask_class} = {'S_MOV_B64' if mask.dwords == 2 else 'S_MOV_B32'} 7",
                f"S_NOP 7, implicit undef {whole}",
                f"KILL {operand}, implicit {(self.pick(live) or source).name}",
                "S_SETREG_IMM32_B32 1, 2177, implicit-def $mode, implicit $mode",
            ]
        )
        self.emit(text)
        if defined in text:
            live.append(value)
        elif text.startswith(f"{mask.name}:"):
            live.append(mask)

    def boundary(self, live: list[_Value]) -> None:
        value = self.pick(live) if self.random.random() < 0.5 else None
        text = self.random.choice(
            [
                "SCHED_BARRIER 0",
                "SCHED_BARRIER 0",
                "S_SETPRIO 1",
                "$exec_lo = S_MOV_B32 -1",
                "SCHED_BARRIER 1",
            ]
        )
        self.emit(text + (f", implicit {value.name}" if value else ""))

    def spike(self, live: list[_Value]) -> None:
        bank = self.random.choice([self.vector_bank(), "v", "s"])
        values = self.opaque(bank, self.random.randint(1, 6))
        if self.random.random() < 0.9:
            self.read_all(values)

    def read_all(self, values: list[_Value]) -> None:
        self.emit("S_NOP 0, " + ", ".join(f"implicit {value.name}" for value in values))

    def statements(self, live: list[_Value], opening: bool = False) -> None:
        kinds = {
            self.constant: _Weights(9, 2),
            self.computed: _Weights(4, 2),
            self.pair: _Weights(2, 0.5),
            self.wide_load: _Weights(0.4, 0.1),
            self.use: _Weights(1, 5),
            self.overwrite: _Weights(0.3, 0.7),
            self.boundary: _Weights(0.7, 1.2),
            self.spike: _Weights(0.5, 2),
            self.oddity: _Weights(2, 1),
        }
        weights = [each.opening if opening else each.later for each in kinds.values()]
        count = (
            self.random.randint(2, 2 * _STATEMENTS)
            if opening
            else self.random.randint(0, _STATEMENTS)
        )
        for _ in range(count):
            write = self.random.choices(list(kinds), weights)[0]
            write(live)
            if self.random.random() < 0.15 and live:
                named = self.random.choice(live).name
                self.emit(f"DBG_VALUE {named}, $noreg, !5, !DIExpression(), debug-location !7")

    def reserve(self) -> int:
        self.blocks += 1
        return self.blocks - 1

    def label(self, block: int) -> None:
        self.lines.append(f"  bb.{block}:")

    def branch(self, taken: int, other: int) -> None:
        top = max(at for at, line in enumerate(self.lines) if line.startswith("  bb."))
        if self.random.random() < 0.6:
            weight = self.random.choice([0x04000000, 0x7C000000, 0x30000000, 0x7FFFF800])
            self.lines.insert(
                top + 1,
                f"    successors: %bb.{taken}({weight:#x}), %bb.{other}({2**31 - weight:#x})",
            )
        self.emit(f"S_CBRANCH_SCC1 %bb.{taken}, implicit undef $scc")
        self.leave_for(other)

    def leave_for(self, block: int) -> None:
        if self.random.random() < 0.6:
            self.emit(f"S_BRANCH %bb.{block}")
        self.label(block)

    def structure(self, live: list[_Value], depth: int) -> None:
        kind = self.random.choice(
            ["next", "loop", "diamond", "skip", "two-entries"] if depth else ["next"]
        )
        first = self.reserve()
        last = self.reserve() if kind != "next" else 0
        if kind == "next":
            self.leave_for(first)
        elif kind == "loop":
            self.leave_for(first)
            self.body(live, depth - 1)
            self.branch(first, last)
        elif kind == "skip":
            self.branch(last, first)
            self.body(live.copy(), depth - 1)
            self.leave_for(last)
        else:
            second = self.reserve()
            self.branch(second, first)
            self.body(live.copy(), depth - 1)
            self.emit(f"S_BRANCH %bb.{last if kind == 'diamond' else second}")
            self.label(second)
            self.body(live.copy(), depth - 1)
            if kind == "diamond":
                self.leave_for(last)
            else:
                self.branch(first, last)
        self.statements(live)

    def body(self, live: list[_Value], depth: int) -> None:
        self.statements(live)
        if self.random.random() < 0.4:
            self.structure(live, depth)


def _attributes(chance: random.Random) -> str:
    choices = {
        "amdgpu-flat-work-group-size": ["1,64", "64,256", "1,1024", "128,128"],
        "amdgpu-waves-per-eu": ["4", "8", "4,6", "1,2", "7,7"],
        "amdgpu-num-vgpr": ["24", "28", "40"],
        "amdgpu-num-sgpr": ["40", "64"],
        "amdgpu-agpr-alloc": ["0", "16,32"],
        "amdgpu-lds-size": ["4096", "30000"],
    }
    chosen = []
    for name, values in choices.items():
        if chance.random() < 0.2:
            chosen.append(f'"{name}"="{chance.choice(values)}"')
    return " ".join(chosen)


def _features(chance: random.Random, processor: Processor, wave_size: int) -> str:
    features = f"+wavefrontsize{wave_size}"
    if processor.has_wgp_mode and chance.random() < 0.3:
        features += ",+cumode"
    return features


def _function_info(chance: random.Random) -> str:
    choices = {
        "ldsSize": ["1600", "8192", "20000"],
        "occupancy": ["4", "7", "8"],
        "memoryBound": ["true"],
    }
    info = "  isEntryFunction: true\n"
    for name, values in choices.items():
        if chance.random() < 0.1:
            info += f"  {name}: {chance.choice(values)}\n"
    return info


def _body(writer: _Writer, processor: Processor) -> str:
    chance = writer.random
    writer.label(0)
    waves = chance.choice([processor.max_waves] * 3 + list(range(3, processor.max_waves)))
    subtarget = Subtarget(processor, LLVM_24, writer.wave_size)
    step = min(subtarget.max_vgprs(waves), 256)
    ballast = writer.opaque("v", max(step - chance.randint(4, 14), 1))
    ballast += writer.opaque("s", chance.choice([0, 0, 2, 40, 58, 74, 96]))
    live = ballast[-2:] if chance.random() < 0.3 else []
    live += writer.opaque("v", chance.randint(1, 3))
    ballast.append(live[-1])
    writer.statements(live, opening=True)
    for _ in range(chance.randint(1, 3)):
        writer.structure(live, _DEPTH)
    writer.read_all(ballast)
    for value in live:
        if not value.uses and chance.random() < 0.85:
            writer.emit(f"S_NOP 1, implicit {value.name}")
    writer.emit("S_ENDPGM 0")
    return "\n".join(_in_layout_order(writer.lines))


def processor_for(seed: int) -> str:
    """Seeds take the processors in turn."""
    return PROCESSORS_OF_LLVM_22[seed % len(PROCESSORS_OF_LLVM_22)]


def generate(seed: int, *, narrows_loads: bool = False) -> str:
    """One function. `narrows_loads` brings LLVM's narrowing bugs into play."""
    chance = random.Random(seed)
    processor = PROCESSORS[processor_for(seed)]
    wave_size = chance.choice([processor.wave_sizes[0], *processor.wave_sizes])
    features = _features(chance, processor, wave_size)
    triple = chance.choice(["amdgcn", "amdgcn-amd-amdhsa"])
    attributes = f'{_attributes(chance)} "target-features"="{features}"'
    has_dynamic_vgprs = processor.generation == 12 and processor.has_wgp_mode and wave_size == 32
    if has_dynamic_vgprs and chance.random() < 0.3:
        attributes += f' "amdgpu-dynamic-vgpr-block-size"="{chance.choice([16, 32])}"'
    info = _function_info(chance)
    body = _body(_Writer(chance, processor.name, narrows_loads, wave_size), processor)
    return (
        f"# RUN: llc -mtriple={triple} -mcpu={processor.name} -run-pass=machine-scheduler -o - %s\n"
        "--- |\n"
        f"  define amdgpu_kernel void @f{seed}() {attributes} !dbg !3 {{ ret void }}\n"
        f"{_DEBUG_METADATA}"
        "...\n"
        "---\n"
        f"name: f{seed}\n"
        "tracksRegLiveness: true\n"
        f"machineFunctionInfo:\n{info}"
        f"body: |\n{body}\n"
        "...\n"
    )


def _in_layout_order(lines: list[str]) -> list[str]:
    labels = [line.strip(" b.:") for line in lines if line.startswith("  bb.")]
    numbers = {old: str(new) for new, old in enumerate(labels)}
    return [re.sub(r"(?<=bb\.)\d+", lambda found: numbers[found[0]], line) for line in lines]
