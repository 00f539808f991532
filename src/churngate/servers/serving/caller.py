"""The other end of one request, which may be slow, or hang up."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable
from contextlib import suppress
from typing import Any, TypeVar

from starlette.responses import Response
from starlette.types import Message, Receive, Send

T = TypeVar("T")
# A caller may keep the server waiting for so long, and earns that time back by moving bytes at this rate.
PATIENCE_SECONDS, LEAST_BYTES_A_SECOND = 20, 20_000
_PIECE_BYTES = 128_000


class CallerGoneError(Exception):
    """The caller has hung up."""


class Caller:
    """Reads a request and writes its answer. Either raises `TimeoutError` where the caller is too slow."""

    def __init__(self, receive: Receive, send: Send) -> None:
        self._receive, self._send = receive, send
        self._patience: float = PATIENCE_SECONDS
        self._has_more, self._is_answered = True, False
        self._hanging_up: asyncio.Future[None] | None = None

    async def body(self) -> AsyncIterator[bytes]:
        """Yield the request's body as it arrives."""
        while self._has_more:
            yield await self._next_piece()

    async def waits_for(self, result: asyncio.Future[T | None]) -> T:
        """Return a result, unless the caller hangs up first. None is the result of work that was dropped."""
        self._hanging_up = asyncio.ensure_future(self._hang_up())
        either: list[asyncio.Future[Any]] = [result, self._hanging_up]
        await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
        self._require_present()
        if (value := result.result()) is None:
            raise CallerGoneError
        return value

    async def answer(self, response: Response) -> None:
        """Send a response as fast as the caller takes it. If this returns, the caller was there to the end."""
        self._patience = PATIENCE_SECONDS
        await self._begin(response)
        content = memoryview(response.body)
        for start in range(0, len(content), _PIECE_BYTES):
            end = start + _PIECE_BYTES
            await self._patiently(self._send(_piece(bytes(content[start:end]), more=end < len(content))))
            self._require_present()
            self._moved(_PIECE_BYTES)

    async def refuse(self, response: Response, turns: asyncio.Semaphore) -> None:
        """Send a refusal at once, and then throw away the rest of the body.

        Many clients read nothing until they have sent everything, and closing on them would reset the connection.
        """
        if self._is_answered:
            return
        await self._begin(response)
        await self._patiently(self._send(_piece(bytes(response.body), more=True)))
        with suppress(TimeoutError, asyncio.CancelledError):
            while self._has_more:
                await self._next_piece()
                if self._has_more:
                    # Only a few read in each round of the event loop, so that the round stays short for the others.
                    async with turns:
                        await asyncio.sleep(0)
        await self._patiently(self._send(_piece(b"", more=False)))

    async def _next_piece(self) -> bytes:
        message = await self._patiently(self._receive())
        if message["type"] == "http.disconnect":
            raise CallerGoneError
        piece: bytes = message.get("body", b"")
        self._has_more = message.get("more_body", False)
        self._moved(len(piece))
        return piece

    async def _begin(self, response: Response) -> None:
        self._is_answered = True
        head = {"type": "http.response.start", "status": response.status_code, "headers": response.raw_headers}
        await self._patiently(self._send(head))

    async def _hang_up(self) -> None:
        """End when the caller hangs up, or else soon after the response is complete."""
        while (await self._receive())["type"] != "http.disconnect":
            pass

    def _require_present(self) -> None:
        if self._hanging_up and self._hanging_up.done():
            raise CallerGoneError

    async def _patiently(self, step: Awaitable[T]) -> T:
        start = time.monotonic()
        try:
            async with asyncio.timeout(self._patience):
                return await step
        finally:
            self._patience -= time.monotonic() - start

    def _moved(self, size: int) -> None:
        self._patience = min(self._patience + size / LEAST_BYTES_A_SECOND, PATIENCE_SECONDS)


def _piece(body: bytes, *, more: bool) -> Message:
    return {"type": "http.response.body", "body": body, "more_body": more}
