"""To run an analysis."""

from rematviz_engine.mir.forms import LOG_START, MAX_LINE_LENGTH, find_run_lines, is_llvm_ir
from rematviz_engine.mir.ir import IrModule
from rematviz_engine.pipeline.lowering import Code, Progress, Provenance, check_choices
from rematviz_engine.pipeline.reading import MAX_INSTRUCTIONS
from rematviz_engine.pipeline.upload import MODEL_VERSION, analyze_upload, warm_up
from rematviz_engine.setup.llc_flags import SCHEDULER_FLAGS, check_llc_flags, flag_name, is_harmless_flag
from rematviz_engine.setup.options import asks_for_a_policy, check_triple, parse_features, parse_target
from rematviz_engine.setup.run_lines import distinct_builds
from rematviz_engine.toolchain.build import Build, DirectBuild
from rematviz_engine.toolchain.compiler import CompilerError, CompilerLimitError, CompileTarget, llvm_major
from rematviz_engine.toolchain.from_ir import FUSION, with_chosen_attributes
from rematviz_engine.toolchain.log import condense_log
from rematviz_engine.toolchain.lowering import UsersBuild
