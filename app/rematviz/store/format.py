"""The stored format: named parts, each zstd-compressed JSON. docs/architecture.md lists them."""

from dataclasses import dataclass
from typing import Any, TypeVar

import msgspec
from msgspec import Struct

from rematviz.compilers.clang import Folders
from rematviz_engine import Analysis, Options
from rematviz_engine.compression import zstd
from rematviz_engine.names import short_title
from rematviz_engine.optimize.plans import Plans
from rematviz_engine.record.codec import encode_record, table_lengths, to_builtins, to_json
from rematviz_engine.record.format_1 import find_references
from rematviz_engine.record.function_record import FunctionRecord
from rematviz_engine.record.schema import Built, Occupancy, OutcomeKey, Reference, Status

SOURCE_FORMS = ("hip", "opencl")
COMPILED_FORMS = (*SOURCE_FORMS, "ir", "bitcode", "triton")  # A compiler makes their MIR.

DIFF_PART = "diff"  # A diff is stored like an analysis, with this in the place of a header.

SCAN_PART = "scan"  # Likewise a scan.
OUTPUTS_PART = "outputs"  # what the llcs answered

_LEVEL = 1

_Value = TypeVar("_Value")

Parts = dict[str, bytes]


@dataclass(frozen=True, slots=True)
class Stamp:
    format: int
    created: float


class FunctionBrief(Struct, frozen=True, kw_only=True):
    name: str
    key: str
    status: Status
    verdict: str
    verdict_references: list[Reference] = []
    target: str | None
    outcome: OutcomeKey
    occupancy: Occupancy
    built: Built | None = None
    moved: list[str]
    errors: int
    warnings: int
    lengths: dict[str, int]
    check_prefixes: list[str] = []
    title: str = ""  # the name, demangled

    @property
    def label(self) -> str:
        return short_title(self.name, self.title)


class PlanOrigin(Struct, frozen=True):
    """Of an analysis that shows the steps of a plan for more waves."""

    analysis: str  # whose function it is a plan for
    place: int  # among that function's options
    added_work_percent: float


class Header(Struct, frozen=True, kw_only=True):
    filename: str
    options: Options
    compiler: str | None  # that scheduled its functions
    model_version: int
    source_digest: str
    has_after: bool
    form: str
    offered_targets: list[str]
    functions: list[FunctionBrief]
    folders: Folders = Folders()
    includes_digest: str = ""
    is_recorded: bool = False
    set_aside: dict[str, Any] = {}
    plan_of: PlanOrigin | None = None
    toolchain: list[str] = []  # the `identity` of its compilers
    run_lines: list[tuple[int, str]] = []  # each build that a test asks for, with its line's number
    is_owners: bool = False  # It was free to read the server's files.
    stopped: str = ""  # why a compiler did not finish, where it might another time


def compress(data: bytes) -> bytes:
    return zstd.compress(data, _LEVEL)


def pack(value: object) -> bytes:
    return compress(to_json(value))


def unpack(data: bytes, kind: type[_Value]) -> _Value:
    return msgspec.json.decode(zstd.decompress(data), type=kind)


def brief_of(record: FunctionRecord) -> FunctionBrief:
    summary = record.summary
    return FunctionBrief(
        name=summary.name,
        title=summary.title,
        key=summary.key,
        status=summary.status,
        verdict=summary.verdict,
        verdict_references=summary.verdict_references,
        target=summary.target,
        outcome=summary.outcome,
        occupancy=summary.occupancy,
        built=summary.built,
        moved=summary.moved,
        errors=len(summary.errors),
        warnings=len(summary.findings) - len(summary.errors),
        lengths=table_lengths(record),
        check_prefixes=summary.check_prefixes,
    )


def pack_analysis(analysis: Analysis) -> Parts:
    parts = {"preamble": pack(analysis.preamble)}
    compressor = zstd.ZstdCompressor(_LEVEL)  # Making one takes longer than packing a part.
    for number, record in enumerate(analysis.records):
        for name, data in encode_record(record):
            parts[f"{number}/{name}"] = compressor.compress(data, compressor.FLUSH_FRAME)
    return parts


def decode_header(data: bytes, stored_format: int) -> Header:
    if stored_format >= 3:
        return msgspec.json.decode(data, type=Header)
    header = msgspec.json.decode(data)
    of_source = header.get("source_options", {})
    header["folders"] = of_source
    header["options"] |= {
        "order": header["order"],
        "compiler": header.get("chosen_compiler"),
        "language": of_source.get("language"),
        "clang_flags": of_source.get("flags", ()),
    }
    header.setdefault("is_owners", header["form"] in SOURCE_FORMS)
    for brief in header["functions"]:
        if stored_format == 1 and brief["status"] == "analysed":
            brief["verdict_references"] = to_builtins(find_references(brief["verdict"]))
    return msgspec.convert(header, Header)


# How a function's plans are stored: beside its analysis, with each plan's steps as an analysis of
# their own.

OWN_BUILD = "own"
PLANS_SUFFIX = "/waves"


class StoredBuild(Struct, frozen=True):
    """`withheld` gives, by suffix, why there is no such file."""

    analysis: str | None  # None for the compiler's own
    files: list[str]  # their suffixes
    withheld: dict[str, str]


class StoredPlans(Struct, frozen=True, kw_only=True):
    trade: Plans
    notes: list[str]  # about the module
    is_runnable: bool
    toolchain: list[str] = []  # the `identity` of the compilers that made the plans
    is_held_against_own: bool = False  # Format 2 has plans that were not.
    own: StoredBuild
    plans: list[StoredBuild]  # one for each of the trade's options
    fix_analyses: list[str | None] = []  # of the upload with each of the trade's fixes
