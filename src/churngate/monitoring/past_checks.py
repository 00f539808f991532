"""A check by `monitor`, cut down to what is followed over time."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from churngate.monitoring.health import Health


@dataclass(frozen=True)
class PastCheck:
    """A model's checks have a `number`, from 1. Those of version 0.1.0 have 0, and no `champion`."""

    number: int
    at: datetime
    champion: int | None
    outcome: str
    figures: dict[str, float]

    @classmethod
    def of(cls, health: Health, earlier: Sequence["PastCheck"]) -> "PastCheck":
        """Return today's check, as the next after the `earlier` ones."""
        figures = {
            "breach": float(bool(health.breaches)),
            "rows": float(health.rows),
            "labelled_rows": float(health.labelled_rows),
            "unchecked_rows": float(health.treated.unchecked),
            "score_drift": health.scores.index,
            "feature_drift": max((one.index for one in health.features if not one.moves_with_time), default=0.0),
        }
        figures |= {"k": health.calibration.estimate} if health.calibration else {}
        figures |= {f"expected/{key}": value for key, value in health.expected.items()}
        # Without the riskiest rows, the results would look like a leap from those of earlier checks.
        if not health.treated.unchecked:
            figures |= {f"observed/{key}": value for key, value in health.observed.items()}
        number = 1 + max((check.number for check in earlier), default=0)
        return cls(number, datetime.now(UTC), health.champion, health.outcome, figures)
