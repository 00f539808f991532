"""`churngate history`."""

import json
from argparse import Namespace
from typing import Any
from urllib.parse import quote

from churngate.config import Settings
from churngate.config.environment import home
from churngate.errors import SettingsError, cause_of, shorten
from churngate.progress import warn
from churngate.report.history import headline
from churngate.report.text import aligned


def history(options: Namespace, settings: Settings) -> int:
    """Print every version and every move of the alias, and write them as a page."""
    name = settings.model_name
    from churngate.tracking import history as tracking
    from churngate.tracking.client import connect
    from churngate.tracking.registry import Registry

    found = tracking.history(Registry(connect(create=False), name))
    if options.json:
        print(json.dumps(found))
        return 0
    print(headline(found))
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
    origins = [[_cell(v["version"]), *_origin(v["origin"])] for v in found["versions"]]
    print(f"\n{aligned([['version', 'table', 'rows', 'period', 'fingerprint', 'commit'], *origins], (1, 3, 4, 5))}")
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
    _write_page(found)
    return 0


def _write_page(found: dict[str, Any]) -> None:
    """Write the page and say where. A home that can only be read still gives the text."""
    from churngate.report.history_page import as_page

    try:
        path = home(create=True) / "reports" / f"{found['name']}-history.html"
        path.parent.mkdir(exist_ok=True)
        files = {one["version"]: f"{found['name']}-v{one['version']}.html" for one in found["versions"]}
        reports = {number: quote(file) for number, file in files.items() if path.with_name(file).exists()}
        path.write_text(as_page(found, reports), encoding="utf-8")
    except (OSError, SettingsError) as error:
        warn(f"the page was not written: {cause_of(error)}")
    else:
        print(f"\npage: {path}")


def _origin(origin: dict[str, Any]) -> list[str]:
    table, (commit, dash, dirty) = origin["table"] or "", (origin["commit"] or "").partition("-")
    return [
        # The end of a path says the most.
        shorten(table if len(table) <= 40 else f"...{table[-37:]}"),
        f"{origin['rows']:,}" if origin["rows"] else "",
        f"{origin['first']} to {origin['last']}" if origin["first"] else "",
        (origin["fingerprint"] or "")[:8],
        commit[:10] + dash + dirty,
    ]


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
