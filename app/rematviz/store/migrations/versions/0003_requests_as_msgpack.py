"""Keep an unfinished job's upload as MessagePack, with all its options in one place."""

import struct

import msgspec
from alembic import op
from sqlalchemy import LargeBinary, column, select, table, update

revision = "0003"
down_revision = "0002"

_LENGTHS = struct.Struct(
    "<QQ"
)  # of the JSON and of the source, which came before the compiler's output


def upgrade() -> None:
    jobs = table("jobs", column("id"), column("request", LargeBinary))
    connection = op.get_bind()
    for id in connection.scalars(select(jobs.c.id).where(jobs.c.request.is_not(None))).all():
        framed = connection.execute(select(jobs.c.request).where(jobs.c.id == id)).scalar_one()
        connection.execute(update(jobs).where(jobs.c.id == id).values(request=_repacked(framed)))


def _repacked(framed: bytes) -> bytes:
    json_length, source_length = _LENGTHS.unpack_from(framed)
    start = _LENGTHS.size + json_length
    filename, options, order, has_after, *rest = msgspec.json.decode(framed[_LENGTHS.size : start])
    more = rest[0] if rest else {}
    of_source = more.get("source_options", {})
    options |= {
        "order": order,
        "compiler": more.get("compiler"),
        "language": of_source.get("language"),
        "clang_flags": of_source.get("flags", ()),
    }
    source = framed[start : start + source_length]
    after = framed[start + source_length :] if has_after else None
    return msgspec.msgpack.encode([source, after, filename, options, of_source])
