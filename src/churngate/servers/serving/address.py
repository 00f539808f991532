"""Where the model server listens, and whom it answers there."""

import os
import re
import socket
from ipaddress import ip_address

from churngate.errors import SettingsError, shorten
from churngate.servers.process import HOST, listen

TOKEN_VARIABLE = "CHURNGATE_SERVE_TOKEN"
_TOKEN_HINT = f"set {TOKEN_VARIABLE} to a secret, such as the output of `openssl rand -hex 16`"


def token() -> str | None:
    """Return the secret that callers must send, if one is set."""
    secret = os.environ.get(TOKEN_VARIABLE, "").strip()
    if not re.fullmatch(r"[!-~]*", secret):
        raise SettingsError("a token can hold only ASCII letters, digits and punctuation", _TOKEN_HINT)
    return secret or None


def open_port(host: str, port: int, *, needs_token: bool = True) -> socket.socket:
    """Listen, unless other machines could then call the server without a token."""
    try:
        address = str(socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0][4][0])
    except (OSError, UnicodeError):
        raise SettingsError(f'"{shorten(host)}" is not an address', f"give --host one such as {HOST}") from None
    if not token() and needs_token and not ip_address(address).is_loopback:
        raise SettingsError(f"other machines can reach {address}, so serving there needs a token", _TOKEN_HINT)
    return listen(port, "--port or --host", address)


def allowed_hosts(listener: socket.socket) -> list[str]:
    """Return the names that a request's Host header may give.

    A web page can point its own name at 127.0.0.1, and so have a browser call a server that only this machine reaches.
    """
    is_loopback = ip_address(listener.getsockname()[0]).is_loopback
    return ["localhost", HOST, "[::1]", _host(listener)] if is_loopback else ["*"]


def url_of(listener: socket.socket) -> str:
    """Return the address of a server on this socket."""
    return f"http://{_host(listener)}:{listener.getsockname()[1]}"


def _host(listener: socket.socket) -> str:
    host = listener.getsockname()[0]
    return f"[{host}]" if listener.family == socket.AF_INET6 else host
