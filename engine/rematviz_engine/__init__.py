"""What LLVM's AMDGPU pre-RA rematerialization stage does to MIR, and why.

These four names are the whole Python API; every submodule is internal.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from rematviz_engine.errors import InputError

__all__ = ["Analysis", "InputError", "Options", "analyze"]

if TYPE_CHECKING:
    from rematviz_engine.options.options import Options
    from rematviz_engine.pipeline.analyze import Analysis, analyze
else:

    def __getattr__(name: str) -> object:
        """Load a name on first use, so that importing `InputError` does not load the engine."""
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        home = "options.options" if name == "Options" else "pipeline.analyze"
        return getattr(import_module(f"{__name__}.{home}"), name)
