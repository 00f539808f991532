import re
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

from churngate.cli.main import main
from churngate.cli.parser import build_parser, parse
from churngate.config import Settings
from churngate.config.file import load_settings, settings_text
from churngate.config.settings import GROUPS
from tests.support.project import table


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PREFECT_HOME", str(tmp_path))


def test_a_flag_wins_over_the_file_whose_paths_are_its_own():
    Path("project").mkdir()
    Path("project/c.toml").write_text(
        '\ufeffdata = "t.csv"\nmax_churn = 0.1\npositive = 1\ndrop = "a"\n[trees]\nmax_iter = 7\nmax_depth = 3\n'
    )
    flags = parse(["run", "--max-churn", "0.2", "--set", "trees.max_depth=5"]).flags
    settings = load_settings(flags, Path("project/c.toml"))
    assert (settings.data, settings.max_churn, settings.positive, settings.drop) == ("project/t.csv", 0.2, "1", ("a",))
    assert (settings.trees.max_iter, settings.trees.max_depth) == (7, 5)


def test_a_share_may_be_written_as_a_percentage():
    Path("churngate.toml").write_text('max_churn = "0.7%"\nbands = ["10%", 0.3]')
    settings = load_settings(parse(["run", "--threshold", "30%", "--set", "xgboost.subsample=50 %"]).flags)
    assert (settings.max_churn, settings.bands, settings.threshold) == (0.007, (0.1, 0.3), 0.3)
    assert (settings.xgboost.subsample, parse(["backtest", "--max-churn", "1%"]).budgets) == (0.5, [0.01])


def test_every_setting_has_a_flag():
    flags = {action.dest for command in build_parser()[1].values() for action in command._actions}
    assert set(Settings.model_fields) - flags == {"trees", "linear", "forest", "network", "lightgbm", "xgboost"}


def test_help_begins_with_what_a_newcomer_needs():
    start = build_parser()[1]["run"].format_help().partition("Start here:")[2].partition("\n\n")[0]
    assert re.findall(r"(?m)^  --([\w-]+)", start) == ["target", "id", "time", "max-churn", "model", "dry-run"]
    assert "not lost customers" in " ".join(start.split())


def test_no_group_hides_anothers_key_or_validator():
    names = Counter()
    for group in GROUPS:
        rules = group.__pydantic_decorators__
        names.update({*group.model_fields, *rules.field_validators, *rules.model_validators} - {"_known_keys"})
    assert names.most_common(1)[0][1] == 1


def test_init_writes_a_named_file_that_finds_its_table():
    table(500).to_csv("t.csv", index=False)
    assert main(["init", "t.csv", "--target", "left", "--config", "project/c.toml"]) == 0
    settings = load_settings({}, Path("project/c.toml"))
    assert Path(settings.data).samefile("t.csv")
    assert Path(settings.suite).is_file()


@pytest.mark.parametrize(
    ("values", "stored"),
    [
        ({"pin": True}, "44136fa355b3678a"),
        ({}, "aef2e76b34c73e59"),
        ({"threshold": 0.5}, "aef2e76b34c73e59"),
        ({"threshold": 0.3}, "d5c5ddc665591649"),
    ],
)
def test_a_digest_is_the_one_that_format_2_stored_for_the_same_model(values, stored):
    assert Settings(**values).digest() == stored


@pytest.mark.parametrize(
    ("values", "change", "counts"),
    [
        ({}, {"xgboost": {"max_depth": 2}}, False),
        ({"compare": ["xgboost"]}, {"xgboost": {"max_depth": 2}}, True),
        ({}, {"bayes_edges": 9}, False),
        ({"calibration": "bayes"}, {"bayes_edges": 9}, True),
        ({"top": "5%"}, {"pin": True}, False),
        ({"challenger": "column:new"}, {"model": "linear", "trees": {"max_iter": 9}}, False),
        ({}, {"max_brier_loss": 0}, True),
        ({}, {"label_delay": "9d"}, True),
        ({}, {"prior": 0.1}, True),
        ({}, {"scheduler": "tcp://127.0.0.1:1", "sign_off": True, "decimal": ","}, False),
    ],
)
def test_only_a_setting_that_the_run_uses_changes_the_digest(values, change, counts):
    assert (Settings(**values).digest() != Settings(**values, **change).digest()) == counts


