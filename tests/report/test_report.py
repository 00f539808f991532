import re
import subprocess
from dataclasses import replace

import pytest

from churngate.config import Settings
from churngate.findings.finding import Finding
from churngate.gating.result import CheckResult
from churngate.gating.verdict import Verdict
from churngate.report.origin import Origin
from churngate.report.overview import how_good, warning_in_brief, what_changes
from churngate.report.summary import as_markdown, as_text
from tests.support import pipeline
from tests.support.browser import browser_page
from tests.support.project import table
from tests.support.report import WIDTHS, as_registered, report_of, scrolls_sideways

COLUMN, CATEGORY = "<script>window.ran = 1</script>", '<script>alert("x")</script><img src=//127.0.0.1:9/x>'
LINEAR = {"target": "left", "id": "subscriber", "model": "linear", "calibration": "logistic"}
MONEY = {"value": "12*monthly_charges", "offer_cost": "150"}


def hostile(rows):
    return table(rows).replace({"region": {"north": CATEGORY}}).rename(columns={"region": COLUMN})


@pytest.mark.slow
def test_a_phone_and_a_desk_show_the_outcome_each_result_and_the_next_step(tmp_path):
    values = LINEAR | MONEY | {"segment": (COLUMN,), "gate_segments": True, "min_auc": 0.99, "method": "hold"}
    later = hostile(5000)
    later.loc[:20, "plan"] = CATEGORY
    later.loc[:40, "monthly_charges"] *= 100
    run = as_registered(pipeline.full_retrain(later, pipeline.full_retrain(hostile(2000), **values), **values))
    verdict, file = run.verdict, tmp_path / "report.html"
    file.write_text(report_of(run, **values), encoding="utf-8")
    with browser_page() as tab:
        requests = []
        tab.on("request", lambda request: requests.append(request.url))
        tab.goto(file.as_uri())
        tab.set_default_timeout(10_000)
        for width in WIDTHS:
            tab.set_viewport_size({"width": width, "height": 844})
            assert scrolls_sideways(tab) == []
            assert tab.inner_text("h1") == "left: version 2 rejected"
            for part in ("cause", "step", "command", "form"):
                assert tab.inner_text(f"#{part}") == getattr(verdict.advice, part)
            assert tab.locator("#also li").all_inner_texts() == list(verdict.advice.also) != []
            order = [
                "h1",
                "#warnings",
                "#cause",
                "#also",
                "#step",
                "#command",
                "#changes",
                "#results",
                "#about",
                "#checks",
            ]
            tops = [tab.locator(part).bounding_box()["y"] for part in order]
            assert tops == sorted(set(tops))
            results = tab.locator("#checks .result")
            assert results.all_inner_texts() == [check.status for check in verdict.checks]
            boxes = [result.bounding_box() for result in results.all()]
            assert all(0 <= box["x"] < box["x"] + box["width"] <= width for box in boxes)
            # Type of 10 points is 22 pixels high in a panel, and must come out at 11 or more.
            scales = tab.eval_on_selector_all("img", "all => all.map(one => one.width / one.naturalWidth)")
            assert len(scales) == 7
            assert all(0.5 <= scale <= 1 for scale in scales)
        top, _, evidence = tab.inner_text("body").partition("The evidence")
        assert not re.search("Brier|challenger|candidate", top)
        assert not re.search("candidate|baseline", evidence)
        assert f"{verdict.checks[0].estimate:.2%}" in tab.inner_text("#checks")
        assert CATEGORY[:20] in tab.inner_text("#warnings")
        assert "monthly_charges" in tab.inner_text("#results .warning")
        assert f"{COLUMN} = {CATEGORY}" in tab.inner_text("#segments")
        assert COLUMN in tab.inner_text("#columns")
        assert tab.locator("script").count() == 0
        assert [url for url in requests if not url.startswith("data:")] == [tab.url]


@pytest.fixture(scope="module")
def champion():
    return pipeline.retrain(table(1500), **LINEAR, **MONEY)


