"""Fixes and plans: the page, its JSON, the files, and the job that makes them."""

import os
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
from rematviz.views.answers import Answer, answer_charts, answers_of, changed_figures, pick
from rematviz.views.live_map import MapQuery
from rematviz.views.map_page import Captioned, before_and_after, side_by_side
from rematviz.views.optimize import OptimizeView, build_optimize_view
from rematviz.web.frame import FUNCTION
from rematviz.web.on_request import OnRequest, add_routes
from rematviz.web.parameters import Count
from rematviz.web.responses import API_FUNCTION, answers_with, download, new_api_router
from rematviz.web.services import PendingError, Server, Services
from rematviz_engine.allocation.work import DEFAULT_MAX_ADDED_WORK
from rematviz_engine.fixes.bench import DEFAULT_SECONDS, Effort
from rematviz_engine.optimize import sentences
from rematviz_engine.optimize.plans import Preference

_Cap = Annotated[float, Query(ge=0, le=1_000_000, description="In percent.")]
_Goal = Annotated[
    int | None, Query(ge=1, le=100, description="More waves than these count for nothing.")
]

_SHARES_OF_A_JOB = 4  # of which the search for fixes gets one

router = APIRouter(include_in_schema=False)
api_router = new_api_router()


class Optimize(OnRequest[StoredPlans]):
    """Each fix and each plan worth choosing, with the compiler's figures, its price and its files."""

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
        seconds = min(DEFAULT_SECONDS, self.services.settings.job_seconds / _SHARES_OF_A_JOB)
        return OptimizeJob.of(self.function, toolchain, Effort(seconds, os.cpu_count() or 1))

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
    elif header.form in COMPILED_FORMS and stored.trade.spills_in_loops is None:
        yield (
            "An earlier rematviz made these plans. It looked for no fixes, and took their price before "
            "allocation. Re-run the analysis to get fixes."
        )
    planners = set(stored.toolchain)
    if services.toolchain.is_rebuilt or not planners.issubset(services.toolchain.identity):
        yield "This server's compiler does not have the files that made these plans. Upload again to get its own plans."
    elif planners and not header.is_recorded and planners != set(header.toolchain or planners):
        yield "The compiler's files changed between the analysis and these plans, so their figures may differ."


add_routes(Optimize, OptimizeView, router, api_router)


@api_router.get(f"{API_FUNCTION}/fixes/{{place}}.diff", responses=answers_with("text/plain"))
def get_patch(asked: Annotated[Optimize, Depends()], place: int) -> Response:
    """The function's /waves has the address of each fix's patch."""
    fixes = dict(enumerate(asked.require().trade.fixes))
    patch = fixes[place].patch if place in fixes else None
    if patch is None:
        raise not_found("There is no such patch. The function's /waves lists them.")
    return download(patch, f"{asked.function.summary.key}.diff")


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
def optimize_page(
    asked: Annotated[Optimize, Depends()], id: str, plan: Count = 0, fix: Count = 0
) -> Response:
    """`plan` and `fix` count from 1. By default the best is shown."""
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
    listed = answers_of(view, stored)
    picked = pick(listed, fix=fix, plan=plan)
    return asked.render(
        "optimize.html",
        "/waves",
        view=view,
        answers=listed,
        charts=answer_charts(view, listed, picked),
        changed_figures=changed_figures,
        to_paste=optimize.to_paste,
        picked=picked,
        maps=_maps(asked, picked),
        own_findings=function.summary.findings,  # Those are of the analysis's policy, and the notes have ours.
        wording=sentences,
        markdown=optimize.optimize_markdown(
            view, asked.preference, view.module_notes, asked.address.shared
        ),
    )


def _maps(asked: Optimize, picked: Answer | None) -> list[Captioned]:
    """Without it and with it, or else of the function as it is."""
    function = asked.function
    analysis = asked.services.library.find(picked.analysis or "") if picked else None
    if picked is None or analysis is None:
        return before_and_after(function, MapQuery(colour="role"), asked.base)
    changed = StoredFunction(analysis, function.summary.key)
    if picked.fix:
        maps = side_by_side(function, changed, None, asked.address.root, colour="role")
    else:
        maps = before_and_after(changed, MapQuery(), asked.address.root + changed.path)
    captions = (f"Without the {picked.kind}", f"With the {picked.kind}")
    return list(map(Captioned, captions, (each.drawing for each in maps))) if maps[1:] else maps
