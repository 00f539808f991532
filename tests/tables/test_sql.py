"""Queries are passed as written, change nothing, and never show the password."""

import sqlite3
from contextlib import closing
from datetime import UTC, datetime
from decimal import Decimal

import pytest

from churngate.config import Reading
from churngate.errors import ChurngateError, DataError, SettingsError
from churngate.tables import read_batches, read_table
from tests.support.postgres import postgres

BIG = 9_223_372_036_854_775_807


def read(url, query):
    return read_table(url, Reading(query=query)).frame


@pytest.fixture
def sqlite(tmp_path):
    with closing(sqlite3.connect(tmp_path / "a.db")) as connection:
        connection.executescript(f"CREATE TABLE t (id, s); INSERT INTO t VALUES ({BIG}, '5% :a'), (NULL, '007');")
    return f"sqlite:///{tmp_path}/a.db"


def test_sqlite_gives_exact_values(sqlite):
    frame = read(sqlite, "SELECT * FROM t WHERE s LIKE '%:a' OR id IS NULL")
    assert (frame["id"].dtype, frame["id"].iloc[0], frame["s"].tolist()) == ("Int64", BIG, ["5% :a", "007"])


@pytest.mark.parametrize(
    "query",
    ["DELETE FROM t RETURNING id", "DROP TABLE t", "VACUUM INTO '{}/b.db'", "SELEC", "SELECT s, s FROM t"],
)
def test_a_bad_query_changes_nothing(sqlite, tmp_path, query):
    with pytest.raises(DataError):
        read(sqlite, query.format(tmp_path))
    assert len(read(sqlite, "SELECT * FROM t")) == 2
    assert [path.name for path in tmp_path.iterdir()] == ["a.db"]


def test_wrong_settings(sqlite, tmp_path):
    with pytest.raises(SettingsError, match="--query"):
        read(sqlite, None)
    with pytest.raises(SettingsError, match="not the URL of a database"):
        read("nosuchdatabase:///x", "SELECT 1")
    with pytest.raises(DataError, match="does not exist"):
        read(f"sqlite:///{tmp_path}/b.db", "SELECT 1")
    assert not (tmp_path / "b.db").exists()


@pytest.fixture(scope="module")
def database():
    with postgres() as server:
        url = server.create_database("shop")
        with server.connect("shop") as connection:
            connection.execute("CREATE TABLE t AS SELECT generate_series(1, 200000) AS n; CREATE SEQUENCE s")
        yield server, url


@pytest.fixture
def url(database, monkeypatch):
    monkeypatch.setenv("CHURNGATE_DB_PASSWORD", database[0].password)
    return database[1]


@pytest.mark.slow
def test_postgres_gives_exact_values(url):
    query = f"""SELECT NULLIF({BIG}, {BIG} * (n - 1)::numeric)::bigint AS id, '5% :a %s' AS s, 1.10 AS d,
        '2024-02-01 12:00+02'::timestamptz AS at, ARRAY[n % 2] AS list FROM t WHERE n < 3 ORDER BY n;"""
    frame = read(url, query)
    assert frame.iloc[0].tolist() == [
        BIG,
        "5% :a %s",
        Decimal("1.10"),
        datetime(2024, 2, 1, 10, tzinfo=UTC),
        "[1]",
    ]
    assert frame["id"].isna().tolist() == [False, True]


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["date", "timestamp", "timestamptz"])
def test_postgres_gives_an_endless_date_as_text(url, kind):
    frame = read(url, f"SELECT unnest(ARRAY['infinity', '-infinity', '2024-02-15'])::{kind} AS until")
    assert (frame["until"].tolist()[:2], frame["until"].iloc[2].month) == (["infinity", "-infinity"], 2)


@pytest.mark.slow
@pytest.mark.parametrize(
    "query",
    ["DELETE FROM t RETURNING n", "SELECT 1; COMMIT; DELETE FROM t; COMMIT", "SELECT nextval('s')", "SELEC"],
)
def test_postgres_is_only_read(url, query):
    with pytest.raises(DataError, match="the query failed"):
        read(url, query)
    assert read(url, "SELECT count(*) AS n FROM t")["n"].tolist() == [200_000]


@pytest.mark.slow
def test_a_refused_login_shows_no_password(url, monkeypatch):
    monkeypatch.setenv("CHURNGATE_DB_PASSWORD", "wrong-secret")
    with pytest.raises(ChurngateError, match="password authentication failed") as caught:
        read(url, "SELECT 1")
    error = caught.value
    assert (error.exit_code, type(error.__cause__), error.__context__) == (1, ConnectionError, None)
    assert "wrong-secret" not in f"{error!r} {error.__cause__!r}"


@pytest.mark.slow
def test_a_connection_lost_between_batches_is_not_a_short_table(url, database):
    batches = read_batches(url, Reading(query="SELECT n FROM t"))
    assert 90_000 <= len(next(batches).frame) < 200_000
    with database[0].connect() as connection:
        connection.execute("SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE datname = 'shop'")
    with pytest.raises(ChurngateError, match="lost the connection") as caught:
        list(batches)
    assert isinstance(caught.value.__cause__, ConnectionError)
