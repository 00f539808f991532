"""The Python API gives what the commands give, from any frame, and shows it in a notebook."""

import json
from pathlib import Path

import mlflow.sklearn
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.linear_model import LogisticRegression

import churngate
from benchmarks.generated import stream
from churngate.tasks.orchestrator import PREFECT
from tests.support.pipeline import dataset
from tests.support.project import table

MARKUP = "<script>alert(1)</script>"


@pytest.mark.parametrize("library", [pl.DataFrame, pa.table])
def test_an_arrow_frame_gives_the_verdict_of_a_pandas_one(library):
    rng = np.random.default_rng(0)
    old = rng.random(600)
    columns = {
        # As floats these would all be one branch.
        "branch": [2**60 + at % 2 for at in range(599)] + [None],
        "old": old.tolist(),
        "new": (old + rng.normal(0, 0.02, 600)).clip(0, 1).tolist(),
        "y": (rng.random(600) < old).tolist(),
    }
    frames = pd.DataFrame(columns | {"branch": pd.array(columns["branch"], "Int64")}), library(columns)
    expected, found = (churngate.gate("column:old", "column:new", one, target="y", segment="branch") for one in frames)
    assert found.to_dict() == expected.to_dict()
    assert len(found.segments) >= 2


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: churngate.run(pl.LazyFrame({"y": [0]}), target="y"), "data must be .* not a LazyFrame"),
        (lambda: churngate.run("t.csv", target="y", population=np.ones((2, 2))), "population must be"),
        (lambda: churngate.approve("two", name="a", reason="b"), "version must be a whole number"),
        (lambda: churngate.adopt(LogisticRegression(), name="a"), "URI or folder, not a LogisticRegression"),
        (lambda: churngate.backtest("t.csv", target="y", max_churn=[0.01, 7]), "max_churn: should be less"),
        (lambda: churngate.backtest("t.csv", target="y", output="t.csv"), "not the name of an HTML file"),
    ],
)
def test_a_wrong_argument_is_named(call, message):
    with pytest.raises(churngate.SettingsError, match=message):
        call()


def test_an_amount_is_called_regression_and_a_rating_is_not():
    frame = table(500)
    with pytest.raises(churngate.DataError, match=r"500 different numbers.* regression"):
        dataset(frame.assign(left=np.arange(500) / 7), target="left")
    with pytest.raises(churngate.DataError, match="has 5 classes"):
        dataset(frame.assign(left=np.arange(500) % 5), target="left")


def test_a_backtest_takes_budgets_and_an_estimator(tmp_path):
    found = churngate.backtest(
        pl.from_pandas(stream("gradual", 3000, 0).drop(columns=["plan", "region"]).dropna()),
        target="y", time="t", model=LogisticRegression(), max_churn=["2%", 0.1], periods=2, output=tmp_path / "b.html",
    )  # fmt: skip
    assert [one["max_churn"] for one in found.to_dict()["strategies"]] == [None, None, 0.02, 0.1]
    assert "churngate 10%" in Path(found.report).read_text()
    assert "churngate 10%" in found._repr_html_()


@pytest.mark.exhaustive
def test_a_models_life_from_python_is_what_the_commands_report(project, monkeypatch):
    events = []
    monkeypatch.setattr(PREFECT, "announce", lambda event, *_: events.append(event))
    name, rows = project.name, table(6000).rename(columns={"plan": MARKUP})
    options = {"target": "left", "id": "subscriber", "name": name, "model": "linear"}
    fresh = rows.tail(2000).drop(columns="left").rename(index="r{}".format)
    polar = pl.from_pandas(fresh)
    assert churngate.run(pl.from_pandas(rows.head(3000)), **options).outcome == "promoted"
    held = churngate.run(rows, population=polar, method="baseline", max_churn=0, **options)
    assert (held.outcome, held.churn_rows) == ("rejected", 2000)

    approved = churngate.approve(np.int64(2), name=name, reason=MARKUP, by="ann")
    assert (approved.previous, approved.version, "held version 2 back" in approved.note) == (1, 2, True)
    old, new = (churngate.predict(fresh, name=name, version=version)["decision"] for version in (1, 2))
    flips = churngate.flips(fresh, name=name)
    assert flips.index.tolist() == fresh.index[old != new].tolist() != []

    health = churngate.monitor(polar.with_columns(pl.lit("basic").alias(MARKUP)), name=name)
    printed = project.command("monitor", project.file(fresh.assign(**{MARKUP: "basic"})), "--json").json
    own = {"report": health.report, "data": "the DataFrame"}
    assert json.loads(json.dumps(health.to_dict())) == printed | own

    back = churngate.rollback(name=name, reason="complaints", data=polar)
    assert (back.version, round(back.churn * back.rows)) == (1, len(flips))
    history = churngate.history(name)
    assert history.to_dict() == project.history()
    assert project.command("history").out.startswith(str(history))
    for result in (history, health):
        assert "&lt;script&gt;" in result._repr_html_()
        assert "<script" not in result._repr_html_()

    columns = fresh.select_dtypes("number").drop(columns="subscriber", errors="ignore").dropna(axis=1)
    mlflow.sklearn.save_model(LogisticRegression().fit(columns, new), "theirs", pip_requirements=[])
    adopted = churngate.adopt(Path("theirs"), name=name, reason="ours is better", data=polar)
    assert (adopted.version, adopted.rows) == (3, 2000)
    assert events == ["promoted", "rejected", "approved", "breach", "breach", "rolled-back", "adopted"]
