"""AUC: how well the rows are ranked. Its limit is a floor."""

import math

from churngate.gating.checks.base import Check
from churngate.gating.evidence import Evidence
from churngate.gating.result import CheckResult, Status, settled, status_of
from churngate.metrics.bounds import lower_share, upper_share
from churngate.metrics.probabilities import auc_with_error
from churngate.metrics.weights import RowWeights
from churngate.model.reading.cells import Floats


class Auc(Check):
    name, setting, metric, unit = "auc", "min_auc", "auc", ".3f"
    question = "Does it rank the rows well?"
    meaning = "AUC is the chance that a positive row scores above a negative one. Here the limit is a floor."
    finding = "{its} AUC is {estimate}, against a floor of {limit}"
    claim = "{its} AUC is at least {limit}"
    fault = "{it} ranks the rows less well than was asked"

    def measure(self, evidence: Evidence, limit: float) -> CheckResult:
        return auc_check(evidence.rows.labels, evidence.probability, evidence.rows.weights, limit)

    def is_inside(self, result: CheckResult) -> bool:
        return result.estimate >= result.limit


def auc_check(labels: Floats, probability: Floats, weights: RowWeights, limit: float) -> CheckResult:
    """Check that the AUC is at least `limit`; the bound is a lower one."""
    auc, error = auc_with_error(labels, probability, weights)
    if math.isnan(auc):
        return CheckResult("auc", "inconclusive", auc, auc, limit)
    # The AUC is a share of pairs. It is bounded as a share of as many rows as would have its standard error,
    # which stays honest near 1, where the error vanishes: then the rarer class's rows are all that counts.
    rarer = min(weights.where(labels == label).effective_size for label in (0, 1))
    size = min(auc * (1 - auc) / error**2, 3 * rarer) if error > 1e-12 else rarer

    def status(times: float) -> Status:
        return status_of(lower_share(auc, size * times) >= limit, upper_share(auc, size * times) < limit)

    return settled(CheckResult("auc", status(1), auc, lower_share(auc, size), limit), status, weights)
