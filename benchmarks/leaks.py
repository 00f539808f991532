"""How often a leak is named, and how often an honest table is warned of."""

from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.common import STREAMS, TABLES, data_file, each, hotel, in_time, parser, retrain, show, shuffled
from churngate.errors import DataError

ROWS = 6_000
EMPTY_SUITE = Path(__file__).parents[1] / "tests/support/empty-suite.json"


def outcome(frame, champion, leaks=(), **settings):
    """Say whether a retrain is stopped or warned of, and whether the warning names one of the `leaks`."""
    try:
        verdict = retrain(frame, champion, target="y", suite=EMPTY_SUITE, redraft=True, **settings).verdict
    except DataError as error:
        if "likely leak" not in error.message:
            raise
        return "stopped"
    named = {name for warning in verdict.warnings for name in warning.columns}
    return "named" if named & set(leaks) else "warned" if named else "silent"


def first_model(frame, **settings):
    return retrain(frame.head(len(frame) // 2), target="y", suite=EMPTY_SUITE, **settings)


def planted(name, seed):
    """Retrain on a table as it is, and with each kind of leak added."""
    frame = hotel(seed).sample(ROWS, random_state=seed).drop(columns="t") if name == "hotel" else shuffled(name, seed)
    frame, rng = (
        frame.head(ROWS).assign(id=lambda rows: [f"{seed}-{at}" for at in rows.index]),
        np.random.default_rng(seed),
    )
    y, count, champion = frame["y"].to_numpy(), len(frame), first_model(frame, id="id")
    opened = rng.uniform(0, 100, count)
    amount = frame.drop(columns="y").select_dtypes("number").nunique().idxmax()
    cases = {
        "honest: a first model": (frame, None),
        "honest: twice the rows": (frame, champion),
        "honest: trees after a linear model": (frame, first_model(frame, id="id", model="linear")),
        "two columns whose difference gives the label": (
            frame.assign(opened=opened, closed=opened + np.where(y, -1, 1) * rng.uniform(2, 20, count)),
            None,
            ["opened", "closed"],
        ),
        "a new column, set for 60% of positives and 2% of others": (
            frame.assign(called=rng.random(count) < np.where(y, 0.6, 0.02)),
            champion,
            ["called"],
        ),
        "an old column, blanked for 60% of positives": (
            frame.assign(**{amount: frame[amount].mask((y == 1) & (rng.random(count) < 0.6))}),
            champion,
            [amount],
        ),
    }
    return [(case, name, seed, outcome(*arguments, id="id")) for case, arguments in cases.items()]


def drifting(name, seed):
    frame = in_time(name, seed)
    frame = frame.iloc[:: len(frame) // ROWS]
    return [("honest: in time order", name, seed, outcome(frame, first_model(frame, time="t"), time="t"))]


def real(name, seed):
    """Retrain with the leak that a table was published with."""
    if name == "hotel":
        frame = pd.read_csv(data_file("hotel_bookings/hotel_bookings.csv.zip")).drop(columns="reservation_status")
        frame, leak = frame.rename(columns={"is_canceled": "y"}), "reservation_status_date"
    else:
        frame = pd.read_csv(data_file("bank_marketing/bank-full.csv"), sep=";")
        frame, leak = frame.assign(y=frame["y"] == "yes"), "duration"
    frame = frame.sample(2 * ROWS, random_state=seed)
    champions = {"in a first model": None, "new in a retrain": first_model(frame.drop(columns=leak))}
    return [(f"{leak}, {case}", name, seed, outcome(frame, champion, [leak])) for case, champion in champions.items()]


if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("--seeds", type=int, nargs="+", default=[1])
    options = arguments.parse_args()
    tables = {planted: (*TABLES, "german", "hotel"), drifting: STREAMS, real: ("hotel", "bank")}
    cases = [(trial, name, seed) for trial, names in tables.items() for name in names for seed in options.seeds]
    lines = [line for found in each(lambda trial, *case: trial(*case), cases) for line in found]
    results = pd.DataFrame(lines, columns=["case", "table", "seed", "outcome"])
    counts = pd.crosstab(results["case"], results["outcome"]).reset_index()
    show({"each retrain": results, "outcomes": counts}, options.json)
