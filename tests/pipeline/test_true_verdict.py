"""The verdict says what is true of the versions as they are served."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.generated import few_distinct_rows, noise
from churngate.errors import DataError, SettingsError
from churngate.model import store
from churngate.model.reading.cells import Dialect
from tests.support.pipeline import checks_of, dataset, full_retrain, retrain, served_churn
from tests.support.project import table
from tests.support.public import public_table

LINEAR = {"target": "left", "id": "subscriber", "model": "linear"}


@cache
def rich(rows):
    """Subscribers with what exports differ on: a word for missing, a number for missing, thousands and dates."""
    frame, rng = table(3000), np.random.default_rng(0)
    left = frame["left"] == "yes"
    return frame.assign(
        plan=frame["plan"].mask(rng.random(3000) < 0.1 + 0.4 * left, "unknown").mask(rng.random(3000) < 0.2, ""),
        calls=rng.poisson(3 + 2 * left).astype(str),
        debt=np.where(rng.random(3000) < 0.1, -999, rng.poisson(500 + 10 * left)).astype(str),
        income=rng.integers(1000, 9000, 3000) + 3000 * left,
        joined=pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(600, size=3000) + 200 * left, "D"),
    ).head(rows)


def written(frame, notation, dates, words):
    """Return a table as an export writes it, and the flags that read it."""
    income = frame["income"].map(
        {"plain": str, "german": lambda n: f"{n:,}".replace(",", "."), "us": "{:,}".format}[notation]
    )
    frame = frame.assign(income=income, joined=frame["joined"].dt.strftime(dates))
    flags = {"plain": {"decimal": "."}, "german": {"thousands": "."}, "us": {"thousands": ","}}[notation]
    if words:
        frame = frame.assign(calls=frame["calls"].mask(frame.index % 9 == 0, "n.k."))
    return frame, flags | {"missing": ["n.k."] * words}


def with_gaps(frame, words):
    return frame.assign(calls=frame["calls"].mask(frame.index % 9 == 0, "")) if words else frame


RUNS = st.fixed_dictionaries(
    {
        "spelling": st.tuples(
            st.sampled_from(["plain", "german", "us"]),
            st.sampled_from(["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y"]),
            st.booleans(),
        ),
        "marks": st.lists(st.sampled_from(["unknown", "-999"]), unique=True),
        "settings": st.fixed_dictionaries(
            {},
            optional={
                "threshold": st.sampled_from([0.3, 0.6]),
                "categorical": st.just(["support_tickets"]),
                "drop": st.just(["region"]),
                "method": st.sampled_from(["baseline", "hold", "standalone"]),
                "max_churn": st.sampled_from([0.05, 0.1]),
                "prior": st.just(0.2),
            },
        ),
    }
)


@settings(max_examples=15, derandomize=True, deadline=None, database=None)
@given(RUNS, RUNS, st.sampled_from(["subscriber", None]))
def test_the_churn_is_the_difference_between_the_served_versions(tmp_path_factory, first, second, key):
    def run(rows, choice, champion=None):
        frame, flags = written(rich(rows), *choice["spelling"])
        flags["missing"] += choice["marks"]
        result = retrain(frame, champion, **LINEAR | {"id": key}, **flags, **choice["settings"], calibration="logistic")
        store.save(result.model, folder := tmp_path_factory.mktemp("model"))
        return result, store.load(folder)

    old_run, old = run(1500, first)
    new_run, new = run(3000, second, old_run)
    gate = new_run.splits.gate
    # Each version is sent the same rows, written as its own table was, and is given no flag.
    rows = with_gaps(rich(3000), second["spelling"][2]).iloc[gate.positions]
    before = old.predict(written(rows, *first["spelling"][:2], words=False)[0])["decision"]
    after = new.predict(written(rows, *second["spelling"])[0])["decision"]
    assert new_run.verdict.churn["churn"] == pytest.approx(np.average(before != after, weights=gate.weights.values))
    assert checks_of(new_run)["churn"].estimate == pytest.approx(new_run.verdict.churn["churn"])


def test_a_new_missing_mark_changes_neither_the_champion_nor_the_ancestor_that_it_becomes():
    bank = public_table("bank").sample(frac=1, random_state=0)
    values = {"target": "y", "model": "linear", "threshold": 0.15}
    first = retrain(bank.head(15_000), **values)
    second = retrain(bank.head(30_000), first, **values, missing=["unknown"], method="hold")
    assert checks_of(second)["churn"].estimate == pytest.approx(served_churn(first, second, second.splits.gate.frame))
    assert served_churn(first, second, bank.tail(15_000)) <= 0.025
    # The mark is in churngate.toml by now, so `predict` passes it to either version.
    for model in (first.model, second.model):
        assert model.with_flags(Dialect(missing=("unknown",))).predict(bank).equals(model.predict(bank))


def test_a_champion_that_misread_its_numbers_is_judged_as_it_is_served():
    frame = written(rich(3000), "german", "%Y-%m-%d", words=False)[0]
    first = retrain(frame.head(1500), **LINEAR)
    second = retrain(frame, first, **LINEAR, thousands=".", max_churn=0.05)
    assert checks_of(second)["churn"].estimate == pytest.approx(served_churn(first, second, second.splits.gate.frame))


def test_logged_scores_are_decided_at_the_champions_own_threshold():
    first = retrain(table(3000), **LINEAR, threshold=0.3)
    frame = table(8000).assign(logged=first.model.predict(table(8000))["probability"])
    second = retrain(frame, first, **LINEAR, champion_scores="logged")
    assert checks_of(second)["churn"].estimate == pytest.approx(served_churn(first, second, second.splits.gate.frame))
    assert any("is not the champion's, so" in note for note in second.verdict.notes)


def test_a_model_remembers_how_its_numbers_are_written():
    clean = rich(3000)
    german = written(clean, "german", "%Y-%m-%d", words=False)[0]
    first = full_retrain(german.head(2000), **LINEAR, thousands=".")
    expected = retrain(clean.head(2000), **LINEAR).model.predict(clean)
    assert checks_of(first)["serving"].status == "pass"
    for frame in (german, clean, clean.astype(str), german.astype({"monthly_charges": float})):
        assert first.model.predict(frame).equals(expected)
    for frame in (german, clean.astype(str)):
        later = dataset(frame, first, **LINEAR)
        assert (
            later.rows.numbers(next(c for c in later.features if c.name == "income")).tolist()
            == clean["income"].tolist()
        )
    with pytest.raises(DataError, match=r'"income" has row 0(?s:.*)--decimal \.'):
        first.model.predict(german.astype(str))


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.exhaustive) for seed in (1, 2))])
def test_a_table_of_few_different_rows_is_proved_with_a_bound_that_holds(seed):
    frame, cells = few_distinct_rows(20_000, seed)
    values = {"target": "y", "trees": {"max_iter": 30, "learning_rate": 0.3}}
    first = retrain(frame.head(5000), **values)
    second = retrain(frame, first, **values)
    flipped = first.model.score(cells).decision != second.model.score(cells).decision
    assert [checks_of(second)[name].status for name in ("churn", "calibration")] == ["pass"] * 2
    assert cells["share"][flipped].sum() <= checks_of(second)["churn"].bound
    assert not any("learnt from" in note for note in second.verdict.notes)


@pytest.mark.parametrize("key", ["subscriber", None])
def test_repeating_every_row_adds_no_evidence(key):
    once, thrice = (
        checks_of(
            retrain(pd.concat([table(4000)] * times), **LINEAR | {"id": key}, drop=[] if key else ["subscriber"])
        )["calibration"]
        for times in (1, 3)
    )
    assert thrice.bound - thrice.estimate == pytest.approx(once.bound - once.estimate, rel=0.02)
    assert thrice.limit == pytest.approx(once.limit)


def test_a_first_model_of_pure_noise_is_not_promoted():
    runs = [retrain(noise(7000, seed), target="y") for seed in range(6)]
    assert [run.verdict.outcome for run in runs].count("promoted") == 0
    assert all(checks_of(run)["quality"].limit == 0 for run in runs)


def overlap_notes(run):
    return [note for note in run.verdict.notes if "learnt from" in note]


@pytest.mark.parametrize("values_change", [False, True])
def test_ids_that_lose_their_leading_zeros_are_noticed(values_change):
    frame = table(4000).assign(subscriber=[f"{number:07}" for number in range(4000)])
    first = retrain(frame, **LINEAR)
    later = frame.assign(tenure_months=frame["tenure_months"] + values_change)
    assert not overlap_notes(retrain(later, first, **LINEAR, seed=1))
    second = retrain(later.assign(subscriber=range(4000)), first, **LINEAR, seed=1)
    (note,) = overlap_notes(second)
    learnt = 1 - np.isin(second.splits.gate.positions, first.splits.gate.positions).mean()
    assert "leading zeros" in note
    assert int(note.split("about ")[1].split("%")[0]) / 100 == pytest.approx(learnt, abs=0.15)


def test_another_target_is_refused_unless_it_is_asked_for():
    first = retrain(table(2000), **LINEAR)
    frame = table(3000).assign(late=lambda rows: rows["late_payments"] > 0).drop(columns="left")
    with pytest.raises(SettingsError, match=r'predicts "left", not "late"(?s:.*)--retarget'):
        retrain(frame, first, **LINEAR | {"target": "late"})
    assert retrain(frame, first, **LINEAR | {"target": "late"}, retarget=True).model.contract.target == "late"
    assert retrain(table(3000).rename(columns={"left": "LEFT "}), first, **LINEAR).verdict.judged_against == 1


def test_a_change_of_split_is_said_for_as_long_as_an_ancestor_learnt_from_the_gate():
    run, notes = retrain(table(3000), **LINEAR | {"id": None}), []
    for rows, method in [(4000, "hold"), (5000, "hold"), (6000, "baseline"), (7000, "hold")]:
        run = retrain(table(rows), run, **LINEAR, method=method, max_churn=0.01)
        notes.append([note.split(" learnt")[0] for note in overlap_notes(run)])
    inside = ["version 1, which the champion contains,"]
    assert notes == [["the champion"], inside, inside, []]
