"""A container's health check: `python healthy.py URL TEXT` succeeds if the answer holds the text.

The servers' own /health answers without a login, a database or an allowed host name, so the checks ask the API.
"""

import base64
import os
import sys
from urllib.request import ProxyHandler, Request, build_opener


def main(url: str, text: str) -> int:
    """Return 0 if all is well."""
    request = Request(url)
    if login := os.environ.get("HEALTH_LOGIN"):
        request.add_header("Authorization", f"Basic {base64.b64encode(login.encode()).decode()}")
    with build_opener(ProxyHandler({})).open(request, timeout=10) as answer:
        return 0 if text in answer.read().decode() else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
