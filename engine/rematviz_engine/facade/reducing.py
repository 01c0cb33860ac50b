"""To cut a function down to a small test."""

from rematviz_engine.explain.reductions import NOT_A_REPLAY, analyze_flags
from rematviz_engine.pipeline.reducing import parse_keep, reduce_upload
from rematviz_engine.record.reduction import Reduction
