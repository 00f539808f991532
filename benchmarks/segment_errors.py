"""How often `segment_ratio` is wrong at its floor. `gate_errors` shows this too, among much else."""

from itertools import product

import numpy as np
import pandas as pd

from benchmarks.common import each, parser, show
from churngate.gating.checks.segment_ratio import ratio_check
from churngate.gating.segments import members_of
from churngate.metrics.weights import RowWeights

FLOOR = 0.8
# Each segment's share of the rows, and its share of favourable decisions. The lowest is at the floor.
CASES = {
    "two halves": ([0.5, 0.5], [0.72, 0.9]),
    "a tenth": ([0.1, 0.9], [0.72, 0.9]),
    "two halves, few offers": ([0.5, 0.5], [0.08, 0.1]),
    "five, one low": ([0.2] * 5, [0.72, 0.9, 0.9, 0.9, 0.9]),
    "five, spread": ([0.2] * 5, [0.72, 0.81, 0.81, 0.81, 0.9]),
}


def wrong_results(sizes, rates, rows, rows_an_id, trials, seed=0):
    """At the floor itself both results count as wrong. Where ids recur they also have weights, and share their luck."""
    rng, ids, statuses = np.random.default_rng(seed), np.arange(rows) // rows_an_id, []
    for _ in range(trials):
        segment = rng.choice(len(sizes), ids[-1] + 1, p=sizes)[ids]
        luck = np.where(rng.random(rows) < 0.9, rng.random(ids[-1] + 1)[ids], rng.random(rows))
        weights = RowWeights.uniform(rows)
        if rows_an_id > 1:
            weights = RowWeights.of(luck, None, ids, rng.lognormal(0, 0.5, ids[-1] + 1)[ids])
        members = members_of({"g": pd.Categorical.from_codes(segment, range(len(sizes)))}, weights)
        statuses.append(ratio_check(luck < np.array(rates)[segment], members, weights, FLOOR).status)
    return {"wrong passes": statuses.count("pass") / trials, "wrong failures": statuses.count("fail") / trials}


def simulate(case, rows, rows_an_id, trials):
    found = wrong_results(*CASES[case], rows, rows_an_id, trials)
    return {"segments": case, "rows": rows, "rows an id": rows_an_id} | found


def segment_errors(trials):
    worlds = product(CASES, [(200, 1), (1_400, 1), (10_000, 1), (1_400, 5)])
    return pd.DataFrame(each(simulate, [(case, *world, trials) for case, world in worlds]))


if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("--trials", type=int, default=2000, help="simulated gate splits for each case")
    options = arguments.parse_args()
    show({"segment_ratio at its floor": segment_errors(options.trials)}, options.json)
