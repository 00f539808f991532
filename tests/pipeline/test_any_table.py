"""A table that can be learnt from gets a verdict, whatever else it holds. One that cannot is told why."""

import json

import numpy as np
import pandas as pd
import pytest

from churngate.errors import DataError, SettingsError
from churngate.report.exhibits import exhibits
from churngate.report.summary import as_text
from tests.support.pipeline import checks_of, full_retrain

MORE_SEEDS = [pytest.param(seed, marks=pytest.mark.exhaustive) for seed in range(3, 100)]
NAMES = [
    "a",
    "probability",
    "decision",
    "two words",
    "ünï",
    "<b>x</b>",
    "a/b",
    "50%",
    "1",
    "=cmd",
    "x.y",
    'q"uote',
    "a,b",
    "index",
    "{{ x }}",
    "😀",
    "x" * 300,
]


def column(rng, rows, labels):
    number = rng.normal(size=rows) + labels
    choices = [
        lambda: number,
        lambda: (number * 3).astype(int),
        lambda: number * 10.0 ** rng.choice([-300, -20, 20, 300]),
        lambda: number > 0,
        lambda: rng.choice(["a", "B", "None", "NA", " c ", "=1", "<i>", "1"], rows),
        lambda: [f"k{n}" for n in rng.integers(rows // 2 + 1, size=rows)],
        lambda: pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(10**8, size=rows), "s"),
        lambda: np.full(rows, 7),
        lambda: np.where(rng.random(rows) < 0.01, 1, 0),
        lambda: rng.integers(2**62, size=rows),
    ]
    cells = pd.Series(choices[rng.integers(len(choices))]())
    return cells.mask(rng.random(rows) < rng.choice([0, 0, 0.3, 0.99, 1]))


def generated(seed):
    """Return a sound table with some odd columns, and settings that suit it."""
    rng = np.random.default_rng(seed)
    rows, rate = [(150, 0.5), (300, 0.5), (600, 0.15), (1500, 0.04), (1500, 0.96)][rng.integers(5)]
    labels = rng.random(rows) < rate
    target, signal, key, time, *odd = rng.choice(NAMES, rng.integers(5, 10), replace=False).tolist()
    frame = pd.DataFrame({name: column(rng, rows, labels) for name in odd})
    frame[signal] = rng.normal(size=rows) + labels
    frame[target] = pd.Series(np.where(labels, "yes", "no")).mask(rng.random(rows) < rng.choice([0, 0.2]))
    settings = {
        "target": target,
        "model": rng.choice(["trees", "linear", "forest", "network"]).item(),
        "forest": {"n_estimators": 5},
        "calibration": rng.choice(["auto", "auto", "bayes", "isotonic", "none"]).item(),
        "method": rng.choice(["auto", "standalone", "hold"]).item(),
    }
    optional = {
        "id": key,
        "time": time,
        "value": signal,
        "keep": odd[0],
        "categorical": odd[-1],
        "prior": 0.05,
        "min_auc": 0.5,
    }
    settings |= {setting: value for setting, value in optional.items() if rng.random() < 0.2}
    frame = frame.assign(**{settings[role]: np.arange(rows) for role in ("id", "time") if role in settings})
    return frame, settings, rng.random() < 0.5


@pytest.mark.parametrize("seed", [*range(3), *MORE_SEEDS])
def test_a_sound_table_gets_a_verdict_twice_and_never_nan(tmp_path, seed):
    frame, settings, as_parquet = generated(seed)
    file, run = tmp_path / ("table.parquet" if as_parquet else "table.csv"), None
    for rows in (len(frame) * 2 // 3, len(frame)):
        (frame.head(rows).to_parquet if as_parquet else frame.head(rows).to_csv)(file, index=False)
        run = full_retrain(str(file), run, **settings)
        assert checks_of(run)["serving"].status == "pass"
        assert run.verdict.reason in json.loads(json.dumps(run.verdict.to_dict(), allow_nan=False)).values()
        assert as_text(run.verdict)
        assert "calibration.png" in exhibits(run.assessment, run.judged, 0.025)
        assert run.model.predict(run.dataset.frame)["probability"].between(0, 1, inclusive="neither").all()


@pytest.mark.parametrize(
    ("columns", "settings", "message"),
    [
        ({"y": "no"}, {}, 'the target "y" has one class'),
        ({"y": ["yes"] + ["no"] * 199}, {}, "too few rows: of 200, training gets [01] positive"),
        ({"x": 7}, {}, "no column is left to learn from"),
        ({"z": [None, *range(199)]}, {"id": "z"}, 'the id column "z" is empty in 1 rows'),
        ({"z": [None, *range(199)]}, {"time": "z"}, 'the time column "z" is missing in 1 rows'),
        ({"z": ["a", "b"] * 100}, {"time": "z"}, 'the time column "z" holds neither dates nor numbers'),
        ({"z": range(200)}, {"id": "z", "time": "z"}, "cannot be both the id and the time"),
        ({"z": "2024-01-31"}, {"value": "z"}, 'column "z" holds numbers, but 200 of its 200 cells do not'),
    ],
)
def test_a_table_that_cannot_be_learnt_from_is_told_why(columns, settings, message):
    frame = pd.DataFrame({"x": np.random.default_rng(0).normal(size=200), "y": ["yes", "no"] * 100}).assign(**columns)
    with pytest.raises((DataError, SettingsError), match=message):
        full_retrain(frame, target="y", **settings)
