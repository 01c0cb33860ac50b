"""Analyses, their parts, and running jobs."""

from alembic import op
from sqlalchemy import Column, Float, ForeignKey, Integer, LargeBinary, String, Text

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "analyses",
        Column("id", String(64), primary_key=True),
        Column("format", Integer, nullable=False),
        Column("created", Float, nullable=False),
    )
    op.create_table(
        "parts",
        Column("analysis_id", String(64), ForeignKey("analyses.id"), primary_key=True),
        Column("name", String(100), primary_key=True),
        Column("data", LargeBinary, nullable=False),
    )
    op.create_table(
        "jobs",
        Column("id", String(64), primary_key=True),
        Column("phase", Text, nullable=False),
        Column("heartbeat", Float, nullable=False),
        Column("problem", Text),
        Column("request", LargeBinary),
    )
