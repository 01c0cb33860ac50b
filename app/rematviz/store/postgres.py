"""A connection that gives up on a silent PostgreSQL. The kernel's timeouts see a live peer."""

from typing import Any

import psycopg
from psycopg.abc import RV, PQGen
from psycopg.errors import _WaitTimeout

_CONNECT_SECONDS = 5
_ANSWER_SECONDS = 10


class _Connection(psycopg.Connection[Any]):
    def wait(self, gen: PQGen[RV], interval: float = 0.1, timeout: float | None = None) -> RV:
        try:
            return super().wait(gen, interval, timeout or _ANSWER_SECONDS)
        except _WaitTimeout:
            self.pgconn.finish()
            raise psycopg.OperationalError(
                f"the database did not answer in {_ANSWER_SECONDS} seconds"
            ) from None


def connect(
    dialect: object, record: object, arguments: list[Any], settings: dict[str, Any]
) -> _Connection:
    """For SQLAlchemy's event `do_connect`."""
    return _Connection.connect(*arguments, **{"connect_timeout": _CONNECT_SECONDS, **settings})
