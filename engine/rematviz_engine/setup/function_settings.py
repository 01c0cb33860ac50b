"""Settle a function's target from the options, the IR, the RUN lines and the defaults, noting each source."""

import re
from dataclasses import dataclass

from rematviz_engine.errors import InputError
from rematviz_engine.mir.ir import IrFunction
from rematviz_engine.mir.machine_function import Function
from rematviz_engine.mir.source import Module
from rematviz_engine.setup.options import Options, check_triple, parse_features, parse_target
from rematviz_engine.target.limits import (
    DYNAMIC_VGPR_BLOCK,
    LDS_SIZE,
    WAVES_PER_EU,
    WORK_GROUP_SIZE,
    Limits,
    compute_limits,
    integers,
)
from rematviz_engine.target.processors import PROCESSORS, Processor, processor_of_triple
from rematviz_engine.target.releases import Release
from rematviz_engine.target.subtarget import Subtarget

CHOSEN = "chosen"
ASSUMED = "assumed"


@dataclass(slots=True)
class Settings:
    limits: Limits
    triple: str
    features: list[str]
    attributes: dict[str, str]  # with the overrides
    convention: str
    lds_bytes: int
    written_occupancy: int  # the file's `occupancy:`, or 0
    has_latency_hint: bool  # memoryBound or waveLimiter
    retargeted: list[str]  # the settings that differ from those the code was compiled for
    sources: dict[str, tuple[str, str]]  # name -> value, source

    @property
    def subtarget(self) -> Subtarget:
        return self.limits.subtarget


def resolve_settings(module: Module, function: Function, options: Options, release: Release) -> Settings:
    return _Resolver(module, function, options).resolve(release)


class _Resolver:
    """Each method settles some settings, and adds to `sources` and `retargeted`."""

    def __init__(self, module: Module, function: Function, options: Options) -> None:
        self.module = module
        self.function = function
        self.options = options
        self.ir = module.ir.functions.get(function.name, IrFunction())
        self.processor, source, self.target_features, self.replaced = _choose_processor(module, self.ir, options)
        self.sources = {"target": (self.processor.name, source)}
        self.retargeted = [f"{self.processor.name} instead of {self.replaced}"] if self.replaced else []
        self.runs = [run for run in module.run_lines if _named(run.processor) in (self.processor.name, None)]

    def resolve(self, release: Release) -> Settings:
        function, triple = self.function, self._triple()
        wave_size, features = self._wave_size(self._features())
        lds_bytes, attributes = self._lds_bytes(), self._attributes()
        subtarget = Subtarget(
            self.processor,
            release,
            wave_size,
            trap_handler=_is_on("trap-handler", features, "amdhsa" in triple),
            cu_mode=_is_on("cumode", features, False),
            dynamic_vgpr_block=_dynamic_vgpr_block(attributes, function, release),
        )
        limits = compute_limits(subtarget, attributes, self.ir.convention, lds_bytes)
        _note_attributes(self.sources, limits, attributes, self.options)
        return Settings(
            limits,
            triple,
            features,
            attributes,
            self.ir.convention,
            lds_bytes,
            written_occupancy=0 if self.retargeted else _field(function, "occupancy"),
            has_latency_hint="true" in (function.info.get("memoryBound"), function.info.get("waveLimiter")),
            retargeted=self.retargeted,
            sources=self.sources,
        )

    def _triple(self) -> str:
        triple, source = _first(
            (self.options.triple, CHOSEN),
            (self.module.ir.triple, "the IR"),
            *((run.triple, run.origin) for run in (*self.runs[:1], *self.module.run_lines)),
            ("amdgcn", ASSUMED),
        )
        if processor_of_triple(check_triple(triple)) not in (None, self.processor.name):
            triple = re.sub(r"^[^-]*", "amdgcn", triple)
        self.sources["triple"] = (triple, source)
        return triple

    def _features(self) -> list[str]:
        own = [] if self.replaced else parse_features(self.ir.attributes.get("target-features", ""))
        given, source = self.options.features, CHOSEN
        if given is None and self.runs and self.runs[0].features:
            given, source = self.runs[0].features, self.runs[0].origin
        if added := parse_features(given or "") + self.target_features:
            self.sources["features"] = (",".join(added), source)
        return own + added

    def _wave_size(self, features: list[str]) -> tuple[int, list[str]]:
        """The size, and features that agree with it."""
        processor, chosen = self.processor, self.options.wave_size
        asked = next((size for size in (64, 32) if _is_on(f"wavefrontsize{size}", features, False)), None)
        own = asked or processor.wave_sizes[0]
        size, source = chosen or own, CHOSEN if chosen else "the processor's default"
        if size not in processor.wave_sizes:
            raise InputError(f"{processor.name} has no wave size {size}.", "invalid-option")
        if asked and not chosen:
            added, source = self.sources.get("features", ("", ""))
            source = source if f"+wavefrontsize{size}" in added else "the IR's target-features"
        if size != own:
            self.retargeted.append(f"wave size {size}")
            features = [feature for feature in features if "wavefrontsize" not in feature] + [f"+wavefrontsize{size}"]
        self.sources["wave size"] = (str(size), source)
        return size, features

    def _lds_bytes(self) -> int:
        written, chosen = _field(self.function, "ldsSize"), self.options.lds
        if chosen is None:
            source = "machineFunctionInfo" if "ldsSize" in self.function.info else ASSUMED
            self.sources["LDS bytes"] = (str(written), source)
            return written
        if chosen != written:
            self.retargeted.append(f"{chosen} bytes of LDS")
        self.sources["LDS bytes"] = (str(chosen), CHOSEN)
        return chosen

    def _attributes(self) -> dict[str, str]:
        attributes, options = dict(self.ir.attributes), self.options
        if options.lds is not None:
            attributes[LDS_SIZE] = str(options.lds)
        if size := options.work_group_size:
            if integers(attributes.get(WORK_GROUP_SIZE))[1:] != [size]:
                self.retargeted.append(f"work-group size {size}")
            attributes[WORK_GROUP_SIZE] = f"{size},{size}"
        if options.waves_per_eu:
            attributes[WAVES_PER_EU] = options.waves_per_eu
        return attributes


