"""A retrain finds who was treated in a real ledger."""

import numpy as np
import pandas as pd
import pytest

import churngate
from churngate.config import Settings
from churngate.pipeline import steps
from churngate.tracking.loading import load_version
from churngate.workflows.offers import RecordedOffers
from tests.support.project import table


@pytest.mark.slow
@pytest.mark.parametrize("time", [pytest.param(None, marks=pytest.mark.exhaustive), "month"])
def test_a_row_takes_the_offer_of_its_own_scoring_unless_its_outcome_came_first(project, time):
    rows = table(4000).assign(month=np.repeat([0, 1, 2, 3], 1000))
    # The same ids come back in the last month, with other cells.
    rows.loc[3000:, "subscriber"] = rows["subscriber"][2000:3000].to_numpy()
    rows = rows if time else rows.drop(columns="month")
    project.run(rows[:2000], "--model", "linear", *(["--time", time] if time else []))
    if not project.champion:
        assert project.command("approve", 1, "--reason", "A first model.").code == 0
    options = {"name": project.name, "record": True, "control": 0.25}
    scored = pd.concat(
        churngate.predict(rows[start : start + 1000], **options, **{} if time else {"at": f"2025-0{start // 1000}-01"})
        for start in (1000, 2000, 3000)
    )

    settings = Settings(target="left", id="subscriber", time=time, name=project.name)
    champion = load_version(project.registry.client, project.registry.version(1))
    found = steps.read(rows, settings, champion, offers=RecordedOffers(settings)).treatment
    assert scored["decision"][:1000].any() and not found.treated[:2000].any()
    assert found.treated[2000:].tolist() == scored["decision"][1000:].astype(bool).tolist()
    assert found.weights[2000:][scored["control"][1000:] == 1] == pytest.approx(4)
    if time:
        notes = churngate.run(rows, target="left", id="subscriber", time=time, name=project.name, model="linear").notes
        assert any(f"by the ledger, {found.treated.sum():,} rows were treated" in note for note in notes)
