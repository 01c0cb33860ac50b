"""Reading and writing analyses and jobs."""

import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass

import msgspec
from msgspec import Struct
from sqlalchemy import Connection, Engine, bindparam, delete, insert, select, update
from sqlalchemy.exc import IntegrityError, SQLAlchemyError

from rematviz.ids import is_id
from rematviz.problems import DISK_FULL, INTERRUPTED, Problem, ProblemError, problem
from rematviz.store.database import analyses, cause_of, jobs, parts
from rematviz.store.format import (
    DIFF_PART,
    OUTPUTS_PART,
    PLANS_SUFFIX,
    SCAN_PART,
    Parts,
    PlanOrigin,
    Stamp,
    StoredPlans,
    unpack,
)
from rematviz_engine.record.codec import FORMAT, to_json

STALE_SECONDS = 10

_KEEP_FAILED_SECONDS = 24 * 3600
_ANALYSIS = select(analyses.c.format, analyses.c.created).where(analyses.c.id == bindparam("id"))
_PART = select(parts.c.data).where(
    parts.c.analysis_id == bindparam("id"), parts.c.name == bindparam("name")
)


@dataclass(frozen=True, slots=True)
class JobState:
    phase: str
    problem: Problem | None


class _Holder(Struct):
    """What deleting must know of an analysis's header, or of a diff, in any format."""

    source_digest: str = ""
    source_digests: list[str] = []
    plan_of: PlanOrigin | None = None
    analyses: list[str] = []


def _dependents(connection: Connection, analysis_id: str) -> list[str]:
    """The analyses that were made for it: its fixes and plans or, if it is a diff, the sides of its files."""
    if diff := connection.scalar(_PART, {"id": analysis_id, "name": DIFF_PART}):
        return unpack(diff, _Holder).analyses
    is_of_plans = parts.c.name.endswith(PLANS_SUFFIX)
    query = select(parts.c.data).where(parts.c.analysis_id == analysis_id, is_of_plans)
    stored = [unpack(data, StoredPlans) for data in connection.scalars(query)]
    made = [
        each
        for waves in stored
        for each in (*(plan.analysis for plan in waves.plans), *waves.fix_analyses)
        if each
    ]
    return [*made, *(further for each in made for further in _dependents(connection, each))]


