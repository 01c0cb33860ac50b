"""To store a result, and to read it at any step."""

from rematviz_engine.analysis.live_range import LiveRange, lanes_after, lanes_before, lanes_between
from rematviz_engine.mir.debug_info import SourceLine, SourceLocation
from rematviz_engine.mir.lexing import find_operands, fingerprint, mask_literals
from rematviz_engine.mir.machine_function import Position, Reg
from rematviz_engine.record.alignment import Alignment, Edit, align
from rematviz_engine.record.amounts import excess_in_bank
from rematviz_engine.record.codec import FORMAT, decode_record, encode_record, table_lengths
from rematviz_engine.record.format_1 import find_references
from rematviz_engine.record.function_record import (
    NO_REG,
    CodeLine,
    FunctionRecord,
    OutlineEntry,
    RegisterRecord,
    RejectionBrief,
    Row,
)
from rematviz_engine.record.pressure_changes import BankSpan
from rematviz_engine.record.profile import bucket_maxima
from rematviz_engine.record.schema import (
    BANK_KEYS,
    BANK_OF_KEY,
    BankKey,
    BlockInfo,
    Built,
    Counts,
    FileLine,
    Finding,
    FunctionSummary,
    Occupancy,
    OpcodeShare,
    OutcomeKey,
    Peak,
    Phase,
    PhaseName,
    Reference,
    RegionInfo,
    Source,
    StepInfo,
    Versions,
    counts,
    pressure_of,
)
from rematviz_engine.record.source_map import (
    Holding,
    SourceFile,
    SourceMap,
    StackedPressure,
    by_source,
    is_of_line,
    line_json,
    loop_at,
)
from rematviz_engine.record.timeline import Timeline
from rematviz_engine.remat import events, motives
from rematviz_engine.remat.fates import Fate
from rematviz_engine.target.lanes import NO_LANES, LaneMask, count_dwords
