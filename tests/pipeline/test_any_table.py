"""Whatever the table, a run ends in a verdict or a clear error."""

import json

import numpy as np
import pandas as pd
import pytest

from churngate.cli.parser import parse
from churngate.errors import DataError, SettingsError
from churngate.report.exhibits import exhibits
from churngate.report.summary import as_text
from tests.support.pipeline import checks_of, full_retrain

MORE_SEEDS = [pytest.param(seed, marks=pytest.mark.exhaustive) for seed in range(10, 100)]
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
    rng = np.random.default_rng(seed)
    rows = int(rng.choice([3, 25, 60, 300, 1500], p=[0.05, 0.1, 0.15, 0.3, 0.4]))
    labels = rng.random(rows) < rng.choice([0.01, 0.1, 0.5, 0.5, 0.97])
    names = rng.choice(NAMES, rng.integers(2, 8), replace=False).tolist()
    frame = pd.DataFrame({name: column(rng, rows, labels) for name in names[1:]})
    frame[names[0]] = pd.Series(np.where(labels, "yes", "no")).mask(rng.random(rows) < rng.choice([0, 0.2]))
    flags = [
        f"--target={names[0]}",
        "--model",
        rng.choice(["trees", "linear", "forest", "network"]),
        "--set",
        "forest.n_estimators=5",
    ]
    flags += [
        "--calibration",
        rng.choice(["auto", "auto", "bayes", "isotonic", "none"]),
        "--method",
        rng.choice(["auto", "standalone", "hold"]),
    ]
    for flag in ("--id", "--time", "--segment", "--value", "--keep", "--categorical"):
        flags += [f"{flag}={rng.choice(names[1:])}"] * (rng.random() < 0.12)
    return (
        frame,
        flags + ["--prior", "0.05"] * (rng.random() < 0.2) + ["--min-auc", "0.5"] * (rng.random() < 0.2),
        rng.random() < 0.5,
    )


@pytest.mark.parametrize("seed", [*range(10), *MORE_SEEDS])
def test_a_verdict_or_a_clear_error_and_never_nan(tmp_path, seed):
    frame, flags, as_parquet = generated(seed)
    file, run = tmp_path / ("table.parquet" if as_parquet else "table.csv"), None
    for rows in (len(frame) * 2 // 3, len(frame)):
        (frame.head(rows).to_parquet if as_parquet else frame.head(rows).to_csv)(file, index=False)
        try:
            run = full_retrain(str(file), run, **parse(["run", *flags]).flags)
        except (DataError, SettingsError) as error:
            assert error.message
            return
        if run is None:
            return
        assert checks_of(run)["serving"].status == "pass"
        assert run.verdict.reason in json.loads(json.dumps(run.verdict.to_dict(), allow_nan=False)).values()
        assert as_text(run.verdict)
        assert "calibration.png" in exhibits(run.assessment, run.judged, 0.025)
        assert run.model.predict(run.dataset.frame)["probability"].between(0, 1, inclusive="neither").all()
