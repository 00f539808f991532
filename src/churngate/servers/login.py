"""The login in front of churngate's own Prefect and MLflow servers.

A program sends the home's secret as a password. A browser brings it once, as `?token=`, and gets a cookie. Browsers
send a host's cookies to all of its ports, so that one cookie opens both UIs.
"""

import base64
import hashlib
import hmac
import json
from contextlib import suppress
from urllib.parse import quote

from starlette.requests import HTTPConnection
from starlette.responses import HTMLResponse, JSONResponse, RedirectResponse, Response
from starlette.status import WS_1008_POLICY_VIOLATION
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from churngate.config.secret import USER

_COOKIE_SECONDS = 30 * 24 * 3600
_WHERE = "the file <code>secret</code> in churngate's home, which is <code>.churngate</code> in the project's folder"
_PAGE = """<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="color-scheme" content="light dark"><title>Log in to churngate</title>
<body style="font: 16px/1.5 system-ui, sans-serif; max-width: 34em; margin: 15vh auto; padding: 0 1em">
<h1>Log in to churngate</h1>
<p>Open a link that <code>churngate up</code> printed in your terminal, or paste the secret here. It is in {where}
unless <code>CHURNGATE_HOME</code> names another.</p>
<form><label>Secret <input name="token" type="password" size="36" required autofocus></label> <button>Log in</button>
</form><p role="alert">{alert}</p></body></html>"""


class Login:
    """An application that passes on only the requests that have the secret, and those for the path `health`."""

    def __init__(self, app: ASGIApp, secret: str, health: str) -> None:
        self._app, self._secret, self._health, self._login = app, secret, health, f"{USER}:{secret}"
        digest = hashlib.sha512(secret.encode()).hexdigest()
        # Each home's cookie has its own name, so that a browser can be logged in to several.
        self._cookie_name, self._cookie = f"churngate-{digest[:8]}", digest[64:]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Answer one connection."""
        if scope["type"] == "lifespan":
            return await self._app(scope, receive, send)
        request = HTTPConnection(scope)
        is_known = self._has_password(request) or self._has_cookie(request)
        if scope["type"] == "websocket":
            return await (self._app if is_known else self._ask_websocket)(scope, receive, send)
        is_get, token = scope["method"] == "GET", request.query_params.get("token")
        if is_get and token and _same(token.strip(), self._secret):
            return await self._welcome(request)(scope, receive, send)
        is_open = is_get and scope["path"] == self._health
        return await (self._app if is_known or is_open else _refusal(request))(scope, receive, send)

    def _has_password(self, request: HTTPConnection) -> bool:
        expected = f"Basic {base64.b64encode(self._login.encode()).decode()}"
        return _same(request.headers.get("authorization", ""), expected)

    def _has_cookie(self, request: HTTPConnection) -> bool:
        """A page from another port can have the browser send the cookie too, and the browser then names that page."""
        origin = request.headers.get("origin")
        is_own_page = origin is None or origin.partition("://")[2] == request.headers.get("host")
        return is_own_page and _same(request.cookies.get(self._cookie_name, ""), self._cookie)

    def _welcome(self, request: HTTPConnection) -> Response:
        """Set the cookie, and take the secret out of the address bar."""
        path, query = quote(request.scope["path"].lstrip("/")), request.url.remove_query_params("token").query
        response = RedirectResponse(f"/{path}?{query}".removesuffix("?"), 303, {"Cache-Control": "no-store"})
        response.set_cookie(self._cookie_name, self._cookie, _COOKIE_SECONDS, httponly=True, samesite="lax")
        return response

    async def _ask_websocket(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Prefect's clients send their login as the first message. The application sees nothing until that is right."""
        refusal = {"type": "websocket.close", "code": WS_1008_POLICY_VIOLATION, "reason": "Unauthorized"}
        held = [await receive()]
        if "prefect" not in scope["subprotocols"]:
            return await send(refusal)
        await send({"type": "websocket.accept", "subprotocol": "prefect"})
        held.append(first := await receive())
        if first["type"] == "websocket.disconnect":
            return None
        if not _same(_token_in(first), self._login):
            return await send(refusal)

        async def replay() -> Message:
            return held.pop(0) if held else await receive()

        async def send_once_accepted(message: Message) -> None:
            if message["type"] != "websocket.accept":
                await send(message)

        return await self._app(scope, replay, send_once_accepted)


def _same(given: str, expected: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), expected.encode())


def _token_in(message: Message) -> str:
    with suppress(ValueError, TypeError, KeyError):
        return str(json.loads(message["text"])["token"])
    return ""


def _refusal(request: HTTPConnection) -> Response:
    if "text/html" in request.headers.get("accept", ""):
        alert = "That is not this home's secret." if "token" in request.query_params else ""
        return HTMLResponse(_PAGE.format(where=_WHERE, alert=alert), 401)
    message = f'Log in as "{USER}". The password is in the file "secret" in the home of `churngate up`.'
    return JSONResponse({"error_code": "UNAUTHENTICATED", "message": message}, 401)
