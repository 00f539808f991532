"""What release 0.1.0 offered is all still there. More may be offered.

The keys of the JSON and the names in MLflow take a run to see, so `test_released_home.py` checks them.
"""

import json
import pkgutil

import pytest

import churngate
from tests.compat.archive import RELEASE
from tests.compat.surface import flags_in, leaves, parameters_of, settings_model

SURFACE = json.loads((RELEASE / "surface.json").read_text())


def assert_takes_the_same_calls(function, released):
    """Check that each call that the released parameters allowed is still allowed, and means the same."""
    today = {parameter["name"]: parameter for parameter in parameters_of(function)}
    positional = [parameter["name"] for parameter in released if parameter["kind"] == "POSITIONAL_OR_KEYWORD"]
    assert list(today)[: len(positional)] == positional
    for parameter in released:
        found = today.pop(parameter["name"])
        assert found["kind"] in (parameter["kind"], parameter["kind"].replace("KEYWORD_ONLY", "POSITIONAL_OR_KEYWORD"))
        assert parameter["default"] in (None, found["default"]), found
    assert [name for name, added in today.items() if added["default"] is None and "VAR" not in added["kind"]] == []


@pytest.mark.parametrize("command", SURFACE["commands"], ids=lambda command: command or "churngate")
def test_a_command_has_its_flags(project, command):
    result = project.cli(*command.split(), "--help")
    assert result.code == 0, result.err
    today = flags_in(result.out)
    assert {flag: today.get(flag) for flag in SURFACE["commands"][command]} == SURFACE["commands"][command]


def test_each_setting_has_its_default():
    today = dict(leaves(settings_model()().model_dump(mode="json")))
    assert {key: today.get(key, "no such setting") for key in SURFACE["defaults"]} == SURFACE["defaults"]


@pytest.mark.parametrize("key", SURFACE["choices"])
def test_a_setting_takes_each_of_its_choices(key):
    for choice in SURFACE["choices"][key]:
        assert settings_model().model_validate({key: choice}).model_dump(mode="json")[key] in (choice, [choice])


def test_the_public_names_are_exported_and_one_class_catches_every_error():
    assert set(SURFACE["__all__"]) - set(churngate.__all__) == set()
    assert issubclass(churngate.DataError, churngate.ChurngateError)
    assert issubclass(churngate.SettingsError, churngate.ChurngateError)


@pytest.mark.parametrize("name", SURFACE["signatures"])
def test_a_public_function_takes_the_same_calls(name):
    assert_takes_the_same_calls(pkgutil.resolve_name(f"churngate:{name}"), SURFACE["signatures"][name])


@pytest.mark.parametrize("path", SURFACE["flows"])
def test_a_flow_is_where_its_deployments_look_for_it(path):
    flow, released = pkgutil.resolve_name(":".join(path.rsplit(".", 1))), SURFACE["flows"][path]
    assert flow.name == released["name"]
    assert_takes_the_same_calls(flow.fn, released["parameters"])
