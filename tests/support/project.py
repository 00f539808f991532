"""Drive churngate's command line from a test."""

import json
from dataclasses import dataclass
from functools import cache

import pandas as pd

from churngate.cli.main import main
from churngate.subscribers import subscribers
from churngate.tracking.client import connect
from churngate.tracking.registry import Registry, champion_of

SUBSCRIBERS = ("--target", "left", "--id", "subscriber")


@cache
def _table():
    return subscribers(30_000)[0]


def table(rows=10_000):
    """Return the first rows of one growing subscriber table."""
    return _table().head(rows).copy()


@dataclass
class Result:
    code: int
    out: str
    err: str

    @property
    def json(self):
        assert self.out, self.err
        return json.loads(self.out)

    @property
    def checks(self):
        return {check["name"]: check for check in self.json["checks"]}


class Project:
    def __init__(self, name, folder, capsys):
        self.name, self.folder, self.capsys = name, folder, capsys

    def cli(self, *arguments):
        self.capsys.readouterr()
        code = main([str(argument) for argument in arguments])
        result = Result(code, *self.capsys.readouterr())
        assert "Traceback" not in result.err, result.err
        return result

    def command(self, *arguments):
        return self.cli(*arguments, "--name", self.name)

    def file(self, data, name="table.csv"):
        if not isinstance(data, pd.DataFrame):
            return data
        data.to_csv(self.folder / name, index=False)
        return self.folder / name

    def run(self, data, *flags, columns=SUBSCRIBERS):
        return self.command("run", self.file(data), *columns, *flags, "--json")

    def promote(self, data, *flags, **options):
        result = self.run(data, *flags, **options)
        assert (result.code, result.json["outcome"]) == (0, "promoted"), result.out + result.err
        return result

    def predict(self, data, *flags):
        output = self.folder / "predictions.parquet"
        result = self.command("predict", self.file(data, "rows.csv"), "--output", output, *flags)
        assert result.code == 0, result.err
        return pd.read_parquet(output)

    def history(self):
        return self.command("history", "--json").json

    @property
    def registry(self):
        return Registry(connect(), self.name)

    @property
    def champion(self):
        return champion_of(self.registry.entry())
