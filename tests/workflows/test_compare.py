"""`churngate gate`: two models, a table, and no side effect."""

import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binomtest
from sklearn.linear_model import LogisticRegression

import churngate
from churngate.cli.main import main
from churngate.subscribers import subscribers


@pytest.fixture
def scores(tmp_path, monkeypatch):
    """A noisy model, the truth, and the truth's own decisions with probabilities that are too sure."""
    monkeypatch.chdir(tmp_path)
    frame, truth = subscribers(6000)
    noisy = np.clip(truth + np.random.default_rng(0).normal(0, 0.02, 6000), 0, 1)
    frame = frame.assign(old=noisy, new=truth, sure=np.where(truth >= 0.5, 0.99, 0.01), shifted=truth**0.5)
    frame.to_csv("scores.csv", index=False)
    return frame


def test_without_labels_it_checks_churn_alone_with_an_exact_bound(scores):
    verdict = churngate.gate("column:old", "column:new", scores, threshold=0.4)
    (check,) = verdict.checks
    flips = int(((scores["old"] >= 0.4) != (scores["new"] >= 0.4)).sum())
    assert (verdict.outcome, check.name, check.estimate) == ("passed", "churn", pytest.approx(flips / 6000))
    assert check.bound == pytest.approx(binomtest(flips, 6000, alternative="less").proportion_ci().high)
    assert churngate.gate("column:old", "column:shifted", scores).outcome == "rejected"
    with pytest.raises(churngate.SettingsError, match="--min-auc needs labels"):
        churngate.gate("column:old", "column:new", scores, min_auc=0.7)


def test_labels_add_calibration_and_quality_on_the_rows_that_have_them(scores):
    assert churngate.gate("column:old", "column:new", scores, target="left").outcome == "passed"
    partly = scores.assign(left=scores["left"].where(scores.index < 4000))
    verdict = churngate.gate("column:old", "column:sure", partly, target="left", segment="plan")
    assert [check.status for check in verdict.checks] == ["pass", "fail", "fail"]
    assert (verdict.churn_rows, verdict.rows["gate"], len(verdict.segments)) == (6000, 4000, 3)


@pytest.mark.parametrize("limit", ["max_negative_flips", "max_brier_loss"])
def test_a_limit_of_zero_is_a_limit_and_needs_labels(limit):
    rows = pd.DataFrame({"old": [0.2, 0.8] * 100, "new": [0.2, 0.8] * 100, "left": np.nan})
    for target in ({}, {"target": ""}, {"target": "left"}):
        with pytest.raises(churngate.ChurngateError, match=r"needs labels|is empty"):
            churngate.gate("column:old", "column:new", rows, **target, **{limit: 0})


def test_repeated_ids_and_weights_are_no_further_evidence(scores):
    once, thrice, heavy = (
        churngate.gate("column:old", "column:new", frame, **options).checks[0].bound
        for frame, options in [
            (scores, {}),
            (pd.concat([scores] * 3), {"id": "subscriber"}),
            (scores.assign(w=3), {"weight": "w"}),
        ]
    )
    assert [thrice, heavy] == pytest.approx([once, once])


def test_it_takes_fitted_classifiers_and_their_positive_label(scores):
    labels = scores["left"].map({"yes": "gone", "no": "stayed"})
    model = LogisticRegression().fit(scores[["new"]], labels)
    verdict = churngate.gate("column:new", model, scores.assign(left=labels), target="left", positive="gone")
    assert verdict.churn["churn"] == pytest.approx(
        ((model.predict(scores[["new"]]) == "gone") != (scores["new"] >= 0.5)).mean()
    )
    assert verdict.metrics["challenger"]["auc"] == pytest.approx(verdict.metrics["champion"]["auc"])


def test_the_command_gives_the_exit_code_json_and_markdown_and_nothing_else(scores, tmp_path):
    scores.rename(columns={"shifted": "<b>@all</b>"}).to_csv("scores.csv", index=False)
    code = (
        "import sys; from churngate.cli.main import main; code = main(sys.argv[1:]);"
        "assert not {'prefect', 'mlflow', 'sklearn', 'great_expectations'} & set(sys.modules); sys.exit(code)"
    )
    words = [
        "gate",
        "column:old",
        "column:<b>@all</b>",
        "scores.csv",
        "--target",
        "left",
        "--json",
        "--markdown",
        "v.md",
    ]
    done = subprocess.run([sys.executable, "-c", code, *words], capture_output=True, text=True)
    assert done.returncode == 4, done.stderr
    assert json.loads(done.stdout)["outcome"] == "rejected"
    markdown = (tmp_path / "v.md").read_text()
    assert "| churn |" in markdown
    assert not set("<@") & set(markdown)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["scores.csv", "v.md"]


@pytest.mark.parametrize(
    ("words", "code", "message"),
    [
        ("column:old column:nwe scores.csv", 3, 'is it "new"'),
        ("column:old column:tenure_months scores.csv", 3, "must hold a score from 0 to 1"),
        ("old new scores.csv", 2, "column:NAME"),
        ("models:/none@champion column:new scores.csv", 2, "there is no model in"),
        ("column:old column:new scores.csv --markdown scores.csv", 2, "over or inside the input"),
    ],
)
def test_bad_input_gets_a_clear_error(scores, words, code, message, capsys, monkeypatch):
    monkeypatch.setenv("PREFECT_HOME", "")
    assert main(["gate", *words.split()]) == code
    assert message in capsys.readouterr().err
