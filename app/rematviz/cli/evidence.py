"""The outputs of `rematviz analyze` that are made from its pages' views."""

import os
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, BinaryIO

from rematviz.commands import compiler_flags
from rematviz.files import replace_file
from rematviz.inputs.kinds import Input, stored_form
from rematviz.inputs.run import Run
from rematviz.inputs.triton import TritonKernel
from rematviz.jobs.analyze import AnalysisJob, digest_of, pack_source
from rematviz.jobs.job import Output
from rematviz.problems import ProblemError
from rematviz.render.review import Invocation, function_markdown, register_markdown, step_markdown
from rematviz.render.steps import register_text, step_text
from rematviz.store.reader import StoredFunction, read_unsaved
from rematviz.views.register import build_register
from rematviz.views.step import build_step
from rematviz_engine import Analysis, InputError
from rematviz_engine.errors import invalid_option
from rematviz_engine.explain.text import listed
from rematviz_engine.record.codec import to_json


class Evidence:
    """An analysis as a server would store it. A `form` is text, markdown or json."""

    def __init__(
        self,
        analysis: Analysis,
        given: Input,
        run: Run,
        path: str,
        after: BinaryIO | None,
        choices: dict[str, Any],
    ) -> None:
        name = "standard input" if path == "-" else os.path.basename(path)
        self._job = AnalysisJob(
            source=stored_form(given),
            after=None if run.after is None else run.after.encode(),
            filename=given.name if isinstance(given, TritonKernel) else name,
            options=run.options,
            folders=run.folders,
            toolchain=run.toolchain,
            includes_digest=digest_of(analysis.mir().encode(errors="replace")),
        )
        self._parts = self._job.parts_of(analysis, pack_source(given), run.after)
        self._stored = read_unsaved(self._job.id, self._parts)
        self._llcs, self._clang = choices["llcs"], choices["clang"]
        flags = compiler_flags(self._llcs, self._clang)
        if after and os.path.isfile(after.name):
            flags += ["--after", after.name]
        self._invocation = Invocation(None if path == "-" else path, flags)

    def show(self, why: str | None, step: int | None, form: str) -> str | None:
        """What to print, unless that is the plain report or the whole JSON."""
        try:
            if why is not None:
                return self._why(why, form)
            if step is not None:
                return self._step(step, form)
        except ProblemError as error:
            raise invalid_option(error.problem.detail) from None
        return self._markdown() if form == "markdown" else None

    def open(self) -> None:
        from rematviz.cli.opening import owners_salt, store_and_open  # slow to import

        job = replace(self._job, toolchain=replace(self._job.toolchain, salt=owners_salt()))
        store_and_open("analyses", job.id, Output(self._parts), self._llcs, self._clang)

    @cached_property
    def _functions(self) -> list[StoredFunction]:
        return [StoredFunction(self._stored, brief.key) for brief in self._stored.header.functions]

    @cached_property
    def _analysed(self) -> list[StoredFunction]:
        analysed = [
            function for function in self._functions if function.summary.status == "analysed"
        ]
        if not analysed:
            raise InputError(f"No function could be analysed. {self._functions[0].summary.verdict}")
        return analysed

    def _markdown(self) -> str:
        return "\n".join(
            function_markdown(
                function, None, self._invocation, lists_versions=self._job.options.versions
            )
            for function in self._functions
        )

    def _why(self, register: str, form: str) -> str:
        name = register.removeprefix("%")
        having = [
            function for function in self._analysed if function.find_register(name) is not None
        ]
        if not having and self._analysed[1:] and not name.startswith("$"):
            raise invalid_option(f"No function has a register %{name[:80]}.")
        function = _only(
            having or self._analysed, f"have %{name[:80]}" if having else "are in the input"
        )
        view = build_register(function, name)
        if form == "json":
            return to_json(view).decode() + "\n"
        if form == "markdown":
            return register_markdown(function, view, None, self._invocation)
        return register_text(function, view)

    def _step(self, index: int, form: str) -> str:
        function = _only(self._analysed, "are in the input")
        view = build_step(function, index)
        if form == "json":
            return to_json(view).decode() + "\n"
        if form == "markdown":
            return step_markdown(function, view, None, self._invocation)
        return step_text(function, view)

    def write_html(self, path: Path) -> None:
        from rematviz.render.offline import offline_html

        keys = [function.summary.key for function in self._functions]
        replace_file(
            path.resolve(),
            offline_html(self._stored, keys, self._invocation).encode(errors="replace"),
        )


def _only(functions: list[StoredFunction], predicate: str) -> StoredFunction:
    if functions[1:]:
        names = listed([function.summary.name[:80] for function in functions])
        message = f"{len(functions):,} functions {predicate}. Choose one with --function: {names}."
        raise invalid_option(message)
    return functions[0]
