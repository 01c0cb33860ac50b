"""Settle a function's target from the options, the IR, the RUN lines and the defaults."""

import re
from dataclasses import replace
from typing import NamedTuple

from rematviz_engine.errors import invalid_option
from rematviz_engine.mir.ir import IrFunction
from rematviz_engine.mir.machine_function import Function
from rematviz_engine.mir.source import Module
from rematviz_engine.options.options import (
    Options,
    check_triple,
    is_harmless_flag,
    merge_flags,
    parse_features,
)
from rematviz_engine.options.run_lines import (
    build_of,
    choose_processor,
    chosen_run_lines,
    distinct_builds,
    run_lines_for,
    source_of,
    triple_for,
    what_is_not_followed,
)
from rematviz_engine.options.settings import Retargeting, SettingName, Settings, Source, Sourced
from rematviz_engine.target.limits import (
    DYNAMIC_VGPR_BLOCK,
    LDS_SIZE,
    WAVES_PER_EU,
    WORK_GROUP_SIZE,
    Limits,
    compute_limits,
    integers,
)
from rematviz_engine.target.processors import Release, processor_of_triple
from rematviz_engine.target.subtarget import Subtarget
from rematviz_engine.target.tables import is_on, known_features

_DYNAMIC_VGPR_BLOCKS = (16, 32)


class _Lds(NamedTuple):
    static: int
    dynamic: int | None


def resolve_settings(
    module: Module, function: Function, options: Options, release: Release
) -> Settings:
    return _Resolver(module, function, options).resolve(release)


