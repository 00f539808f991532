import html
import os
import re
from pathlib import Path

import pytest
from mlflow.artifacts import load_text
from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.filters import ArtifactFilter, ArtifactFilterFlowRunId

from churngate.tracking.descriptions import merged
from tests.report.test_report import CATEGORY
from tests.support.browser import browser_page
from tests.support.project import table
from tests.support.report import WIDTHS, scrolls_sideways

QUICK = ("--model", "linear", "--calibration", "logistic", "--max-calibration-error", 0.25, "--method", "baseline")


@pytest.mark.exhaustive
def test_the_history_its_page_and_mlflows_descriptions_follow_an_approval_and_a_rollback(project):
    first = project.promote(project.file(table(2000), "spring.csv"), *QUICK).json
    summer = table(3000)
    summer.loc[:20, "plan"] = "trial"
    second = project.run(project.file(summer, "summer.csv"), *QUICK, "--min-auc", 0.99).json
    client, name = project.registry.client, project.name

    def said(version=None):
        found = client.get_model_version(name, str(version)) if version else client.get_registered_model(name)
        return html.unescape(found.description)

    page = Path(project.command("history").out.rpartition("page: ")[2].strip())

    def stored():
        """Return the champion by the history's page, and the first words of any box above each report."""
        reports = [Path(one["report"]).read_text() for one in (first, second)]
        in_mlflow = [client.get_run(one["run_id"]).info.artifact_uri for one in (first, second)]
        assert reports == [load_text(f"{folder}/report.html") for folder in in_mlflow]
        assert not any("<script" in report for report in reports)
        boxes = [re.findall(r"Since this report: ([^,]*)", report) for report in reports]
        return re.search(r"version (\d) is the champion", page.read_text())[1], *boxes

    assert stored() == ("1", [], [])
    assert said().startswith("**Version 1 is the champion**")
    assert said(2).startswith("Rejected, never in use.")
    for text in (second["advice"]["cause"], second["advice"]["step"], "summer.csv, 3,000 rows", second["run_id"]):
        assert text in said(2)
    assert ['Something in "plan" looks unusual' in said(version) for version in (1, 2)] == [False, True]

    client.update_registered_model(name, client.get_registered_model(name).description + "\n\nOwned by Sales.")
    client.update_model_version(name, "1", "Audited in May.")
    assert project.command("approve", 2, "--reason", CATEGORY, "--by", "Ana").code == 0
    assert said().startswith("**Version 2 is the champion**")
    assert "Ana approved version 2" in said()
    assert stored() == ("2", ["Version 1 is no longer in use"], ["Version 2 is in use"])
    assert "<script" not in client.get_registered_model(name).description
    assert second["advice"]["step"] not in said(2)
    assert "until a person approves" not in said()
    assert [said(version).partition(".")[0] for version in (1, 2)] == ["Replaced", "In use: the champion"]
    assert project.command("rollback", "--reason", "Complaints", "--by", "Ben").code == 0
    assert said().startswith("**Version 1 is the champion**")
    assert "Ben rolled back from version 2" in said()
    assert stored() == ("1", ["Version 1 is in use"], ["Version 2 is no longer in use"])
    assert "Version 2 is the champion" not in said()
    assert ("until a person approves" in said(), first["run_id"] in said()) == (True, True)
    assert [said(version).partition(".")[0] for version in (1, 2)] == [
        "In use: the champion",
        "Approved, then rolled back",
    ]
    assert (said().endswith("Owned by Sales."), said(1).endswith("Audited in May.")) == (True, True)

    versions = project.history()["versions"]
    origins = [(Path(one["origin"]["table"]).name, one["origin"]["rows"]) for one in versions]
    assert origins == [("spring.csv", 2000), ("summer.csv", 3000)]
    assert [one["metrics"]["challenger"]["brier"] for one in versions] == [
        first["metrics"]["baseline"]["brier"],
        second["metrics"]["challenger"]["brier"],
    ]
    printed = project.command("history").out
    assert "summer.csv  3,000" in printed

    tags, report = client.get_run(second["run_id"]).data.tags, f"{second['run_id']}/artifacts/report.html"
    with SyncPrefectClient(os.environ["PREFECT_API_URL"], auth_string=os.environ["PREFECT_API_AUTH_STRING"]) as prefect:
        of_run = ArtifactFilter(flow_run_id=ArtifactFilterFlowRunId(any_=[tags["prefect.flow_run_id"]]))
        assert any(report in artifact.data for artifact in prefect.read_artifacts(artifact_filter=of_run))
    assert report in tags["mlflow.note.content"]

    with browser_page() as tab:
        tab.goto(Path(second["report"]).as_uri())
        tab.set_default_timeout(10_000)
        in_mlflow, in_prefect = tab.eval_on_selector_all("#about a", "all => all.map(link => link.href)")
        assert (second["run_id"] in in_mlflow, in_prefect) == (True, tags["prefect.url"])
        assert "summer.csv" in tab.inner_text("#about")
        tab.goto(Path(printed.rpartition("page: ")[2].strip()).as_uri())
        for width in WIDTHS:
            tab.set_viewport_size({"width": width, "height": 844})
            assert scrolls_sideways(tab) == []
            assert tab.locator("#versions .result").all_inner_texts() == ["rejected", "promoted"]
        rollback, approval, _ = tab.locator("#moves li").all_inner_texts()
        assert ("Complaints" in rollback, CATEGORY in approval) == (True, True)
        assert (tab.locator("img").count(), tab.locator("script").count()) == (4, 0)
        assert ('"plan"' in tab.inner_text("#versions .warning"), tab.is_visible("#pause")) == (True, True)
        tab.get_by_text("Its report").first.click()
        assert tab.inner_text("#cause") == second["advice"]["cause"]


def test_no_word_of_a_users_is_lost_from_a_description():
    ours = merged("Version 1 is the champion.", None)
    assert "Version 1" not in merged("Version 2.", f"Above.\n{ours}\nBelow.")
    for edited, words in [
        (f"Above.\n{ours}\nBelow.", ["Above.", "Below."]),
        (ours.replace("is the", "is, sadly, the"), ["Version 1 is, sadly, the champion."]),
        (ours.replace("Version 1 is the champion.", "Mine."), ["Mine."]),
    ]:
        later = merged("Version 3.", merged("Version 2.", edited))
        assert later.startswith("Version 3.")
        assert "Version 2." not in later
        assert all(word in later for word in words)
