import numpy as np
import pytest
from scipy.special import expit, logit

from churngate.config import Settings
from churngate.model.probabilities import raw_scores
from churngate.pipeline.models import fit_spec
from churngate.training.estimators import fit_estimator, for_storage
from churngate.training.examples import Examples
from churngate.training.folds import assign_folds, fits_to_average, folds_to_hold_out
from tests.support.needs import library

QUICK = {
    "trees": {"max_iter": 30, "learning_rate": 0.5},
    "network": {"max_iter": 10},
    "lightgbm": {"n_estimators": 30, "learning_rate": 0.5, "early_stopping_rounds": 3},
    "xgboost": {"n_estimators": 30, "learning_rate": 0.5, "early_stopping_rounds": 3},
}


def examples(count, seed, kind):
    """Return rows with a category, gaps where the kind takes them, and a rate of positives that goes by the seed."""
    rng = np.random.default_rng(seed)
    matrix = np.column_stack([rng.normal(size=(count, 2)), rng.integers(6, size=count)])
    labels = rng.random(count) < expit(matrix[:, 0] + 2 * (matrix[:, 2] % 2) - seed % 3)
    if kind != "network":
        matrix[::9, 0] = np.nan
    return Examples(matrix, labels.astype(float), categorical=(2,))


@pytest.mark.parametrize("kind", QUICK)
def test_one_file_gives_the_mean_log_odds_of_several_fits(kind):
    if kind == "xgboost":
        library(kind)
    spec = fit_spec(Settings(**{kind: QUICK[kind]}), kind)
    # The smallest is too small for a split.
    sizes = enumerate([600, 30, 400])
    members = [fit_estimator(spec, examples(size, at, kind), examples(200, at + 3, kind)) for at, size in sizes]
    fresh = examples(1000, 9, kind).matrix
    each = logit([raw_scores(member, fresh) for member in members])
    merged = for_storage(spec, members, examples(100, 0, kind))
    assert each.std(axis=0).mean() > 0.2
    np.testing.assert_allclose(
        logit(merged.predict(fresh)), each.mean(axis=0), atol=1e-5 if kind == "xgboost" else 1e-9
    )


def test_nearly_every_row_keeps_its_fold_as_a_table_grows_and_is_shuffled():
    rng = np.random.default_rng(0)
    labels, units, order = (rng.random(10_000) < 0.2) * 1.0, np.arange(10_000), rng.permutation(10_000)
    before, after = assign_folds(labels[:8000], units[:8000]), assign_folds(labels[order], units[order])
    assert (after[np.argsort(order)][:8000] == before).mean() > 0.97


def test_folds_keep_a_unit_together_and_spread_a_few_positives():
    units = np.arange(3000) // 3
    labels = np.isin(np.arange(3000), [0, 30, 31, 60, 900, 2000]) * 1.0
    folds = assign_folds(labels, units)
    assert (np.ptp(folds.reshape(-1, 3), axis=1) == 0).all()
    assert set(folds[labels == 1]) == set(range(5))
    assert np.bincount(folds).tolist() == [600] * 5


@pytest.mark.parametrize(("rows", "fits"), [(100, 5), (150_000, 5), (300_000, 2), (800_000, 1)])
def test_a_larger_table_has_fewer_fits_in_its_mean(rows, fits):
    labels = np.arange(rows) % 2.0
    assert len(folds_to_hold_out(assign_folds(labels, None), labels, None, fits_to_average(rows))) == fits
