"""The stored format: named parts, each zstd-compressed JSON. docs/architecture.md lists them."""

from dataclasses import dataclass
from typing import Any, NotRequired

import orjson
import zstandard
from typing_extensions import TypedDict

from rematviz_engine import Analysis
from rematviz_engine.facade.records import (
    Built,
    FunctionRecord,
    Occupancy,
    OutcomeKey,
    Reference,
    encode_record,
    find_references,
    table_lengths,
)

SOURCE_FORMS = ("hip", "opencl")
COMPILED_FORMS = (*SOURCE_FORMS, "ir", "bitcode", "triton")  # A compiler makes their MIR.

DIFF_PART = "diff"  # A diff is stored like an analysis, with this in the place of a header.

OUTPUTS_PART = "outputs"  # what the llcs answered

_LEVEL = 1

Parts = dict[str, bytes]


@dataclass(frozen=True, slots=True)
class Stamp:
    format: int
    created: float


class FunctionBrief(TypedDict):
    name: str
    key: str
    status: str
    verdict: str
    verdict_references: NotRequired[list[Reference]]
    target: str | None
    outcome: OutcomeKey
    occupancy: Occupancy
    built: NotRequired[Built | None]
    moved: list[str]
    errors: int
    warnings: int
    lengths: dict[str, int]
    check_prefixes: NotRequired[list[str]]


class PlanOrigin(TypedDict):
    """Of an analysis that shows the steps of a plan for more waves."""

    analysis: str  # whose function it is a plan for
    place: int  # among that function's options
    added_work_percent: float


class Header(TypedDict):
    filename: str
    options: dict[str, Any]
    order: str
    compiler: str | None
    model_version: int
    source_digest: str
    has_after: bool
    form: str
    offered_targets: list[str]
    functions: list[FunctionBrief]
    source_options: NotRequired[dict[str, Any]]
    chosen_compiler: NotRequired[str | None]
    includes_digest: NotRequired[str]
    is_recorded: NotRequired[bool]
    set_aside: NotRequired[dict[str, Any]]
    plan_of: NotRequired[PlanOrigin | None]
    toolchain: NotRequired[list[str]]  # the `identity` of its compilers
    run_lines: NotRequired[list[tuple[int, str]]]  # each build that a test asks for, with its line's number
    is_owners: NotRequired[bool]  # It was free to read the server's files.
    stopped: NotRequired[str]  # why a compiler did not finish, where it might another time


class TargetRow(TypedDict):
    target: str
    verdict: str
    outcome: OutcomeKey
    occupancy: Occupancy
    moved: int


def targets_part(function_number: int) -> str:
    return f"{function_number}/targets"


def compress(data: bytes, compressor: zstandard.ZstdCompressor | None = None) -> bytes:
    packed = (compressor or zstandard.ZstdCompressor(_LEVEL)).compress(data)
    return bytes(memoryview(packed))  # The copy drops the spare capacity, which is that of the input.


def pack(value: object) -> bytes:
    return compress(orjson.dumps(value))


def unpack(data: bytes) -> Any:
    return orjson.loads(zstandard.decompress(data))


def brief_of(record: FunctionRecord) -> FunctionBrief:
    summary = record.summary
    errors = sum(finding["severity"] == "error" for finding in summary["findings"])
    return {
        "name": summary["name"],
        "key": summary["key"],
        "status": summary["status"],
        "verdict": summary["verdict"],
        "verdict_references": summary["verdict_references"],
        "target": summary["target"],
        "outcome": summary["outcome"],
        "occupancy": summary["occupancy"],
        "built": summary["built"],
        "moved": summary["moved"],
        "errors": errors,
        "warnings": len(summary["findings"]) - errors,
        "lengths": table_lengths(record),
        "check_prefixes": summary["check_prefixes"],
    }


def pack_analysis(analysis: Analysis) -> Parts:
    compressor = zstandard.ZstdCompressor(_LEVEL)
    parts = {"preamble": pack(analysis.preamble)}
    for number, record in enumerate(analysis.records):
        for name, data in encode_record(record):
            parts[f"{number}/{name}"] = compress(data, compressor)
    return parts


def decode_header(data: bytes) -> Header:
    header: Header = orjson.loads(data)
    for brief in header["functions"]:
        if "verdict_references" not in brief:  # format 1
            is_analysed = brief["status"] == "analysed"
            brief["verdict_references"] = find_references(brief["verdict"]) if is_analysed else []
    return header
