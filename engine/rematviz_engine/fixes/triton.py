"""The options of a Triton launch. Triton compiles the kernel again from its own IR, so no Python runs."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from rematviz_engine.fixes.change import Change, Knob, TritonValue
from rematviz_engine.fixes.knobs import (
    FRUGAL_STRATEGIES,
    SCHEDULING_STRATEGY,
    Compiled,
    Kernel,
    Knobs,
    Launch,
)
from rematviz_engine.llvm.assembly import Assembly
from rematviz_engine.llvm.compiler import CompilerError, TritonBuild
from rematviz_engine.llvm.likeness import exactly
from rematviz_engine.target.limits import MAX_WORK_GROUP_SIZE, WAVES_PER_EU

_ATTRIBUTES = "llvm_fn_attrs"


class TritonKnobs(Knobs):
    def __init__(self, triton: TritonBuild) -> None:
        super().__init__(triton.of_ttir)
        self._triton = triton
        self._options = triton.options

    def own_launch(self) -> Launch:
        return _launch_of(self._options)

    def why_none_work(self, own: Assembly, seconds: float) -> str | None:
        """With the options of its launch, it must come out as it is in the cache."""
        if not all(
            isinstance(self._options.get(name), int) for name in ("num_warps", "num_stages")
        ):
            return "The kernel's .json does not give the options of its launch."
        try:
            again = self.compile(Change(), seconds).assembly
        except CompilerError as error:
            return f"Triton cannot compile this kernel's .ttir: {str(error).rstrip('.')}."
        codes = ([exactly(each.code_of(name)) for name in each.functions] for each in (own, again))
        if next(codes) != next(codes):
            return (
                "This Triton compiles the kernel's .ttir to other instructions than the cache has."
            )
        return None

    def compile(self, change: Change, seconds: float) -> Compiled:
        options = {**self._options, **change.triton_options}
        build = self.build.with_flags(f"-launch={json.dumps(options)}")
        left = json.loads(build.within(seconds).run())
        options["shared"] = left["shared"]
        return Compiled(
            Assembly(self._triton.version, left["amdgcn"]),
            self._triton.of_llir(left["llir"]),
            _launch_of(options),
            files={".amdgcn": left["amdgcn"], ".llir": left["llir"], ".json": json.dumps(options)},
        )

    def waves_knob(self, kernel: Kernel, waves: int, most: int | None = None) -> Knob:
        """Triton asks for exactly that many."""
        waves = most or waves
        knob = _option_knob("waves_per_eu", waves)
        attribute = WAVES_PER_EU, f"{waves},{waves}"
        return replace(knob, kernels=frozenset([kernel.name]), attribute=attribute)

    def by_figures(self, kernel: Kernel) -> Iterator[Knob]:
        warps = self._options["num_warps"]
        for count in (2 * warps, 4 * warps, warps // 2):
            if 0 < count * kernel.own.settings.subtarget.wave_size <= MAX_WORK_GROUP_SIZE:
                assumes = (
                    f"nothing in the program counts on num_warps={warps}, and a sum may be added up "
                    "in another order"
                )
                yield replace(_option_knob("num_warps", count), assumes=assumes)
        if kernel.own.work.loops and self._options.get("num_stages", 1) > 1:
            yield _option_knob("num_stages", self._options["num_stages"] - 1)
        if self._options.get(_ATTRIBUTES) == []:  # An older Triton has no such option.
            yield _option_knob(_ATTRIBUTES, f"{SCHEDULING_STRATEGY}={FRUGAL_STRATEGIES[0]}")


def _launch_of(options: Mapping[str, Any]) -> Launch:
    return Launch(options["num_warps"] * options["target"]["warp_size"], options["shared"])


def _option_knob(name: str, value: TritonValue) -> Knob:
    phrase = f"launch it with {name}={json.dumps(value)}"
    return Knob(slot=name, phrase=phrase, triton_option=(name, value))
