"""To run an analysis."""

from rematviz_engine.mir.forms import LOG_START, MAX_LINE_LENGTH, is_llvm_ir
from rematviz_engine.pipeline.compiling import Progress
from rematviz_engine.pipeline.reading import MAX_INSTRUCTIONS
from rematviz_engine.pipeline.upload import MODEL_VERSION, Provenance, analyze_upload, check_choices, warm_up
from rematviz_engine.setup.options import parse_features, parse_target
from rematviz_engine.setup.scheduler_flags import SCHEDULER_FLAGS, check_scheduler_flags
from rematviz_engine.toolchain.compiler import (
    CompilerError,
    CompilerLimitError,
    CompileTarget,
    DirectBuild,
    llvm_major,
)
from rematviz_engine.toolchain.log import condense_log
