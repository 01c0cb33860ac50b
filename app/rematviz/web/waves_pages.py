"""More waves: the page, its JSON, the files, and the job that makes them."""

from collections.abc import Iterator
from functools import partial
from typing import Annotated

from fastapi import APIRouter, Depends, Query, Request, Response
from msgspec import structs

from rematviz import trade_report
from rematviz.jobs.job import PartAddress
from rematviz.jobs.optimize import Form, OptimizeJob, file_part, plans_address
from rematviz.problems import ProblemError, not_found
from rematviz.store.format import COMPILED_FORMS
from rematviz.store.function import StoredFunction
from rematviz.store.waves import StoredWaves
from rematviz.views.trade_chart import trade_charts
from rematviz.views.waves import WavesView, build_waves
from rematviz.web.function_page import FUNCTION, render_function
from rematviz.web.on_request import OnRequest, add_routes
from rematviz.web.openapi import API_FUNCTION, answers_with, new_api_router
from rematviz.web.rendering import Address
from rematviz.web.responses import download
from rematviz.web.services import PendingError, Server, Services
from rematviz_engine.explain import waves
from rematviz_engine.optimizer.ranking import DEFAULT_MAX_ADDED_WORK, Wish

_Cap = Annotated[float, Query(ge=0, le=1_000_000, description="In percent.")]
_Goal = Annotated[int | None, Query(ge=1, le=100, description="More waves than these count for nothing.")]

router = APIRouter(include_in_schema=False)
api_router = new_api_router()


class Optimize(OnRequest[StoredWaves]):
    """Each plan worth choosing, with the compiler's figures, its price and its files."""

    path = "/waves"
    result_type = StoredWaves

    def __init__(
        self,
        request: Request,
        services: Server,
        id: str,
        key: str,
        max_added_work: _Cap = DEFAULT_MAX_ADDED_WORK,
        goal: _Goal = None,
    ) -> None:
        origin = services.analysis(id).header.plan_of  # A plan's plans are those of its function.
        super().__init__(request, services, origin.analysis if origin else id, key)
        self.wish = Wish(max_added_work, goal)

    @property
    def address(self) -> PartAddress:
        return plans_address(self.function)

    def new_job(self) -> OptimizeJob:
        toolchain = self.services.toolchain_to_extend(self.function.analysis.header)
        return OptimizeJob.of(self.function, toolchain)

    def view(self, result: StoredWaves) -> WavesView:
        notes = [*_about_other_builds(self.services, self.function, result), *result.notes]
        stored = structs.replace(result, notes=notes)
        return build_waves(self.function, stored, self.wish, self.services.base_url(self.request))


def _about_other_builds(services: Services, function: StoredFunction, stored: StoredWaves) -> Iterator[str]:
    """Plans stay with their analysis, as others may have their links. Two builds have the same version."""
    header = function.analysis.header
    if header.form in COMPILED_FORMS and not stored.is_held_against_own:
        yield (
            "An earlier rematviz made these plans. It did not hold them against your own build, and their files may "
            "hold the source's text. Do not run or publish them: re-run the analysis, and ask for plans again."
        )
    planners = set(stored.toolchain)
    if services.toolchain.is_rebuilt or not planners.issubset(services.toolchain.identity):
        yield "This server's compiler does not have the files that made these plans. Upload again to get its own plans."
    elif planners and not header.is_recorded and planners != set(header.toolchain or planners):
        yield "The compiler's files changed between the analysis and these plans, so their figures may differ."


add_routes(Optimize, WavesView, router, api_router)


@api_router.get(
    f"{API_FUNCTION}/waves/{{build}}.{{suffix}}", responses=answers_with("text/plain", "application/octet-stream")
)
def get_build(asked: Annotated[Optimize, Depends()], build: str, suffix: Form) -> Response:
    """The whole module. `build` is a plan's place among the options, or `own` for the compiler's own."""
    analysis = asked.function.analysis
    part = file_part(asked.address, build, suffix)
    if not build.isalnum() or not asked.services.store.part(analysis.id, part):
        raise not_found("There is no such file. The function's /waves lists them.")
    media_type = "application/octet-stream" if suffix is Form.CODE_OBJECT else "text/plain"
    label = f"plan{int(build) + 1}" if build.isdigit() else build
    return download(analysis.raw(part), f"{asked.function.summary.key}.{label}.{suffix}", media_type)


@router.get(f"{FUNCTION}/waves")
def waves_page(asked: Annotated[Optimize, Depends()], id: str) -> Response:
    function = asked.function
    address = Address(asked.request)
    if function.analysis.id != id:
        return asked.services.redirect(f"{function.path}/waves{address.whole_query()}")
    page = partial(render_function, asked.request, function)
    try:
        stored = asked.find()
    except PendingError as pending:
        return page("waves_pending.html", "/waves", 202, pending=pending)
    except ProblemError as error:
        return page("waves_offer.html", "", failure=error.problem)
    if stored is None:
        return page("waves_offer.html", "", failure=None)
    view = asked.view(stored)
    return page(
        "waves.html",
        "/waves",
        view=view,
        trade_charts=trade_charts(view),
        own_findings=function.summary.findings,  # Those are of the analysis's policy, and the notes have ours.
        wording=waves,
        phrases=trade_report,
        markdown=trade_report.trade_markdown(view, asked.wish, view.module_notes, address.shared),
    )
