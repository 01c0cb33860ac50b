"""An llc, or something that takes its flags, as the engine's `Compiler`."""

import os
import re
import signal
import subprocess
import tempfile
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from rematviz.caps import cap_memory, die_with_parent
from rematviz_engine.facade.running import CompilerError, CompilerLimitError

COMPILER_SECONDS = 240  # It runs twice within one job's time.
COMPILER_MEMORY_MIB = 8192
_MESSAGE_BYTES = 65_536
_MESSAGE_LENGTH = 400


@dataclass(frozen=True, slots=True)
class Llc:
    command: tuple[str, ...]
    version: str
    seconds: float = COMPILER_SECONDS
    memory_mib: int = COMPILER_MEMORY_MIB

    def schedule(self, mir: str, triple: str, processor: str, features: str) -> str:
        return self._run(
            mir,
            "input.mir",
            "-run-pass=machine-scheduler",
            triple,
            processor,
            features,
        )

    def compile(self, ir: str, triple: str, processor: str, features: str) -> str:
        return self._run(
            ir,
            "input.ll",
            "-stop-before=machine-scheduler",
            triple,
            processor,
            features,
        )

    def _confine(self) -> None:
        cap_memory(self.memory_mib)
        die_with_parent()

    def _run(
        self,
        text: str,
        name: str,
        action: str,
        triple: str,
        processor: str,
        features: str,
    ) -> str:
        """The engine has validated the triple, the processor and the features."""
        flags = [
            f"-mtriple={triple}",
            f"-mcpu={processor}",
            f"-mattr={features}",
            action,
            "-o",
            "-",
            name,
        ]
        with (
            tempfile.TemporaryDirectory(prefix="rematviz-") as scratch,
            tempfile.TemporaryFile() as log,
        ):
            Path(scratch, name).write_text(text, encoding="utf-8", errors="replace")
            try:
                process = subprocess.Popen(
                    [*self.command, *flags],
                    cwd=scratch,
                    env={**os.environ, "LLVM_DISABLE_SYMBOLIZATION": "1"},
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.PIPE,
                    stderr=log,
                    start_new_session=True,
                    preexec_fn=self._confine if os.name == "posix" else None,
                )
            except OSError as error:
                raise CompilerLimitError(f"it could not be started ({error.strerror})") from None
            with process:
                try:
                    output, _ = process.communicate(timeout=self.seconds)
                except subprocess.TimeoutExpired:
                    raise CompilerLimitError(f"it was stopped after {self.seconds:g} seconds") from None
                finally:
                    _kill_group(process)
            log.seek(0)
            message = log.read(_MESSAGE_BYTES).decode(errors="replace")
        if "out of memory" in message or "bad_alloc" in message:
            raise CompilerLimitError(f"it needed more than {self.memory_mib:,} MiB")
        if process.returncode:
            gist = _gist(message.replace(scratch, ""))
            raise CompilerError(gist or f"it ended with status {process.returncode}")
        return output.decode(errors="replace")


def _kill_group(process: "subprocess.Popen[bytes]") -> None:
    if process.poll() is None:
        with suppress(OSError):
            if os.name == "posix":
                os.killpg(process.pid, signal.SIGKILL)
            else:
                process.kill()


def _gist(message: str) -> str:
    """The line that says what went wrong, without its place in our adapted copy of the input."""
    lines = [line.strip() for line in message.splitlines() if line.strip()]
    errors = (line for line in lines if re.search(r"error|Bad machine code|Assertion", line, re.I))
    line = next(errors, lines[0] if lines else "")
    return re.sub(r"\S*input\.(?:mir|ll):\d+:\d+: |^\S*llc\S*: ", "", line)[:_MESSAGE_LENGTH]
