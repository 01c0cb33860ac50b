"""Where the search box leads: to a register, a region, a block or a line, and for anything else to the step filter."""

import re
from urllib.parse import quote, urlencode

from msgspec import structs

from rematviz.store.function import StoredFunction
from rematviz_engine.record.schema import FileLine


def destination(function: StoredFunction, query: str) -> str:
    """A path under the function's own."""
    if not query or not function.summary.step_count:
        return ""
    blocks = {f"bb.{block.number}": block for block in function.summary.blocks}
    if block := blocks.get(query.removeprefix("%")):
        if len(block.regions) == 1:
            return f"/regions/{block.regions[0]}"
        return f"/source?row={block.row}"
    if in_source := _source_line(function, query):
        return f"/code?{urlencode(structs.asdict(in_source))}"
    if re.fullmatch(r"[rR][0-9]{1,9}", query):
        return f"/regions/{query[1:]}"
    line = re.fullmatch(r"(?:line *|:)?([0-9]{1,9})", query, re.I)
    # A bare number is a register if there is one of that name.
    is_register = function.find_register(query) is not None
    row = function.position_of_line(int(line[1])) if line and not is_register else None
    if row is not None:
        region = function.region_at(row)
        return f"/regions/{region.index}?row={row}" if region else f"/source?row={row}"
    if register := re.fullmatch(r"%([\w$~-]+)(?:[.:]\S*)?|(\$\w+|[0-9]+)", query):
        return f"/regs/{quote(register[1] or register[2], safe='~')}"
    return f"/steps/{function.summary.first_change or 1}?{urlencode({'q': query})}"


def _source_line(function: StoredFunction, query: str) -> FileLine | None:
    """`kernel.hip:29`, with or without the file's folders."""
    found = re.fullmatch(r"(.+?):([0-9]{1,9})(:[0-9]+)?", query)
    files = function.summary.source_files
    file = next((name for name in files if found and f"/{name}".endswith(f"/{found[1]}")), None)
    return FileLine(file=file, line=int(found[2])) if found and file else None
