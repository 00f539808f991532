"""Reasons: do they agree with LightGBM's own, do they find a planted cause, and how long do they take?"""

import time

import numpy as np
import pandas as pd
from scipy.special import expit

from benchmarks.common import load, parser, retrain, show
from churngate.config import Settings
from churngate.explaining import contributions
from churngate.explaining.attribution import shapley_of_score
from churngate.explaining.background import followed_by, typical_rows
from churngate.workflows.predict import scored_batches

# Each kind's rows, as a share of `--rows`. The sampler and a forest are far slower.
SHARES = {"lightgbm": 1, "trees": 1, "linear": 1, "network": 0.05, "forest": 0.002}
MODEST = {"lightgbm": {"n_estimators": 20, "learning_rate": 0.2}, "trees": {"max_iter": 20, "learning_rate": 0.2}}


def timed(call):
    start = time.process_time()
    return call(), time.process_time() - start


def first_reasons(release, frame):
    """Score a table as `predict --reasons 3` does, and return the column that each first reason names."""
    results = pd.concat(scored_batches(release, frame, Settings(reasons=3)), ignore_index=True)
    return results["reason_1"].fillna("").str.partition(" = ")[0].to_numpy()


def highest(values, names):
    return np.where(values.max(axis=1) > 0, np.array(names)[values.argmax(axis=1)], "")


def on_credit(count):
    """Train on half of the table, and explain rows drawn from the other half. The boosted kinds have 100 trees."""
    table = load("credit").sample(frac=1, random_state=0)
    train, others = table[:15_000], table[15_000:].drop(columns="y")
    for kind, share in SHARES.items():
        release = retrain(train, target="y", model=kind, **MODEST).numbered(1)
        frame = others.sample(round(share * count), replace=True, random_state=0, ignore_index=True)
        first, seconds = timed(lambda release=release, frame=frame: first_reasons(release, frame))
        line = {"model": kind, "rows": len(frame), "CPU seconds": seconds, "ms a row": 1000 * seconds / len(frame)}
        link, rows = release.predictor.links[0], release.predictor.read(frame)
        names = [column.name for column in link.scorer.columns]
        if kind == "lightgbm":
            booster, matrix = link.scorer.estimator.opened.model, link.scorer.encoder.matrix(rows)
            own, reference = timed(lambda booster=booster, matrix=matrix: booster.predict(matrix, pred_contrib=True))
            line |= {"agrees with pred_contrib": np.mean(first == highest(own[:, :-1], names))}
            line |= {"time / pred_contrib's": seconds / reference}
        if kind in ("trees", "linear"):
            line["sampler agrees"] = np.mean(first[:1000] == highest(sampled(link, rows.take(np.arange(1000))), names))
        yield line


def sampled(link, rows):
    together = followed_by(rows, typical_rows(link, contributions.SAMPLED_ROWS))
    own, typical = np.split(np.arange(len(together)), [len(rows)])
    return shapley_of_score(link.scorer.scores, link.scorer.columns, together, own, typical)


def with_planted_causes(count, seed):
    """Return rows of which three in ten have one cause that adds 2.5 to their log odds, and each row's cause."""
    rng = np.random.default_rng(seed)
    cause, x = rng.choice(["late", "plan", "income", ""], count, p=[0.1, 0.1, 0.1, 0.7]), rng.normal(size=(6, count))
    odds = 2.5 * (cause != "") + 0.4 * x[0] + 0.3 * x[1] + 0.3 * x[2] * x[3] - 2
    cells = {
        "late": np.where(cause == "late", rng.integers(2, 5, count), rng.integers(2, size=count)),
        "plan": np.where(cause == "plan", "basic", rng.choice(["plus", "premium"], count)),
        "income": np.where(cause == "income", np.nan, rng.normal(50, 9, count).round()),
    }
    return pd.DataFrame(x.T.round(3)).add_prefix("x").assign(**cells, y=(rng.random(count) < expit(odds)) * 1), cause


def planted(kind, seed):
    release = retrain(with_planted_causes(5000, [seed, 0])[0], target="y", model=kind).numbered(1)
    fresh, cause = with_planted_causes(1000, [seed, 1])
    return np.mean(first_reasons(release, fresh[cause != ""]) == cause[cause != ""])


if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("--rows", type=int, default=100_000, help="the rows of credit to explain")
    arguments.add_argument("--seeds", type=int, default=2, help="the generated tables for each kind of model")
    options = arguments.parse_args()
    found = {kind: [planted(kind, seed) for seed in range(options.seeds)] for kind in SHARES}
    causes = [{"model": kind, "named first": np.mean(one), "lowest seed": min(one)} for kind, one in found.items()]
    show({"planted causes": pd.DataFrame(causes), "credit": pd.DataFrame(on_credit(options.rows))}, options.json)
