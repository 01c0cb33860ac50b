"""A deleted instruction must not have written a physical register that is still read."""

from collections.abc import Iterator

from rematviz_engine.checker.faults import Fault, SccWriterDeleted, WriterDeleted
from rematviz_engine.checker.flags import remaining_reader
from rematviz_engine.checker.versions import Versions, cite
from rematviz_engine.mir.machine_function import Instruction


def check_deletion(versions: Versions, row: Instruction) -> Iterator[Fault]:
    written = [operand.physical or "" for operand in row.shape.physical if operand.is_def]
    for name in written:
        if reader := remaining_reader(versions.before, versions.now, row, name):
            deleted = SccWriterDeleted if name == "scc" else WriterDeleted
            yield deleted(versions.site(row), row.line, name, cite(reader))
