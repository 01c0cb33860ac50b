"""An llc, or something that takes its flags, as the engine's `Compiler`."""

from rematviz.compilers.process import Tool
from rematviz_engine.toolchain.build import Build
from rematviz_engine.toolchain.compiler import CompileTarget


class Llc(Tool):
    @property
    def is_tritons(self) -> bool:
        return "(Triton " in self.version

    @property
    def name(self) -> str:
        return "llc" if self.is_tritons else super().name

    def build(self, ir: str | bytes, target: CompileTarget) -> Build:
        if isinstance(ir, bytes):
            return self._on("input.bc", ir, target)
        return self._on("input.ll", ir.encode(errors="replace"), target)

    def schedule(self, mir: str, target: CompileTarget) -> str:
        return self._on_mir(mir, target).with_flags("-run-pass=machine-scheduler").run()

    def finish(self, mir: str, target: CompileTarget) -> str:
        return self._on_mir(mir, target).with_flags("-start-before=machine-scheduler").run()

    def _on_mir(self, mir: str, target: CompileTarget) -> Build:
        return self._on("input.mir", mir.encode(errors="replace"), target)

    def _on(self, name: str, content: bytes, target: CompileTarget) -> Build:
        """The engine has validated the triple, the processor and the features."""
        settings = {"mtriple": target.triple, "mcpu": target.processor, "mattr": target.features}
        flags = (*(f"-{option}={value}" for option, value in settings.items() if value), *target.flags)
        return Build(compiler=self, flags=flags, files=("-o", "-", name), name=name, content=content)
