"""No command replaces a file that the project reads, and a form replaces only an earlier output."""

from pathlib import Path

import pandas as pd
import pytest

from churngate.cli.main import main
from churngate.config import Settings
from churngate.errors import SettingsError
from churngate.flows.outputs import check_place
from churngate.tables import write_table

KEYS = {
    "data": "train.csv",
    "population": "all.csv",
    "monitor_data": "fresh.csv",
    "score_data": "due.csv",
    "suite": "rules.json",
    "challenger": "theirs",
    "model": "mine.py:make",
}
READ = [*list(KEYS.values())[:5], "theirs/MLmodel", "mine.py", "churngate.toml", "expectations/y.json", "rows.csv"]
READ += [".churngate/mlflow.db", "new/MLmodel"]
COMMANDS = {
    "predict": "predict rows.csv --output",
    "flips": "flips rows.csv --output",
    "gate": "gate column:a new rows.csv --markdown",
    "backtest": "backtest rows.csv --output",
}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PREFECT_HOME", "")
    for file in map(Path, READ):
        file.parent.mkdir(exist_ok=True)
        file.write_text("a,b\n1,2\n")
    Path("churngate.toml").write_text("".join(f'{key} = "{one}"\n' for key, one in (KEYS | {"target": "y"}).items()))


@pytest.mark.parametrize("command", COMMANDS)
def test_a_command_given_another_table_still_spares_the_projects_files(command, capsys):
    for file in map(Path, READ if command == "gate" else READ[:-1]):
        before, link = file.read_bytes(), Path("link.html")
        link.symlink_to(file)
        assert main([*COMMANDS[command].split(), str(link if command == "backtest" else file)]) == 2
        assert "would be written" in capsys.readouterr().err, file
        assert file.read_bytes() == before
        link.unlink()


def test_a_named_settings_file_counts(capsys):
    Path("other").mkdir()
    Path("churngate.toml").rename("other/x.toml")
    Path("train.csv").rename("other/train.csv")
    assert main([*COMMANDS["predict"].split(), "other/train.csv", "--config", "other/x.toml"]) == 2
    assert "would be written" in capsys.readouterr().err


@pytest.mark.parametrize("suffix", [".csv", ".csv.gz", ".parquet", ".xlsx"])
def test_a_form_replaces_only_scores_or_the_schedules_output(suffix):
    def check(output, **project):
        check_place.__wrapped__(output, Settings(data="rows.csv"), Settings(**project))

    file = f"out{suffix}"
    scores = pd.DataFrame({"id": ["a", "b"], "probability": 0.25, "decision": 0, "held": 0})
    check(file)
    for own in (scores, scores.drop(columns="id"), scores.assign(rank=1)):
        write_table([own], file)
        check(file)
    with pytest.raises(SettingsError, match="the input"):
        check(file, data=file, score_output=file)
    for other in (scores.assign(called="yes"), scores[["id"]]):
        write_table([other], file)
        with pytest.raises(SettingsError, match="nothing but churngate's scores"):
            check(file)
    check(file, score_output=str(Path(file).resolve()))
