"""One-sided confidence bounds on a share of rows."""

import math

from scipy.special import betaincinv

# The chance that a bound is on the wrong side of the truth.
ALPHA = 0.05


def upper_share(share: float, size: float, alpha: float = ALPHA) -> float:
    """Return the Clopper-Pearson upper bound of a share seen in `size` independent rows.

    >>> round(upper_share(0.0, 100), 4)
    0.0295
    """
    return 1.0 if share >= 1 - 1e-12 else float(betaincinv(share * size + 1, size - share * size, 1 - alpha))


def lower_share(share: float, size: float, alpha: float = ALPHA) -> float:
    """Return the Clopper-Pearson lower bound."""
    return 1 - upper_share(1 - share, size, alpha)


def round_up(number: float) -> int:
    """Round a count up to two significant digits.

    >>> round_up(1234.5)
    1300
    """
    step = 10 ** max(0, int(math.log10(number)) - 1)
    return math.ceil(number / step) * step
