"""The checks. To add one, subclass `Check` in a file here, list it below, and declare its limit in `GateSettings`."""

from churngate.gating.checks.always_treated import AlwaysTreated
from churngate.gating.checks.auc import Auc
from churngate.gating.checks.base import Check
from churngate.gating.checks.calibration import Calibration
from churngate.gating.checks.churn import Churn
from churngate.gating.checks.ece import Ece
from churngate.gating.checks.error import Error
from churngate.gating.checks.monotone import Monotone
from churngate.gating.checks.negative_flips import NegativeFlips
from churngate.gating.checks.quality import Quality
from churngate.gating.checks.segment_ratio import SegmentRatio
from churngate.gating.checks.serving import Serving
from churngate.gating.checks.surprise import NoSurprise
from churngate.gating.checks.turnover import Turnover
from churngate.gating.result import CheckResult

# In the order in which they are shown. Where several fail, the advice is about the last that is not a budget.
CHECKS: tuple[Check, ...] = (
    Churn(),
    Turnover(),
    NegativeFlips(),
    Calibration(),
    Quality(),
    Ece(),
    Auc(),
    Error(),
    SegmentRatio(),
    Monotone(),
    AlwaysTreated(),
    NoSurprise(),
    Serving(),
)


def check_of(result: CheckResult) -> Check:
    """Return the check that gave a result."""
    return {check.name: check for check in CHECKS}[result.kind]
