"""Benchmark E: test log loss of the calibrators on six public tables, beside other packages' calibrators."""

import sys
import warnings

import numpy as np
import pandas as pd
from betacal import BetaCalibration
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import ColumnTransformer
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.metrics import log_loss
from sklearn.model_selection import StratifiedKFold
from sklearn.preprocessing import TargetEncoder
from venn_abers import VennAbers

from benchmarks import common
from churngate.config.groups.hyperparameters import Forest, Trees
from churngate.model.calibration import FLOOR
from churngate.training.calibration.fit import fit_calibration

OURS = ("auto", "none", "logistic", "beta", "spline", "isotonic", "bayes")
MODELS = ("forest", "trees")


def split(frame, seed):
    """Return (features, labels) for random train, calibration and test rows, 60/20/20."""
    order = np.random.default_rng(seed).permutation(len(frame))
    parts = [frame.iloc[rows] for rows in np.split(order, [len(frame) * 3 // 5, len(frame) * 4 // 5])]
    features, labels = [part.drop(columns="y") for part in parts], [part["y"].to_numpy() for part in parts]
    categories = list(features[0].select_dtypes(exclude=["number", "bool"]))
    encoder = TargetEncoder(cv=StratifiedKFold(shuffle=True, random_state=seed))
    columns = ColumnTransformer([("categories", encoder, categories)], remainder="passthrough")
    encoded = [columns.fit_transform(features[0], labels[0]), *map(columns.transform, features[1:])]
    return [(matrix.astype(float), y) for matrix, y in zip(encoded, labels, strict=True)]


def base_model(kind, seed):
    if kind == "forest":
        return RandomForestClassifier(**Forest().model_dump(exclude_none=True), random_state=seed)
    return HistGradientBoostingClassifier(**Trees().model_dump(), early_stopping=True, random_state=seed)


def other_packages(model, features, labels, test_features):
    """Yield the name and test probabilities of each calibrator that is not ours."""
    for method in ("sigmoid", "isotonic", "temperature"):
        calibrated = CalibratedClassifierCV(FrozenEstimator(model), method=method).fit(features, labels)
        yield f"sklearn {method}", calibrated.predict_proba(test_features)[:, 1]
    scores, test_scores = model.predict_proba(features), model.predict_proba(test_features)
    with warnings.catch_warnings():
        # venn-abers takes the minimum of all-NaN slices as it goes.
        warnings.filterwarnings("ignore", "All-NaN slice", RuntimeWarning)
        venn_abers = VennAbers()
        venn_abers.fit(scores, labels)
    yield "betacal", BetaCalibration(parameters="abm").fit(scores[:, 1], labels).predict(test_scores[:, 1])
    yield "venn-abers", venn_abers.predict_proba(test_scores)[0][:, 1]


def measure(table, seeds):
    """Yield a record for each seed, base model and calibrator."""
    frame = common.load(table)
    for seed in seeds:
        print(f"{table}, seed {seed}", file=sys.stderr)
        train, (features, labels), (test_features, test_labels) = split(frame, seed)
        for kind in MODELS:
            model = base_model(kind, seed).fit(*train)
            scores, test_scores = (model.predict_proba(rows)[:, 1] for rows in (features, test_features))
            fitted = {method: fit_calibration(scores, labels, method) for method in OURS}
            results = {method: calibration.apply(test_scores) for method, calibration in fitted.items()}
            results.update(other_packages(model, features, labels, test_features))
            for method, probabilities in results.items():
                # Every method gets our floor, so that none loses merely for returning 0 or 1.
                loss = log_loss(test_labels, np.clip(probabilities, FLOOR, 1 - FLOOR))
                yield {
                    "table": table, "model": kind, "seed": seed, "method": method, "loss": loss,
                    "chosen": fitted["auto"].kind,
                }  # fmt: skip


def summarise(records):
    losses = records.pivot(index=["table", "model", "seed"], columns="method", values="loss")
    losses = losses[records["method"].unique()]
    ranks = losses.rank(axis=1)
    means = losses.groupby(["table", "model"]).mean()
    excess = 100 * (means.div(means.min(axis=1), axis=0) - 1)
    behind = ranks.sub(ranks[ranks.mean().idxmin()], axis=0)
    methods = pd.DataFrame(
        {
            "mean rank": ranks.mean(),
            "standard error": ranks.sem(),
            "behind best": behind.mean(),
            "paired standard error": behind.sem(),
            "mean % over best": excess.mean(),
            "worst % over best": excess.max(),
        }
    ).sort_values("mean rank")
    auto, best = methods.loc["auto"], methods.iloc[0]
    targets = pd.DataFrame(
        [
            ("auto's mean rank behind the best", auto["behind best"], best["standard error"]),
            ("auto's worst % over the best mean", auto["worst % over best"], 1.0),
        ],
        columns=["target", "measured", "limit"],
    )
    chosen = records[records["method"] == "auto"].groupby(["model", "chosen"]).size()
    return {
        "mean test log loss": means.reset_index(),
        "methods": methods.reset_index(),
        "what auto chose": chosen.unstack(fill_value=0).reset_index(),
        "targets": targets.assign(met=targets["measured"] <= targets["limit"]),
    }


def main():
    parser = common.parser(__doc__)
    parser.add_argument("--tables", nargs="+", choices=common.TABLES, default=common.TABLES)
    parser.add_argument("--seeds", nargs="+", type=int, default=range(5))
    arguments = parser.parse_args()
    records = [record for table in arguments.tables for record in measure(table, arguments.seeds)]
    common.show(summarise(pd.DataFrame(records)), arguments.json)


if __name__ == "__main__":
    main()
