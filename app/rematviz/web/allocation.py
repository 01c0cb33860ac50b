"""What came before and after the stage: the passes, and the allocated code."""

from fastapi import APIRouter, Response
from msgspec import Struct

from rematviz.views.allocation import AllocationView, build_allocation
from rematviz.web.frame import FUNCTION, Page
from rematviz.web.parameters import Count
from rematviz.web.responses import API_FUNCTION, answers, json_response, new_api_router
from rematviz.web.services import NamedFunction
from rematviz_engine.explain import passes as explain
from rematviz_engine.record.passes import Pass
from rematviz_engine.record.schema import BANK_OF_KEY, BankKey

router = APIRouter(include_in_schema=False)
api_router = new_api_router()


class PassesView(Struct, frozen=True):
    """Both are empty unless the analysis was made with `passes`."""

    message: str
    passes: list[Pass]


@router.get(f"{FUNCTION}/allocation")
def allocation_page(page: Page, bank: BankKey | None = None) -> Response:
    if page.function.summary.allocation is None:  # A re-run lands here, and may have none.
        return page.redirect()
    return page.render("allocation.html", "/allocation", view=build_allocation(page.function, bank))


@api_router.get(f"{API_FUNCTION}/allocation", responses=answers(AllocationView))
def get_allocation(function: NamedFunction, bank: BankKey | None = None) -> Response:
    """Spill code by loop and by value, what fills scratch, and which registers are live where."""
    return json_response(build_allocation(function, bank))


@router.get(f"{FUNCTION}/passes")
def passes_page(page: Page, at: Count | None = None) -> Response:
    summary = page.function.summary
    key = summary.peak.bank if summary.peak else "arch_vgpr"
    bank = BANK_OF_KEY[key]
    passes = summary.passes
    rises = explain.rises(passes, bank) if passes else []
    largest = explain.largest_rise(passes, bank) if passes else 0
    chosen = at if at is not None and at < len(passes) and rises[at] else largest
    own_file = next(iter(summary.source_files), "")
    return page.render(
        "passes.html",
        "/passes",
        unit=key,
        peaks=[explain.peak_after(each, bank) for each in passes],
        rises=rises,
        largest=largest,
        chosen=chosen,
        stretched=explain.stretched_sentence(passes[chosen], bank, own_file) if passes else "",
    )


@api_router.get(f"{API_FUNCTION}/passes", responses=answers(PassesView))
def get_passes(function: NamedFunction) -> Response:
    """The peak pressure after each machine pass."""
    return json_response(PassesView(function.summary.passes_message, function.summary.passes))
