"""`--tune`: what is searched, when a winner is taken, and what the next retrain remembers."""

import logging
import pickle
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import optuna
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks.generated import stream, with_twin
from churngate.config import Settings
from churngate.config.groups.training import KINDS
from churngate.data.splitting.keys import row_keys
from churngate.data.splitting.splits import divide
from churngate.errors import SettingsError
from churngate.metrics.weights import RowWeights
from churngate.pipeline import retrain as pipeline
from churngate.pipeline.models import fit_spec, load_models
from churngate.pipeline.runtime import Runtime
from churngate.report.summary import as_text
from churngate.training.fits import Tryout, encode, fit, submit_locally
from churngate.training.tuning.holdouts import Holdouts, by_folds, in_time
from churngate.training.tuning.ranges import RANGES
from churngate.training.tuning.search import search
from churngate.workflows.backtest import backtest
from tests.support.needs import library
from tests.support.pipeline import EMPTY_SUITE, dataset, retrain

LINEAR = {"target": "y", "model": "linear"}
TABLE = with_twin(2000)


def training_rows(frame, **values):
    table = dataset(frame, target="y", **values)
    return table, divide(table, row_keys(table), None).train


@pytest.fixture(scope="module")
def tuned():
    return retrain(TABLE.head(1500), **LINEAR, tune=12)


def test_a_real_gain_is_taken_explained_and_found_again_on_unseen_rows(tuned):
    (tuning,), trials, unseen = tuned.verdict.tuning, tuned.searches[0].trials, with_twin(4000, seed=1)
    assert (tuning.outcome, len(trials), trials[0].hyperparameters) == ("changed", 12, {"C": 1.0})
    assert tuning.gain > tuning.standard_error > 0
    assert f"best of 12 trials: C={tuning.hyperparameters['C']}." in " ".join(as_text(tuned.verdict).split())
    given = retrain(TABLE.head(1500), **LINEAR, linear=tuning.hyperparameters)
    assert (given.model.score(unseen).probability == tuned.model.score(unseen).probability).all()
    plain = retrain(TABLE.head(1500), **LINEAR)
    old, new = (np.mean((one.model.score(unseen).probability - unseen["y"]) ** 2) for one in (plain, tuned))
    assert new < 0.95 * old


def test_later_retrains_keep_tuned_settings_unless_the_user_gives_others(tuned):
    winner = tuned.verdict.tuning[0].hyperparameters
    assert retrain(TABLE.head(1500), tuned, **LINEAR) is None
    assert retrain(TABLE.head(1500), tuned, **LINEAR, tune=12) is None
    later = retrain(TABLE, tuned, **LINEAR)
    assert [(one.outcome, one.hyperparameters) for one in later.verdict.tuning] == [("inherited", winner)]
    again = retrain(TABLE, later, **LINEAR, tune=2)
    assert again.searches[0].trials[0].hyperparameters == winner
    # A value that is given wins even where it is the default.
    back = retrain(TABLE.head(1500), tuned, **LINEAR, linear={"C": 1})
    assert (back.verdict.tuning, back.settings.linear.C) == ((), 1)


def test_a_search_starts_from_what_the_champion_was_given_and_leaves_alone_what_is_given_now():
    values, few = {"target": "y", "model": "network"}, {"max_iter": 5}
    first = retrain(TABLE.head(500), **values, network=few | {"alpha": 0, "hidden_units": 3})
    run = retrain(TABLE.head(500), first, **values, network=few | {"hidden_units": 10}, tune=3)
    assert run.searches[0].trials[0].hyperparameters == {"alpha": 0}
    assert {key for trial in run.searches[0].trials for key in trial.hyperparameters} == {"alpha"}
    assert run.settings.network.hidden_units == 10


def test_a_seed_gives_the_same_trials_where_fits_are_begun_at_once_and_sent_away_and_optuna_is_silent(caplog):
    table, train = training_rows(TABLE.head(600))
    data = encode(spec := fit_spec(Settings(), "linear"), train, table.features)

    def eagerly(*arguments):
        result = pickle.dumps(fit(*pickle.loads(pickle.dumps(arguments))))
        return lambda: pickle.loads(result)

    logging.getLogger("optuna").addHandler(caplog.handler)
    here, there, other = (
        search(replace(spec, seed=seed), RANGES["linear"], 14, train, by_folds(data), submit)
        for seed, submit in [(0, submit_locally), (0, eagerly), (1, submit_locally)]
    )
    logging.getLogger("optuna").removeHandler(caplog.handler)
    assert here == there != other
    assert any(trial.brier is None for trial in here.trials)
    assert not [record for record in caplog.records if record.name.startswith("optuna")]
    assert optuna.logging.get_verbosity() == logging.INFO


