"""ECE: the calibration error in bins."""

import math

from scipy.special import ndtri

from churngate.gating.checks.base import Check
from churngate.gating.evidence import Evidence
from churngate.gating.result import CheckResult, Status, residual_error, settled, status_of
from churngate.metrics.bounds import ALPHA
from churngate.metrics.probabilities import ECE_BINS, ece
from churngate.metrics.weights import RowWeights
from churngate.model.reading.cells import Floats


class Ece(Check):
    name, setting, metric, unit = "ece", "max_ece", "ece", ".3f"
    question = "Are the probabilities true on average?"
    meaning = "ECE is the mean gap between predicted and actual rates, over ten ranges of probability."
    finding = "{its} ECE is {estimate}, against a limit of {limit}"
    claim = "{its} ECE is within {limit}"
    fault = "{its} probabilities are too far from what really happens"

    def measure(self, evidence: Evidence, limit: float) -> CheckResult:
        return ece_check(evidence.rows.labels, evidence.probability, evidence.rows.weights, limit)


def ece_check(labels: Floats, probability: Floats, weights: RowWeights, limit: float) -> CheckResult:
    """Check the binned calibration error, which noise inflates by up to `sqrt(bins)` standard errors."""
    estimate, error = ece(labels, probability, weights), residual_error(labels, probability, weights)
    z = float(ndtri(1 - ALPHA))

    def status(times: float) -> Status:
        s = error / math.sqrt(times)
        return status_of(estimate + z * s <= limit, estimate - (z + math.sqrt(ECE_BINS)) * s > limit)

    return settled(CheckResult("ece", status(1), estimate, estimate + z * error, limit), status, weights)
