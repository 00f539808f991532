"""How often the audit's interval on a campaign's profit covers the truth, and how often a useless offer is said to pay.

The panels are generated, and nothing is fitted. An id keeps its value and most of its risk, some of which the model
cannot see. Every row has an outcome with an offer and one without, so the true profit of the offers is known.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import expit, ndtr

from benchmarks.common import parser, show
from churngate.auditing.audit import Auditor
from churngate.auditing.joining import Timing, join
from churngate.auditing.outcomes import read_outcomes
from churngate.auditing.periods import Periods
from churngate.auditing.segments import LedgerSegments
from churngate.auditing.terms import Terms
from churngate.auditing.versions import ServedVersion
from churngate.data.release import Release, logged_scores
from churngate.data.splitting.keys import keys_of_ids
from churngate.model.policies.lists import ListPolicy
from churngate.model.policies.policy import Amount
from churngate.model.reading.columns import Column, Contract

# The share of a row's risk that an offer takes away, by its plan.
OFFERS = {
    "halves the risk": {"basic": 0.5, "plus": 0.5},
    "does nothing": {"basic": 0.0, "plus": 0.0},
    "works for some": {"basic": 0.0, "plus": 0.7},
}
CLOCK = Column("month", "number")


@dataclass(frozen=True)
class Design:
    """A campaign. `level` is the mean log odds, `skew` the spread of the log of value, and `sent` the share sent.

    Each month has the next of the `controls` as its share. Where `luck_lasts`, an id's outcome mostly repeats.
    """

    ids: int = 4000
    months: int = 4
    listed: float = 0.25
    controls: tuple[float, ...] = (0.1,)
    level: float = -2.2
    skew: float = 0.6
    cost: float = 10.0
    sent: float = 1.0
    luck_lasts: bool = False


DESIGNS = {
    "usual": Design(),
    "30 controls": Design(ids=600, months=2),
    "rare outcome": Design(level=-5.5, cost=1.0),
    "skewed values": Design(skew=1.5),
    "outcomes repeat": Design(ids=400, months=6, controls=(0.3,), luck_lasts=True),
    "chances differ": Design(controls=(0.5, 0.05)),
    "70% are sent": Design(sent=0.7),
}


def panel(design, offer, rng):
    """Return every row that was scored, with what was served, the outcome, and the outcome if left `alone`."""
    count, months = design.ids, []
    seen, hidden, luck, size = rng.normal(size=(4, count))
    ids, plan = np.arange(count), rng.choice(["basic", "plus"], count, p=[0.6, 0.4])
    for month in range(design.months):
        odds = design.level + 0.3 * (-1) ** month + seen + 0.3 * rng.normal(size=count)
        risk, share = expit(odds + 0.8 * hidden), design.controls[month % len(design.controls)]
        listed = np.argsort(-odds)[: round(design.listed * count)]
        spared = rng.choice(listed, round(share * len(listed)), replace=False)
        control, yes = (np.isin(np.arange(count), some) for some in (spared, listed))
        # The offers that are not sent are those of customers who are more at risk than they seem.
        offered = yes & ~control & (ndtr(hidden) < design.sent)
        fresh = rng.normal(size=count)
        draw = ndtr(0.95 * luck + np.sqrt(1 - 0.95**2) * fresh if design.luck_lasts else fresh)
        left = draw < risk * (1 - offered * pd.Series(plan).map(offer).to_numpy())
        served = {"decision": yes & ~control, "control": control, "chance": yes * (1 - len(spared) / len(listed))}
        cells = {"id": ids, "month": month, "plan": plan, "worth": 200 * np.exp(design.skew * size)}
        outcomes = {"offered": offered, "left": left, "alone": draw < risk}
        months.append(pd.DataFrame(cells | {"probability": expit(0.9 * odds)} | served | outcomes))
        if not design.luck_lasts:
            # Whoever leaves is replaced, so an offer also decides who is scored next month.
            ids = np.where(left, ids + count, ids)
            seen, hidden, size = np.where(left, rng.normal(size=(3, count)), [seen, hidden, size])
    return pd.concat(months, ignore_index=True)


def audited(rows, cost, treated=None, segments=()):
    """Audit a panel as `churngate audit` does, but with the ledger in memory."""
    policy = ListPolicy(share=0.25, value=Amount(1.0, Column("worth", "number")), cost=Amount(cost), success=0.5)
    versions, notes = {1: ServedVersion(1, 1, None, Release(logged_scores("probability", policy)), None)}, []
    entries = rows[["probability", "decision", "chance", "control"]].assign(
        key=keys_of_ids(rows["id"].astype("str")),
        time=rows["month"].astype(float),
        version=1,
        action=rows["decision"],
        unheld=rows["decision"] | rows["control"],
        held=None,
        previous=np.nan,
    )
    table = rows.drop(columns="worth").astype({"left": int})
    outcomes = read_outcomes(table, Contract("left", "1", "0", "id", "month", treated=treated), CLOCK, notes)
    periods = Periods.of(entries["time"].to_numpy(), CLOCK)
    joined = join(entries[["key", "time"]], outcomes, Timing(periods, 0, periods.last[-1]), notes)

    def read(first, last):
        chosen = entries["time"].between(first, last)
        return entries[chosen].reset_index(drop=True), rows.loc[chosen, ["worth"]].reset_index(drop=True)

    auditor = Auditor(
        joined, versions, notes, terms=Terms(table=table), segments=LedgerSegments(segments, table, outcomes)
    )
    return auditor.audit("subs", 1, periods, read)


def trial(design, offer, rng):
    """Run one campaign, and say how its audit did."""
    rows = panel(design, offer, rng)
    found = audited(rows, design.cost, "offered" if design.sent < 1 else None).campaign.overall
    saved, sent = rows["alone"] & ~rows["left"], rows[rows["offered"]]
    profit = rows["worth"][saved].sum() - design.cost * len(sent)
    truths = {"profit": profit, "saved": saved.sum(), "offer_success": saved.sum() / max(sent["alone"].sum(), 1)}
    covered = {key: getattr(found, key).low <= truth <= getattr(found, key).high for key, truth in truths.items()}
    return covered | {
        "said to pay": found.profit.low > 0,
        "if free": found.profit.low + found.cost > 0,
        "true profit": profit,
        "estimate": found.profit.estimate,
        "width": found.profit.high - found.profit.low,
    }


def results(designs, offers, seeds):
    for name in designs:
        for offer in offers:
            streams = ([seed, list(DESIGNS).index(name), list(OFFERS).index(offer)] for seed in seeds)
            trials = [trial(DESIGNS[name], OFFERS[offer], np.random.default_rng(stream)) for stream in streams]
            yield {"design": name, "offer": offer} | pd.DataFrame(trials).mean().to_dict()


if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("--seeds", type=int, nargs=2, default=(1000, 1200), metavar=("FIRST", "END"))
    arguments.add_argument("--designs", nargs="+", choices=DESIGNS, default=list(DESIGNS))
    arguments.add_argument("--offers", nargs="+", choices=OFFERS, default=list(OFFERS))
    options = arguments.parse_args()
    found = results(options.designs, options.offers, range(*options.seeds))
    show({"campaigns": pd.DataFrame(found)}, options.json)
