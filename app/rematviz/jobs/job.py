"""A job is work for a worker process, and its result is parts for the store."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, NamedTuple, Protocol, TypeVar

from rematviz.ids import make_id
from rematviz.inputs.text import MAX_TEXT_BYTES, MAX_UNPACKED_BYTES
from rematviz.problems import Problem
from rematviz.store.format import Parts
from rematviz_engine.pipeline.upload import MAX_INSTRUCTIONS, Progress


class PartAddress(NamedTuple):
    analysis_id: str
    part: str

    @property
    def job_id(self) -> str:
        return make_id(self.analysis_id.encode(), self.part.encode())


@dataclass(frozen=True, slots=True)
class JobLimits:
    memory_mib: int = 8192
    text_bytes: int = MAX_TEXT_BYTES
    unpacked_bytes: int = MAX_UNPACKED_BYTES
    instructions: int = MAX_INSTRUCTIONS


@dataclass(frozen=True, slots=True)
class Workplace:
    """What a worker gives each job."""

    limits: JobLimits
    progress: Progress
    helper: Executor  # a thread for work that lets go of the GIL


@dataclass(frozen=True, slots=True)
class Output:
    parts: Parts
    analyses: dict[str, Parts] = field(default_factory=dict)  # others that the job made, by id
    then: "Job | None" = None  # goes on with the work, and gives the result


Finished = Output | Problem


class Job(ABC):
    @property
    @abstractmethod
    def id(self) -> str:
        """Jobs that must give the same result have the same id."""

    @property
    def analysis_id(self) -> str:
        """Its parts are stored under this."""
        return self.id

    @property
    def size(self) -> int:
        """A guess at the work, against that of the other jobs of a batch."""
        return 0

    def upload_to_keep(self) -> bytes | None:
        """It is stored while the job runs, so that a failure loses nothing."""
        return None

    @abstractmethod
    def run(self, workplace: Workplace) -> Output:
        """Raises `InputError` for what it refuses."""


@dataclass(frozen=True)
class FunctionJob(Job):
    """It adds one part to a stored analysis, when that is asked for."""

    address: PartAddress

    @property
    def id(self) -> str:
        return self.address.job_id

    @property
    def analysis_id(self) -> str:
        return self.address.analysis_id


class Batch(Job):
    """Its jobs run side by side, and each fails alone."""

    @abstractmethod
    def jobs(self) -> Sequence[Job]: ...

    @abstractmethod
    def phase(self, done: int) -> str: ...

    @abstractmethod
    def conclude(self, finished: Sequence[Finished]) -> Output:
        """`finished` is in the order of `jobs`."""

    def run(self, workplace: Workplace) -> Output:
        return self.conclude([job.run(workplace) for job in self.jobs()])


class _HasAttempts(Protocol):
    __dataclass_fields__: ClassVar[dict[str, Any]]

    @property
    def attempt(self) -> int: ...


_Attempted = TypeVar("_Attempted", bound=_HasAttempts)


def first_that_holds(job: _Attempted, was_cut_short: Callable[[_Attempted], bool]) -> _Attempted:
    """A result that a limit or a crash has cut short keeps its address, and is not the answer again."""
    while was_cut_short(job):
        job = replace(job, attempt=job.attempt + 1)
    return job
