"""One function on every processor: the table's page, its JSON, and the analysis behind each row."""

import asyncio
from functools import partial
from typing import Annotated

from fastapi import APIRouter, Depends, Response
from msgspec import Struct

from rematviz.jobs.analyze import AnalysisJob
from rematviz.jobs.job import PartAddress
from rematviz.jobs.targets import TargetRow, TargetsJob, targets_address
from rematviz.problems import ProblemError, not_found
from rematviz.web.forms import open_analysis
from rematviz.web.frame import FUNCTION
from rematviz.web.on_request import OnRequest, add_routes
from rematviz.web.responses import new_api_router
from rematviz_engine.target.processors import PROCESSORS

router = APIRouter(include_in_schema=False)
api_router = new_api_router()


class TargetTable(Struct, frozen=True):
    items: list[TargetRow]


class Targets(OnRequest[list[TargetRow]]):
    """The function, in its present order, on every processor."""

    path = "/targets"
    result_type = list[TargetRow]

    @property
    def part(self) -> PartAddress:
        return targets_address(self.function)

    def new_job(self) -> TargetsJob:
        return TargetsJob.of(self.function)

    def view(self, result: list[TargetRow]) -> TargetTable:
        return TargetTable(result)


add_routes(Targets, TargetTable, router, api_router)


@router.get(f"{FUNCTION}/targets")
def targets_page(asked: Annotated[Targets, Depends()]) -> Response:
    page = partial(asked.render, "targets.html")
    try:
        rows = asked.find()
    except ProblemError as error:
        return page("", rows=None, failure=error.problem.detail)
    return page("/targets" if rows else "", rows=rows, failure=None)


@router.post(f"{FUNCTION}/targets/{{target}}")
async def open_target(asked: Annotated[Targets, Depends()], target: str) -> Response:
    """The very analysis that a row of the table stands for."""
    summary = asked.function.summary
    if target not in PROCESSORS or summary.status != "analysed":
        raise not_found("The table has no such row.")
    table = await asyncio.to_thread(asked.new_job)
    job = AnalysisJob(table.mir.encode(), None, f"{summary.key}.mir", table.options_on(target))
    return await open_analysis(asked.services, job)
