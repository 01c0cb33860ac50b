"""To run an analysis."""

from rematviz_engine.mir.forms import LOG_START, MAX_LINE_LENGTH
from rematviz_engine.pipeline.reading import MAX_INSTRUCTIONS
from rematviz_engine.pipeline.upload import MODEL_VERSION, Progress, analyze_upload, check_choices, warm_up
from rematviz_engine.toolchain.compiler import CompilerError, CompilerLimitError
from rematviz_engine.toolchain.log import condense_log
