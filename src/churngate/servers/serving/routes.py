"""The server's routes, which are those of MLflow's own."""

import asyncio
import hmac
import json
import random
import time
from contextlib import suppress
from http import HTTPStatus

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import BaseRoute, Mount, Route
from starlette.types import Lifespan, Receive, Scope, Send

from churngate.errors import DataError, cause_of
from churngate.pipeline.memory import release_freed_memory
from churngate.progress import warn
from churngate.servers.serving.answers import CSV, JSON, AnswerTooLargeError, answer, count_of_reasons
from churngate.servers.serving.caller import Caller, CallerGoneError
from churngate.servers.serving.follower import Follower, Loaded
from churngate.servers.serving.lanes import BusyError, Place, lanes_for
from churngate.servers.serving.recorder import Recorder
from churngate.servers.serving.scored import Scored

VERSION_HEADER = "X-Model-Version"
_SOON = {"Retry-After": "1"}
_LONGEST_RETRY_SECONDS, _WARNING_SECONDS = 5, 60
_DISCARDED_AT_ONCE = 8


def application(
    models: list["ServedModel"], hosts: list[str], lifespan: Lifespan[Starlette] | None = None
) -> Starlette:
    """Serve each model under /models/NAME, and the first also at the root, to requests that name one of `hosts`."""
    mounts = [Mount(f"/models/{model.follower.name}", routes=model.routes()) for model in models]
    return Starlette(
        routes=[*models[0].routes(), *mounts],
        middleware=[Middleware(TrustedHostMiddleware, allowed_hosts=hosts, www_redirect=False)],
        exception_handlers={HTTPException: _refused},
        lifespan=lifespan,
    )


