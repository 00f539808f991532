"""Commands that hold a table whole refuse one that is too large, and `init` takes a sample."""

import pytest

import churngate
from churngate.config import Settings
from churngate.errors import DataError
from churngate.pipeline import row_limit
from churngate.workflows.backtest import backtest
from tests.support.project import SUBSCRIBERS, table

MODELS = ("column:old", "column:new")


@pytest.fixture(autouse=True)
def low_limit(monkeypatch):
    monkeypatch.setattr(row_limit, "MOST_ROWS", 1200)


def test_gate_refuses_past_the_limit_which_max_rows_raises_and_never_lowers(project_without_prefect):
    project, rows = project_without_prefect, table(1201).assign(old=0.2, new=0.3)
    refused = project.cli("gate", *MODELS, file := project.file(rows))
    assert refused.code == DataError.exit_code
    assert "up to 1,200 rows" in refused.err
    assert "raise --max-rows" in refused.err
    assert project.cli("gate", *MODELS, file, "--max-rows", 1201, "--json").json["rows"]["gate"] == 1201
    assert project.cli("gate", *MODELS, project.file(rows[:1200]), "--max-rows", 1000).code == 0
    assert churngate.gate(*MODELS, rows).rows["gate"] == 1201


def test_a_backtest_is_refused_and_init_samples(project_without_prefect):
    project = project_without_prefect
    file = str(project.file(table(3000).assign(day=range(3000))))
    with pytest.raises(DataError, match="too large"):
        backtest(file, Settings(target="left", time="day"))
    done = project.command("init", file, *SUBSCRIBERS, "--max-rows", 1000)
    assert done.code == 0
    assert "kept a sample" in done.err
