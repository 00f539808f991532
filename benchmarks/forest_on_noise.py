"""Benchmark D: noise features barely move a forest's AUC, yet leave its scores far from the truth.

Two balanced classes are unit Gaussians whose means differ by GAP in two dimensions. The other 48 are noise.
"""

from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy.special import expit
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import log_loss, roc_auc_score, roc_curve

from benchmarks import common
from churngate.training.calibration.fit import fit_calibration

GAP = 0.75
METHODS = ("none", "bayes", "auto", "logistic", "beta", "spline", "isotonic")
TRAIN_ROWS, TEST_ROWS = 4_000, 100_000
SCORE, NEAR, TOLERANCE = 0.70, 0.02, 0.03


def sample(rows, rng):
    """Return features, labels and each row's true probability."""
    labels = np.arange(rows) % 2
    features = rng.normal(size=(rows, 50))
    features[:, :2] += GAP * (labels[:, None] - 0.5)
    # The log ratio of two unit Gaussian densities is linear, with the gap between their means as its slope.
    return features, labels, expit(GAP * features[:, :2].sum(axis=1))


def trial(seed, calibration_rows):
    """Return, for each number of dimensions, the test rows: label, truth and every calibrator's answer."""
    rng = np.random.default_rng(seed)
    train, test, held = (sample(rows, rng) for rows in (TRAIN_ROWS, TEST_ROWS, calibration_rows))
    frames = {}
    for dimensions in (2, 50):
        forest = RandomForestClassifier(max_depth=5, random_state=seed)
        forest.fit(train[0][:, :dimensions], train[1])
        scores, test_scores = (forest.predict_proba(part[0][:, :dimensions])[:, 1] for part in (held, test))
        answers = {method: fit_calibration(scores, held[1], method).apply(test_scores) for method in METHODS}
        frames[dimensions] = pd.DataFrame({"label": test[1], "truth": test[2], **answers})
    return frames


def near_score(frame):
    return frame[(frame["none"] - SCORE).abs() <= NEAR]


def summarise(trials):
    forests, calibrators = [], []
    for frames in trials:
        for dimensions, frame in frames.items():
            near = near_score(frame)
            forests.append(
                {
                    "dimensions": dimensions,
                    "AUC": roc_auc_score(frame["label"], frame["none"]),
                    "AUC of truth": roc_auc_score(frame["label"], frame["truth"]),
                    "log loss": log_loss(frame["label"], frame["none"]),
                    "log loss of truth": log_loss(frame["label"], frame["truth"]),
                    "rows near 0.70": len(near),
                    "their score": near["none"].mean(),
                    "their truth": near["truth"].mean(),
                }
            )
        frame, near = frames[50], near_score(frames[50])
        calibrators += [
            {
                "method": method,
                "near 0.70": near[method].mean(),
                "gap to truth": abs(near[method].mean() - near["truth"].mean()),
                "log loss": log_loss(frame["label"], frame[method]),
            }
            for method in METHODS
        ]
    by_method = pd.DataFrame(calibrators).groupby("method", sort=False)
    recovered = by_method.mean()
    recovered["worst gap"] = by_method["gap to truth"].max(skipna=False)
    recovered["seeds within 0.03"] = by_method["gap to truth"].agg(lambda gaps: (gaps <= TOLERANCE).sum())
    return {
        "forests": pd.DataFrame(forests).groupby("dimensions").mean().reset_index(),
        "calibrators, 50 dimensions": recovered.reset_index(),
    }


def reliability(axes, frame, column, **style):
    points = frame.groupby(pd.qcut(frame[column], 40, duplicates="drop"), observed=True).mean()
    axes.plot(points[column], points["truth"], **style)


def draw(frames, path):
    figure = Figure(figsize=(11, 3.9), layout="constrained")
    roc, raw, calibrated = figure.subplots(1, 3)
    for (dimensions, frame), colour in zip(frames.items(), ("#0072b2", "#d55e00"), strict=True):
        auc = roc_auc_score(frame["label"], frame["none"])
        curve = roc_curve(frame["label"], frame["none"])[:2]
        roc.plot(*curve, color=colour, label=f"{dimensions} dimensions: AUC {auc:.3f}")
        reliability(raw, frame, "none", color=colour, label=f"{dimensions} dimensions")
    score, truth = near_score(frames[50])[["none", "truth"]].mean()
    note = f"says {score:.2f}, truly {truth:.2f}"
    raw.plot(score, truth, "o", color="#d55e00")
    raw.annotate(note, (score, truth), (0.08, 0.9), arrowprops={"arrowstyle": "->", "shrinkB": 5})
    reliability(calibrated, frames[50], "auto", color="#009e73", label="auto")
    reliability(calibrated, frames[50], "bayes", color="black", label="bayes", marker="o", ms=4, ls="")
    roc.set(title="Noise barely moves the ranking", xlabel="false positive rate", ylabel="true positive rate")
    raw.set(title="but the scores are far off", xlabel="forest's score", ylabel="true probability")
    calibrated.set(title="until they are calibrated", xlabel="calibrated, 50 dimensions", ylabel="true probability")
    for axes in (roc, raw, calibrated):
        axes.plot([0, 1], [0, 1], color="0.7", linestyle=":", zorder=0)
        axes.set(xlim=(0, 1), ylim=(0, 1), aspect="equal")
        axes.spines[["top", "right"]].set_visible(False)
        axes.legend(loc="lower right", frameon=False)
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=90, pil_kwargs={"optimize": True})


def main():
    parser = common.parser(__doc__)
    parser.add_argument("--seeds", nargs="+", type=int, default=range(5))
    parser.add_argument("--calibration-rows", type=int, default=20_000)
    parser.add_argument("--figure", type=Path, help="draw the first seed to this PNG file")
    arguments = parser.parse_args()
    trials = [trial(seed, arguments.calibration_rows) for seed in arguments.seeds]
    common.show(summarise(trials), arguments.json)
    if arguments.figure:
        draw(trials[0], arguments.figure)


if __name__ == "__main__":
    main()
