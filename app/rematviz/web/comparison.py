"""Two analyses side by side: the page and its JSON. Matching large functions is a job, and is kept."""

import asyncio
from collections.abc import Callable
from functools import partial
from typing import TypeVar
from weakref import WeakValueDictionary

from fastapi import APIRouter, Request, Response
from starlette.concurrency import run_in_threadpool

from rematviz.compare.analyses import (
    AlignJob,
    Alignments,
    Comparison,
    align_all,
    build_comparison,
    comparison_layout,
    is_heavy,
    source_edit,
)
from rematviz.compare.functions import PAGE
from rematviz.jobs.job import PartAddress
from rematviz.jobs.runner import Running
from rematviz.render import review
from rematviz.store.format import unpack
from rematviz.views.map_page import side_by_side
from rematviz.views.navigation import Pager
from rematviz.web.frame import Address, render
from rematviz.web.parameters import Count
from rematviz.web.responses import answers, json_response, new_api_router
from rematviz.web.services import PendingError, Server, Services
from rematviz_engine.record.codec import to_json
from rematviz_engine.record.schema import BankKey

_PATIENCE_SECONDS = 0.5

router = APIRouter(include_in_schema=False)
api_router = new_api_router()


_Result = TypeVar("_Result")
_turns = WeakValueDictionary[tuple[str, str], asyncio.Lock]()


async def _in_turn(pair: tuple[str, str], work: Callable[[], _Result]) -> _Result:
    """Many who wait for one comparison take one thread, and all but the first find it in memory."""
    async with _turns.setdefault(pair, asyncio.Lock()):
        return await run_in_threadpool(work)


def _address(a: str, b: str) -> PartAddress:
    return PartAddress(a, f"alignments/{b}")


def _job_if_needed(services: Services, a: str, b: str) -> AlignJob | None:
    sides = services.analysis(a), services.analysis(b)
    address = _address(a, b)
    if not is_heavy(*sides) or services.store.has_part(*address):
        return None
    return AlignJob(
        address,
        tuple((each.id, services.store.parts_to_read(each.id), each.format) for each in sides),
    )


async def _start(services: Services, a: str, b: str) -> Running | None:
    """None if there is nothing to wait for."""
    if running := services.runner.running(_address(a, b).job_id):
        return running
    job = await asyncio.to_thread(_job_if_needed, services, a, b)
    return services.runner.submit(job) if job else None


def _view(services: Services, a: str, b: str, function: str | None, offset: int) -> Comparison:
    ours, theirs = services.analysis(a), services.analysis(b)

    def build() -> tuple[Comparison, int]:
        packed = services.store.part(*_address(a, b))
        alignments = unpack(packed, Alignments) if packed else align_all(ours, theirs)
        view = build_comparison(ours, theirs, alignments, function, offset)
        return view, len(to_json(view))

    return services.library.kept((ours.cache_key, theirs.cache_key, function, offset), build)


@api_router.get("/compare/{a}/{b}", responses=answers(Comparison))
async def compare(
    services: Server, a: str, b: str, function: str | None = None, offset: Count = 0
) -> Response:
    """Which functions differ and, for the one whose key is `function`, in which decisions."""
    if running := await _start(services, a, b):
        await running.wait(None)
    return json_response(await _in_turn((a, b), partial(_view, services, a, b, function, offset)))


@router.get("/compare/{a}/{b}")
async def comparison_page(
    request: Request,
    services: Server,
    a: str,
    b: str,
    function: str | None = None,
    offset: Count = 0,
    bank: BankKey | None = None,
) -> Response:
    running = await _start(services, a, b)
    if running and not await running.wait(_PATIENCE_SECONDS):
        running.has_an_address = True
        seconds = services.runner.seconds_so_far(running.job.id)
        pending = PendingError(running.job.id, running.phase, seconds)
        return render(request, "pending_batch.html", 202, pending=pending)
    return await _in_turn((a, b), partial(_page, request, services, a, b, function, offset, bank))


def _page(
    request: Request,
    services: Services,
    a: str,
    b: str,
    function: str | None,
    offset: int,
    bank: BankKey | None,
) -> Response:
    view = _view(services, a, b, function, offset)
    address = Address(request)
    detail = view.function
    maps = []
    if detail:
        sides = services.function(a, detail.key_a), services.function(b, detail.key_b)
        maps = side_by_side(*sides, bank, address.root)
    return render(
        request,
        "comparison.html",
        twin=f"/compare/{a}/{b}{address.query('function', 'offset')}",
        view=view,
        layout=comparison_layout(view),
        maps=maps,
        source_edit=source_edit(services.analysis(a), services.analysis(b)),
        pager=Pager(offset, PAGE, detail.differing_registers if detail else 0),
        markdown=review.comparison_markdown(view, address.shared),
    )
