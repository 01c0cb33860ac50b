"""An llc, or something that takes its flags, as the engine's `Compiler`."""

from rematviz.compilers.process import Tool
from rematviz_engine.facade.running import CompileTarget

_STOP_BEFORE_SCHEDULER = "-stop-before=machine-scheduler"


class Llc(Tool):
    @property
    def is_tritons(self) -> bool:
        return "(Triton " in self.version

    def lower(self, ir: str | bytes, target: CompileTarget) -> str:
        return self._on_ir(ir, target, _STOP_BEFORE_SCHEDULER)

    def compile(self, ir: str | bytes, target: CompileTarget) -> str:
        return self._on_ir(ir, target)

    def schedule(self, mir: str, target: CompileTarget) -> str:
        return self._on("input.mir", mir.encode(errors="replace"), target, "-run-pass=machine-scheduler")

    def finish(self, mir: str, target: CompileTarget) -> str:
        return self._on("input.mir", mir.encode(errors="replace"), target, "-start-before=machine-scheduler")

    def _on_ir(self, ir: str | bytes, target: CompileTarget, *action: str) -> str:
        if isinstance(ir, bytes):
            return self._on("input.bc", ir, target, *action)
        return self._on("input.ll", ir.encode(errors="replace"), target, *action)

    def _on(self, name: str, content: bytes, target: CompileTarget, *action: str) -> str:
        """The engine has validated the triple, the processor and the features."""
        settings = {"mtriple": target.triple, "mcpu": target.processor, "mattr": target.features}
        flags = [f"-{option}={value}" for option, value in settings.items() if value]
        return self.run([*flags, *target.flags, *action, "-o", "-", name], name, content)
