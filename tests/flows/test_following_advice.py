"""Advice that needs a registry, followed as it is printed."""

import shlex

import pytest

from tests.support.project import table

pytestmark = pytest.mark.slow

LINEAR = ("--model", "linear")


def follow(project, verdict):
    result = project.cli(*shlex.split(verdict["advice"]["command"])[1:])
    assert result.code == 0, result.err


@pytest.mark.exhaustive
def test_each_outcome_leads_on_to_a_champion(project):
    unusable = project.run(table(4000).assign(left="no"), *LINEAR).json
    assert (unusable["outcome"], unusable["advice"]["action"]) == ("invalid_data", "fix_data")
    dry = project.run(table(4000), *LINEAR, "--dry-run").json
    flags = shlex.split(dry["advice"]["command"].removeprefix("add "))
    waiting = project.run(table(4000), *LINEAR, "--sign-off", "--dry-run", *flags).json
    assert (dry["outcome"], waiting["outcome"], project.champion) == ("passed", "passed", None)
    follow(project, waiting)
    same = project.run(table(4000), *LINEAR).json
    assert (same["outcome"], same["advice"]["action"], project.champion) == ("unchanged", "nothing", 1)


@pytest.mark.parametrize(
    ("check", "flags"),
    [
        ("auc", ("--min-auc", 0.95)),
        pytest.param("error", ("--max-error", 0.05), marks=pytest.mark.exhaustive),
        pytest.param("ece", ("--max-ece", 0.001), marks=pytest.mark.exhaustive),
        pytest.param("calibration", ("--max-calibration-error", 0.0001), marks=pytest.mark.exhaustive),
    ],
)
def test_a_version_that_misses_a_limit_is_approved_by_the_command_given(project, check, flags):
    result = project.run(table(4000), *LINEAR, *flags)
    assert (result.checks[check]["status"] != "pass", result.json["advice"]["action"]) == (True, "decide")
    follow(project, result.json)
    assert project.champion == 1