class ServedModel:
    """One model's routes. A request that does not say how many `reasons` it wants gets so many."""

    def __init__(
        self, follower: Follower, recorder: Recorder | None, reasons: int, token: str | None, max_bytes: int
    ) -> None:
        self.follower, self.recorder, self.token, self.max_bytes = follower, recorder, token, max_bytes
        self.reasons, self.lanes = reasons, lanes_for(max_bytes)
        self._discarding = asyncio.Semaphore(_DISCARDED_AT_ONCE)
        self._next_warning = 0.0

    def routes(self) -> list[BaseRoute]:
        """Return them. /invocations is this object's own call, since it goes on after its response is made."""
        return [
            Route("/invocations", self, methods=["POST"]),
            Route("/ping", self._health),
            Route("/health", self._health),
            Route("/version", self._version),
        ]

    async def _health(self, _: Request) -> Response:
        self._loaded()
        # A server that is busy, or cannot record, still answers, so it must not be taken out of service.
        return Response(json.dumps(self.recorder.health()) if self.recorder else "\n", media_type=JSON)

    async def _version(self, request: Request) -> Response:
        self._authorize(request)
        # Read first: it is set after the version changes, so it cannot vouch for one that is being replaced.
        is_current = self.follower.is_current_everywhere()
        loaded = self._loaded()
        return _json(200, {"name": self.follower.name, "current": is_current}, loaded)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Answer a request for predictions, or refuse it."""
        caller = Caller(receive, send)
        with suppress(CallerGoneError, TimeoutError):
            if refusal := await self._answer(Request(scope), caller):
                await caller.refuse(refusal, self._discarding)

    async def _answer(self, request: Request, caller: Caller) -> Response | None:
        """Send a request its predictions, and record them if they were taken. Or else return a refusal."""
        try:
            self._authorize(request)
            media_type = _media_type(request)
            self._loaded()
            reasons = count_of_reasons(request.query_params.get("reasons", self.reasons))
            with Place(self.lanes) as place:
                await self._read(request, caller, place, has_reasons=reasons > 0)
                scoring = place.run(lambda: self._score(place, media_type, reasons), lambda: self._must_wait(place))
                response, scored = await caller.waits_for(scoring)
                await caller.answer(response)
                if self.recorder and scored:
                    self.recorder.add(scored)
                return None
        except HTTPException as refusal:
            return await _refused(request, refusal)
        except DataError as error:
            return _error(400, error.message, self._loaded())
        except BusyError:
            self._warn_of_overload()
            # Callers that are refused together must not all come back together.
            later = {"Retry-After": str(random.randint(1, _LONGEST_RETRY_SECONDS))}
            return _error(503, "too many requests are waiting; send this one again soon", headers=later)
        except TimeoutError:
            return _error(408, "the request's body came too slowly", headers={"Connection": "close"})
        # uvicorn cancels what is still under way some seconds into a stop.
        except asyncio.CancelledError:
            return _error(503, "the server is stopping", headers=_SOON)

    async def _read(self, request: Request, caller: Caller, place: Place, *, has_reasons: bool) -> None:
        """Read the body. One that declares its length is refused unread if it must be, and any other as it grows."""

        def reserve(size: int) -> None:
            if size > self.max_bytes:
                raise HTTPException(413, f"the request is over {self.max_bytes / 1e6:g} MB; send fewer rows at a time")
            place.reserve(size, has_reasons=has_reasons)

        reserve(declared := int(request.headers.get("content-length", 0)))
        async for piece in caller.body():
            reserve(max(declared, len(place.body) + len(piece)))
            place.body += piece
        # JSON can ask in its `params`. Only the lane hangs on this guess.
        place.reserve(len(place.body), has_reasons=has_reasons or b'"reasons"' in place.body)

    def _must_wait(self, place: Place) -> bool:
        """Tell whether to put off scoring until the ledger has caught up. Small requests add little to it."""
        return bool(self.recorder and self.recorder.is_behind and not place.is_small)

    def _score(self, place: Place, media_type: str, reasons: int) -> tuple[Response, Scored | None] | None:
        """Return the response and what to record of it, or None where the caller has gone meanwhile."""
        loaded, body, place.body = self._loaded(), bytes(place.body), bytearray()
        try:
            made = answer(loaded, body, media_type, self.recorder, reasons, self.max_bytes, lambda: not place.is_left)
        except CallerGoneError:
            return None
        except DataError as error:
            # Its hint names flags, which a caller does not have.
            return _error(413 if isinstance(error, AnswerTooLargeError) else 400, error.message, loaded), None
        except Exception as error:
            warn(f"version {loaded.version.number} of {self.follower.name} failed on a request: {cause_of(error)}")
            return _error(500, "the model failed on these rows; the server's log has the cause", loaded), None
        finally:
            if place.is_large:
                release_freed_memory()
        place.hold_answer(len(made.content) + (made.scored.size if made.scored else 0))
        return Response(memoryview(made.content), 200, {VERSION_HEADER: str(loaded.version.number)}, JSON), made.scored

    def _warn_of_overload(self) -> None:
        if (now := time.monotonic()) >= self._next_warning:
            self._next_warning = now + _WARNING_SECONDS
            warn(f"the server of {self.follower.name} is too busy, and refuses requests; --workers adds processes")

    def _loaded(self) -> Loaded:
        if loaded := self.follower.loaded:
            return loaded
        raise HTTPException(503, "no champion is loaded yet; the server's log says why", _SOON)

    def _authorize(self, request: Request) -> None:
        if self.token:
            scheme, _, given = request.headers.get("authorization", "").partition(" ")
            if not (hmac.compare_digest(given.strip().encode(), self.token.encode()) and scheme.lower() == "bearer"):
                message = "send the server's token in the header `Authorization: Bearer TOKEN`"
                raise HTTPException(401, message, {"WWW-Authenticate": "Bearer"})


def _media_type(request: Request) -> str:
    media_type, *options = request.headers.get("content-type", "").lower().replace('"', "").replace(" ", "").split(";")
    if media_type not in (CSV, JSON) or set(options) - {"charset=utf-8", ""}:
        raise HTTPException(415, f"set the header Content-Type to {CSV} or {JSON}, and send UTF-8")
    return media_type


async def _refused(_: Request, refusal: Exception) -> Response:
    assert isinstance(refusal, HTTPException)
    return _error(refusal.status_code, refusal.detail, headers=dict(refusal.headers or {}))


def _error(status: int, message: str, loaded: Loaded | None = None, headers: dict[str, str] | None = None) -> Response:
    # Python 3.13 renamed this status, and a caller's code must not depend on the server's Python.
    code = "CONTENT_TOO_LARGE" if status == 413 else HTTPStatus(status).name
    response = _json(status, {"error_code": code, "message": message}, loaded)
    response.headers.update(headers or {})
    return response


def _json(status: int, content: dict[str, object], loaded: Loaded | None) -> Response:
    if loaded is None:
        return Response(json.dumps(content), status, media_type=JSON)
    number = loaded.version.number
    return Response(json.dumps(content | {"version": number}), status, {VERSION_HEADER: str(number)}, JSON)
