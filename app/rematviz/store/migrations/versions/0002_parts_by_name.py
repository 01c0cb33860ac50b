"""Find a compiler's kept outputs by the name of a part alone."""

from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.create_index("parts_by_name", "parts", ["name"])