class Store:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine

    def close(self) -> None:
        self._engine.dispose()

    @contextmanager
    def _transaction(self) -> Iterator[Connection]:
        try:
            with self._engine.begin() as connection:
                yield connection
        except IntegrityError:
            raise
        except SQLAlchemyError as error:
            cause = cause_of(error)
            if "full" in cause or "No space" in cause or "disk I/O" in cause:
                raise ProblemError(DISK_FULL) from error
            detail = "The database cannot be reached. Try again, or tell whoever runs this server."
            raise ProblemError(problem(503, "database-unavailable", detail)) from error

    def ping(self) -> None:
        with self._transaction() as connection:
            connection.execute(_ANALYSIS, {"id": ""})

    def stamp(self, analysis_id: str) -> Stamp | None:
        """None if no such analysis is stored."""
        if not is_id(analysis_id):
            return None
        with self._transaction() as connection:
            row = connection.execute(_ANALYSIS, {"id": analysis_id}).first()
        if row and row.format > FORMAT:
            detail = "A newer rematviz stored this analysis. Upgrade this server."
            raise ProblemError(problem(503, "newer-format", detail))
        return Stamp(row.format, row.created) if row else None

    def part(self, analysis_id: str, name: str) -> bytes | None:
        with self._transaction() as connection:
            data: bytes | None = connection.scalar(_PART, {"id": analysis_id, "name": name})
        return data

    def has_part(self, analysis_id: str, name: str) -> bool:
        query = _PART.with_only_columns(parts.c.name)
        with self._transaction() as connection:
            return bool(connection.scalar(query, {"id": analysis_id, "name": name}))

    def parts_to_read(self, analysis_id: str) -> Parts:
        """Those that its functions' records are made of."""
        is_extra = parts.c.name.startswith(OUTPUTS_PART) | parts.c.name.contains(PLANS_SUFFIX)
        query = select(parts.c.name, parts.c.data).where(
            parts.c.analysis_id == analysis_id, ~is_extra
        )
        with self._transaction() as connection:
            return {row.name: row.data for row in connection.execute(query)}

    def part_beside(self, marker: str, name: str) -> bytes | None:
        """That of the newest analysis that has a part named `marker`."""
        marked = select(parts.c.analysis_id).join(analyses).where(parts.c.name == marker)
        with self._transaction() as connection:
            newest = connection.scalar(marked.order_by(analyses.c.created.desc()).limit(1))
            data: bytes | None = newest and connection.scalar(_PART, {"id": newest, "name": name})
        return data

    def save(
        self,
        job_id: str,
        analysis_id: str,
        new_parts: Parts,
        more: Mapping[str, Parts] | None = None,
        *,
        needs_its_job: bool = False,
    ) -> None:
        """A job whose id is not the analysis's adds to an existing one. Losing a race to an equal
        result is fine.

        `more` are new analyses, by id, that are stored with it or not at all. With `needs_its_job`,
        nothing is stored if the job's row has been deleted.
        """
        with suppress(IntegrityError), self._transaction() as connection:
            had_job = connection.execute(delete(jobs).where(jobs.c.id == job_id)).rowcount
            if needs_its_job and not had_job:
                return
            for id, its_parts in {**(more or {}), analysis_id: new_parts}.items():
                if id == job_id or id != analysis_id:
                    connection.execute(
                        insert(analyses), {"id": id, "format": FORMAT, "created": time.time()}
                    )
                rows = [
                    {"analysis_id": id, "name": name, "data": data}
                    for name, data in its_parts.items()
                ]
                connection.execute(insert(parts), rows)

    def of_same_upload(
        self, analysis_id: str, digest_of_request: Callable[[bytes], str]
    ) -> list[str]:
        """The other analyses, diffs and jobs that hold its text. This reads every header."""
        stored = select(parts.c.analysis_id, parts.c.data).join(analyses)
        headers = stored.where(
            analyses.c.format <= FORMAT, parts.c.name.in_(("header", DIFF_PART, SCAN_PART))
        )
        with self._transaction() as connection:
            rows = connection.execute(headers.execution_options(yield_per=100))
            found = ((row.analysis_id, unpack(row.data, _Holder)) for row in rows)
            digests = {
                id: set(header.source_digests) or {header.source_digest or id}
                for id, header in found
                if id == analysis_id or not header.plan_of
            }
            waiting = connection.execute(
                select(jobs.c.id, jobs.c.request).where(jobs.c.request.is_not(None))
            )
            digests = {row.id: {digest_of_request(row.request)} for row in waiting} | digests
            own = digests.pop(analysis_id, set())
            dependents = set(_dependents(connection, analysis_id))
        return [other for other, held in digests.items() if held & own and other not in dependents]

    def delete(self, analysis_id: str) -> bool:
        """What was made for it goes with it."""
        with self._transaction() as connection:
            ids = [analysis_id, *_dependents(connection, analysis_id)]
            connection.execute(delete(parts).where(parts.c.analysis_id.in_(ids)))
            removed = [
                connection.execute(delete(table).where(table.c.id.in_(ids))).rowcount
                for table in (analyses, jobs)
            ]
        if self._engine.dialect.name == "sqlite":
            with self._transaction() as connection:
                # The log would still hold the text.
                connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)")
        return any(removed)

    def publish_job(self, job_id: str, phase: str, request: bytes | None) -> None:
        now = time.time()
        with suppress(IntegrityError), self._transaction() as connection:
            is_expired = jobs.c.heartbeat < now - _KEEP_FAILED_SECONDS
            connection.execute(delete(jobs).where((jobs.c.id == job_id) | is_expired))
            row = {"id": job_id, "phase": phase, "heartbeat": now, "request": request}
            connection.execute(insert(jobs), row)

    def update_job(self, job_id: str, phase: str, failure: Problem | None = None) -> bool:
        """Whether it has a row."""
        values = {
            "phase": phase,
            "heartbeat": time.time(),
            "problem": failure and to_json(failure).decode(),
        }
        with self._transaction() as connection:
            return bool(
                connection.execute(update(jobs).where(jobs.c.id == job_id).values(values)).rowcount
            )

    def job(self, job_id: str) -> JobState | None:
        """A job that has stopped beating belonged to a server that is gone."""
        if not is_id(job_id):
            return None
        with self._transaction() as connection:
            query = select(jobs.c.phase, jobs.c.heartbeat, jobs.c.problem)
            row = connection.execute(query.where(jobs.c.id == job_id)).first()
        if row is None:
            return None
        if row.problem is None and row.heartbeat < time.time() - STALE_SECONDS:
            return JobState(row.phase, INTERRUPTED)
        return JobState(row.phase, row.problem and msgspec.json.decode(row.problem, type=Problem))

    def job_request(self, job_id: str) -> bytes | None:
        if not is_id(job_id):
            return None
        with self._transaction() as connection:
            request: bytes | None = connection.scalar(
                select(jobs.c.request).where(jobs.c.id == job_id)
            )
        return request
