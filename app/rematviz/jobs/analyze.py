"""The job that analyses an upload."""

import hashlib
import io
import re
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import msgspec

from rematviz.compilers.clang import Compilation, Folders, Source, processor_in
from rematviz.compilers.toolchain import Toolchain, Transcripts
from rematviz.ids import make_id
from rematviz.inputs.archives import is_archive
from rematviz.inputs.kinds import (
    MAX_SOURCE_BYTES,
    Input,
    has_known_suffix,
    read_input,
    source_name,
    stored_form,
)
from rematviz.inputs.run import Run, analyze_input
from rematviz.inputs.text import read_upload
from rematviz.jobs.job import Job, JobLimits, Output, Workplace
from rematviz.store.format import (
    OUTPUTS_PART,
    SOURCE_FORMS,
    Header,
    Parts,
    PlanOrigin,
    brief_of,
    compress,
    pack,
    pack_analysis,
    unpack,
)
from rematviz.store.reader import StoredAnalysis
from rematviz_engine import Analysis, InputError, Options
from rematviz_engine.pipeline.analyze import MODEL_VERSION
from rematviz_engine.record.codec import to_json

_ABSOLUTE_INCLUDE = re.compile(rb'#[ \t]*include[ \t]*["<]/')

_KeptUpload = tuple[bytes, bytes | None, str, Options, Folders]


class PackedSource(NamedTuple):
    data: bytes
    digest: str


