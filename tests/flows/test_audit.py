"""`audit` from the command line, on a real registry and ledger."""

import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest

import churngate
from churngate.tracking.client import connect
from tests.support.project import table

FLAGS = ("--model", "linear", "--time", "month", "--label-delay", "1")


@pytest.mark.exhaustive
def test_a_version_that_learnt_from_wrong_labels_is_caught_and_its_command_restores_the_one_before(project):
    rows = table(12_000).assign(month=np.repeat(np.arange(12), 1000))
    project.run(rows[rows["month"] < 5], *FLAGS)
    if not project.champion:
        assert project.command("approve", 1, "--reason", "A first model.").code == 0
    refused = project.command("audit")
    assert refused.code == 3 and "nothing has been recorded" in refused.err

    wrong = rows[rows["month"] < 8].copy()
    wrong["left"] = wrong["left"].sample(frac=1, random_state=0).to_numpy()
    project.run(wrong, *FLAGS, "--redraft", "--method", "baseline")
    assert project.command("approve", 2, "--reason", "A mistake.").code == 0
    project.predict(rows[rows["month"] >= 6], "--record")
    project.file(rows)

    # The table and the delay are the champion's own. It learnt from month 6, and month 11 is too young.
    result = project.command("audit", "--json")
    found = result.json
    assert (result.code, found["outcome"], found["comparisons"][0]["rows"]) == (5, "rollback", 4000)
    assert [period["outcome_share"] for period in found["periods"]] == [0, 1, 1, 1, 1, 0]
    assert "roll back to version 1" in Path(found["report"]).read_text()
    client = connect()
    (run,) = client.search_runs(
        [client.get_experiment_by_name(project.name).experiment_id], "tags.outcome = 'rollback'"
    )
    assert run.data.metrics["audit/comparison/loss"] == found["comparisons"][0]["loss"]
    assert project.cli(*shlex.split(found["command"])[1:]).code == 0 and project.champion == 1

    shutil.rmtree(project.registry.version(2).source.removeprefix("file://"))
    without = churngate.audit(rows, name=project.name)
    assert (without.comparisons, without.to_dict()["periods"][1]["observed"]) == ([], found["periods"][1]["observed"])
    assert "version 2 is compared with no other" in without.notes[0] and "files are missing" in without.notes[0]
