"""An equal request gets the stored answer. This is all that makes two requests unequal, beyond what they say."""

import io
import re
from contextlib import suppress
from dataclasses import replace

from rematviz.compilers.clang import Compilation
from rematviz.compilers.source import Source, processor_in
from rematviz.inputs.kinds import MAX_SOURCE_BYTES, read_input
from rematviz.jobs.request import AnalysisRequest
from rematviz.jobs.work import digest_of
from rematviz.store.reader import Library
from rematviz_engine import InputError

_ABSOLUTE_INCLUDE = re.compile(rb'#[ \t]*include[ \t]*["<]/')


def as_of_now(request: AnalysisRequest, library: Library) -> tuple[AnalysisRequest, bool]:
    """The request that stands for this one now, and whether its answer is stored.

    A result in which a compiler was stopped keeps its address, and is not the answer a second time.
    """
    request = _with_its_includes(request)
    while (stored := library.find(request.id)) and stored.header.get("stopped"):
        request = replace(request, attempt=request.attempt + 1)
    return request, stored is not None


def _with_its_includes(request: AnalysisRequest) -> AnalysisRequest:
    """A header on this machine can change while the source stays the same."""
    chosen = request.source_options
    clang = request.toolchain.clang
    may_compile = request.toolchain.reads_local_files and not request.toolchain.is_recording
    if not clang or not may_compile or len(request.source) > MAX_SOURCE_BYTES:
        return request
    has_paths = chosen.folder or any(flag.startswith("-I") for flag in chosen.flags)
    if not (has_paths or _ABSOLUTE_INCLUDE.search(request.source)):
        return request
    with suppress(InputError):
        given = read_input(io.BytesIO(request.source), request.filename, chosen.language, MAX_SOURCE_BYTES)
        if isinstance(given, Source):
            options = replace(request.options, target=request.options.target or processor_in(chosen.flags))
            text = Compilation(clang, given, chosen, options).preprocessed()
            return replace(request, includes_digest=digest_of(text.encode(errors="replace")))
    return replace(request, includes_digest="")  # The job will say what is wrong.
