"""How large a control group must be for an offer's effect to show."""

import math
from statistics import NormalDist

POWER, CONFIDENCE = 0.8, 0.95


def controls_needed(risk: float, success: float, chance: float) -> int:
    """Return the size at which the 95% interval on the effect leaves out 0 in four campaigns of five.

    `risk` is the mean probability of those who would be acted on, `success` the share of offers that work, and
    `chance` the share of those rows that is treated. With p = risk, q = p(1 - success) and r = chance / (1 - chance),
    it is (z₁ + z₂)² (p(1 - p) + q(1 - q) / r) / (p - q)².

    >>> controls_needed(risk=0.4, success=0.5, chance=0.9)
    51
    """
    z = NormalDist().inv_cdf((1 + CONFIDENCE) / 2) + NormalDist().inv_cdf(POWER)
    treated = risk * (1 - success)
    variance = risk * (1 - risk) + treated * (1 - treated) * (1 - chance) / chance
    return max(1, math.ceil(z**2 * variance / (risk - treated) ** 2))
