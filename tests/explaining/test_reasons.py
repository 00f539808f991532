"""Each row's reasons: exact where they can be, the same wherever a row is scored, and in the table's own words."""

import json
from dataclasses import replace
from itertools import combinations
from math import comb
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import numpy as np
import openpyxl
import pandas as pd
import pytest
from lightgbm import LGBMClassifier
from scipy.special import expit, logit
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from churngate.config import Settings
from churngate.data.release import Release
from churngate.errors import DataError, SettingsError
from churngate.explaining.contributions import contributions
from churngate.explaining.tree_shap import tree_shap
from churngate.model import store
from churngate.model.background import background_of
from churngate.model.calibration import Calibration
from churngate.model.foreign import Foreign, background_in, take_in
from churngate.model.policies.lists import ListPolicy
from churngate.model.policies.threshold import ThresholdPolicy
from churngate.model.portable import portable
from churngate.model.reading.cells import Dialect
from churngate.model.reading.columns import Column, read_rows
from churngate.model.tabular import limits
from churngate.servers.serving.answers import CSV, JSON, answer
from churngate.servers.serving.follower import Loaded
from churngate.tables import read_table
from churngate.training.pickling import pack
from churngate.workflows import predict
from churngate.workflows.orchestrator import Orchestrator
from tests.support.needs import library
from tests.support.pipeline import retrain

REASONS = ["reason_1", "reason_2", "reason_3"]
SMALL = {
    "trees": {"max_iter": 10, "learning_rate": 0.3},
    "lightgbm": {"n_estimators": 10, "learning_rate": 0.3},
    "xgboost": {"n_estimators": 10, "learning_rate": 0.3},
}


def applicants(count, seed):
    """Return rows whose risk is raised by being late, by the basic plan and by a missing income."""
    rng = np.random.default_rng(seed)
    late, plan, gap = (
        rng.choice([0.0, 2.0], count, p=[0.8, 0.2]),
        rng.choice(["basic", "plus"], count),
        rng.random(count),
    )
    odds = 2 * late + 1.2 * (plan == "basic") + 2.5 * (gap < 0.1) - 2.5
    income = np.where(gap < 0.1, np.nan, rng.normal(50, 9, count).round(3))
    joined = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(900, size=count), "D")
    cells = {"joined": joined, "=late": late, "plan": plan, "income": income}
    return pd.DataFrame({"id": np.arange(count), **cells, "y": (rng.random(count) < expit(odds)) * 1})


TRAIN, FRESH = applicants(1500, 0), applicants(120, 1)


def trained(kind):
    if kind == "xgboost":
        library(kind)
    return retrain(TRAIN, target="y", id="id", model=kind, calibration="logistic", **SMALL).numbered(1)


@pytest.fixture(scope="module")
def linear():
    return trained("linear")


def scored(release, source=FRESH, **values):
    return pd.concat(predict.scored_batches(release, source, Settings(**{"reasons": 3} | values)), ignore_index=True)


def served(release, body, media_type, **options):
    loaded = Loaded(SimpleNamespace(number=1), release)
    with patch("churngate.servers.serving.answers._PART_ROWS", 50):
        content = answer(loaded, body.encode(), media_type, **options).content
    return pd.DataFrame(json.loads(content, parse_constant=pytest.fail)["predictions"])


def assert_finds_the_planted_causes(results):
    is_late, has_gap, is_basic = FRESH["=late"] == 2, FRESH["income"].isna(), FRESH["plan"] == "basic"
    assert set(results["reason_1"][is_late & ~has_gap]) == {"=late = 2"}
    assert set(results["reason_1"][has_gap & ~is_late]) == {"income = (missing)"}
    assert (results["reason_1"][is_basic & ~is_late & ~has_gap] == "plan = basic").mean() > 0.9
    assert not results[REASONS].isin(["=late = 0", "plan = plus"]).any(axis=None)


@pytest.mark.parametrize(
    "kind", ["trees", "linear", "lightgbm", "xgboost", pytest.param("network", marks=pytest.mark.exhaustive)]
)
def test_the_planted_cause_comes_first_alone_in_any_order_and_from_the_server(kind, linear):
    release = linear if kind == "linear" else trained(kind)
    results = scored(release)
    assert list(results) == ["id", "probability", "decision", "held", *REASONS]
    assert_finds_the_planted_causes(results)
    assert results["reason_3"].isna().any() and results[REASONS].stack().str.match(r"joined = [-\d]{10}$").any()
    assert scored(release, FRESH[::-1])[::-1].reset_index(drop=True).equals(results)
    assert scored(release, FRESH[7:8])[REASONS].equals(results[7:8][REASONS].reset_index(drop=True))
    assert served(release, FRESH.to_csv(index=False), CSV, reasons=3)[REASONS].equals(results[REASONS])
    if kind != "network":
        # Exact values add up to the log odds, less one number for all rows.
        link, rows = release.predictor.links[0], release.predictor.read(FRESH)
        assert np.ptp(logit(link.scorer.scores(rows)) - contributions(link, rows).sum(axis=1)) < 1e-5