def test_a_written_file_reads_back_whatever_its_text():
    settings = Settings(target='a "b"\\\n#c', drop=["é", "x = 1"], max_churn=0.01)
    Path("churngate.toml").write_text(settings_text(settings), encoding="utf-8")
    assert load_settings({}) == settings


@pytest.mark.parametrize(
    ("toml", "arguments", "message"),
    [
        ("max_chrun = 0.1", "run", 'unknown key "max_chrun"; did you mean "max_churn"?'),
        ("[trees]\nmax_itr = 1", "run", 'did you mean "max_iter"?'),
        ("max_churn = 1%", "run", '"2%", go in quotes'),
        ("target = ", "run", "cannot read churngate.toml"),
        ("", "run t.csv --target y --max-chrun 1", "did you mean --max-churn?"),
        ("", "run t.csv --target y --max-churn 2.5", "max_churn: should be less than or equal to 1"),
        ("", "run t.csv --target y --threshold nan", "threshold"),
        ("", "run t.csv --target y --model catboost", "lightgbm, xgboost, or your own as FILE.py:NAME"),
        ("", "run t.csv --target y --name a/b", "name: must be"),
        ("", "run t.csv --target y --offer-cost 5", "needs value"),
        ("", "run t.csv --target y --bands 0.1,0.3 --threshold 0.5", "threshold must be one of their edges"),
        ("threshold = 0.5", "run t.csv --target y --top 5%", "top cannot go with threshold"),
        ("threshold = 0.5", "run t.csv --target y --value 9 --offer-cost 5", "give one of them"),
        ("", "run t.csv --target y --gate-segments", "gate_segments needs segment"),
        ("", "run t.csv --target y --label-delay {soon}", '"{soon}" is not a delay'),
        ('score_data = "a.csv"', "up --score-cron @daily", "score_cron needs score_data and score_output"),
        ("", "run t.csv", "--target"),
        ("", "run --config absent.toml", "absent.toml"),
        ("", "run postgresql://me:hunter2@localhost/db --target y", "CHURNGATE_DB_PASSWORD"),
        ("", "up --cron often", "not a cron line"),
        ("", "history", "--name"),
        ("", "history --name nobody", "there is no model"),
    ],
)
def test_bad_settings_exit_with_2_and_leave_nothing(toml, arguments, message, capsys):
    Path("churngate.toml").write_text(toml)
    assert main(arguments.split()) == 2
    output = capsys.readouterr()
    assert (output.out, message in output.err, "hunter2" in output.err) == ("", True, False), output.err
    assert not Path(".churngate").exists()


@pytest.mark.parametrize(
    "arguments", [["--help"], ["run", "--help"], ["run", "t.csv", "--target", "y", "--max-churn", "7"]]
)
def test_help_and_flag_errors_import_nothing_heavy(arguments):
    assert not imported(arguments) & {"numpy", "pandas", "mlflow", "prefect"}


@pytest.mark.exhaustive
def test_predict_and_history_import_neither_prefect_nor_great_expectations(project):
    project.promote(table(3000), "--model", "linear", "--calibration", "logistic", "--max-calibration-error", 0.25)
    name = ["--name", project.name]
    modules = imported(["history", *name], ["predict", "table.csv", "--output", "out.csv", *name])
    assert modules & {"mlflow", "prefect", "great_expectations", "sklearn"} == {"mlflow"}
    assert Path("out.csv").exists()


def imported(*commands):
    """Return the modules that a new process has imported after running these command lines."""
    code = f"import sys; from churngate.cli.main import main; list(map(main, {commands!r})); print(*sys.modules)"
    return set(subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split())
