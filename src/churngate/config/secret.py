"""A home's secret, which is the login to the servers that churngate starts on it."""

import errno
import secrets
import stat
from pathlib import Path

from filelock import FileLock

from churngate.errors import SettingsError

USER = "churngate"
_HINT = "set CHURNGATE_HOME to a folder of your own, which may be inside this one"


def secret_file(home: Path) -> Path:
    """Return where a home keeps its secret."""
    return home / "secret"


def secret_of(home: Path) -> str:
    """Return a home's secret, making one if it has none, and close the home to other accounts.

    All of it is closed, since whoever can change its databases or its models can run code too.
    """
    file = secret_file(home)
    try:
        # The sticky bit marks a folder that is meant for everyone, such as /tmp.
        if home.stat().st_mode & stat.S_ISVTX:
            raise SettingsError(f"cannot keep a secret in {home}, which all accounts share", _HINT)
        home.chmod(0o700)
        with FileLock(home / "secret.lock"):
            file.touch(0o600)
            file.chmod(0o600)
            if not (secret := file.read_text(errors="replace").strip()):
                file.write_text(secret := secrets.token_hex(24))
    except OSError as error:
        if error.errno == errno.ENOSPC:
            raise
        raise SettingsError(f"cannot keep a secret in {home}: {error.strerror}", _HINT) from None
    return secret


def login_of(home: Path) -> str:
    """Return a home's login as Prefect takes it, `user:password`."""
    return f"{USER}:{secret_of(home)}"
