"""The page of a name's whole history."""

from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

from churngate.gating.checks import Calibration, Churn
from churngate.report.history import Entry, headline, move_sentence, pause_sentence, standing
from churngate.report.history_figure import history_figure
from churngate.report.origin import Origin
from churngate.report.page import TEMPLATES
from churngate.report.panels import cut


def as_page(history: Entry, reports: Mapping[int, str]) -> str:
    """Return one HTML page that makes no request and runs no script. `reports` has addresses, by version."""
    versions, moves = [_with_figures(version) for version in history["versions"]], history["moves"]
    return TEMPLATES.get_template("history.html").render(
        headline=headline(history),
        pause=pause_sentence(moves),
        reports=reports,
        written=datetime.now(UTC),
        versions=[
            version
            | {
                "origin": Origin(**version["origin"]),
                "standing": standing(version["version"], version["outcome"], moves),
            }
            for version in versions
        ],
        moves=[move | {"sentence": move_sentence(move)} for move in moves],
        pictures={"history": cut(history_figure(versions, moves))} if any(one["checks"] for one in versions) else {},
    )


def _with_figures(version: Entry) -> dict[str, Any]:
    """Add `figures`: for churn, K and the Brier score, the version's `own`, the `champion`'s and the `limit`."""
    checks, metrics = {check["name"]: check for check in version["checks"]}, version["metrics"]
    churn, calibration = checks.get(Churn.name, {}), checks.get(Calibration.name, {})
    own, champion = metrics.get("challenger", {}), metrics.get("champion", {})
    figures = {
        "churn": {"own": version["churn"], "champion": None, "limit": churn.get("limit")},
        "k": {"own": calibration.get("estimate"), "champion": champion.get("k"), "limit": calibration.get("limit")},
        "brier": {"own": own.get("brier"), "champion": champion.get("brier"), "limit": None},
    }
    return {**version, "figures": figures}