@pytest.mark.parametrize("counted_on", ["set aside at random", "not known yet"])
def test_the_top_counts_the_rows_that_it_names_as_the_models_decide_them(champion, counted_on):
    frame, values = table(5000), LINEAR | MONEY | {"method": "hold"}
    if counted_on == "not known yet":
        frame.loc[4000:, "left"] = None
    run = pipeline.retrain(frame, champion, **values)
    gate = run.splits.gate.frame
    rows = frame.loc[4000:] if counted_on == "not known yet" else gate
    old, new, plain = (model.predict(rows)["decision"] for model in (champion.model, run.model, run.baseline))
    changes = what_changes(run.verdict, run.dataset, Settings(**values))
    served = 1000 if counted_on == "not known yet" else 5000
    flips, *tiles = (round(moved.mean() * served) for moved in (old != new, new > old, new < old, plain != old))
    assert f"for {'about ' if rows is gate else ''}{flips} of {served:,} rows" in changes.finding
    assert [int(tile[0]) for tile in changes.tiles] == tiles
    assert counted_on in changes.basis

    worth = (gate["left"].str.lower() == "yes").to_numpy() * 12 * gate["monthly_charges"].astype(float).to_numpy() - 150
    now, before = (served * (worth * one.model.predict(gate)["decision"]).mean() for one in (run, champion))
    money = how_good(run.verdict, run.dataset, Settings(**values))
    assert [tile[0] for tile in money.tiles] == [f"{now:,.0f}", f"{round(now) - round(now - before):,}"]
    gain = f"{abs(now - before):,.0f} {'more' if now > before else 'less'}"
    assert f"on those {served:,} rows it should earn about {gain} than the champion (95% interval" in money.finding


@pytest.mark.parametrize(("column", "is_doubted"), [("monthly_charges", True), ("plan", False)])
def test_the_money_is_doubted_only_where_a_warning_is_about_its_own_column(champion, column, is_doubted):
    verdict = replace(champion.verdict, warnings=(Finding("expectation", (column,), ""),))
    assert bool(how_good(verdict, champion.dataset, Settings(**LINEAR, **MONEY)).doubt) == is_doubted


@pytest.mark.parametrize(
    ("columns", "where"), [("", "the table"), ("aba", '"a" and "b"'), ("abcde", '"a", "b", "c" and 2 other columns')]
)
def test_the_warnings_in_brief_name_a_few_columns_once_each(columns, where):
    assert warning_in_brief([Finding("reading", tuple(columns), "")]) == f"Something in {where} looks unusual."


def test_weighted_rows_are_given_as_shares_and_not_as_counts(champion):
    values = LINEAR | MONEY | {"method": "baseline", "prior": 0.1}
    run = pipeline.retrain(table(3000), champion, **values)
    changes = what_changes(run.verdict, run.dataset, Settings(**values))
    assert changes.tiles[1] == (f"{run.verdict.churn['to_negative']:.2%}", "from yes to no")
    assert "weighted" in changes.basis


def test_the_origin_has_the_period_and_the_commit_where_there_is_one(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frame = table(600).assign(day=["2024-03-01", "2024-01-15", "2024-02-01"] * 200)
    dataset = pipeline.dataset(frame, **LINEAR, time="day")
    origin = Origin.of("t.csv", dataset)
    assert (origin.data, origin.commit) == ("t.csv, 600 rows, 2024-01-15 to 2024-03-01", None)

    def git(*arguments):
        return subprocess.check_output(["git", "-c", "user.name=a", "-c", "user.email=a@b", *arguments], text=True)

    (tmp_path / "file").write_text("1")
    for command in ("init -q", "add file", "commit -qm first", "tag -am tag v1"):
        git(*command.split())
    assert Origin.of("t.csv", dataset).commit == git("rev-parse", "HEAD").strip()
    (tmp_path / "file").write_text("22")
    assert Origin.of("t.csv", dataset).code.endswith("with uncommitted changes")


def test_the_summaries_keep_the_users_text_as_text():
    check = CheckResult("churn[a|b=<b>[x](y)\x1b[2J]", "fail", 0.5, 0.6, 0.05)
    verdict = Verdict(
        outcome="rejected", name="n", reason="![i](u) <script>", version=1, checks=(check,), metrics={"baseline": {}}
    )
    markdown = as_markdown(verdict)
    assert not set("<[!\x1b") & set(markdown)
    assert {line.count("|") for line in markdown.splitlines() if line.startswith("|")} == {6}
    assert "\x1b" not in as_text(verdict)