class _Resolver:
    """Each method settles some settings, and adds to `sources` and `retargeted`."""

    def __init__(self, module: Module, function: Function, options: Options) -> None:
        self.every_run_line = module.run_lines
        module = replace(module, run_lines=chosen_run_lines(module.run_lines, options))
        self.module = module
        self.function = function
        self.options = options
        self.ir = module.ir.functions.get(function.name, IrFunction())
        self.choice = choose_processor(module, self.ir, options)
        self.processor = self.choice.processor
        self.sources = {SettingName.TARGET: Sourced(self.processor.name, self.choice.source)}
        self.retargeted: list[Retargeting] = []
        if self.choice.replaced:
            self.retargeted.append(
                Retargeting(SettingName.TARGET, self.processor.name, self.choice.replaced)
            )
        self.run_lines = run_lines_for(self.processor.name, module.run_lines)
        self.run_line = next(iter(self.run_lines), None)

    def resolve(self, release: Release) -> Settings:
        triple = self._triple()
        wave_size, features = self._wave_size(self._features())
        lds = self._lds()
        attributes = self._attributes(lds)
        subtarget = Subtarget(
            self.processor,
            release,
            wave_size,
            trap_handler=is_on("trap-handler", features, default="amdhsa" in triple),
            cu_mode=is_on("cumode", features),
            dynamic_vgpr_block=self._dynamic_vgpr_block(attributes, release),
        ).as_in(release)
        limits = compute_limits(
            subtarget, attributes, self.ir.convention, lds.static, lds.dynamic or 0
        )
        self.sources[SettingName.WORK_GROUP_SIZE] = self._work_group_size(limits, attributes)
        self.sources[SettingName.WAVES_PER_EU] = self._waves_per_eu(limits, attributes)
        info = self.function.info
        if self.module.form != "mir":  # A dump says nothing of what it was compiled for.
            self.retargeted = [each for each in self.retargeted if each.replaced]
        return Settings(
            limits=limits,
            triple=triple,
            features=features,
            attributes=attributes,
            convention=self._convention(),
            flags=self._flags(),
            lds_bytes=lds.static,
            dynamic_lds_bytes=lds.dynamic,
            written_occupancy=0 if self.retargeted else self._field("occupancy"),
            has_latency_hint="true" in (info.get("memoryBound"), info.get("waveLimiter")),
            retargeted=self.retargeted,
            sources=self.sources,
            unknown_features=[
                each for each in parse_features(self.options.features or "") if _is_unknown(each)
            ],
            unused_run_lines=self._unused_run_lines(),
            not_followed=self._not_followed(),
            build_flags=self.module.build_flags,
            declares_size=self._declares_size(limits, attributes),
        )

    def _convention(self) -> str:
        """A dump has no IR, and comes from a real compile, where an entry function is a kernel."""
        is_kernel = (
            self.module.form in ("dump", "log")
            and self.function.info.get("isEntryFunction") == "true"
        )
        return "amdgpu_kernel" if is_kernel else self.ir.convention

    def _unused_run_lines(self) -> dict[int, str]:
        """The other builds that the test asks for, unless the user has chosen among them."""
        options = self.options
        if options.run_line or options.features is not None or options.llc_flags or options.triple:
            return {}
        builds = distinct_builds(self.every_run_line, options.target)
        used = build_of(self.run_line) if self.run_line else None
        return {number: build for number, build in builds.items() if build != used}

    def _not_followed(self) -> list[str]:
        run = self.run_line
        return (
            what_is_not_followed(run, self.options.llc_flags)
            if run and run.is_lit_directive
            else []
        )

    def _declares_size(self, limits: Limits, attributes: dict[str, str]) -> bool:
        if self.options.work_group_size or self.function.name in self.module.sized_kernels:
            return True
        is_written = integers(attributes.get(WORK_GROUP_SIZE)) == list(limits.work_group_size)
        return is_written and not self.module.ir.has_default_size(self.ir)

    def _triple(self) -> str:
        named = self._named_triple()
        triple = check_triple(named.value)
        if processor_of_triple(triple) not in (None, self.processor.name):
            triple = re.sub(r"^[^-]*", "amdgcn", triple)
        self.sources[SettingName.TRIPLE] = Sourced(triple, named.source)
        return triple

    def _named_triple(self) -> Sourced:
        if self.options.triple:
            return Sourced(self.options.triple, Source.CHOSEN)
        if overriding := triple_for(self.processor.name, self.module.run_lines):
            return Sourced(overriding, Source.RUN_LINE)
        if self.module.ir.triple:
            return Sourced(self.module.ir.triple, Source.IR)
        for run in self.run_lines[:1] or self.module.run_lines:
            if run.triple:
                return Sourced(run.triple, source_of(run))
        return Sourced("amdgcn", Source.ASSUMED)

    def _features(self) -> list[str]:
        own = (
            []
            if self.choice.replaced
            else parse_features(self.ir.attributes.get("target-features", ""))
        )
        given = Sourced(self.options.features or "", Source.CHOSEN)
        if self.options.features is None and self.run_line and self.run_line.features:
            given = Sourced(self.run_line.features, source_of(self.run_line))
        added = parse_features(given.value) + self.choice.features
        if added:
            self.sources[SettingName.FEATURES] = Sourced(",".join(added), given.source)
        return own + added

    def _wave_size(self, features: list[str]) -> tuple[int, list[str]]:
        """The size, and features that agree with it."""
        asked = next((size for size in (64, 32) if is_on(f"wavefrontsize{size}", features)), None)
        compiled_for = asked or self.processor.wave_sizes[0]
        size = self.options.wave_size or compiled_for
        if size not in self.processor.wave_sizes:
            raise invalid_option(f"{self.processor.name} has no wave size {size}.")
        self.sources[SettingName.WAVE_SIZE] = Sourced(str(size), self._source_of_wave_size(asked))
        if size == compiled_for:
            return size, features
        self.retargeted.append(Retargeting(SettingName.WAVE_SIZE, str(size)))
        others = [feature for feature in features if "wavefrontsize" not in feature]
        return size, [*others, f"+wavefrontsize{size}"]

    def _source_of_wave_size(self, asked: int | None) -> Source:
        if self.options.wave_size:
            return Source.CHOSEN
        if not asked:
            return Source.PROCESSOR
        added = self.sources.get(SettingName.FEATURES)
        return (
            added.source
            if added and f"+wavefrontsize{asked}" in added.value
            else Source.TARGET_FEATURES
        )

    def _flags(self) -> tuple[str, ...]:
        run = self.run_line
        written = list(filter(is_harmless_flag, run.flags)) if run else []
        flags = merge_flags([*self.module.build_flags, *written, *self.options.llc_flags])
        if flags:
            self.sources[SettingName.FLAGS] = Sourced(
                " ".join(flags), self._source_of_flags(bool(written))
            )
        return flags

    def _source_of_flags(self, are_written: bool) -> Source:
        if self.module.assumed_flags:
            return Source.ASSUMED
        if self.options.llc_flags:
            return Source.CHOSEN
        return source_of(self.run_line) if self.run_line and are_written else Source.BUILD

    def _lds(self) -> _Lds:
        """LLVM is told of a chosen size, unless the function leaves its size to the launch."""
        written = self._field("ldsSize")
        chosen = self.options.lds
        launched = self.module.dynamic_lds_bytes
        is_dynamic = self._field("dynLDSAlign") > 1 or self.module.ir.uses_dynamic_lds(self.ir)
        if chosen is not None:
            if chosen > (most := self.processor.lds_per_work_group):
                message = (
                    f"A work-group on {self.processor.name} can have at most {most:,} bytes of LDS."
                )
                raise invalid_option(message)
            self.sources[SettingName.LDS] = Sourced(str(chosen), Source.CHOSEN)
            if is_dynamic and chosen >= written:
                return _Lds(written, chosen - written)
            if (is_dynamic or launched) and self.module.is_compiled and chosen < written:
                message = f"It has {written:,} bytes of static LDS. Give the total, with what the launch adds."
                raise invalid_option(message)
            if chosen != written:
                self.retargeted.append(Retargeting(SettingName.LDS, str(chosen)))
            return _Lds(chosen, 0)
        if launched is not None:
            self.sources[SettingName.LDS] = Sourced(str(written + launched), Source.TRITON)
            return _Lds(written, launched)
        is_known = "ldsSize" in self.function.info and not is_dynamic
        self.sources[SettingName.LDS] = Sourced(
            str(written), Source.FUNCTION_INFO if is_known else Source.ASSUMED
        )
        return _Lds(written, None if is_dynamic else 0)

    def _attributes(self, lds: _Lds) -> dict[str, str]:
        attributes = dict(self.ir.attributes)
        if self.options.lds is not None and not lds.dynamic:
            attributes[LDS_SIZE] = str(lds.static)
        if size := self.options.work_group_size:
            is_its_own = integers(attributes.get(WORK_GROUP_SIZE))[1:] == [size]
            if not (is_its_own or self.module.is_compiled):
                self.retargeted.append(Retargeting(SettingName.WORK_GROUP_SIZE, str(size)))
            if not self.module.is_compiled:  # Or else the compile has seen to it.
                attributes[WORK_GROUP_SIZE] = f"{size},{size}"
        if self.options.waves_per_eu and not self.module.is_compiled:
            attributes[WAVES_PER_EU] = self.options.waves_per_eu
        return attributes

    def _dynamic_vgpr_block(self, attributes: dict[str, str], release: Release) -> int:
        block = self._field("dynamicVGPRBlockSize") if release.reads_dynamic_vgpr_field else 0
        if not block and (asked := integers(attributes.get(DYNAMIC_VGPR_BLOCK))):
            block = asked[0]
        return block if block in _DYNAMIC_VGPR_BLOCKS else 0

    def _work_group_size(self, limits: Limits, attributes: dict[str, str]) -> Sourced:
        smallest, largest = limits.work_group_size
        value = str(largest) if smallest == largest else f"{smallest} to {largest}"
        if self.options.work_group_size:
            return Sourced(str(largest), Source.CHOSEN)
        is_written = integers(attributes.get(WORK_GROUP_SIZE)) == [smallest, largest]
        return Sourced(value, Source.WORK_GROUP_ATTRIBUTE if is_written else Source.ASSUMED)

    def _waves_per_eu(self, limits: Limits, attributes: dict[str, str]) -> Sourced:
        value = f"{limits.min_waves} to {limits.max_waves}"
        asked = integers(attributes.get(WAVES_PER_EU))
        if not asked:
            return Sourced(value, Source.WORK_GROUP_SIZE)
        if asked[0] != limits.min_waves:
            return Sourced(value, Source.WORK_GROUP_SIZE, ignored_request=attributes[WAVES_PER_EU])
        return Sourced(
            value, Source.CHOSEN if self.options.waves_per_eu else Source.WAVES_ATTRIBUTE
        )

    def _field(self, key: str) -> int:
        text = self.function.info.get(key, "0")
        return int(text, 16 if "x" in text else 10)


def _is_unknown(feature: str) -> bool:
    return feature[1:] not in known_features()
