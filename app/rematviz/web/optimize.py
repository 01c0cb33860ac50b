"""More waves: the page, its JSON, the files, and the job that makes them."""

from collections.abc import Iterator
from typing import Annotated

from fastapi import APIRouter, Depends, Query, Request, Response
from msgspec import structs

from rematviz.jobs.job import PartAddress
from rematviz.jobs.optimize import Form, OptimizeJob, file_part, plans_address
from rematviz.problems import ProblemError, not_found
from rematviz.render import optimize
from rematviz.store.format import COMPILED_FORMS, StoredPlans
from rematviz.store.reader import StoredFunction
from rematviz.views.live_map import MapQuery
from rematviz.views.map_page import Captioned, before_and_after
from rematviz.views.optimize import OptimizeView, build_optimize_view, plan_charts
from rematviz.web.frame import FUNCTION
from rematviz.web.on_request import OnRequest, add_routes
from rematviz.web.parameters import Count
from rematviz.web.responses import API_FUNCTION, answers_with, download, new_api_router
from rematviz.web.services import PendingError, Server, Services
from rematviz_engine.optimize import sentences
from rematviz_engine.optimize.plans import DEFAULT_MAX_ADDED_WORK, Preference

_Cap = Annotated[float, Query(ge=0, le=1_000_000, description="In percent.")]
_Goal = Annotated[
    int | None, Query(ge=1, le=100, description="More waves than these count for nothing.")
]

router = APIRouter(include_in_schema=False)
api_router = new_api_router()


class Optimize(OnRequest[StoredPlans]):
    """Each plan worth choosing, with the compiler's figures, its price and its files."""

    path = "/waves"
    result_type = StoredPlans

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
        self.preference = Preference(max_added_work, goal)

    @property
    def part(self) -> PartAddress:
        return plans_address(self.function)

    def new_job(self) -> OptimizeJob:
        toolchain = self.services.toolchain_to_extend(self.function.analysis.header)
        return OptimizeJob.of(self.function, toolchain)

    def view(self, result: StoredPlans) -> OptimizeView:
        notes = [*_about_other_builds(self.services, self.function, result), *result.notes]
        stored = structs.replace(result, notes=notes)
        return build_optimize_view(
            self.function, stored, self.preference, self.services.base_url(self.request)
        )


def _about_other_builds(
    services: Services, function: StoredFunction, stored: StoredPlans
) -> Iterator[str]:
    """Plans stay with their analysis, although the compiler may have been rebuilt."""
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


add_routes(Optimize, OptimizeView, router, api_router)


@api_router.get(
    f"{API_FUNCTION}/waves/{{build}}.{{suffix}}",
    responses=answers_with("text/plain", "application/octet-stream"),
)
def get_build(asked: Annotated[Optimize, Depends()], build: str, suffix: Form) -> Response:
    """The whole module. `build` is a plan's place among the options, or `own`."""
    analysis = asked.function.analysis
    part = file_part(asked.part, build, suffix)
    if not build.isalnum() or not asked.services.store.part(analysis.id, part):
        raise not_found("There is no such file. The function's /waves lists them.")
    media_type = "application/octet-stream" if suffix is Form.CODE_OBJECT else "text/plain"
    label = f"plan{int(build) + 1}" if build.isdigit() else build
    return download(
        analysis.raw(part), f"{asked.function.summary.key}.{label}.{suffix}", media_type
    )


@router.get(f"{FUNCTION}/waves")
def optimize_page(asked: Annotated[Optimize, Depends()], id: str, plan: Count = 0) -> Response:
    """`plan` counts from 1. By default the best within the cap is shown."""
    function = asked.function
    if function.analysis.id != id:
        return asked.redirect(f"/waves{asked.address.whole_query()}")
    try:
        stored = asked.find()
    except PendingError as pending:
        return asked.render("optimize_pending.html", "/waves", 202, pending=pending)
    except ProblemError as error:
        return asked.render("optimize_offer.html", "", failure=error.problem)
    if stored is None:
        return asked.render("optimize_offer.html", "", failure=None)
    view = asked.view(stored)
    picked = plan - 1 if 1 <= plan <= len(view.options) else view.chosen
    return asked.render(
        "optimize.html",
        "/waves",
        view=view,
        plan_charts=plan_charts(view, picked),
        picked=picked,
        maps=_maps(asked, stored, picked),
        own_findings=function.summary.findings,  # Those are of the analysis's policy, and the notes have ours.
        wording=sentences,
        markdown=optimize.optimize_markdown(
            view, asked.preference, view.module_notes, asked.address.shared
        ),
    )


def _maps(asked: Optimize, stored: StoredPlans, picked: int | None) -> list[Captioned]:
    """Of the plan, or else of the function as it is."""
    function = asked.function
    if picked is None:
        return before_and_after(function, MapQuery(colour="role"), asked.base)
    analysis = asked.services.library.find(stored.plans[picked].analysis or "")
    if analysis is None:
        return []
    plan = StoredFunction(analysis, function.summary.key)
    maps = before_and_after(plan, MapQuery(), asked.address.root + plan.path)
    captions = ("Without the plan", "With the plan")
    return list(map(Captioned, captions, (each.drawing for each in maps))) if maps[1:] else maps