def _first(*candidates: tuple[str | None, str]) -> tuple[str, str]:
    return next((value, source) for value, source in candidates if value)


def _field(function: Function, key: str) -> int:
    text = function.info.get(key, "0")
    return int(text, 16 if "x" in text else 10)


def _named(target: str | None) -> str | None:
    try:
        return parse_target(target)[0] if target else None
    except InputError:
        return target


def offered_targets(module: Module) -> list[str]:
    """The known processors that the RUN lines name."""
    named = (_named(run.processor) for run in module.run_lines)
    return list(dict.fromkeys(name for name in named if name and name in PROCESSORS))


def _choose_processor(module: Module, ir: IrFunction, options: Options) -> tuple[Processor, str, list[str], str | None]:
    """The processor, its source, features given with it, and the file's own processor if this is another."""
    compiled_for = [
        (ir.attributes.get("target-cpu"), "the IR's target-cpu"),
        (processor_of_triple(module.ir.triple or ""), "the triple"),
    ]
    own = [(name, source) for name, source in compiled_for if name][:1]
    own = own or [(run.processor, run.origin) for run in module.run_lines if run.processor]
    if options.target:
        name, features = parse_target(options.target)
        same = [source for each, source in own if _named(each) == name]
        return PROCESSORS[name], same[0] if same else CHOSEN, features, own[0][0] if own and not same else None
    if implied := processor_of_triple(options.triple or ""):
        own = own or [(implied, CHOSEN)]
    if not own:
        raise InputError(
            "The input names no processor. Choose a target, such as gfx90a, and the work-group size if you know it.",
            "target-needed",
        )
    name, features = parse_target(own[0][0])
    return PROCESSORS[name], own[0][1], features, None


def _is_on(name: str, features: list[str], default: bool) -> bool:
    return next((feature[0] == "+" for feature in reversed(features) if feature[1:] == name), default)


def _dynamic_vgpr_block(attributes: dict[str, str], function: Function, release: Release) -> int:
    written = _field(function, "dynamicVGPRBlockSize") if release.reads_dynamic_vgpr_field else 0
    block = written or [*integers(attributes.get(DYNAMIC_VGPR_BLOCK)), 0][0]
    return block if block in (16, 32) else 0


def _note_attributes(
    sources: dict[str, tuple[str, str]], limits: Limits, attributes: dict[str, str], options: Options
) -> None:
    smallest, largest = limits.work_group_size
    written = integers(attributes.get(WORK_GROUP_SIZE)) == [smallest, largest]
    source = CHOSEN if options.work_group_size else WORK_GROUP_SIZE if written else ASSUMED
    sources["work-group size"] = (str(largest) if smallest == largest else f"{smallest} to {largest}", source)
    asked = integers(attributes.get(WAVES_PER_EU))
    source = CHOSEN if options.waves_per_eu else WAVES_PER_EU if asked else "the work-group size"
    if asked and asked[0] != limits.min_waves:
        source = f"the work-group size; LLVM ignores the request for {attributes[WAVES_PER_EU]}, which does not fit it"
    sources["waves per EU"] = (f"{limits.min_waves} to {limits.max_waves}", source)
