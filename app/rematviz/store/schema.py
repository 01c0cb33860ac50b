"""The tables. A change here needs a revision in `migrations/versions`."""

from sqlalchemy import (
    Column,
    Float,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    String,
    Table,
    Text,
)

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
