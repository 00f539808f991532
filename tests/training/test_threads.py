import os
import resource
import subprocess
import sys
import threading

import numpy as np
import pytest
from joblib import cpu_count
from threadpoolctl import threadpool_info, threadpool_limits

from churngate.config import Settings
from churngate.pipeline.models import fit_spec
from churngate.training import threads
from churngate.training.estimators import fit_estimator, for_storage, threads_for
from churngate.training.examples import Examples
from tests.support.needs import library
from tests.support.pipeline import retrain
from tests.support.project import table


def counts():
    return {library["num_threads"] for library in threadpool_info() if library["user_api"] == "openmp"}


def examples(rows):
    rng = np.random.default_rng(0)
    matrix = rng.normal(size=(rows, 8))
    return Examples(matrix, (matrix[:, 0] * matrix[:, 1] + matrix[:, 2] > rng.normal(size=rows)) * 1.0)


@pytest.fixture
def unset(monkeypatch):
    for variable in ("OMP_NUM_THREADS", "OMP_WAIT_POLICY", "GOMP_SPINCOUNT"):
        monkeypatch.delenv(variable, raising=False)
    return monkeypatch


@pytest.mark.parametrize(("cells", "quota", "expected"), [(10**5, 8, 1), (10**8, 8, 4), (10**8, 2, 2)])
def test_threads_follow_the_size_the_quota_and_the_callers_limit_and_are_put_back(unset, cells, quota, expected):
    unset.setenv("LOKY_MAX_CPU_COUNT", str(quota))
    with threadpool_limits(4, "openmp"):
        with threads.openmp_threads(cells):
            assert counts() == {min(expected, cpu_count())}
        assert counts() == {4}


def test_a_users_own_settings_stand(unset):
    unset.setenv("OMP_NUM_THREADS", "3")
    unset.setenv("OMP_WAIT_POLICY", "active")
    before = set(threading.enumerate())
    with threadpool_limits(3, "openmp"), threads.openmp_threads(10):
        assert counts() == {3}
        assert set(threading.enumerate()) <= before


@pytest.mark.parametrize("kind", ["trees", "lightgbm", "xgboost"])
def test_a_fit_is_the_same_on_any_number_of_threads(unset, kind):
    if kind == "xgboost":
        library(kind)
    few = {"max_iter" if kind == "trees" else "n_estimators": 5}
    spec, rows, scores = fit_spec(Settings(**{kind: few}), kind), examples(20_000), []
    unset.setenv("OMP_NUM_THREADS", "3")
    for count in (1, 3):
        with threads_for(spec, rows), threadpool_limits(count, "openmp"):
            scores.append(for_storage(spec, [fit_estimator(spec, rows)], rows).predict(rows.matrix))
    np.testing.assert_array_equal(*scores)


@pytest.mark.exhaustive
@pytest.mark.skipif(sys.platform != "linux", reason="GNU OpenMP, and Linux's count of the time in its queue")
def test_threads_sleep_while_other_processes_hold_the_cores(unset):
    unset.setenv("OMP_NUM_THREADS", "2")
    spec, rows = fit_spec(Settings(trees={"max_iter": 10}), "trees"), examples(20_000)
    rivals = [subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in os.sched_getaffinity(0)]
    try:
        with threads_for(spec, rows), threadpool_limits(2, "openmp"):
            before = resource.getrusage(resource.RUSAGE_SELF).ru_nvcsw
            fit_estimator(spec, rows)
            sleeps = resource.getrusage(resource.RUSAGE_SELF).ru_nvcsw - before
    finally:
        for rival in rivals:
            rival.kill()
            rival.wait()
    # The threads meet several times for each of the 150 splits.
    assert sleeps > 1000


def test_folds_that_are_fitted_side_by_side_give_the_same_model(monkeypatch):
    frame, settings = table(2_000), {"target": "left", "id": "subscriber", "trees": {"max_iter": 10}}
    in_turn = retrain(frame, **settings).model.predict(frame)
    monkeypatch.delenv("OMP_NUM_THREADS")
    monkeypatch.delenv("LOKY_MAX_CPU_COUNT")
    assert retrain(frame, **settings).model.predict(frame).equals(in_turn)
