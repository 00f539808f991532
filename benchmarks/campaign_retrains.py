"""Twelve monthly retrains during a campaign: whether the probabilities stay the risk if left alone, and what they earn.

The panel is generated, so each row's true risk is known. Every loop keeps a control group, and differs only in what
its retrains are told: who was treated (churngate), nothing (unaware), or each outcome as it would have been (oracle).
"""

import numpy as np
import pandas as pd
from scipy.special import expit

from benchmarks.common import each, parser, show
from churngate.config import Settings
from churngate.errors import DataError
from churngate.pipeline.retrain import retrain
from churngate.pipeline.runtime import Runtime
from churngate.pipeline.treatment import Offers
from churngate.progress import quiet

# The share of a row's risk that an offer takes away, by its plan.
OFFERS = {
    "halves the risk": {"basic": 0.5, "plus": 0.5},
    "does nothing": {"basic": 0.0, "plus": 0.0},
    "works for some": {"basic": 0.75, "plus": 0.0},
}
LOOPS = ("oracle", "churngate", "unaware")
VALUE, COST, CONTROL, HISTORY, MONTHS = 500, 40, 0.1, 3, 12
FEATURES = ["id", "month", "usage", "tickets", "bill", "plan", "noise"]


def panel(customers, seed):
    """Yield each month's rows, with their true `risk` and their `luck`. What makes customers leave turns slowly."""
    rng = np.random.default_rng(seed)
    z, plan = rng.normal(size=(4, customers)), rng.choice(["basic", "plus"], customers, p=[0.6, 0.4])
    for month in range(HISTORY + MONTHS + 1):
        z, turn = 0.8 * z + 0.6 * rng.normal(size=z.shape), month / 30
        odds = -2.7 - np.cos(turn) * z[0] + (0.3 + np.sin(turn)) * z[1] + 0.4 * z[1] * z[2] + 0.5 * (plan == "basic")
        cells = dict(zip(["usage", "tickets", "bill", "noise"], z.round(3), strict=True))
        truth = {"risk": expit(odds), "luck": rng.random(customers), "draw": rng.random(customers)}
        yield pd.DataFrame({"id": np.arange(customers), "month": month, "plan": plan} | cells | truth)


class Recorded(Runtime):
    """Tells a retrain what a ledger would of some rows."""

    tries_remedies = False

    def __init__(self, rows):
        super().__init__()
        self.rows = rows

    def offers(self, settings):
        if (rows := self.rows) is None:
            return None
        spared = (rows["flagged"] & ~rows["offered"]).to_numpy()
        return lambda _: Offers(rows["offered"].to_numpy(), rows["flagged"].to_numpy() * (1 - CONTROL), spared)


def loop(kind, offer, seed, customers):
    """Serve the first model, and then retrain after each month. Return the last month's risk and the whole profit."""
    money = {"value": str(VALUE), "offer_cost": str(COST), "offer_success": 0.5}
    settings = Settings(target="left", id="id", time="month", **money)
    months, champion, profits, promoted = [], None, [], 0
    for month, rows in enumerate(panel(customers, seed)):
        flagged = np.zeros(len(rows), dtype=bool)
        if month >= HISTORY:
            past = pd.concat(months, ignore_index=True)
            table = past[FEATURES].assign(left=past["alone" if kind == "oracle" else "left"] * 1)
            try:
                with quiet():
                    run = retrain(table, settings, champion, Recorded(past if kind == "churngate" else None))
            except DataError:
                run = None
            if run and (champion is None or run.verdict.outcome == "promoted"):
                promoted += champion is not None
                champion = run.numbered(month)
            scored = champion.predictor.score(rows[FEATURES])
            flagged = scored.decision
        offered, success = flagged & (rows["draw"] >= CONTROL), rows["plan"].map(OFFERS[offer])
        outcomes = {"alone": rows["luck"] < rows["risk"], "left": rows["luck"] < rows["risk"] * (1 - offered * success)}
        months.append(rows.assign(flagged=flagged, offered=offered, **outcomes))
        profits.append((VALUE * success * rows["risk"] - COST)[offered].sum())
    return {
        "offer": offer,
        "loop": kind,
        "seed": seed,
        "promoted": promoted,
        "flagged": flagged.mean(),
        "predicted / true": scored.probability[flagged].mean() / rows["risk"][flagged].mean(),
        "profit": sum(profits[HISTORY + 1 :]),
        "last month": profits[-1],
    }


if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3])
    arguments.add_argument("--customers", type=int, default=5000)
    arguments.add_argument("--offers", nargs="+", choices=OFFERS, default=list(OFFERS))
    arguments.add_argument("--loops", nargs="+", choices=LOOPS, default=list(LOOPS))
    options = arguments.parse_args()
    cases = [(kind, offer, seed) for offer in options.offers for seed in options.seeds for kind in options.loops]
    show({"retrains": pd.DataFrame(each(loop, [(*case, options.customers) for case in cases]))}, options.json)
