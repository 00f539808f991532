"""`monitor` during a campaign, on made-up customers whose risk if left alone is known."""

import numpy as np
import pandas as pd
from scipy.special import expit

from benchmarks.common import parser, retrain, show
from churngate.config import Settings
from churngate.data.treatment import Treatment
from churngate.monitoring.health import examine

SIZES = (2_000, 10_000)
CONTROL = 0.1
# The share of offers that work, and a factor on the true odds of the yeses, which makes the model wrong unless it is 1.
WORLDS = ((0.0, 1), (0.2, 1), (0.5, 1), (0.5, 2))


def customers(count, rng):
    frame = pd.DataFrame({"usage": rng.normal(size=count), "tickets": rng.poisson(0.7, count)})
    return frame, (0.5 * frame["tickets"] - 2.2 - frame["usage"]).to_numpy()


def checks(run, size, success, factor, rng):
    """Yield what `monitor` finds in one campaign, for each thing that it may be told."""
    frame, log_odds = customers(size, rng)
    yes = run.model.score(frame).decision
    risk, luck, nobody = expit(log_odds + yes * np.log(factor)), rng.random(size), np.zeros(size, dtype=bool)
    drawn = yes & (rng.random(size) >= CONTROL)
    told = {
        "that nobody was treated": (yes, Treatment.of(nobody, np.zeros(size))),
        "nothing": (yes, None),
        "of a control group": (drawn, Treatment.of(drawn, yes * (1 - CONTROL))),
    }
    for words, (treated, treatment) in told.items():
        after = frame.assign(y=(luck < risk * (1 - success * treated)).astype(int))
        health = examine(run.model, run.release.profile, after, Settings(name="benchmark"), 1, treatment)
        yield {
            "told": words,
            "breach": health.calibration.status == "fail",
            "presumed": health.treated.is_presumed,
            "precision over true": health.observed["precision"] / risk[yes].mean(),
        }


if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("--seed", type=int, default=1)
    arguments.add_argument("--draws", type=int, default=100)
    options = arguments.parse_args()
    rng = np.random.default_rng(options.seed)
    table, log_odds = customers(20_000, rng)
    table["y"] = (rng.random(len(table)) < expit(log_odds)).astype(int)
    run = retrain(table, target="y", model="linear", value="500", offer_cost="60", offer_success=0.5)
    found = pd.DataFrame(
        {"rows": size, "success": success, "odds": factor} | one
        for size in SIZES
        for success, factor in WORLDS
        for _ in range(options.draws)
        for one in checks(run, size, success, factor, rng)
    )
    means = found.groupby(["rows", "success", "odds", "told"], sort=False).mean()
    show({"campaigns": means.reset_index()}, options.json)