@dataclass(frozen=True)
class AnalysisJob(Job):
    source: bytes  # as uploaded
    after: bytes | None
    filename: str
    options: Options
    folders: Folders = Folders()
    toolchain: Toolchain = Toolchain()
    includes_digest: str = (
        ""  # stands for the files that the source includes, where those are known
    )
    set_aside: dict[str, Any] = field(
        default_factory=dict
    )  # options that wait for another target or policy
    attempt: int = 0  # sets it apart from an equal job in which a compiler was stopped
    kept_outputs: bytes | None = field(
        default=None, compare=False
    )  # of one with the same `outputs_marker`

    @staticmethod
    def of_stored(analysis: StoredAnalysis) -> "AnalysisJob":
        """With no toolchain."""
        header = analysis.header
        is_misnamed = (header.form in SOURCE_FORMS) != bool(source_name(header.filename))
        suffix = ".txt" if is_misnamed and has_known_suffix(header.filename) else ""
        return AnalysisJob(
            source=analysis.raw("source"),
            after=analysis.raw("after") if header.has_after else None,
            filename=header.filename + suffix,  # Once, the text decided its kind.
            options=header.options,
            folders=header.folders,
            includes_digest=header.includes_digest,
        )

    @staticmethod
    def of_kept_upload(kept: bytes) -> "AnalysisJob":
        """With no toolchain."""
        return AnalysisJob(*msgspec.msgpack.decode(kept, type=_KeptUpload))

    def upload_to_keep(self) -> bytes:
        return msgspec.msgpack.encode(
            (self.source, self.after, self.filename, self.options, self.folders)
        )

    @cached_property
    def id(self) -> str:
        keeps_order = self.options.order == "as-is" and bool(self.toolchain.identity)
        options = asdict(replace(self.options, order="as-is" if keeps_order else "auto"))
        defaults = asdict(Options())  # They are left out, so that a new option changes no id.
        settings = [
            MODEL_VERSION,
            {name: value for name, value in options.items() if value != defaults[name]},
            self.folders,
            self.toolchain.identity,
            self.toolchain.salt,
            self.after is not None,
            self.filename,
            self.attempt,
            self.includes_digest,
            self.set_aside,
        ]
        return make_id(
            self.source, self.after or b"", msgspec.json.encode(settings, order="sorted")
        )

    @property
    def seen_by_compilers(self) -> list[object]:
        return [self.options.seen_by_compilers, self.toolchain.identity, self.folders]

    def outputs_marker(self, source_digest: str) -> str:
        """Names an empty part, which analyses share that ask the same of their compilers."""
        return f"{OUTPUTS_PART}/{make_id(source_digest.encode(), to_json(self.seen_by_compilers))}"

    def earlier_outputs(self) -> Transcripts:
        return unpack(self.kept_outputs, Transcripts) if self.kept_outputs else {}

    def read(self, limits: JobLimits) -> Input:
        sizes = limits.text_bytes, limits.unpacked_bytes
        return read_input(io.BytesIO(self.source), self.filename, self.options.language, *sizes)

    def unpack(self, workplace: Workplace) -> tuple[Input, Run]:
        workplace.progress("unpacking")
        limits = workplace.limits
        given = self.read(limits)
        after = None
        if self.after is not None:
            after = read_upload(io.BytesIO(self.after), limits.text_bytes, limits.unpacked_bytes)
        return given, Run(
            options=self.options,
            toolchain=self.toolchain,
            folders=self.folders,
            after=after,
            progress=workplace.progress,
            max_instructions=limits.instructions,
        )

    def run(self, workplace: Workplace) -> Output:
        given, run = self.unpack(workplace)
        packing = workplace.helper.submit(pack_source, given)
        outputs = self.earlier_outputs()
        stops: list[str] = []
        toolchain = run.toolchain.remembering(outputs).reporting_to(stops)
        analysis = analyze_input(given, replace(run, toolchain=toolchain))
        workplace.progress("storing")
        source = packing.result()
        packing_outputs = workplace.helper.submit(self._output_parts, source, outputs)
        parts = self.parts_of(analysis, source, run.after, stopped=next(iter(stops), ""))
        return Output(parts | packing_outputs.result())

    def _output_parts(self, source: PackedSource, outputs: Transcripts) -> Parts:
        """They are deleted with the analysis. A re-run has the stored text, and not the upload."""
        if not any(outputs.values()):
            return {}
        markers = map(self.outputs_marker, (digest_of(self.source), source.digest))
        return {OUTPUTS_PART: pack(outputs), **dict.fromkeys(markers, b"")}

    def parts_of(
        self,
        analysis: Analysis,
        source: PackedSource,
        after: str | None = None,
        plan_of: PlanOrigin | None = None,
        stopped: str = "",
    ) -> Parts:
        schedulers = (record.summary.scheduler for record in analysis.records)
        header = Header(
            filename=self.filename,
            options=self.options,
            compiler=next(filter(None, schedulers), None),
            model_version=MODEL_VERSION,
            source_digest=source.digest,
            has_after=after is not None,
            form=analysis.form,
            offered_targets=analysis.offered_targets,
            functions=list(map(brief_of, analysis.records)),
            folders=self.folders,
            includes_digest=self.includes_digest,
            is_recorded=self.toolchain.is_recording,
            set_aside=self.set_aside,
            plan_of=plan_of,
            toolchain=self.toolchain.identity,
            run_lines=list(analysis.run_lines.items()),
            is_owners=self.toolchain.reads_local_files,
            stopped=stopped,
        )
        parts = {"source": source.data, "header": pack(header), **pack_analysis(analysis)}
        if after is not None:
            parts["after"] = compress(after.encode())
        return parts

    def with_its_includes(self) -> "AnalysisJob":
        """A header on this machine can change while the source stays the same."""
        clang = self.toolchain.clang
        may_compile = self.toolchain.reads_local_files and not self.toolchain.is_recording
        if not clang or not may_compile or len(self.source) > MAX_SOURCE_BYTES:
            return self
        flags = self.options.clang_flags
        has_paths = self.folders.folder or any(flag.startswith("-I") for flag in flags)
        if is_archive(self.source) or not (has_paths or _ABSOLUTE_INCLUDE.search(self.source)):
            return self
        with suppress(InputError):
            given = self.read(JobLimits(text_bytes=MAX_SOURCE_BYTES))
            if isinstance(given, Source):
                options = replace(self.options, target=self.options.target or processor_in(flags))
                text = Compilation(clang, given, self.folders, options).preprocessed()
                return replace(self, includes_digest=digest_of(text.encode(errors="replace")))
        return replace(self, includes_digest="")  # The job will say what is wrong.


def digest_of(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def digest_of_kept_upload(kept: bytes) -> str:
    """As the header of its analysis would have it."""
    job = AnalysisJob.of_kept_upload(kept)
    try:
        return digest_of(stored_form(job.read(JobLimits())))
    except InputError:
        return digest_of(job.source)


def pack_source(given: Input) -> PackedSource:
    content = stored_form(given)
    return PackedSource(compress(content), digest_of(content))
