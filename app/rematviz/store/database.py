"""Open a SQLite or PostgreSQL database, and bring its tables up to date."""

import os
import sqlite3
import time
from pathlib import Path
from typing import Any

from alembic import command
from alembic.config import Config
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import (
    URL,
    Column,
    Connection,
    Engine,
    Float,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    String,
    Table,
    Text,
    create_engine,
    event,
    make_url,
)
from sqlalchemy.exc import OperationalError, SQLAlchemyError

# The tables. A change here needs a revision in `migrations/versions`.

metadata = MetaData()

analyses = Table(
    "analyses",
    metadata,
    Column("id", String(64), primary_key=True),
    Column("format", Integer, nullable=False),
    Column("created", Float, nullable=False),
)

parts = Table(
    "parts",
    metadata,
    Column("analysis_id", String(64), ForeignKey("analyses.id"), primary_key=True),
    Column("name", String(100), primary_key=True),
    Column("data", LargeBinary, nullable=False),
    Index("parts_by_name", "name"),
)

# Only jobs whose address was handed out before they ended.
jobs = Table(
    "jobs",
    metadata,
    Column("id", String(64), primary_key=True),
    Column("phase", Text, nullable=False),
    Column("heartbeat", Float, nullable=False),
    Column("problem", Text),
    Column("request", LargeBinary),
)


_MIGRATION_LOCK = 0x72656D6174
_WAIT_SECONDS = 30
_POOL = {"pool_size": 8, "max_overflow": 40}


class UnusableDatabaseError(Exception):
    """With a message for whoever starts the server."""


def cause_of(error: BaseException) -> str:
    """The driver's own first line, without the statement and its parameters."""
    return str(getattr(error, "orig", None) or error).strip().partition("\n")[0]


def open_database(location: str, *, must_exist: bool = False) -> Engine:
    """`location` is a URL, or the path of a SQLite file."""
    try:
        url = make_url(location) if "://" in location else URL.create("sqlite", database=location)
        engine = _engine(url, must_exist=must_exist)
        try:
            _migrate(engine)
        except BaseException:
            engine.dispose()
            raise
    except ModuleNotFoundError:
        raise UnusableDatabaseError(
            "PostgreSQL needs the `postgres` extra: pip install '.[postgres]'."
        ) from None
    except (SQLAlchemyError, OSError, ValueError) as error:
        raise UnusableDatabaseError(f"The database cannot be opened: {cause_of(error)}") from None
    return engine


def _engine(url: URL, *, must_exist: bool) -> Engine:
    if url.get_backend_name() in ("postgres", "postgresql"):
        from rematviz.store import postgres

        engine = create_engine(
            url.set(drivername="postgresql+psycopg"), pool_pre_ping=True, **_POOL
        )
        event.listen(engine, "do_connect", postgres.connect)
        return engine
    if url.get_backend_name() != "sqlite" or url.database in (None, "", ":memory:"):
        raise UnusableDatabaseError(
            "The database must be sqlite:///PATH or postgresql://HOST/NAME."
        )
    path = Path(url.database or "").expanduser().absolute()
    if not path.exists():
        if must_exist:
            raise UnusableDatabaseError(
                f"There is no database at {path}. Name the server's with --database."
            )
        path.parent.mkdir(parents=True, exist_ok=True)
        os.close(os.open(path, os.O_CREAT, 0o600))  # Kernels are often private.

    def connect() -> sqlite3.Connection:
        # mode=rw: a lost file must be an error, not a new and empty database.
        connection = sqlite3.connect(
            f"{path.as_uri()}?mode=rw", _WAIT_SECONDS, check_same_thread=False, uri=True
        )
        connection.executescript(
            "PRAGMA synchronous = FULL; PRAGMA secure_delete = ON; PRAGMA foreign_keys = ON"
        )
        return connection

    engine = create_engine(url.set(database=str(path)), creator=connect, **_POOL)
    identity = path.stat().st_ino

    @event.listens_for(engine, "checkout")
    def refuse_lost_file(*_: Any) -> None:
        """An open connection would go on writing to a deleted file, which nobody can read."""
        if not path.exists() or path.stat().st_ino != identity:
            raise OperationalError(
                None, None, OSError("its file was removed or replaced; restart the server")
            )

    return engine


def _migrate(engine: Engine) -> None:
    config = Config()
    config.set_main_option(
        "script_location", str(Path(__file__).with_name("migrations")).replace("%", "%%")
    )
    scripts = ScriptDirectory.from_config(config)
    with engine.connect() as connection:
        current = MigrationContext.configure(connection).get_current_revision()
        if current not in (None, *(script.revision for script in scripts.walk_revisions())):
            message = f"A newer rematviz wrote this database (revision {current}), so it is left untouched. Upgrade."
            raise UnusableDatabaseError(message)
        if current != scripts.get_current_head():
            _lock(connection)
            config.attributes["connection"] = connection
            command.upgrade(config, "head")
            connection.commit()


def _lock(connection: Connection) -> None:
    """Servers that start at the same moment take turns."""
    if connection.dialect.name != "sqlite":
        connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock({_MIGRATION_LOCK})")
        return
    deadline = time.monotonic() + _WAIT_SECONDS
    while True:
        try:
            # This one does not wait for a lock by itself.
            connection.exec_driver_sql("PRAGMA journal_mode = WAL")
            break
        except OperationalError as error:
            if "locked" not in cause_of(error) or time.monotonic() > deadline:
                raise
            time.sleep(0.05)
    connection.exec_driver_sql("BEGIN IMMEDIATE")
