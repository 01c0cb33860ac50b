"""The two sets of choices of a diff, and what it takes to compare them."""

import shlex
from dataclasses import dataclass, replace

from rematviz.commands import flags_for
from rematviz.jobs.analyze import AnalysisJob
from rematviz_engine.setup.options import asks_for_a_policy


@dataclass(frozen=True, slots=True)
class Side:
    asked: AnalysisJob  # with no source
    llc_paths: tuple[str, ...] = ()  # as the user named them
    clang_path: str | None = None
    tree: str | None = None  # the folder below which it reads its files

    @property
    def label(self) -> str:
        asked = self.asked
        flags = shlex.join([*self.compiler_flags, *flags_for(asked.options)])
        return ", ".join(filter(None, (asked.options.compiler, flags, self.tree and f"the files below {self.tree}")))

    @property
    def compiler_flags(self) -> list[str]:
        llcs = [word for path in self.llc_paths for word in ("--llc", path)]
        return [*llcs, "--clang", self.clang_path] if self.clang_path else llcs

    @property
    def can_follow_its_compiler(self) -> bool:
        options = self.asked.options
        has_other_moves = options.replay or options.after_checks or options.already_scheduled
        has_compiler = options.order != "as-is" and bool(self.asked.toolchain.llcs)
        return has_compiler and not has_other_moves and not asks_for_a_policy(options)


@dataclass(frozen=True, slots=True)
class Sides:
    old: Side
    new: Side

    @property
    def follow_compilers(self) -> bool:
        """Unless a side asks what a policy would do, the question is what the compilers did."""
        return self.old.can_follow_its_compiler and self.new.can_follow_its_compiler

    @property
    def ask_for_a_policy(self) -> bool:
        return asks_for_a_policy(self.old.asked.options) or asks_for_a_policy(self.new.asked.options)

    @property
    def have_other_compilers(self) -> bool:
        ours, theirs = ((side.toolchain.llcs, side.options.llc_flags) for side in (self.old.asked, self.new.asked))
        return ours != theirs

    @property
    def build_alike(self) -> bool:
        """Then building would take most of the time, and tell nothing."""
        return self.old.asked.seen_by_compilers == self.new.asked.seen_by_compilers and not self.follow_compilers

    def request(self, side: Side, filename: str, source: bytes, run_line: int | None) -> AnalysisJob:
        options = replace(side.asked.options, follow_compiler=True) if self.follow_compilers else side.asked.options
        options = replace(options, run_line=options.run_line or run_line)
        return replace(side.asked, filename=filename, source=source, options=options)
