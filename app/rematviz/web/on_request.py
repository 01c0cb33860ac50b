"""What is computed for a stored function once someone asks for it, and the routes that ask."""

import asyncio
from abc import ABC, abstractmethod
from typing import Any, ClassVar, Generic, TypeVar

from fastapi import APIRouter, Depends, Response
from msgspec import Struct

from rematviz.jobs.job import FunctionJob, PartAddress
from rematviz.jobs.runner import Running
from rematviz.problems import not_found
from rematviz.store.format import unpack
from rematviz.web.frame import FUNCTION, FunctionPage
from rematviz.web.responses import API_FUNCTION, answers, json_response
from rematviz.web.services import require_analysed

_Result = TypeVar("_Result")


class OnRequest(FunctionPage, ABC, Generic[_Result]):
    """The parameters of a subclass's `__init__` are those of its routes."""

    path: ClassVar[str]  # under the function's own
    result_type: type[_Result]  # that its job stores

    @property
    @abstractmethod
    def part(self) -> PartAddress: ...

    @abstractmethod
    def new_job(self) -> FunctionJob: ...

    @abstractmethod
    def view(self, result: _Result) -> Struct:
        """Its JSON."""

    def find(self) -> _Result | None:
        """None until it is asked for. Raises while it is being computed, or if that failed."""
        packed = self.services.result_of(self.part.job_id, self._stored)
        return unpack(packed, self.result_type) if packed else None

    def require(self) -> _Result:
        if (result := self.find()) is None:
            raise not_found(f"This is computed on request: POST to the function's {self.path}.")
        return result

    async def start(self) -> Running | None:
        """None if the result is there already."""
        require_analysed(self.function)
        job = await asyncio.to_thread(lambda: None if self._stored() else self.new_job())
        return self.services.runner.submit(job) if job else None

    def _stored(self) -> bytes | None:
        return self.services.store.part(*self.part)


def add_routes(
    kind: type[OnRequest[Any]], view: type, router: APIRouter, api_router: APIRouter
) -> None:
    """The API's GET and POST, and the page's POST. The page itself is the caller's."""
    name = kind.path.removeprefix("/")
    dependency = Depends(kind)
    in_api: dict[str, Any] = {"path": API_FUNCTION + kind.path, "responses": answers(view)}

    @api_router.get(**in_api, name=f"get_{name}", description=f"{kind.__doc__} POST computes it.")
    def get(asked: OnRequest[Any] = dependency) -> Response:
        return json_response(asked.view(asked.require()))

    @api_router.post(
        **in_api,
        name=f"compute_{name}",
        description=f"{kind.__doc__} Takes `Prefer: respond-async`.",
    )
    async def compute(asked: OnRequest[Any] = dependency) -> Response:
        await asked.services.finish(asked.request, await asked.start())
        return await asyncio.to_thread(get, asked)

    @router.post(FUNCTION + kind.path)
    async def press(asked: OnRequest[Any] = dependency) -> Response:
        if running := await asked.start():
            await asked.services.runner.publish(
                running
            )  # so that the page can tell of its failure too
        return asked.redirect(kind.path + asked.address.whole_query())
