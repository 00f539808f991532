"""Lists, bands, turnover, and a change of policy."""

import numpy as np
import pandas as pd
import pytest

import churngate
from benchmarks.generated import stream
from churngate.config import Settings
from churngate.config.file import build_settings
from churngate.errors import SettingsError
from churngate.gating.checks.turnover import turnover_check
from churngate.metrics.weights import RowWeights
from churngate.model import store
from churngate.model.tabular import limits
from churngate.monitoring.health import examine
from churngate.pipeline import retrain as pipeline
from churngate.pipeline.runtime import Runtime
from churngate.workflows.backtest import backtest
from churngate.workflows.predict import scored_batches
from tests.support.pipeline import EMPTY_SUITE, as_champion, checks_of, retrain
from tests.support.project import table

COLUMNS = {"target": "left", "id": "subscriber", "model": "linear"}
CUSTOMERS = table(30_000).tail(4000).drop(columns="left")
EDGES = "0.1,0.3,0.6"


def predicted(run, frame):
    results = pd.concat(scored_batches(run.numbered(1), frame, Settings()), ignore_index=True)
    return results.set_index("subscriber").sort_index()


def with_population(frame, champion, **values):
    return pipeline.retrain(frame, Settings(suite=EMPTY_SUITE, **values), as_champion(champion), Runtime(), CUSTOMERS)


@pytest.fixture(scope="module")
def listed():
    """Three releases of a list of 400. The isotonic calibrator gives many rows the same probability."""
    runs = [None]
    for rows in (600, 2000, 6000):
        runs.append(
            with_population(table(rows), runs[-1], **COLUMNS, top=400, max_turnover=0.05, calibration="isotonic")
        )
    return runs[1:]


def test_the_verdicts_turnover_is_that_of_the_lists_that_predict_makes(listed):
    old, new = (predicted(run, CUSTOMERS) for run in listed[1:])
    verdict = listed[2].verdict
    assert (old["decision"].sum(), new["decision"].sum(), len(listed[2].model.links)) == (400, 400, 3)
    # Rows that tie are held or let go together, so the whole limit may not be spent.
    assert 15 <= (joined := (new["decision"] > old["decision"]).sum()) <= 20
    assert checks_of(listed[2])["turnover"].bound == verdict.churn["turnover"] == joined / 400
    assert verdict.metrics["baseline"]["turnover"] > 0.08
    assert new["held"].mean() == pytest.approx(verdict.backlog["held"])


def test_the_list_is_the_same_in_any_order_and_any_batches(listed, monkeypatch):
    whole = predicted(listed[2], CUSTOMERS)
    assert list(whole) == ["probability", "decision", "held", "rank"]
    assert sorted(whole["rank"]) == list(range(1, 4001))
    assert ((whole["rank"] <= 400) == whole["decision"]).all()
    assert whole["probability"].nunique() < len(whole) / 10
    monkeypatch.setattr(limits, "batch_rows", lambda width: 700)
    pd.testing.assert_frame_equal(predicted(listed[2], CUSTOMERS.sample(frac=1, random_state=0)), whole)
    assert predicted(listed[2], CUSTOMERS.head(50))["decision"].all()


def test_a_server_decides_each_row_by_the_stored_cut_off(tmp_path):
    first = retrain(table(1500), **COLUMNS, top="10%")
    run = with_population(table(6000), first, **COLUMNS, top="10%", max_turnover=0.02)
    store.save(run.model, tmp_path)
    server = store.load(tmp_path).for_server()
    served, exact = server.predict(CUSTOMERS), predicted(run, CUSTOMERS)
    assert served["decision"].tolist() == exact["decision"].tolist()
    assert served["held"].tolist() == exact["held"].tolist()
    one_by_one = pd.concat(server.predict(CUSTOMERS.iloc[[at]]) for at in range(30))
    pd.testing.assert_frame_equal(one_by_one, served.head(30))
    spread = int(next(note for note in run.verdict.notes if "give or take" in note).rpartition(" ")[2])
    assert abs(server.predict(table(20_000).tail(4000))["decision"].sum() - 400) <= spread < 60


def test_with_a_value_the_list_is_by_expected_gain():
    options = COLUMNS | {"top": "10%", "value": "12*monthly_charges", "offer_cost": 50, "max_turnover": 0.03}
    first = retrain(table(800), **options)
    found = predicted(
        first, CUSTOMERS.assign(monthly_charges=CUSTOMERS["monthly_charges"].mask(CUSTOMERS.index % 50 == 0))
    )
    assert found.sort_values("rank")["expected_gain"].dropna().is_monotonic_decreasing
    assert found["decision"][found["expected_gain"].isna()].sum() == 0
    second = with_population(table(6000), first, **options)
    assert second.verdict.churn["turnover"] == 0.03
    assert (predicted(second, CUSTOMERS)["decision"] > predicted(first, CUSTOMERS)["decision"]).sum() == 12


