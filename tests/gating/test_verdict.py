"""Every check can be set and put into words, and a verdict shows itself in a notebook."""

from dataclasses import replace

import numpy as np
import pytest

import churngate
from churngate.config.groups.gate import GateSettings
from churngate.gating.checks import CHECKS
from churngate.gating.next_step import advise, reason_for
from churngate.gating.result import CheckResult
from churngate.gating.verdict import Verdict
from churngate.report.page import check_rows
from tests.support.project import table


@pytest.mark.parametrize("check", CHECKS, ids=lambda check: check.name)
def test_each_check_has_its_setting_and_all_its_sentences(check):
    assert not check.setting or check.setting in GateSettings.model_fields
    result = CheckResult(f"{check.name}[plan={{a}}]", "fail", 0.5, 0.6, 0.1)
    failed = Verdict(
        outcome="rejected", name="n", reason="", checks=(result,), rows={"gate": 700}, churn={"churn": 0.5}
    )
    unproved = replace(failed, checks=(replace(result, status="inconclusive", rows_needed=900, outlook="pass"),))
    (row,) = check_rows(failed, ["challenger"])
    for text in (reason_for(failed), advise(failed, {}, int).cause, row.question):
        assert "here plan={a}" in text
    assert "700 rows that judged it are too few to prove that the new model" in advise(unproved, {}, int).cause


def test_a_notebook_shows_the_checks_and_the_next_step_with_the_users_text_as_text():
    rng, frame = np.random.default_rng(0), table(2000).assign(region="<img src=x>")
    frame["old"], frame["<b>new"] = rng.random((2, len(frame)))
    verdict = churngate.gate(
        "column:old", "column:<b>new", frame, segment=["region"], target="left", gate_segments=True
    )
    shown = verdict._repr_html_()
    assert "<td>churn[region=&lt;img src=x&gt;]</td>" in shown
    assert f"<td>{verdict.checks[0].estimate:.2%}</td>" in shown
    assert "<img" not in shown and "<b>new" not in shown

    unlabelled = churngate.gate("column:old", "column:<b>new", frame)
    budget = unlabelled.advice.settings["max_churn"]
    assert repr(unlabelled).splitlines()[0] == "<Verdict column:<b>new against column:old: rejected"
    assert f"max_churn={budget}" in repr(unlabelled)
    assert churngate.gate("column:old", "column:<b>new", frame, max_churn=budget).outcome == "passed"