@pytest.mark.parametrize("kind", ["trees", "forest"])
def test_the_built_in_trees_values_are_those_of_shapleys_own_formula(kind):
    rng, width = np.random.default_rng(0), 5
    matrix = np.where(rng.random((400, width)) < 0.1, np.nan, rng.normal(size=(400, width)))
    labels = np.nan_to_num(matrix[:, 0] * matrix[:, 1] + matrix[:, 2]) + rng.normal(size=400) > 0
    if kind == "trees":
        fitted = HistGradientBoostingClassifier(max_iter=2, min_samples_leaf=5).fit(matrix, labels)
        keys = "left", "right", "feature_idx", "num_threshold", "missing_go_to_left", "count", "value", "is_leaf"
        trees = [[tree.nodes[key] for key in keys] for (tree,) in fitted._predictors]
    else:
        fitted = RandomForestClassifier(2, min_samples_leaf=3, random_state=0).fit(matrix, labels)
        keys = "children_left", "children_right", "feature", "threshold", "missing_go_to_left"
        trees = [
            [*(getattr(t, key) for key in keys), t.weighted_n_node_samples, t.value[:, 0, 1] / 2, t.children_left < 0]
            for t in (member.tree_ for member in fitted.estimators_)
        ]

    def expected(tree, known, node=0):
        left, right, feature, threshold, gap_goes_left, count, value, is_leaf = (one[node] for one in tree)
        if is_leaf:
            return value
        cells = matrix[:, feature]
        goes_left = np.where(np.isnan(cells), gap_goes_left, cells <= threshold)
        share = goes_left if feature in known else tree[5][left] / count
        return share * expected(tree, known, left) + (1 - share) * expected(tree, known, right)

    sets = [frozenset(some) for size in range(width + 1) for some in combinations(range(width), size)]
    worth, wanted = {some: sum(expected(tree, some) for tree in trees) for some in sets}, np.zeros(matrix.shape)
    for some in sets:
        for column in some:
            wanted[:, column] += (worth[some] - worth[some - {column}]) / (width * comb(width - 1, len(some) - 1))
    np.testing.assert_allclose(tree_shap(portable(kind, fitted).content, matrix), wanted, rtol=0, atol=1e-6)


@pytest.mark.parametrize("positive", ["1", "0"])
def test_an_adopted_lightgbm_gets_its_own_first_reason_for_either_label(positive):
    tables = (one.rename(columns={"=late": "late"}).astype({"plan": "category"}) for one in (TRAIN, FRESH))
    train, fresh = (one[["late", "plan", "income"]] for one in tables)
    model = LGBMClassifier(n_estimators=10, n_jobs=1, verbose=-1).fit(train, TRAIN["y"])
    own = model.predict(fresh, pred_contrib=True)[:, :-1] * (1 if positive == "1" else -1)
    found = scored(Release(Foreign(replace(pack(model), positive=positive))), fresh)["reason_1"]
    wanted = np.where(own.max(axis=1) > 0, fresh.columns[own.argmax(axis=1)], "")
    assert found.fillna("").str.partition(" = ")[0].tolist() == wanted.tolist()


def test_any_other_adopted_model_needs_the_table_that_it_was_adopted_on():
    train, fresh = (one[["=late", "plan"]].astype({"plan": "category"}) for one in (TRAIN, FRESH))
    packed = pack(make_pipeline(OneHotEncoder(), LogisticRegression()).fit(train, TRAIN["y"]))
    inputs = take_in(packed, frame := read_table(train, Settings()).frame, Dialect())
    with pytest.raises(SettingsError, match="adopt it again with --data"):
        scored(Release(Foreign(packed, inputs=inputs)), fresh)
    adopted = Release(Foreign(packed, inputs=inputs, background=background_in(frame, inputs, Dialect())))
    wanted = np.select([fresh["=late"] == 2, fresh["plan"] == "basic"], ["=late = 2", "plan = basic"], "")
    assert scored(adopted, fresh)["reason_1"].fillna("").tolist() == wanted.tolist()


def test_where_a_higher_score_gets_a_lower_probability_the_reasons_are_of_the_probability(linear):
    link = linear.predictor.links[0]
    falling = Calibration("bayes", {"edges": np.linspace(0, 1, 11), "probabilities": np.linspace(0.9, 0.1, 10)})
    model = replace(linear.predictor, links=(replace(link, scorer=replace(link.scorer, calibration=falling)),))
    results = scored(Release(model))
    # These are sampled, and still do not depend on the other rows.
    assert scored(Release(model), FRESH[:50:-1])[::-1].set_axis(results.index[51:]).equals(results[51:])
    reasons = set(results[REASONS].stack())
    assert {"=late = 0", "plan = plus"} <= reasons and not {"=late = 2", "plan = basic"} & reasons


