"""Stop the work on a request once its client has gone."""

import asyncio

from starlette.types import ASGIApp, Message, Receive, Scope, Send


class StopWhenAbandoned:
    """A page that still waits for a thread is then never made, and a job that nobody waits for ends."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        exchange = _Exchange(receive, send, has_body=scope["method"] != "GET")
        answering = asyncio.ensure_future(self._app(scope, exchange.receive, exchange.send))
        watching = asyncio.create_task(exchange.cancel_on_disconnect(answering))
        try:
            await answering
        except asyncio.CancelledError:
            if not exchange.is_gone.is_set():
                raise
        finally:
            watching.cancel()


class _Exchange:
    """A disconnect comes the same way as the body, so it can be waited for only once that is read."""

    def __init__(self, receive: Receive, send: Send, *, has_body: bool) -> None:
        self.is_gone = asyncio.Event()
        self._receive = receive
        self._send = send
        self._is_read = asyncio.Event()
        self._is_answered = False
        if not has_body:
            self._is_read.set()

    async def receive(self) -> Message:
        if self._is_read.is_set():
            await self.is_gone.wait()
            return {"type": "http.disconnect"}
        message = await self._receive()
        if not message.get("more_body"):
            self._is_read.set()
        return message

    async def send(self, message: Message) -> None:
        self._is_answered = True
        await self._send(message)

    async def cancel_on_disconnect(self, answering: "asyncio.Future[None]") -> None:
        await self._is_read.wait()
        while (await self._receive())["type"] != "http.disconnect":
            pass
        self.is_gone.set()
        if not self._is_answered:
            answering.cancel()
