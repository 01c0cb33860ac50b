"""Hand functions to one compiler as MIR, in as few runs as it will take them."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from typing import TypeVar

from rematviz_engine.mir.ir import IrModule
from rematviz_engine.target.processors import as_llc_names_it
from rematviz_engine.toolchain.adapt import Subject, adapt
from rematviz_engine.toolchain.compiler import (
    Compiler,
    CompilerError,
    CompilerLimitError,
    CompileTarget,
    llvm_major,
    plain_triple,
    readable_triple,
)

_UNKNOWN_KEY = re.compile(r"unknown key '(\w+)'")
_MOST_UNKNOWN_KEYS = 12
_MOST_SPLITS = 24
# Printed by one LLVM and rejected by another, and of no effect on registers.
_CONTESTED_KEYS = (
    "noSignedZerosFPMath",
    "savePoint",
    "restorePoint",
    "hasNoWWMPoolSGPRSpillFallback",
    "framePointerPolicy",
)

_Result = TypeVar("_Result")
_Work = Callable[[list[Subject], bool], list[_Result]]  # on a batch, with the upload's IR or with a stub


class Session:
    def __init__(self, compiler: Compiler, ir: IrModule) -> None:
        self.compiler = compiler
        self.ir = ir
        self._unknown_keys = set(_CONTESTED_KEYS)
        self._unknown_flags: set[str] = set()
        self._splits_left = _MOST_SPLITS

    def for_each(self, subjects: Sequence[Subject], work: _Work[_Result]) -> list[_Result | CompilerError]:
        """Functions with the same target and different names share their runs."""
        batches: dict[tuple[CompileTarget, int], list[int]] = {}
        namesakes = Counter[str]()
        for place, subject in enumerate(subjects):
            namesakes[subject.name] += 1
            target = target_of(subject)._replace(features="")  # Each function's attributes carry its own.
            batches.setdefault((target, namesakes[subject.name]), []).append(place)
        results: dict[int, _Result | CompilerError] = {}
        for places in batches.values():
            batch = [subjects[place] for place in places]
            results.update(zip(places, self._halving(batch, work), strict=True))
        return [results[place] for place in range(len(subjects))]

    def _halving(self, batch: list[Subject], work: _Work[_Result]) -> list[_Result | CompilerError]:
        """One function that the compiler rejects should not cost the others their result."""
        try:
            return list(self._with_ir_or_stub(batch, work))
        except CompilerError as error:
            if isinstance(error, CompilerLimitError) or len(batch) == 1 or not self._splits_left:
                return [error] * len(batch)
        self._splits_left -= 1
        half = len(batch) // 2
        return self._halving(batch[:half], work) + self._halving(batch[half:], work)

    @property
    def unknown_keys(self) -> list[str]:
        """Those that the compiler has refused so far, and that are left out of the MIR since."""
        return sorted(self._unknown_keys.difference(_CONTESTED_KEYS))

    def has_ir(self, batch: Sequence[Subject]) -> bool:
        return all(subject.name in self.ir.functions for subject in batch)

    def _with_ir_or_stub(self, batch: list[Subject], work: _Work[_Result]) -> list[_Result]:
        if self.has_ir(batch):
            try:
                return work(batch, True)
            except CompilerLimitError:
                raise
            except CompilerError:
                pass
        return work(batch, False)

    def ask(
        self,
        run: Callable[[str, CompileTarget], _Result],
        batch: list[Subject],
        *,
        keep_ir: bool,
        blocked: bool = False,
    ) -> _Result:
        """`run` is one of the compiler's methods, or calls one."""
        target = target_of(batch[0])
        triple = readable_triple(target.triple, self.compiler) if keep_ir else plain_triple(target.triple)
        while True:
            unknown_keys = frozenset(self._unknown_keys)  # Another thread may be learning one.
            flags = tuple(flag for flag in target.flags if flag not in self._unknown_flags)
            mir = adapt(
                self.ir,
                batch,
                triple,
                keep_ir=keep_ir,
                blocked=blocked,
                unknown_keys=unknown_keys,
                llvm_major=llvm_major(self.compiler.version),
            )
            try:
                return run(mir, target._replace(triple=triple, flags=flags))
            except CompilerError as error:
                if error.unknown_flag in flags and error.unknown_flag in batch[0].settings.build_flags:
                    self._unknown_flags.add(error.unknown_flag)  # It is for the optimizer, which llc lacks.
                elif not self._learn_unknown_key(error, unknown_keys):
                    raise

    def _learn_unknown_key(self, error: CompilerError, dropped: frozenset[str]) -> bool:
        unknown = _UNKNOWN_KEY.search(str(error))
        if not unknown or unknown[1] in dropped or len(dropped) > _MOST_UNKNOWN_KEYS:
            return False
        self._unknown_keys.add(unknown[1])
        return True


def target_of(subject: Subject) -> CompileTarget:
    settings = subject.settings
    features = ",".join(settings.features)
    processor = as_llc_names_it(settings.subtarget.processor.name, settings.triple)
    return CompileTarget(settings.triple, processor, features, tuple(settings.flags))
