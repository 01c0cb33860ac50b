"""Run a compiler on one file: with no shell, under caps, and in a scratch folder."""

import ctypes
import hashlib
import os
import re
import resource
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

from rematviz_engine.llvm.compiler import PRINT_CHANGED, CompilerError, CompilerLimitError

# Limits that a worker or a compiler puts on its own process, where the system offers them.

_PR_SET_PDEATHSIG = 1

# Looked up now: after a fork, the loader's lock may be held by a thread that is gone.
_prctl = ctypes.CDLL(None).prctl if sys.platform == "linux" else None


def cap_memory(most_mib: int) -> None:
    """Sets the soft limit only, so that a worker's compiler can have a cap of its own."""
    most_bytes = most_mib * 2**20
    _, hard = resource.getrlimit(resource.RLIMIT_AS)
    soft = most_bytes if hard < 0 else min(most_bytes, hard)
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_AS, (soft, hard))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))


def cap_file_size(most_bytes: int) -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(
        resource.RLIMIT_FSIZE, (most_bytes if soft < 0 else min(most_bytes, soft), hard)
    )


def die_with_parent() -> None:
    if _prctl:
        _prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)


COMPILER_SECONDS = 240
COMPILER_MEMORY_MIB = 8192
INPUT_FOLDER = "<input>"  # In an argument, this stands for the folder that holds the input.
OUTPUT_FOLDER = "<output>"  # Likewise an empty one, for a program that cannot print its result.
SHOW_JOBS = "-###"  # Clang then prints its answer as a message.

_GROUP_FILE = "process-group-"  # It is followed by its number.
_KILLING_SIGNALS = (1, 2, 9, 15)  # SIGHUP, SIGINT, SIGKILL and SIGTERM come from outside.
_SIGNAL_BEHIND_A_SHELL = 128  # is added to its number
_SIGXFSZ = 25
_MOST_OUTPUT_BYTES = 512 * 2**20
_MESSAGE_BYTES = 65_536
_MESSAGE_LENGTH = 400
_PLACE_IN_INPUT = re.compile(
    r"input\.(?:mir|ll):(?P<line>\d{1,9}):(?P<column>\d{1,9}): .*\n?(?P<excerpt>.*)"
)
# Not a frame of a backtrace, nor the last word of clang's driver, which follows any crash.
_STATES_A_CAUSE = re.compile(
    r"^(?!#\d|\d+[. ]|.*frontend command failed).*(error|Bad machine code|Assertion)", re.I
)
# A program around LLVM's library can report one, write broken code, and still exit with 0.
_ERROR = re.compile(r"^(\S+: )?error: ", re.M)
_WARNING = re.compile(r"(\S+: )?warning: ")
_RUNNING_PASS = re.compile(r"^\d+\.\s+Running pass ['\"](.+?)['\"] on ", re.M)
_UNKNOWN_PROCESSOR = re.compile(r"'(\S+)' is not a recognized processor")


_running: set["subprocess.Popen[bytes]"] = set()
_is_ending = threading.Event()


def stop_compilers() -> None:
    """For good. They run in other threads, which a signal does not reach."""
    _is_ending.set()
    for process in list(_running):
        kill_group(process)


def kill_compilers_below(folder: Path) -> None:
    """Those of a worker that was killed. A wrapper script dies with it, but its children do not."""
    for path in folder.glob(f"*/{_GROUP_FILE}*"):
        with suppress(OSError, ValueError):
            os.killpg(int(path.name.removeprefix(_GROUP_FILE)), signal.SIGKILL)


class FailedProgramError(CompilerError):
    def __init__(self, gist: str, output: str) -> None:
        super().__init__(gist)
        self.output = output
        self.crashed_in_a_pass = bool(_RUNNING_PASS.search(output))
        if found := _PLACE_IN_INPUT.search(output):
            self.place = int(found["line"]), int(found["column"])
            self.excerpt = found["excerpt"].strip()


