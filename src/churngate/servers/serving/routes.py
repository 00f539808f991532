"""The server's routes, which are those of MLflow's own."""

import asyncio
import hmac
import json
from concurrent.futures import ThreadPoolExecutor
from http import HTTPStatus

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import BaseRoute, Mount, Route

from churngate.errors import DataError, cause_of
from churngate.progress import warn
from churngate.servers.serving.answers import CSV, JSON, answer, count_of_reasons
from churngate.servers.serving.follower import Follower, Loaded
from churngate.servers.serving.recorder import Recorder

VERSION_HEADER = "X-Model-Version"
_SMALL_BYTES = 20_000


def application(
    followers: list[Follower],
    recorders: dict[str, Recorder],
    reasons: dict[str, int],
    hosts: list[str],
    token: str | None,
    max_bytes: int,
) -> Starlette:
    """Serve each model under /models/NAME, and the first also at the root, to requests that name one of `hosts`.

    `reasons` is how many each model gives a request that does not say.
    """
    models = {
        one.name: _Model(one, recorders.get(one.name), reasons[one.name], token, max_bytes).routes()
        for one in followers
    }
    mounts = [Mount(f"/models/{name}", routes=routes) for name, routes in models.items()]
    return Starlette(
        routes=[*models[followers[0].name], *mounts],
        middleware=[Middleware(TrustedHostMiddleware, allowed_hosts=hosts, www_redirect=False)],
        exception_handlers={HTTPException: _refused},
    )


class _Model:
    """One model's routes."""

    def __init__(
        self, follower: Follower, recorder: Recorder | None, reasons: int, token: str | None, max_bytes: int
    ) -> None:
        self.follower, self.recorder, self.token, self.max_bytes = follower, recorder, token, max_bytes
        self.reasons = reasons
        # Scoring stays off the event loop, which answers health checks. Large requests queue apart from small ones.
        # More threads would only take turns at Python's lock, each with a table in memory.
        self.small, self.large = ThreadPoolExecutor(1), ThreadPoolExecutor(1)

    def routes(self) -> list[BaseRoute]:
        return [
            Route("/invocations", self.invocations, methods=["POST"]),
            Route("/ping", self.health),
            Route("/health", self.health),
            Route("/version", self.version),
        ]

    async def health(self, _: Request) -> Response:
        self._loaded()
        # A server that cannot record still answers, so it must not be taken out of service.
        return Response(json.dumps(self.recorder.health()) if self.recorder else "\n", media_type=JSON)

    async def version(self, request: Request) -> Response:
        self._authorize(request)
        # Read first: it is set after the version changes, so it cannot vouch for one that is being replaced.
        is_current = self.follower.is_current
        loaded = self._loaded()
        return _json(200, {"name": self.follower.name, "current": is_current}, loaded)

    async def invocations(self, request: Request) -> Response:
        self._authorize(request)
        media_type, body = _media_type(request), await self._body(request)
        loaded, thread = self._loaded(), self.small if len(body) <= _SMALL_BYTES else self.large
        try:
            reasons = count_of_reasons(request.query_params.get("reasons", self.reasons))
            content = await asyncio.wrap_future(thread.submit(answer, loaded, body, media_type, self.recorder, reasons))
        except DataError as error:
            # Its hint names flags, which a caller does not have.
            return _error(400, error.message, loaded)
        except Exception as error:
            warn(f"version {loaded.version.number} of {self.follower.name} failed on a request: {cause_of(error)}")
            return _error(500, "the model failed on these rows; the server's log has the cause", loaded)
        return Response(content, headers={VERSION_HEADER: str(loaded.version.number)}, media_type=JSON)

    def _loaded(self) -> Loaded:
        if loaded := self.follower.loaded:
            return loaded
        raise HTTPException(503, "no champion is loaded yet; the server's log says why", {"Retry-After": "1"})

    def _authorize(self, request: Request) -> None:
        if self.token:
            scheme, _, given = request.headers.get("authorization", "").partition(" ")
            if not (hmac.compare_digest(given.strip().encode(), self.token.encode()) and scheme.lower() == "bearer"):
                message = "send the server's token in the header `Authorization: Bearer TOKEN`"
                raise HTTPException(401, message, {"WWW-Authenticate": "Bearer"})

    async def _body(self, request: Request) -> bytes:
        """Read the body. One that declares too great a length is refused unread, and any other as it gets there."""
        body, size = bytearray(), int(request.headers.get("content-length", 0))
        chunks = request.stream()
        try:
            while max(size, len(body)) <= self.max_bytes:
                if (chunk := await anext(chunks, None)) is None:
                    return bytes(body)
                body += chunk
        except ClientDisconnect:
            raise HTTPException(400, "the request was cut short") from None
        raise HTTPException(413, f"the request is over {self.max_bytes / 1e6:g} MB; send fewer rows at a time")


def _media_type(request: Request) -> str:
    media_type, *options = request.headers.get("content-type", "").lower().replace('"', "").replace(" ", "").split(";")
    if media_type not in (CSV, JSON) or set(options) - {"charset=utf-8", ""}:
        raise HTTPException(415, f"set the header Content-Type to {CSV} or {JSON}, and send UTF-8")
    return media_type


async def _refused(_: Request, refusal: Exception) -> Response:
    assert isinstance(refusal, HTTPException)
    response = _error(refusal.status_code, refusal.detail)
    response.headers.update(refusal.headers or {})
    return response


def _error(status: int, message: str, loaded: Loaded | None = None) -> Response:
    # Python 3.13 renamed this status, and a caller's code must not depend on the server's Python.
    code = "CONTENT_TOO_LARGE" if status == 413 else HTTPStatus(status).name
    return _json(status, {"error_code": code, "message": message}, loaded)


def _json(status: int, content: dict[str, object], loaded: Loaded | None) -> Response:
    if loaded is None:
        return Response(json.dumps(content), status, media_type=JSON)
    number = loaded.version.number
    return Response(json.dumps(content | {"version": number}), status, {VERSION_HEADER: str(number)}, JSON)