def test_bands_are_held_to_the_budget_and_reported_against_their_labels(tmp_path):
    options = COLUMNS | {"bands": EDGES, "band_names": "low,some,high,=top", "max_churn": 0.05}
    first = retrain(table(800), **options)
    run = retrain(table(10_000), first, **options)
    store.save(run.model, tmp_path)
    old, new = (model.predict(run.splits.gate.frame) for model in (first.model, store.load(tmp_path)))
    assert list(new) == ["probability", "decision", "held", "band"]
    assert (old["band"] != new["band"]).mean() == pytest.approx(run.verdict.churn["churn"])
    assert checks_of(run)["churn"].bound <= 0.05 < 0.1 < run.verdict.metrics["baseline"]["churn"]
    assert new["probability"].equals(run.baseline.predict(run.splits.gate.frame)["probability"])
    assert new["decision"].eq(new["band"] == "=top").all()
    names = ["low", "some", "high", "=top"]
    own = pd.cut(new["probability"], [0, 0.1, 0.3, 0.6, 1], right=False, labels=names).astype(str)
    assert new["held"].eq(own != new["band"]).all()
    matrix = pd.crosstab(old["band"], new["band"], normalize=True).loc[names, names]
    np.testing.assert_allclose(run.verdict.bands["migration"], matrix)
    observed = pd.Series(run.splits.gate.labels).groupby(new["band"].to_numpy()).mean()[names]
    np.testing.assert_allclose([rate["observed"] for rate in run.verdict.bands["rates"]], observed)


def test_a_threshold_warns_of_a_short_list_and_can_be_held_to_a_turnover():
    first = retrain(table(800), **COLUMNS, threshold=0.8)
    free, held = (retrain(table(20_000), first, **COLUMNS, threshold=0.8, max_turnover=limit) for limit in (None, 0.1))
    assert "of that list change; --max-turnover" in " ".join(free.verdict.notes)
    old, new = (run.model.score(held.splits.gate.frame).decision for run in (first, held))
    assert max((new > old).sum(), (new < old).sum()) / old.sum() == pytest.approx(held.verdict.churn["turnover"])
    assert checks_of(held)["turnover"].bound <= 0.1 < free.verdict.churn["turnover"]


@pytest.mark.parametrize(("leave", "join"), [(0.102, 0.102), (0.0, 0.102), (0.102, 0.0)])
def test_turnover_just_over_its_limit_passes_at_most_one_time_in_twenty(leave, join):
    rng, weights = np.random.default_rng(0), RowWeights.uniform(1400)
    kinds = rng.choice(4, (1000, 1400), p=[0.1 * (1 - leave), 0.1 * leave, 0.1 * join, 0.9 - 0.1 * join])
    passed = [turnover_check(kind <= 1, (kind == 0) | (kind == 2), weights, 0.1).status == "pass" for kind in kinds]
    assert np.mean(passed) <= 0.05
    assert turnover_check(kinds[0] <= 1, (kinds[0] == 0) | (kinds[0] == 2), weights, 0.25).status == "pass"


def test_a_change_of_policy_is_shown_apart_and_made_with_one_flag():
    first = retrain(table(3000), **COLUMNS, top="10%")
    counted, allowed = (retrain(table(9000), first, **COLUMNS, top="15%", change_policy=flag) for flag in (False, True))
    assert checks_of(counted)["turnover"].status == "fail"
    assert "--change-policy lets it through" in " ".join(counted.verdict.notes)
    assert checks_of(allowed)["turnover"].status == "pass"
    change, frame = allowed.verdict.policy_change, allowed.splits.gate.frame
    assert change["policy"] == pytest.approx(0.05, abs=0.001)
    assert change["model"] == allowed.verdict.churn["churn"]
    assert change["total"] == pytest.approx(
        (first.model.score(frame).decision != allowed.model.score(frame).decision).mean()
    )

    with pytest.raises(SettingsError, match=r"the champion decides by --top 10%, and this run by --threshold 0\.5"):
        retrain(table(3000), first, **COLUMNS)
    banded = retrain(table(3000), first, **COLUMNS, bands=EDGES, change_policy=True)
    assert (banded.verdict.outcome, banded.verdict.churn["churn"]) == ("promoted", 0)
    with pytest.raises(SettingsError, match="add --change-policy"):
        retrain(table(3000), banded, **COLUMNS, bands=EDGES, threshold=0.3)


