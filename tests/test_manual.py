"""The manual says what the code does. `test_installs.py` runs the README's and the tutorial's commands."""

import os
import re
import shlex
import shutil
import subprocess
import sys
import tomllib
from dataclasses import fields
from pathlib import Path

import pytest

import churngate
from churngate.backtesting.strategies import Backtest
from churngate.cli.parser import build_parser, parse
from churngate.config.file import build_settings
from tests.support import reference
from tests.support.manual import PAGES, ROOT, blocks
from tests.support.needs import shared

OTHER_PROGRAMS = (
    "--constraint",
    "--python",
    "--ten-million",
    "--figure",
    "--trials",
    "--group",
    "--help",
    "--runs",
    "--seeds",
    "--offers",
)


def test_the_reference_is_the_codes():
    assert reference.PAGE.read_text() == reference.current(), "run `python -m tests.support.reference`"


def test_every_public_name_and_every_key_of_a_verdict_is_described():
    for page, names in [
        ("python-api", churngate.__all__),
        ("formats", [field.name for result in (churngate.Verdict, Backtest) for field in fields(result)]),
    ]:
        text = (ROOT / "docs" / f"{page}.md").read_text()
        assert [name for name in names if not re.search(rf"`{name}[`(]", text)] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_its_commands_flags_and_settings_exist(page):
    for line in "".join(blocks(page, "sh")).splitlines():
        if line.startswith("churngate "):
            build_settings(parse(shlex.split(line, comments=True)[1:]).flags)
    for block in blocks(page, "toml"):
        build_settings(tomllib.loads(block))
    known = {flag for parser in build_parser()[1].values() for flag in parser.flags}
    assert set(re.findall(r"`(--[a-z-]+)", page.read_text())) - known - set(OTHER_PROGRAMS) == set()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_its_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text().lower())
            assert anchor in [re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings], file


@pytest.mark.exhaustive
def test_the_verdicts_that_it_quotes_are_those_that_are_printed(project):
    shutil.copy(shared("telco/Telco-Customer-Churn.csv"), project.folder)
    *steps, _retrain = "".join(blocks("docs/tutorial.md", "sh")[:3]).splitlines()
    for line in steps:
        if line.startswith("churngate "):
            assert project.cli(*shlex.split(line)[1:]).code == 0
        else:
            subprocess.run(["sh", "-ec", line], cwd=project.folder, check=True)
    # The dry run changes nothing, so the tutorial's own retrain can follow it.
    for page, flags in [("how-it-works", ["--method", "baseline", "--dry-run"]), ("tutorial", [])]:
        (quoted,) = blocks(f"docs/{page}.md", "text")
        assert project.cli("run", *flags).out.startswith(quoted.partition("report: ")[0])


@pytest.mark.exhaustive
@pytest.mark.parametrize(
    ("page", "table", "saved_as"),
    [
        ("docs/monthly-campaign.md", "online_retail/snapshots.csv.gz", "snapshots.csv.gz"),
        ("docs/lending.md", "credit_default/default of credit card clients.xlsx", "credit.xlsx"),
    ],
)
def test_a_guide_prints_what_it_quotes(project, page, table, saved_as):
    shutil.copy(shared(table), project.folder / saved_as)
    if "churngate init" not in "".join(blocks(page, "sh")):
        (project.folder / "churngate.toml").write_text(blocks(page, "toml")[0])
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    # The first retrain is inconclusive, so the script goes on after an exit code.
    script = ["sh", "-c", "exec 2>&1\n" + "".join(blocks(page, "sh"))]
    printed = subprocess.run(script, env=os.environ | {"PATH": path}, capture_output=True, text=True, check=True).stdout
    assert "error:" not in printed
    for quoted in blocks(page, "text"):
        assert quoted in printed


@pytest.mark.exhaustive
def test_the_python_examples_run(project):
    names = {}
    for block in blocks("docs/python-api.md", "python"):
        exec(block, names)
    assert list(names["scores"]) == ["probability", "decision", "held", "reason_1", "reason_2", "reason_3"]
    assert names["challenger"].multiplier_ > 0, "the example needs no constraint"
    assert names["challenger"].within_budget_
