import json
from pathlib import Path

import pytest
from mlflow.artifacts import load_text

from churngate.tracking.client import connect
from tests.report.test_report import CATEGORY, COLUMN, hostile
from tests.support.browser import browser_page

LONG = "an_unbroken_name_" * 6


@pytest.mark.exhaustive
def test_each_check_has_a_page_and_a_step_in_mlflow(project):
    frame = hostile(7000).rename(columns={"plan": LONG})
    flags = ("--model", "linear", "--max-calibration-error", 0.25, "--value", "12*monthly_charges", "--offer-cost", 150)
    project.promote(frame.head(4000), *flags)
    fresh, versions = frame.tail(3000), project.history()
    first = project.command("monitor", project.file(fresh.drop(columns="left")))
    assert first.code == 0, first.out
    assert "They assume that the probabilities are still calibrated" in " ".join(first.out.split())
    assert Path(first.out.rpartition("report: ")[2].strip()).is_file()
    changed = fresh.assign(**{COLUMN: CATEGORY, LONG: "trial", "left": fresh["left"].where(fresh.index % 2 == 0)})
    second = project.command("monitor", project.file(changed, "march.csv"), "--json")
    health = second.json
    assert (second.code, health["labelled_rows"], project.history()) == (5, 1500, versions)

    client = connect()
    experiment = client.get_experiment_by_name(project.name).experiment_id
    runs = client.search_runs([experiment], "attributes.run_name = 'monitor'", order_by=["start_time"])
    points = [point for run in runs for point in client.get_metric_history(run.info.run_id, "monitor/breach")]
    assert [(point.step, point.value) for point in points] == [(1, 0), (2, 1)]
    assert runs[1].data.metrics["monitor/expected/profit"] == health["expected"]["profit"]
    assert load_text(f"{runs[1].info.artifact_uri}/monitor.html") == Path(health["report"]).read_text()
    assert json.loads(load_text(f"{runs[1].info.artifact_uri}/monitor.json")) == health

    with browser_page() as page:
        requests = []
        page.on("request", lambda request: requests.append(request.url))
        page.goto(Path(health["report"]).as_uri())
        assert page.inner_text("h1") == f"{project.name}: version 1 needs a look"
        assert all(words in page.inner_text("header") for words in ("march.csv", '"trial"'))
        assert page.eval_on_selector(".bar", "bar => getComputedStyle(bar).printColorAdjust") == "exact"
        assert COLUMN in page.inner_text("#drift")
        assert CATEGORY[:20] in page.inner_text(".spreads")
        assert f"{health['observed']['error']:.1%}" in page.inner_text("#results")
        assert page.locator("#history td:last-child").all_inner_texts() == ["breach", "healthy"]
        assert (page.locator("script, img").count(), requests) == (0, [page.url])
        for width in (390, 1280):
            page.set_viewport_size({"width": width, "height": 800})
            spill = "all => all.map(one => one.scrollWidth - one.clientWidth)"
            assert set(page.eval_on_selector_all("html, table", spill)) == {0}
