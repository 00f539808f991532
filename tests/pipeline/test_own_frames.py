"""A user's estimator learns as well here as it does on the DataFrame that it was written for."""

import io

import numpy as np
import pandas as pd
import pytest
from sklearn import clone
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder

from churngate.config import Settings
from churngate.model import store
from churngate.pipeline import retrain as pipeline
from churngate.pipeline.runtime import Runtime
from tests.support.needs import library
from tests.support.pipeline import EMPTY_SUITE, as_champion


def table(rows, seed):
    """Each column bears on the label, and `store` only as a code."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "charge": rng.normal(size=rows),
            "tariff": rng.choice(["Basic", "Plus"], rows),
            "store": rng.choice([3, 7, 12, 40], rows),
            "autopay": rng.random(rows) < 0.5,
        }
    )
    odds = frame["charge"] + 2 * ((frame["tariff"] == "Plus") * 1 + frame["store"].isin([3, 40]) + frame["autopay"]) - 3
    return frame.assign(y=(rng.random(rows) < 1 / (1 + np.exp(-odds))).astype(int))


TRAIN, TEST = table(1500, 0), table(2000, 1)


def trained(estimator, source=TRAIN, champion=None, **values):
    settings = Settings(suite=EMPTY_SUITE, target="y", model="given:model", **values)
    return pipeline.retrain(source, settings, as_champion(champion), Runtime({"given:model": estimator}))


def auc(model, rows=TEST):
    return roc_auc_score(rows["y"], model.score(rows).calibrated)


def selecting(one_hot, as_is, last=None):
    encoder = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    selectors = (make_column_selector(dtype_include=types) for types in (one_hot, as_is))
    columns = make_column_transformer(*zip((encoder, SimpleImputer()), selectors, strict=True))
    return make_pipeline(columns, last or LogisticRegression())


def by_hand(frame):
    text = frame.select_dtypes("str").fillna("none")
    return np.column_stack(
        [frame["charge"], text == "Plus", frame["store"].astype(str).isin(["3", "40"]), ~frame["autopay"]]
    )


@pytest.mark.parametrize(
    "estimator",
    [selecting(["str", "int64", "bool"], "float64"), make_pipeline(FunctionTransformer(by_hand), LogisticRegression())],
)
def test_a_pipeline_for_read_csvs_frame_learns_as_it_does_there(estimator, tmp_path):
    TRAIN.to_csv(tmp_path / "rows.csv", index=False)
    outside = clone(estimator).fit(pd.read_csv(tmp_path / "rows.csv").drop(columns="y"), TRAIN["y"])
    expected = roc_auc_score(TEST["y"], outside.predict_proba(TEST.drop(columns="y"))[:, 1])
    model = trained(estimator, str(tmp_path / "rows.csv")).model
    assert auc(model) > expected - 0.005 > 0.84
    # A gap in one row changes no other row's score.
    gapped = pd.read_csv(io.StringIO(TEST.head(50).assign(store=[None, *TEST["store"][1:50]]).to_csv()))
    assert model.score(gapped).raw[1:] == pytest.approx(model.score(TEST.head(50)).raw[1:])


@pytest.mark.parametrize("numbers", ["number", "float64"])
def test_a_pipeline_that_selects_categories_and_floats_gets_every_column(numbers):
    model = trained(selecting("category", numbers)).model
    assert len(model.links[0].scorer.estimator.opened.model[0].get_feature_names_out()) == 5


def prefixes(frame):
    return np.column_stack([frame["charge"], frame["cabin"].str[0] == "A", frame["joined"].str[:4] == "2024"])


def test_text_methods_work_on_rare_names_and_on_dates():
    rng = np.random.default_rng(0)
    decks = np.where(TRAIN["tariff"] == "Plus", "A", "B")
    cabins = [f"{deck}{number}" for deck, number in zip(decks, rng.integers(0, 150, len(decks)), strict=True)]
    frame = TRAIN.assign(cabin=cabins, joined=np.where(TRAIN["autopay"], "2024-01-05", "2023-03-09"))
    model = trained(make_pipeline(FunctionTransformer(prefixes), LogisticRegression()), frame).model
    given = model.links[0].scorer.encoder.matrix(model.read(frame))
    assert (given["cabin"].tolist(), given["joined"].tolist()) == (cabins, frame["joined"].tolist())


class InOrder(ClassifierMixin, BaseEstimator):
    """Leaves a line in a file for each fit: whether its rows came oldest first."""

    def __init__(self, log):
        self.log = log

    def fit(self, frame, labels, sample_weight=None):
        with self.log.open("a") as log:
            print(frame["age"].is_monotonic_increasing, file=log)
        self.model_ = LogisticRegression().fit(frame[["charge"]], labels, sample_weight)
        return self

    def predict_proba(self, frame):
        return self.model_.predict_proba(frame[["charge"]])


def test_rows_arrive_in_time_order_in_every_fit(tmp_path):
    frame = TRAIN.assign(t=np.arange(len(TRAIN)), age=np.arange(len(TRAIN)) / 7).sample(frac=1, random_state=0)
    champion = trained(selecting("str", "number"), frame[frame["t"] < 700], time="t")
    trained(InOrder(tmp_path / "log"), frame, champion, time="t", method="standalone")
    fits = (tmp_path / "log").read_text().split()
    assert (set(fits), len(fits) > 12) == ({"True"}, True)


def booster(name, **options):
    library(name)
    kind = {"lightgbm": "LGBMClassifier", "xgboost": "XGBClassifier", "catboost": "CatBoostClassifier"}[name]
    quiet = {"lightgbm": {"verbose": -1}, "catboost": {"silent": True, "allow_writing_files": False}}
    options = {"n_estimators": 30, "learning_rate": 0.3, "max_depth": 3} | quiet.get(name, {}) | options
    return getattr(__import__(name), kind)(**options)


@pytest.mark.parametrize("codes", [["tariff", "store", "autopay"], [1, 2]])
def test_catboost_takes_whole_numbers_as_categories_even_with_a_gap(codes):
    model = trained(booster("catboost", cat_features=codes)).model
    assert auc(model, TEST.assign(store=TEST["store"].mask(TEST.index == 0))) > 0.84


@pytest.mark.parametrize("name", ["lightgbm", "xgboost", "catboost"])
@pytest.mark.parametrize("inside", ["nothing", "a pipeline", pytest.param("a search", marks=pytest.mark.exhaustive)])
def test_a_booster_stops_early(name, inside):
    estimator = booster(name, n_estimators=2000, early_stopping_rounds=5)
    if inside != "nothing":
        estimator = selecting(["str", "bool"], "number", estimator)
    if inside == "a search":
        estimator = GridSearchCV(estimator, {"columntransformer__simpleimputer__strategy": ["mean"]}, cv=2)
    model = trained(estimator).model
    fitted = model.links[0].scorer.estimator.opened.model
    fitted = fitted if inside == "nothing" else getattr(fitted, "best_estimator_", fitted)[-1]
    assert (3 < fitted.get_params()["n_estimators"] < 200, auc(model) > 0.83) == (True, True)


@pytest.mark.parametrize("name", ["lightgbm", "xgboost", "catboost", "lightgbm in a search"])
def test_a_columns_name_may_hold_any_characters(name, tmp_path):
    names = {"charge": 'charge [€] <"net">', "tariff": "a b", "store": "a_b", "autopay": "{a:b},\n月"}
    estimator = booster(name.split()[0])
    estimator = GridSearchCV(estimator, {"max_depth": [3]}, cv=2) if "search" in name else estimator
    store.save(trained(estimator, TRAIN.rename(columns=names)).model, tmp_path)
    assert auc(store.load(tmp_path), TEST.rename(columns=names)) > 0.84
