from pathlib import Path

import pytest

from churngate.core.gate.checks import Check
from churngate.core.verdict import Verdict
from churngate.report.summary import as_markdown, as_text
from tests.support.browser import browser_page
from tests.support.project import table

COLUMN, CATEGORY = "<script>window.ran = 1</script>", '<script>alert("x")</script><img src=//127.0.0.1:9/x>'


def hostile(rows):
    return table(rows).replace({"region": {"north": CATEGORY}}).rename(columns={"region": COLUMN})


@pytest.mark.slow
def test_a_browser_shows_the_verdict_the_figures_and_the_users_text_as_text(project):
    flags = ("--segment", COLUMN, "--value", "12*monthly_charges", "--offer-cost", 150)
    # The page is under test, not the gate, so the fit is quick and the limits are wide.
    flags += ("--model", "linear", "--max-churn", 0.5, "--max-calibration-error", 0.25, "--max-brier-loss", 0.05)
    project.promote(hostile(4000), *flags)
    later = hostile(8000)
    later.loc[:20, "plan"] = CATEGORY
    verdict = project.promote(later, *flags).json
    with browser_page() as page:
        requests = []
        page.on("request", lambda request: requests.append(request.url))
        page.goto(Path(verdict["report"]).as_uri())
        assert page.inner_text("h1") == f"{project.name}: version 2 promoted (was 1)"
        assert page.inner_text("#reason") == verdict["reason"]
        assert f"{verdict['checks'][0]['estimate']:.2%}" in page.inner_text("#checks")
        assert f"{verdict['profit']['champion']['profit']:,.0f}" in page.inner_text("#money")
        assert f"{COLUMN} = {CATEGORY}" in page.inner_text("#segments")
        assert COLUMN in page.inner_text("#columns")
        assert CATEGORY[:20] in page.inner_text("li:has(.warning)")
        assert page.eval_on_selector_all("img", "all => all.map(image => image.naturalWidth > 400)") == [True] * 4
        assert page.locator("script").count() == 0
        assert [url for url in requests if not url.startswith("data:")] == [page.url]


def test_the_summaries_keep_the_users_text_as_text():
    check = Check("churn[a|b=<b>[x](y)\x1b[2J]", "fail", 0.5, 0.6, 0.05)
    verdict = Verdict(
        outcome="rejected", name="n", reason="![i](u) <script>", version=1, checks=(check,), metrics={"baseline": {}}
    )
    markdown = as_markdown(verdict)
    assert not set("<[!\x1b") & set(markdown)
    assert {line.count("|") for line in markdown.splitlines() if line.startswith("|")} == {6}
    assert "\x1b" not in as_text(verdict)
