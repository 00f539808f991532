"""What a form's fields make of a project's settings, and what they may not."""

import json
from types import SimpleNamespace

import pytest

from churngate.config import Settings
from churngate.config.environment import PROJECT_VARIABLE
from churngate.errors import SettingsError
from churngate.flows import forms, parameters
from churngate.flows.parameters import run_settings

PROJECT = Settings(
    name="subs",
    data="subs.csv",
    target="left",
    top="5%",
    max_churn=0.015,
    sign_off=True,
    trees={"max_iter": 9, "max_depth": 4},
    score_data="/exports/today",
    monitor_data="s3://bucket/fresh",
)


@pytest.fixture(autouse=True)
def deployed(tmp_path, monkeypatch):
    """As in the process that `up` starts for a run. tests/servers/test_up.py has the real one."""
    (tmp_path / "project").mkdir()
    monkeypatch.chdir(tmp_path / "project")
    monkeypatch.setenv(PROJECT_VARIABLE, json.dumps({"subs": PROJECT.model_dump()}))
    monkeypatch.setattr(parameters, "deployment", SimpleNamespace(id="an id", name="subs"))


def submitted(settings=None, **fields):
    return run_settings(settings, **forms.defaults("retrain", PROJECT) | fields).model_dump()


def test_a_form_that_is_left_alone_changes_nothing():
    saved_by_a_dialog = dict.fromkeys(["data", "target", "top"]) | {"trees": {"max_depth": None}}
    assert submitted() == submitted(saved_by_a_dialog) == PROJECT.model_dump()


@pytest.mark.parametrize(
    ("form", "changes"),
    [
        ({"max_churn": "1%"}, {"max_churn": 0.01}),
        ({"max_churn": " 0.7 % ", "sign_off": False}, {"max_churn": 0.007, "sign_off": False}),
        ({"max_churn": "0.02", "data": "in/may.csv"}, {"max_churn": 0.02, "data": "in/may.csv"}),
        ({"overrides": '--drop "a b" --top "" --threshold 30%'}, {"drop": ("a b",), "top": None, "threshold": 0.3}),
        ({"overrides": "--set trees.max_depth=2"}, {"trees": PROJECT.trees.model_dump() | {"max_depth": 2}}),
        ({"settings": {"max_churn": 0.5, "sign_off": False}}, {"max_churn": 0.5, "sign_off": False}),
        ({"data": "/exports/today/part.csv"}, {"data": "/exports/today/part.csv"}),
        ({"data": "s3://bucket/fresh/may.csv"}, {"data": "s3://bucket/fresh/may.csv"}),
    ],
)
def test_a_field_changes_its_own_setting_alone(form, changes):
    assert submitted(**form) == PROJECT.model_dump() | changes


@pytest.mark.parametrize(
    ("form", "message"),
    [
        ({"max_churn": "1"}, "could mean 1% or 100%"),
        ({"max_churn": "0.5"}, "could mean 0.5% or 50%"),
        ({"overrides": "--max-turnover 5"}, "could mean 5% or 500%"),
        ({"max_churn": "2,5%"}, "max_churn"),
        ({"overrides": "model = linear"}, "flags cannot be read"),
        ({"overrides": "--modle linear"}, "did you mean --model"),
        ({"overrides": '--drop "a'}, "no closing quotation"),
        ({"overrides": "--model os:abort"}, "a model that is code"),
        ({"settings": {"compare": ["own.py:make"]}}, "a model that is code"),
        *(
            ({"settings": {key: "x"}}, f"cannot set {key}")
            for key in ("query", "suite", "scheduler", "challenger", "name", "ledger")
        ),
        ({"overrides": "--score-data /"}, "cannot set score_data"),
        *(
            ({"data": place}, "cannot name")
            for place in ("../a.csv", "/exports/a.csv", ".churngate/a.csv", "link/a.csv")
        ),
        *(({"data": url}, "cannot name") for url in ("sqlite:///other.db", "s3://bucket/freshly.csv")),
        ({"overrides": "--population ../a.csv"}, "cannot name"),
        ({"output": "../scores.csv"}, "cannot name"),
    ],
)
def test_what_is_ambiguous_or_is_code_or_is_elsewhere_is_refused(form, message, tmp_path):
    (tmp_path / "project" / "link").symlink_to(tmp_path)
    with pytest.raises(SettingsError, match=message):
        submitted(**form)
