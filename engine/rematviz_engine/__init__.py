"""What LLVM's AMDGPU pre-RA rematerialization stage does to MIR, and why.

These four names are the whole Python API; every submodule is internal.
"""

from rematviz_engine.errors import InputError
from rematviz_engine.options.options import Options
from rematviz_engine.pipeline.analyze import Analysis
from rematviz_engine.pipeline.analyze import analyze_upload as _analyze_upload

__all__ = ["Analysis", "InputError", "Options", "analyze"]


def analyze(source: str, options: Options | None = None, *, after: str | None = None) -> Analysis:
    """Analyse MIR, a dump or a log without running any compiler. With `after`, replay the moves between the two."""
    return _analyze_upload(source, options or Options(), after=after)
