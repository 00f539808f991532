"""What an audit logs to its MLflow run."""

from churngate.auditing.arms import Effect
from churngate.auditing.audit import Audit
from churngate.auditing.results import PeriodResult
from churngate.tracking.runs import Run

_PREFIX = "audit/"


def log_audit(run: Run, audit: Audit, page: bytes) -> None:
    """Log an audit. A period's metrics have its place as their step, and a comparison's its version."""
    run.log_json("audit.json", audit.to_dict())
    run.log_files({"audit.html": page})
    run.log_tags({"outcome": audit.outcome, f"{_PREFIX}champion": audit.champion})
    run.log_values({f"{_PREFIX}rows": audit.rows, f"{_PREFIX}outcomes": audit.outcomes}, map(_figures, audit.periods))
    run.log_segments(audit.segments, _PREFIX)
    if campaign := audit.campaign:
        run.log_tags({f"{_PREFIX}campaign": campaign.result})
    if campaign and campaign.overall:
        folder = f"{_PREFIX}{'assumed' if campaign.assumes else 'campaign'}/"
        run.log_values({folder + key: value for key, value in _effects(campaign.overall).items()})
    for one in audit.comparisons:
        keys = ("rows", "brier", "previous_brier", "loss", "low", "high")
        run.log_values({f"{_PREFIX}comparison/{key}": getattr(one, key) for key in keys}, at=one.version)


def _effects(effect: Effect) -> dict[str, float]:
    figures: dict[str, float] = {"offers": effect.offers, "controls": effect.controls}
    for key in ("effect", "offer_success", "saved", "profit"):
        if found := getattr(effect, key):
            figures |= {key: found.estimate, f"{key}_low": found.low, f"{key}_high": found.high}
    return figures


def _figures(result: PeriodResult) -> dict[str, float]:
    figures = {key: getattr(result, key) for key in ("version", "outcome_share", "changes", "held")}
    figures |= {key: result.observed[key] for key in ("error", "precision", "brier", "k") if key in result.observed}
    if result.flips:
        figures["flips"] = result.flips.share
    return {f"{_PREFIX}period/{key}": value for key, value in figures.items()}
