"""A small test that keeps one decision: its page, its JSON and its file."""

from functools import partial
from typing import Annotated

from fastapi import APIRouter, Depends, Query, Request, Response

from rematviz.jobs.job import PartAddress
from rematviz.jobs.reduce import ReduceJob, reduction_address
from rematviz.problems import ProblemError, invalid, refusals_as_problems
from rematviz.render.report import reduction_markdown
from rematviz.views.step import can_reduce
from rematviz.web.frame import FUNCTION
from rematviz.web.on_request import OnRequest, add_routes
from rematviz.web.responses import API_FUNCTION, answers_with, download, new_api_router
from rematviz.web.services import PendingError, Server
from rematviz_engine.reduce.keep import Reduction
from rematviz_engine.reduce.reduction import parse_keep

_WHAT = "moved:%N, rejected:%N, rolled-back, rolled-back:%N, finding:CODE or disagreement."

router = APIRouter(include_in_schema=False)
api_router = new_api_router()


class Reduce(OnRequest[Reduction]):
    """A small lit test that keeps one decision. A compiler runs it, if there is one."""

    path = "/reduction"
    result_type = Reduction

    def __init__(
        self,
        request: Request,
        services: Server,
        id: str,
        key: str,
        keep: Annotated[str, Query(max_length=200, description=_WHAT)],
    ) -> None:
        with refusals_as_problems():
            self.keep = str(parse_keep(keep))
        super().__init__(request, services, id, key)

    @property
    def part(self) -> PartAddress:
        return reduction_address(self.function, self.keep)

    def new_job(self) -> ReduceJob:
        if not can_reduce(self.function):
            raise invalid(
                "These steps are a replay's or a plan's. Only a policy's own decisions can be cut down to a test."
            )
        toolchain = self.services.toolchain_to_extend(self.function.analysis.header)
        return ReduceJob.of(self.function, self.keep, toolchain)

    def view(self, result: Reduction) -> Reduction:
        return result


add_routes(Reduce, Reduction, router, api_router)


@api_router.get(f"{API_FUNCTION}/reduction/mir", responses=answers_with("text/plain"))
def get_reduced_test(asked: Annotated[Reduce, Depends()]) -> Response:
    """That test as a file."""
    return download(asked.require().mir, "reduced.mir")


@router.get(f"{FUNCTION}/reduction")
def reduction_page(asked: Annotated[Reduce, Depends()]) -> Response:
    page = partial(
        asked.render, "reduction.html", keep=asked.keep, reduction=None, pending=None, failure=None
    )
    try:
        reduction = asked.find()
    except PendingError as pending:
        return page("/reduction", 202, pending=pending)
    except ProblemError as error:
        return page("", failure=error.problem)
    if reduction is None:
        return page("")
    return page("/reduction", reduction=reduction, markdown=reduction_markdown(reduction))
