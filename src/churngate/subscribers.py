"""Made-up subscribers whose true attrition probabilities are known, and a campaign to keep them."""

from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd
from scipy.special import expit

from churngate.model.reading.cells import Flags, Floats


def subscribers(count: int, seed: int = 0) -> tuple[pd.DataFrame, Floats]:
    """Return the table, whose target is `left`, and each row's true probability of leaving."""
    rng = np.random.default_rng(seed)
    contract = rng.choice(["monthly", "one year", "two years"], count, p=[0.55, 0.25, 0.20])
    monthly = contract == "monthly"
    tenure = np.minimum(np.ceil(rng.gamma(np.where(monthly, 1.2, 3.0), 14)), 120).astype(int)
    plan = rng.choice(["basic", "standard", "premium"], count, p=[0.3, 0.45, 0.25])
    charges = (np.select([plan == "basic", plan == "standard"], [25, 55], 90) * rng.lognormal(0, 0.15, count)).round(2)
    usage = (rng.lognormal(2.6, 0.7, count) * np.where(plan == "basic", 0.6, 1)).round(1)
    tickets = rng.poisson(rng.gamma(1.0, 1.1, count))
    late = rng.binomial(6, rng.beta(0.6, 6, count))
    autopay = rng.random(count) < np.where(monthly, 0.4, 0.7)
    region = rng.choice(["north", "south", "east", "west"], count)
    satisfaction = np.clip(np.round(7.5 - 0.5 * tickets + rng.normal(0, 1.8, count)), 1, 10)
    truth = expit(
        -1.0
        + np.select([monthly, contract == "one year"], [1.0, -0.3], -1.2)
        + 1.3 * np.exp(-tenure / 10)
        + 0.55 * np.log(charges / usage / 4)
        + tickets * np.where(monthly, 0.30, 0.12)
        + 0.30 * late
        - 0.5 * autopay
        - 0.22 * (satisfaction - 7)
        + 0.6 * ((region == "west") & (plan == "premium"))
    )
    table = {
        "subscriber": [f"S{number:07}" for number in range(count)],
        "region": region,
        "plan": plan,
        "contract": contract,
        "tenure_months": tenure,
        "monthly_charges": charges,
        "usage_hours": usage,
        "support_tickets": tickets,
        "late_payments": late,
        "autopay": autopay,
        "satisfaction": np.where(rng.random(count) < 0.15, np.nan, satisfaction),
        "left": np.where(rng.random(count) < truth, "yes", "no"),
    }
    return pd.DataFrame(table), truth


def campaign(
    count: int, dates: Sequence[str], success: float, choose: Callable[[pd.DataFrame, str], Flags]
) -> tuple[pd.DataFrame, Flags]:
    """Play a month from each date, in which `choose` says who of `count` subscribers gets an offer.

    An offer keeps a share `success` of those who would have left, and newcomers take the places of those who go.
    Return a row for each subscriber and month, with whether they were `offered` and `left`; and which rows were saved.
    """
    everyone, risk = subscribers(count * len(dates), seed=2)
    everyone = everyone.assign(subscriber="C" + everyone["subscriber"].str[1:]).drop(columns="left")
    rng, gone, months, saved = np.random.default_rng(3), np.zeros(len(everyone), dtype=bool), [], []
    for date in dates:
        present = np.flatnonzero(~gone)[:count]
        offered = choose(rows := everyone.iloc[present], date)
        would_leave = rng.random(count) < risk[present]
        saved.append(would_leave & offered & (rng.random(count) < success))
        gone[present] = would_leave & ~saved[-1]
        months.append(rows.assign(date=date, offered=offered, left=np.where(gone[present], "yes", "no")))
    return pd.concat(months, ignore_index=True), np.concatenate(saved)
