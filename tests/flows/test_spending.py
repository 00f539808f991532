"""The rest of a retrain's budget, spent on the rows that the ledger has recorded since."""

import pytest

import churngate
from churngate.config import Settings
from churngate.pipeline.spending import spend_rest
from churngate.servers.embedded import run_flow
from tests.support.pipeline import retrain
from tests.support.project import table

LINEAR = {"target": "left", "id": "subscriber", "model": "linear"}
LATER = table(30_000).tail(20_000).drop(columns="left")


@pytest.mark.parametrize("policy", [{}, {"top": "10%"}, {"bands": "0.2,0.5"}], ids=str)
def test_what_is_left_is_spent_once_and_never_more(policy):
    first = retrain(table(400), **LINEAR, **policy)
    second = retrain(table(4_000), first, **LINEAR, **policy)
    settings, scored, coming = Settings(**LINEAR, **policy), LATER.head(10_000), LATER.tail(10_000)
    rest = spend_rest(second.model, first.model, scored, settings).model

    def used(model, rows):
        old, new = first.model.score(rows), model.score(rows)
        turnover = (new.decision > old.decision).sum() / old.decision.sum() / 0.1 if "top" in policy else 0
        return max(new.differs_from(old).mean() / 0.025, turnover)

    assert used(second.model, scored) + 0.1 < used(rest, scored) <= 1
    assert used(rest, coming) == pytest.approx(0.9, abs=0.2)
    assert rest.predict(coming)["probability"].equals(second.model.predict(coming)["probability"])
    assert spend_rest(rest, first.model, scored, settings) is None
    assert spend_rest(second.model, first.model, scored.head(499), settings) is None


@pytest.mark.exhaustive
def test_a_run_with_nothing_to_learn_releases_the_rest_against_the_champion_before_the_retrain(project):
    settings = LINEAR | {"name": project.name, "record": True}
    churngate.run(table(1_500), **settings, drop=["plan", "tenure_months"])
    assert churngate.run(table(3_000), **settings, keep=["plan", "tenure_months"]).method == "hold"
    assert run_flow("spend_budget", Settings(**settings)) is None

    churngate.predict(LATER, name=project.name, record=True)
    verdict = churngate.run(table(3_000), **settings, keep=["plan", "tenure_months"])
    assert (verdict.outcome, verdict.version, verdict.method) == ("promoted", 3, "rest")
    first, second, third = (churngate.predict(LATER, name=project.name, version=n)["decision"] for n in (1, 2, 3))
    assert 0.02 < (third != first).mean() == pytest.approx(verdict.checks[0].estimate)
    assert verdict.checks[0].estimate <= 0.025
    assert project.history()["moves"][-1]["churn"] == pytest.approx((third != second).mean())
    assert run_flow("spend_budget", Settings(**settings)) is None