@pytest.mark.parametrize(("copies", "weight", "expected"), [(1, 1, "changed"), (20, 1, "kept"), (1, 3, "kept")])
def test_only_the_confirming_rows_decide_by_their_weights_and_with_an_ids_rows_as_one(copies, weight, expected):
    """Each other setting is perfect on the choosing rows. On the others, it helps 52% and harms 48% as much."""
    helped = np.arange(4000) % 2000 < 1040
    weights = RowWeights.of(np.ones(4000), None, np.arange(4000) // copies, np.where(helped, 1.0, weight))
    train = SimpleNamespace(labels=np.ones(4000), weights=weights)

    def holdout(rows, losses):
        def begin(values, _):
            return lambda: 1 - np.sqrt(np.full(len(rows), 0.2) if values["C"] == 1 else losses)

        return SimpleNamespace(rows=rows, begin=begin)

    choosing = holdout(np.arange(2000), np.zeros(2000))
    confirming = holdout(np.arange(2000, 4000), np.where(helped[2000:], 0.1, 0.3))
    spec = fit_spec(Settings(), "linear")
    found = search(spec, RANGES["linear"], 3, train, Holdouts([choosing], [confirming]), None).tuning
    assert found.outcome == expected
    assert found.gain == pytest.approx(0.5 * (52 - 48 * weight) / (52 + 48 * weight))


@pytest.mark.parametrize("snapshots", [20, 3])
def test_in_time_order_each_fit_learns_only_from_a_whole_delay_before_the_rows_that_it_scores(snapshots):
    frame = stream("none", 1800, 0).assign(t=lambda rows: rows["t"] * snapshots // 1800)
    delay = snapshots // 10
    table, train = training_rows(frame, time="t")
    found = in_time(fit_spec(Settings(), "linear"), train, table.features, 300, delay, None)
    chose, confirms = (np.concatenate([one.rows for one in some]) for some in (found.choosing, found.confirming))
    assert not set(chose) & set(confirms)
    assert train.times[confirms].min() >= train.times[chose].max()
    for one in (*found.choosing, *found.confirming):
        assert len(one.data.folds) == (train.times <= train.times[one.rows].min() - max(delay, 1)).sum()
        assert len(one.begin({"C": 1.0}, submit_locally)()) == len(one.rows)


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_takes_both_ends_of_its_ranges(kind):
    if kind == "xgboost":
        library(kind)
    table, train = training_rows(TABLE.head(300))
    data, scores = encode(fit_spec(Settings(), kind), train, table.features), []
    few = dict.fromkeys({"max_iter", "n_estimators"} & data.spec.hyperparameters.keys(), 3)
    for end in ("low", "high"):
        settings = Settings(**{kind: few | {key: getattr(one, end) for key, one in RANGES[kind].items()}})
        scores.append(fit(data, Tryout(fit_spec(settings, kind).hyperparameters, 0)).scores)
    assert not np.allclose(*scores)


def test_a_small_table_keeps_its_settings_and_says_why():
    assert "too few" in retrain(TABLE.head(150), **LINEAR, tune=5).verdict.tuning[0].sentence


def test_a_backtest_tunes_the_first_model_and_every_strategy_keeps_its_settings():
    tried, fitted = [], []

    def submit(data, variation):
        (tried if isinstance(variation, Tryout) else fitted).append((len(data.folds), data.spec.hyperparameters["C"]))
        return submit_locally(data, variation)

    found = backtest(TABLE.assign(t=range(2000)), Settings(**LINEAR, time="t", tune=9), periods=2, submit=submit)
    later = {value for rows, value in fitted if rows > found.first_rows}
    assert max(rows for rows, _ in tried) < found.first_rows
    assert len(later) == 1 and later.pop() > 1


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"model": "mine.py:make"}, "only the built-in kinds"),
        ({"compare": "mine.py:make"}, "only the built-in kinds"),
        ({"challenger": "column:score"}, "cannot be tuned"),
        ({"model": "linear", "linear": {"C": 1}}, "nothing to try"),
    ],
)
def test_what_cannot_be_tuned_is_refused_with_a_hint(values, message):
    with pytest.raises(SettingsError, match=message) as refusal:
        load_models(Settings(tune=5, **values), Runtime())
    assert "--tune 0" in refusal.value.hint


def test_the_winner_of_a_users_own_search_is_in_the_verdict():
    own = make_pipeline(StandardScaler(), GridSearchCV(LogisticRegression(), {"tol": np.array([1e-5, 10.0])}, cv=2))
    settings = Settings(target="y", model="object:own", suite=EMPTY_SUITE)
    run = pipeline.retrain(TABLE.head(400), settings, None, Runtime({"object:own": own}))
    assert (
        run.verdict.to_dict()["tuning"][0].items()
        >= {"outcome": "own_search", "hyperparameters": {"tol": 1e-5}}.items()
    )
