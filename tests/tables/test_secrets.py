"""No part of an address that can hold a secret is stored or shown."""

import sqlite3
from contextlib import closing

import pytest

from churngate.cli.main import main
from churngate.config import Settings
from churngate.config.urls import without_secrets
from churngate.flows.parameters import run_settings
from churngate.tables import describe_source
from tests.support.project import SUBSCRIBERS, table

SECRET = "hunter2hunter2"
ODBC = f"odbc_connect=DRIVER%3D%7BSQL%7D%3BUID%3Dann%3BPWD%3D{SECRET}"
REFUSED = [
    f"postgresql://user@server:{SECRET}@127.0.0.1/db",
    f"postgresql://u:a@{SECRET}/@127.0.0.1/db",
    f"postgresql://u:{SECRET}?x@127.0.0.1/db",
    f"postgresql://u@127.0.0.1/db?password=a@{SECRET}",
    f"db2://127.0.0.1/db;PWD={SECRET}",
    f"s3://key:{SECRET}@bucket/t.csv",
    f"s3://key:a/{SECRET}@bucket/t.csv",
    f"s3://bucket/t.csv?X-Amz-Signature={SECRET}",
]
ACCEPTED = [
    f"mssql+pyodbc:///?{ODBC}",
    f"mssql+pyodbc://127.0.0.1/db?driver=SQL%3BPWD%3D{SECRET}",
    f"trino://127.0.0.1?access_token=a@{SECRET}",
    f"postgresql://u:{SECRET}/db",
    f"https://127.0.0.1/t.csv?sig={SECRET}",
    f"https://{SECRET}@127.0.0.1/t.csv",
]


@pytest.mark.parametrize("url", REFUSED + ACCEPTED)
def test_a_description_holds_no_secret(url):
    assert SECRET not in describe_source(url)


@pytest.mark.parametrize("url", ACCEPTED)
def test_the_settings_keep_an_option_for_the_driver_alone(url):
    settings = Settings(data=url, population=url)
    assert SECRET not in settings.model_dump_json()
    for found in (run_settings(settings), run_settings(settings, data=describe_source(url))):
        assert (found.data, found.population) == (url, url)


def test_harmless_parts_are_kept():
    url = "postgresql+psycopg://ann@server@host:5432/db?sslmode=require"
    assert describe_source(f"{url}&sslpassword={SECRET}") == url
    assert describe_source("s3://bucket/day=1/a:b@c.csv") == "s3://bucket/day=1/a:b@c.csv"


def test_a_drivers_message_is_masked():
    assert without_secrets(f"bad {SECRET} or other", ACCEPTED[0], "other") == "bad *** or ***"


@pytest.mark.parametrize("url", REFUSED)
def test_an_address_with_a_password_is_refused_unshown(url, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert main(["init", url, "--query", "SELECT 1", *SUBSCRIBERS]) == 2
    assert SECRET not in "".join(capsys.readouterr())


@pytest.mark.exhaustive
def test_no_byte_of_a_home_holds_a_secret(project, shared_home):
    with closing(sqlite3.connect("a.db")) as connection:
        table(1_500).to_sql("t", connection, index=False)
    url, query = f"sqlite:///a.db?{ODBC}", ("--query", "SELECT * FROM t")
    results = [project.run(refused, *query) for refused in REFUSED]
    results += [project.command("predict", "t.csv", "--output", refused) for refused in REFUSED[-3:]]
    assert {result.code for result in results} == {2}
    results += [
        project.run(ACCEPTED[0].replace("mssql+pyodbc", "nosuch"), *query),
        project.promote(url, *query, "--model", "linear", "--population", url),
        project.command("monitor", url, *query),
        project.command("init", url, *query, *SUBSCRIBERS),
    ]
    assert [result.code for result in results[-4:]] == [2, 0, 0, 0]
    assert not any(SECRET in result.out + result.err for result in results)
    files = [file for folder in (shared_home[0], project.folder) for file in folder.rglob("*") if file.is_file()]
    assert [file for file in files if SECRET.encode() in file.read_bytes()] == []
    naming = " ".join(file.name for file in files if b"sqlite:///a.db" in file.read_bytes())
    assert all(name in naming for name in ("prefect.db", "mlflow.db", "settings.json", "churngate.toml"))
