"""`churngate history`."""

import json
from argparse import Namespace
from typing import Any

from churngate.config import Settings
from churngate.errors import shorten
from churngate.report.text import aligned


def history(options: Namespace, settings: Settings) -> int:
    """Print every version and every move of the alias."""
    name = settings.model_name
    from churngate.tracking import history as tracking
    from churngate.tracking.client import connect
    from churngate.tracking.registry import Registry

    found = tracking.history(Registry(connect(create=False), name))
    if options.json:
        print(json.dumps(found))
        return 0
    print(
        f"{name}: "
        + (f"version {found['champion']} is the champion" if found["champion"] else "there is no champion yet")
    )
    versions = [
        [
            _cell(v["version"]),
            _when(v["created"]),
            v["outcome"],
            _cell(v["method"]),
            _cell(v["judged_against"]),
            _share(v["churn"]),
            _held_back(v),
        ]
        for v in found["versions"]
    ]
    header = ["version", "created (UTC)", "outcome", "method", "against", "churn", "held back by"]
    print(f"\n{aligned([header, *versions], (1, 2, 3, 6))}")
    moves = [
        [
            _when(m["at"]),
            m["action"],
            _cell(m["previous"]),
            _cell(m["version"]),
            _share(m["churn"]),
            _cell(m["by"]),
            shorten(m["reason"], 200),
        ]
        for m in found["moves"]
    ]
    if moves:
        print(f"\n{aligned([['moved (UTC)', 'action', 'from', 'to', 'churn', 'by', 'reason'], *moves], (0, 1, 5, 6))}")
    return 0


def _cell(value: object) -> str:
    return "" if value is None else shorten(str(value), 30)


def _when(moment: str | None) -> str:
    return (moment or "")[:16].replace("T", " ")


def _share(value: float | None) -> str:
    return "" if value is None else f"{value:.2%}"


def _held_back(version: dict[str, Any]) -> str:
    if version["outcome"] in ("promoted", "adopted"):
        return ""
    if version["outcome"] == "passed":
        return "sign-off"
    return ", ".join(check["name"] for check in version["checks"] if check["status"] != "pass") or shorten(
        version["reason"], 100
    )