@dataclass(frozen=True)
class Tool:
    command: tuple[str, ...]  # none for one that can only repeat its `transcript`
    version: str
    build_id: str = ""  # of its `files`, when it was found
    seconds: float = COMPILER_SECONDS
    memory_mib: int = COMPILER_MEMORY_MIB
    most_output_bytes: int = _MOST_OUTPUT_BYTES
    files: tuple[str, ...] = ()  # the program, and those that it runs or loads
    transcript: dict[str, str] | None = field(
        default=None, compare=False
    )  # outputs, by a hash of what was asked
    stops: list[str] | None = field(
        default=None, compare=False
    )  # why runs ended that might succeed another time

    @property
    def name(self) -> str:
        """For a command that is shown. One that has no program of its own goes by its version."""
        return (
            os.path.basename(self.command[0])
            if len(self.command) == 1
            else self.version.split()[0].lower()
        )

    def run(
        self, arguments: Sequence[str], name: str, content: bytes, directory: str | None = None
    ) -> str:
        """`content` is put in a file of that name. It runs in `directory`, by default beside that file."""
        if self.transcript is None:
            return self._run(arguments, name, content, directory)
        key = hashlib.sha256("\0".join([*arguments, name, ""]).encode() + content).hexdigest()
        if key not in self.transcript:
            if not self.command:
                raise CompilerError("that run of it was not recorded")
            self.transcript[key] = self._run(arguments, name, content, directory)
        return self.transcript[key]

    def within(self, seconds: float) -> Self:
        return replace(self, seconds=min(self.seconds, seconds), stops=None, transcript=None)

    def run_for_bytes(self, arguments: Sequence[str], name: str, content: bytes) -> bytes:
        output, _ = self._execute(arguments, name, content, directory=None)
        return output

    def _run(
        self, arguments: Sequence[str], name: str, content: bytes, directory: str | None
    ) -> str:
        output, folder = self._execute(arguments, name, content, directory)
        return _without_folder(output.decode(errors="replace"), folder)

    def _execute(
        self, arguments: Sequence[str], name: str, content: bytes, directory: str | None
    ) -> tuple[bytes, Path]:
        """A crash that states no cause may be the machine's, and only a second one counts."""
        try:
            return self._execute_once(arguments, name, content, directory)
        except FailedProgramError as error:
            if any(map(_STATES_A_CAUSE.search, _telling_lines(error.output))):
                raise
        return self._execute_once(arguments, name, content, directory)

    def _execute_once(
        self, arguments: Sequence[str], name: str, content: bytes, directory: str | None
    ) -> tuple[bytes, Path]:
        """Its output, and the folder that held the input."""
        with (
            tempfile.TemporaryDirectory(prefix="rematviz-") as scratch,
            tempfile.TemporaryFile() as written,
            tempfile.TemporaryFile() as log,
        ):
            folder = Path(
                scratch, "input"
            )  # A level down, so that `#include "../x"` finds no stranger's file.
            folder.mkdir()
            (folder / name).write_bytes(content)
            results = Path(scratch, "output")
            results.mkdir()
            placed = (argument.replace(INPUT_FOLDER, str(folder)) for argument in arguments)
            command = [
                *self.command,
                *(argument.replace(OUTPUT_FOLDER, str(results)) for argument in placed),
            ]
            status = self._wait_for(
                command, directory or str(folder), scratch, written.fileno(), log.fileno()
            )
            if (
                max(os.fstat(file.fileno()).st_size for file in (written, log))
                >= self.most_output_bytes
            ):
                raise self._stopped(f"it wrote more than {self.most_output_bytes // 2**20:,} MiB")
            written.seek(0)
            output = written.read() + b"".join(
                path.read_bytes() for path in sorted(results.iterdir())
            )
            log.seek(0)
            if PRINT_CHANGED in arguments and not status:
                return log.read(), folder
            message = (
                log.read(_MESSAGE_BYTES).decode(errors="replace").replace(f"{folder}{os.sep}", "")
            )
        if status and ("No space left on device" in message or -status == _SIGXFSZ):
            raise self._stopped("its output could not be written to the temporary folder")
        if "out of memory" in message or "bad_alloc" in message:
            raise self._stopped(f"it needed more than {self.memory_mib:,} MiB")
        if -status in _KILLING_SIGNALS or status - _SIGNAL_BEHIND_A_SHELL in _KILLING_SIGNALS:
            raise self._stopped("it was killed, perhaps for lack of memory")
        if unknown := _UNKNOWN_PROCESSOR.search(
            message
        ):  # llc only warns, and goes on with another.
            raise CompilerError(f"it does not know the processor {unknown[1]}")
        if status or (_ERROR.search(message) and SHOW_JOBS not in arguments):
            ending = (
                f"it crashed with signal {-status}"
                if status < 0
                else f"it ended with status {status}"
            )
            raise FailedProgramError(_gist(message) or ending, message)
        return message.encode() if SHOW_JOBS in arguments else output, folder

    def _wait_for(
        self, command: list[str], directory: str, scratch: str, output: int, log: int
    ) -> int:
        if _is_ending.is_set():
            raise self._stopped("rematviz was told to stop")
        try:
            process = subprocess.Popen(
                command,
                cwd=directory,
                env={**os.environ, "LLVM_DISABLE_SYMBOLIZATION": "1", "TMPDIR": scratch},
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=log,
                start_new_session=True,
                preexec_fn=self._confine,
            )
        except OSError as error:
            raise self._stopped(f"it could not be started ({error.strerror})") from None
        # `wait` with a timeout polls, which would add half its interval to each short run.
        timer = threading.Timer(self.seconds, kill_group, [process])
        deadline = time.monotonic() + self.seconds
        _running.add(process)
        try:
            Path(scratch, f"{_GROUP_FILE}{process.pid}").touch()
            timer.start()
            process.wait()
        finally:
            timer.cancel()
            kill_group(process)
            _running.discard(process)
        if process.returncode and time.monotonic() >= deadline:
            raise self._stopped(f"it was stopped after {self.seconds:g} seconds")
        return process.returncode

    def _stopped(self, why: str) -> CompilerLimitError:
        if self.stops is not None:
            self.stops.append(f"{self.version} did not finish: {why}.")
        return CompilerLimitError(why)

    def _confine(self) -> None:
        cap_memory(self.memory_mib)
        cap_file_size(self.most_output_bytes)
        die_with_parent()


def _without_folder(output: str, folder: Path) -> str:
    """Only where it names the module. In a string of the program, its length would matter."""
    for opening in ("ModuleID = '", 'source_filename = "'):
        output = output.replace(f"{opening}{folder}{os.sep}", opening)
    return output


def kill_group(process: "subprocess.Popen[bytes]") -> None:
    with suppress(OSError):
        os.killpg(process.pid, signal.SIGKILL)


def _telling_lines(message: str) -> list[str]:
    return [
        line.strip() for line in message.splitlines() if line.strip() and not _WARNING.match(line)
    ]


def _gist(message: str) -> str:
    """The line that says what went wrong, without its place in our adapted copy of the input."""
    lines = _telling_lines(message)
    line = (
        next(filter(_STATES_A_CAUSE.search, lines), None)
        or _crash(message)
        or next(iter(lines), "")
    )
    return re.sub(r"\S*input\.(?:mir|ll):\d+:\d+: |^\S*llc\S*: ", "", line)[:_MESSAGE_LENGTH]


def _crash(message: str) -> str | None:
    if passes := _RUNNING_PASS.findall(message):
        return f"it crashed in the pass '{passes[-1]}'"
    return "it crashed" if "PLEASE submit a bug report" in message else None
