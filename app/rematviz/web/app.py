"""The ASGI application: its parts, its life cycle, and how each kind of failure is answered."""

import asyncio
import gc
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager
from importlib import import_module
from importlib.metadata import version
from pkgutil import iter_modules

from anyio import to_thread
from fastapi import APIRouter, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.middleware.gzip import GZipMiddleware
from fastapi.staticfiles import StaticFiles
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from rematviz import web
from rematviz.compilers.discovery import find_clangs, find_llcs
from rematviz.compilers.toolchain import Toolchain
from rematviz.jobs.runner import Runner
from rematviz.owner import Token
from rematviz.problems import Problem, ProblemError, problem
from rematviz.render.templates import STATIC, environment
from rematviz.settings import Settings
from rematviz.store.reader import Library
from rematviz.store.repository import Store
from rematviz.web import (
    api,
    forms,
)
from rematviz.web.abandoned import StopWhenAbandoned
from rematviz.web.frame import is_partial, render
from rematviz.web.guard import Guard
from rematviz.web.late_refusals import SentForms
from rematviz.web.responses import Api, json_response, problem_json, retry_header
from rematviz.web.services import (
    FailedJobError,
    FoundCompilers,
    PendingError,
    RefusedLateError,
    Server,
    Services,
    services_of,
)

_HEALTH_SECONDS = 3
_PAGE_THREADS = 8  # More would only share the one interpreter, and could not be called off.
_DESCRIPTION = (
    "What LLVM's AMDGPU rematerialization stage does to a kernel, and why. Errors are application/problem+json, "
    "with `line` and `column` where the input is at fault."
)


def create_app(settings: Settings, store: Store, token: Token) -> FastAPI:
    def find_toolchain() -> Toolchain:
        return _find_toolchain(settings).capped(
            settings.compiler_seconds, settings.compiler_memory_mib
        )

    compilers = FoundCompilers(find_toolchain)

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        to_thread.current_default_thread_limiter().total_tokens = _PAGE_THREADS
        runner = Runner(settings, store)
        app.state.services = Services(
            settings, store, Library(store), runner, compilers, token, SentForms()
        )
        await asyncio.gather(runner.ping(), asyncio.to_thread(_compile_templates))
        gc.freeze()
        try:
            yield
        finally:
            await runner.stop()
            store.close()

    app = Api(
        title="rematviz",
        version=version("rematviz"),
        description=_DESCRIPTION,
        servers=[{"url": settings.public_url}] if settings.public_url else None,
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
        lifespan=lifespan,
    )
    for router in _routers():
        app.include_router(router)
    app.add_api_route("/healthz", health, include_in_schema=False)
    app.mount("/static", StaticFiles(directory=STATIC))
    for kind in (
        ProblemError,
        PendingError,
        HTTPException,
        RequestValidationError,
        ClientDisconnect,
        Exception,
    ):
        app.add_exception_handler(kind, _answer_failure)
    app.add_middleware(GZipMiddleware, minimum_size=2048, compresslevel=1)
    app.add_middleware(StopWhenAbandoned)
    app.add_middleware(Guard, settings=settings, token=token)
    return app


def _routers() -> Iterator[APIRouter]:
    """Each module of this package brings its pages as `router`, and its JSON as `api_router`."""
    for found in iter_modules(web.__path__):
        names = vars(import_module(f"{web.__name__}.{found.name}"))
        yield from (names[name] for name in ("router", "api_router") if name in names)


def _find_toolchain(settings: Settings) -> Toolchain:
    """Strangers' input reaches a compiler, so a shared server has only those it is given."""
    if not settings.is_local:
        llcs = find_llcs(settings.llcs) if settings.llcs else ()
        return Toolchain(llcs, find_clangs(settings.clang) if settings.clang else ())
    clangs = find_clangs(settings.clang, beside=settings.llcs)
    return Toolchain(find_llcs(settings.llcs, beside=clangs), clangs)


def _compile_templates() -> None:
    for name in environment.list_templates():
        environment.get_template(name)


async def health(services: Server) -> Response:
    """It waits for a thread as a page does."""
    try:
        await asyncio.wait_for(run_in_threadpool(lambda: None), _HEALTH_SECONDS)
    except TimeoutError:
        detail = f"Pages have to wait more than {_HEALTH_SECONDS} seconds for their turn."
        raise ProblemError(problem(503, "overloaded", detail)) from None
    await asyncio.to_thread(services.store.ping)
    if not await services.runner.ping():
        raise ProblemError(problem(503, "workers-unavailable", "The workers do not answer."))
    return json_response({"status": "ok"})


def _as_problem(error: Exception) -> Problem:
    match error:
        case ProblemError():
            return error.problem
        case HTTPException(status_code=404):
            return problem(404, "not-found", "There is nothing at this address.")
        case HTTPException():
            return problem(error.status_code, "bad-request", str(error.detail))
        case RequestValidationError():
            faults = (f"{each['loc'][1]}: {each['msg']}" for each in error.errors()[:5])
            return problem(422, "invalid-parameter", "; ".join(faults) + ".")
        case ClientDisconnect():
            return problem(400, "bad-request", "The upload was cut short.")
    return problem(
        500, "internal-error", "This is a fault in rematviz. The server's log has the details."
    )


def _answer_failure(request: Request, error: Exception) -> Response:
    services = services_of(request)
    wants_json = request.url.path.startswith(("/api/", "/healthz"))
    if isinstance(error, PendingError):
        if wants_json:
            return api.pending_json(request, services, error)
        return render(request, "waiting.html", 202, phase=error.phase, seconds=error.seconds)
    found = _as_problem(error)
    if wants_json:
        response = problem_json(found)
    elif isinstance(error, FailedJobError) and is_partial(request):
        response = Response(headers={"HX-Refresh": "true"})
    elif isinstance(error, RefusedLateError) and (form := services.sent_forms.find(error.job_id)):
        response = form.show(request, found)
    elif isinstance(error, FailedJobError) and not isinstance(error, RefusedLateError):
        response = forms.failed_job_page(request, services, error.job_id, found)
    else:
        response = render(request, "problem.html", found.status, problem=found)
    response.headers.update(retry_header(found) | dict(getattr(error, "headers", None) or {}))
    return response
