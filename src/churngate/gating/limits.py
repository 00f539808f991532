"""The settings that the gate holds a candidate to."""

from dataclasses import dataclass

from churngate.gating.checks import round_up


@dataclass(frozen=True, kw_only=True)
class Limits:
    """Each is the setting of the same name. A limit of None adds no check, or for calibration takes the default."""

    max_churn: float = 0.025
    max_turnover: float | None = None
    top: str | None = None
    max_negative_flips: float | None = None
    max_calibration_error: float | None = None
    max_brier_loss: float | None = None
    max_ece: float | None = None
    min_auc: float | None = None
    max_error: float | None = None
    gate_segments: bool = False
    max_segment_churn: float | None = None

    @property
    def turnover(self) -> float | None:
        """The limit on turnover, which a list always has."""
        return 0.1 if self.max_turnover is None and self.top else self.max_turnover

    @property
    def segment_churn(self) -> float:
        """The limit on churn within a segment."""
        return min(1.0, 2 * self.max_churn) if self.max_segment_churn is None else self.max_segment_churn


def budget_key(check: str) -> str | None:
    """Return the setting that limits a check, if it is one on decisions that change.

    >>> [budget_key(name) for name in ("population_churn", "churn[region=north]", "auc")]
    ['max_churn', 'max_segment_churn', None]
    """
    kind = "segment_churn" if check.startswith("churn[") else check.removeprefix("population_")
    return f"max_{kind}" if kind in ("churn", "segment_churn", "turnover", "negative_flips") else None


def rounded_budget(key: str, least: float) -> float:
    """Return a value for a budget that is easy to type, and no less than `least`.

    >>> rounded_budget("max_churn", 0.01234)
    0.013
    """
    rounded = round_up(max(1.0, least * 1e4 + 1e-6)) / 1e4
    return rounded if key == "max_turnover" else min(1.0, rounded)