@pytest.fixture(scope="module")
def three_models(linear):
    """Models that disagree: each older one learnt from labels that follow another column."""
    labels = [TRAIN["income"] > 50, TRAIN["joined"] > "2021-03-01"]
    noise = np.random.default_rng(0).random((2, len(TRAIN))) < 0.25
    tables = (TRAIN.assign(y=(one ^ flipped) * 1) for one, flipped in zip(labels, noise, strict=True))
    return [linear.predictor, *(retrain(table, target="y", id="id", model="linear").model for table in tables)]


@pytest.mark.parametrize("policy", [ThresholdPolicy(), ListPolicy(50)], ids=["threshold", "list"])
def test_a_held_row_gets_the_reasons_of_the_model_whose_decision_it_has(three_models, policy, monkeypatch, tmp_path):
    monkeypatch.setattr(limits, "BATCH_ROWS", 70)
    models = [model.with_policy(policy) for model in three_models]
    chain = Release(replace(models[0], links=tuple(replace(model.links[0], band=0.4) for model in models)), 3)
    results, alone = scored(chain), [scored(Release(model)) for model in models]
    decider = np.argmax([own["decision"] == results["decision"] for own in alone], axis=0)
    assert set(decider) == {0, 1, 2} and ((decider > 0) == results["held"]).all()
    for place, own in enumerate(alone):
        assert results[REASONS][decider == place].equals(own[REASONS][decider == place])
    recorded = scored(chain, name="m", id="id", ledger=str(tmp_path), record=True, control=0.2)
    assert list(recorded)[-5:] == ["previous", "control", *REASONS] and recorded["control"].any()
    assert recorded[REASONS].equals(results[REASONS])


def test_a_reason_stays_text_in_a_spreadsheet_and_has_the_files_own_spelling(linear, tmp_path):
    rows = FRESH.rename(columns={"plan": "PLAN"}).assign(PLAN=FRESH["plan"].str.title())
    rows.to_csv(data := tmp_path / "in.csv", index=False)
    for name in ("out.csv", "out.xlsx"):
        predict.score(linear, Settings(data=data, reasons=9), str(tmp_path / name), Orchestrator())
    written = pd.read_csv(tmp_path / "out.csv")
    assert {"'=late = 2", "PLAN = Basic"} <= set(written["reason_1"]) and written["reason_9"].isna().all()
    cells = openpyxl.load_workbook(tmp_path / "out.xlsx").active["E"]
    assert {cell.data_type for cell in cells if cell.value == "=late = 2"} == {"s"}


def test_a_cell_in_single_precision_is_written_as_it_was_typed(linear):
    rows = FRESH.head(1).assign(**{"=late": np.float32([2.1]), "income": 50.0})
    assert scored(linear, rows)["reason_1"].tolist() == ["=late = 2.1"]


def test_json_asks_for_reasons_in_its_params(linear):
    rows = json.loads(FRESH.assign(joined=FRESH["joined"].astype(str)).to_json(orient="records"))
    found = served(linear, json.dumps({"inputs": rows, "params": {"reasons": 3}}), JSON)
    assert found[REASONS].equals(scored(linear)[REASONS])
    with pytest.raises(DataError, match="whole number from 0 to 100"):
        served(linear, json.dumps({"inputs": rows, "params": {"reasons": -1}}), JSON)


def test_a_background_is_stored_and_holds_no_rare_value(linear, tmp_path):
    store.save(linear.predictor, tmp_path)
    assert store.load(tmp_path).links[0].background == linear.predictor.links[0].background != ()
    rng, columns = np.random.default_rng(0), [Column("pay", "number"), Column("town", "category")]
    frame = pd.DataFrame({"pay": rng.lognormal(10, 1, 40).round(2), "town": ["Ur"] * 4 + ["Rome"] * 36})
    pay, town = background_of(columns, read_rows(frame, columns))
    assert town.values == ("Rome",) and not set(pay.values) & set(frame["pay"])
    assert np.median(np.array(pay.values)[pay.spread_over(99)]) == pytest.approx(frame["pay"].median(), rel=0.1)


@pytest.mark.parametrize("name", ["format-1/hold", "format-1/linear", "format-2/trees"])
def test_a_model_of_an_earlier_release_gives_reasons(name):
    folder = Path(__file__).parents[1] / "compat/stored" / name
    rows = pd.read_csv(folder.parent / "rows.csv").head(40)
    results = scored(Release(store.load(folder)), rows)
    assert set(results["reason_1"].dropna().str.partition(" = ")[0]) <= set(rows)
    assert results["reason_1"][results["probability"] > results["probability"].quantile(0.75)].notna().all()
