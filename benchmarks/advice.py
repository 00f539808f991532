"""How often waiting for the rows that a verdict asks for settles it."""

import pandas as pd

from benchmarks.common import TABLES, each, parser, retrain, show, shuffled
from benchmarks.leaks import EMPTY_SUITE

SETTINGS = {"target": "y", "id": "id", "model": "linear", "suite": EMPTY_SUITE}
# A first model on so many rows, or a retrain on them of a champion that had half.
CASES = [("first model", 250), ("first model", 500), ("retrain", 600), ("retrain", 1200)]


def follow(name, seed):
    frame, found = shuffled(name, seed), []
    for case, rows in CASES:
        champion = retrain(frame.head(rows // 2), **SETTINGS) if case == "retrain" else None
        advice = retrain(frame.head(rows), champion, **SETTINGS).verdict.advice
        if advice.action == "wait" and rows + advice.rows <= len(frame):
            outcome = retrain(frame.head(rows + advice.rows), champion, **SETTINGS).verdict.outcome
            found.append({"case": case, "growth": 1 + advice.rows / rows, "outcome": outcome})
    return found


def main():
    options = parser(__doc__).parse_args()
    waits = pd.DataFrame(row for rows in each(follow, [(n, seed) for n in TABLES for seed in range(3)]) for row in rows)
    counts = pd.crosstab(waits["case"], waits["outcome"]).join(waits.groupby("case")["growth"].median())
    show({"after waiting": counts.reset_index()}, options.json)


if __name__ == "__main__":
    main()