def test_the_flips_of_leaving_a_list_are_those_of_its_share_of_the_table():
    first = retrain(table(3000), **COLUMNS, top=150)
    verdict = retrain(table(3000), first, **COLUMNS, change_policy=True).verdict
    assert verdict.metrics["challenger"]["flagged"] - verdict.policy_change["policy"] == pytest.approx(0.05, abs=0.002)


def test_a_list_that_the_rows_are_too_few_to_change_is_said_to_be_frozen():
    run = retrain(table(2000), retrain(table(400), **COLUMNS, top="10%"), **COLUMNS, top="10%")
    assert run.verdict.churn["turnover"] == 0
    assert "every decision stays the champion's" in " ".join(run.verdict.notes)


def test_logged_scores_are_listed_as_todays_model_is():
    frame = table(6000)
    frame["old"] = retrain(table(600), **COLUMNS).model.score(frame).probability
    run = retrain(frame, **COLUMNS, top="10%", champion_scores="old", method="baseline")
    gate = run.splits.gate
    assert gate.champion.decision.sum() == round(len(gate) / 10)
    assert gate.frame["old"][gate.champion.decision].min() > gate.frame["old"][~gate.champion.decision].max()


def test_gate_compares_two_columns_as_lists_and_as_bands():
    old, noise = np.random.default_rng(0).random((2, 5000))
    frame = pd.DataFrame({"old": old, "new": old * 0.9 + noise * 0.1})
    left = len(set(frame["old"].nlargest(500).index) - set(frame["new"].nlargest(500).index))
    verdict = churngate.gate("column:old", "column:new", frame, top=500, max_churn=0.1)
    assert (verdict.outcome, verdict.checks[1].name, verdict.checks[1].estimate) == ("rejected", "turnover", left / 500)
    moved = np.digitize(frame["old"], [0.1, 0.3, 0.6]) != np.digitize(frame["new"], [0.1, 0.3, 0.6])
    assert churngate.gate("column:old", "column:new", frame, bands=EDGES).churn["churn"] == pytest.approx(moved.mean())


def test_monitor_gives_the_lists_precision_and_the_bands_rates(listed):
    fresh, options = table(30_000).tail(4000), Settings(name="x")
    top = examine(listed[2].model, listed[2].release.profile, fresh, options, 3).top
    chosen = predicted(listed[2], fresh)["decision"][fresh["subscriber"]].to_numpy(bool)
    assert (top["size"], top["precision"]) == (400, pytest.approx((fresh["left"][chosen] == "yes").mean()))
    run = retrain(table(3000), **COLUMNS, bands=EDGES)
    rates = examine(run.model, run.release.profile, fresh, options, 1).bands
    assert [rate["observed"] for rate in rates] == pytest.approx([rate["predicted"] for rate in rates], abs=0.06)


@pytest.mark.slow
def test_a_backtest_holds_each_periods_list():
    options = Settings(target="y", time="t", model="linear", top=100, max_turnover=0.05)
    _, plain, ours = backtest(stream("gradual", 4000, 0), options, periods=3, with_population=True).strategies
    assert max(ours.series("turnover")[1:]) == 0.05 < min(plain.series("turnover")[1:])


@pytest.mark.parametrize(
    ("values", "message"),
    [
        *(({"top": size}, "not the size of a list") for size in (0, -5, 0.05, "100%", "0%", "1,000", "many")),
        *(({"bands": edges}, "edges that rise") for edges in ("0.5,0.1", "0.1,0.1", "0,0.5", "5,10", [0.2, 1])),
        ({"bands": "low,high"}, "valid number"),
        ({"top": 5, "bands": 0.5}, "top cannot go with bands"),
        ({"top": 5, "threshold": 0.3}, "top cannot go with threshold"),
        ({"top": 5, "prior": 0.1}, "top cannot go with prior"),
        ({"bands": 0.5, "max_turnover": 0.1}, "bands have no list"),
        ({"bands": EDGES, "threshold": 0.2}, "one of their edges"),
        ({"bands": EDGES, "band_names": "a,b"}, "one more than the edges"),
        ({"band_names": "a"}, "band_names needs bands"),
    ],
)
def test_bad_sizes_edges_and_conflicts_are_refused(values, message):
    with pytest.raises(SettingsError, match=message):
        build_settings(values)


def test_a_list_as_long_as_the_table_is_refused():
    with pytest.raises(SettingsError, match="would take all 500 rows"):
        retrain(table(500), **COLUMNS, top=500)
