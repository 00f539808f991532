"""What a URL names, and which of its parts may be stored or shown."""

import re
from typing import TYPE_CHECKING
from urllib.parse import parse_qsl, unquote_plus

from churngate.errors import SettingsError

if TYPE_CHECKING:
    from sqlalchemy import URL

STORES = ("s3", "gs", "gcs", "abfs", "abfss")
# A driver takes any option, and many can hold a secret (`odbc_connect`, `token`), so only these are kept.
PUBLIC_OPTIONS = {
    "application_name", "authentication", "catalog", "charset", "connect_timeout", "database", "dbname", "driver",
    "encrypt", "host", "http_path", "mode", "port", "role", "schema", "service", "service_name", "ssl_ca", "sslcert",
    "sslkey", "sslmode", "sslrootcert", "trusted_connection", "trustservercertificate", "uri", "user", "warehouse",
}  # fmt: skip


def _scheme(source: str) -> str:
    found = re.match(r"([A-Za-z][\w+.-]+)://", source)
    return found[1].lower() if found else ""


def is_store(source: str) -> bool:
    """Tell whether a source is the address of a file or a folder in an object store."""
    return _scheme(source) in STORES


def is_database(source: str) -> bool:
    """Tell whether a source is any other URL, which is left to SQLAlchemy."""
    return _scheme(source) not in ("", *STORES)


def _parsed(source: str) -> "URL | None":
    from sqlalchemy import make_url

    try:
        return make_url("any://" + source.partition("://")[2])
    except ValueError:
        return None


def holds_password(source: str) -> bool:
    """Tell whether a URL has a password: after its user name, or as an option of that name."""
    if not _scheme(source):
        return False
    url = _parsed(source)
    return bool(url and url.password is not None) or bool(re.search(r"[?&;](password|passwd|pwd)\b", source, re.I))


def public_url(source: str) -> str:
    """Return a URL without any part that can hold a secret. A path is returned as it is."""
    if not (scheme := _scheme(source)):
        return source
    url = _parsed(source)
    # Where a secret holds an "@" or a "?" that is not escaped, some of it may have been taken for the host.
    if url is None or url.password is not None or "?" in (url.username or ""):
        return f"{scheme}://..."
    if url.username and scheme in ("s3", "http", "https"):
        return f"{scheme}://..."
    place, _, options = source.partition("?")
    pairs = (option.partition("=") for option in options.split("&"))
    kept = ["".join(pair) for pair in pairs if pair[0].lower() in PUBLIC_OPTIONS and ";" not in unquote_plus(pair[2])]
    return re.split(r";(?=[^/]*=)", place)[0] + (f"?{'&'.join(kept)}" if kept and not is_store(source) else "")


def refuse_secret(address: str) -> str:
    """Return the address of a file or a model, unless it has a login or options, such as a signature."""
    if holds_password(address) or public_url(address) != address:
        raise SettingsError(
            f"the address {public_url(address)} must not hold a password, a key or options",
            "put the credentials in the environment, as AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY for S3",
        )
    return address


def without_secrets(message: str, source: str, password: str | None) -> str:
    """Mask, in a driver's message, the password and whatever `public_url` leaves out."""
    url = _parsed(source)
    hidden = [value for key, value in parse_qsl(source.partition("?")[2]) if key.lower() not in PUBLIC_OPTIONS]
    # An ODBC connection string is itself a list of options.
    hidden += [part.partition("=")[2].strip("{}") for value in hidden for part in value.split(";")]
    secrets = {password, url and url.password, *(value for value in hidden if len(value) > 3)}
    for secret in sorted(filter(None, secrets), key=len, reverse=True):
        message = message.replace(secret, "***")
    return message
