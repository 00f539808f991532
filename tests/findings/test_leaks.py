"""A leak that no column shows alone is warned of, and changes no outcome."""

import numpy as np
import pandas as pd
import pytest

from churngate.report.summary import as_markdown, as_text
from tests.support import pipeline
from tests.support.needs import shared
from tests.support.report import report_of

LINEAR = {"target": "y", "id": "id", "model": "linear"}


def customers(count):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(6000, 3)), columns=["age", "spend", "opened"]).rename_axis("id").reset_index()
    frame["y"] = (rng.random(6000) < 1 / (1 + np.exp(1 - frame["age"]))).astype(int)
    frame["closed"] = frame["opened"] + np.where(frame["y"], -0.2, 0.2) + rng.normal(0, 0.05, 6000)
    frame["called"] = rng.random(6000) < np.where(frame["y"], 0.7, 0.03)
    return frame.head(count)


def test_a_model_that_is_too_good_is_promoted_with_a_warning_that_names_its_columns():
    frame, values = customers(3000), LINEAR | {"drop": ("called",)}
    run = pipeline.retrain(frame, **values)
    (warning,) = run.verdict.to_dict()["warnings"]
    assert (run.verdict.outcome, warning["kind"]) == ("promoted", "too_good")
    assert sorted(warning["columns"]) == ["closed", "opened"]
    report = report_of(run, **values)
    for shown in (as_text(run.verdict), as_markdown(run.verdict), report):
        assert [
            word for word in ("possible leak", "closed", "opened", "--drop", "--keep") if word not in shown.lower()
        ] == []
    assert pipeline.retrain(frame, **values, keep=warning["columns"][:1]).verdict.warnings == ()
    assert pipeline.retrain(frame, **LINEAR, drop=("called", "closed")).verdict.warnings == ()


@pytest.mark.parametrize("leak", ["called", "spend"])
def test_a_column_that_the_model_has_come_to_lean_on_is_named(leak):
    honest = customers(6000).drop(columns=["closed", "called"])
    leaky = honest.assign(**{leak: customers(6000)["called"] * 1.0})
    champion = pipeline.retrain(honest.head(3000), **LINEAR)
    assert pipeline.retrain(honest, champion, **LINEAR).verdict.warnings == ()
    (warning,) = pipeline.retrain(leaky, champion, **LINEAR, redraft=True).verdict.warnings
    assert (warning.kind, warning.columns) == ("leaning", (leak,))
    assert f'--drop "{leak}"' in warning.message
    assert pipeline.retrain(leaky, champion, **LINEAR, redraft=True, keep=(leak.upper(),)).verdict.warnings == ()


def test_a_change_of_model_is_not_taken_for_a_leak():
    frame = customers(6000).drop(columns=["closed", "called"])
    # Trees see this column and a linear model cannot.
    frame["y"] = frame["y"].where(frame["spend"].abs() < 1, 1)
    champion = pipeline.retrain(frame.head(3000), **LINEAR)
    assert pipeline.retrain(frame, champion, **LINEAR | {"model": "trees"}).verdict.warnings == ()


@pytest.mark.exhaustive
def test_the_date_of_a_hotel_bookings_last_status_is_named():
    frame = pd.read_csv(shared("hotel_bookings/hotel_bookings.csv.zip")).sample(8000, random_state=0)
    (warning,) = pipeline.retrain(frame, target="is_canceled", drop=("reservation_status",)).verdict.warnings
    assert "reservation_status_date" in warning.columns
