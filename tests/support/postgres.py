"""A real PostgreSQL server of a test's own, on a loopback port, that asks for a password."""

import os
import secrets
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import psycopg
from psycopg import sql

from tests.support.needs import free_port, program


@dataclass(frozen=True)
class Postgres:
    port: int
    user: str
    password: str = field(repr=False)

    def connect(self, database="postgres"):
        return psycopg.connect(
            host="127.0.0.1",
            port=self.port,
            user=self.user,
            password=self.password,
            dbname=database,
            autocommit=True,
        )

    def create_database(self, name):
        """Create an empty database, and return its URL without the password."""
        with self.connect() as connection:
            connection.execute(sql.SQL("CREATE DATABASE {}").format(sql.Identifier(name)))
        return f"postgresql+psycopg://{self.user}@127.0.0.1:{self.port}/{name}"


@contextmanager
def postgres():
    initdb, pg_ctl = program("initdb"), program("pg_ctl")
    server = Postgres(free_port(), "churngate", secrets.token_hex(12))
    # PostgreSQL refuses to run as root.
    account = {"user": "postgres", "group": "postgres", "extra_groups": []} if os.geteuid() == 0 else {}
    with tempfile.TemporaryDirectory(prefix="postgres-") as name:
        folder = Path(name)
        data, log, password = folder / "data", folder / "log", folder / "password"

        def run(*command):
            done = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=120, **account)
            assert done.returncode == 0, done.stderr + (log.read_text() if log.exists() else "")

        password.write_text(server.password)
        if account:
            for path in (folder, password):
                shutil.chown(path, "postgres", "postgres")
        login = ("--username", server.user, "--pwfile", password, "--auth", "scram-sha-256")
        run(initdb, "--pgdata", data, *login, "--encoding", "UTF8", "--no-locale", "--no-sync")
        options = f"-p {server.port} -c listen_addresses=127.0.0.1 -c unix_socket_directories= -c fsync=off"
        try:
            run(pg_ctl, "start", "--pgdata", data, "--log", log, "--options", options, "--wait")
            yield server
        finally:
            if (data / "postmaster.pid").exists():
                run(pg_ctl, "stop", "--pgdata", data, "--mode", "immediate", "--wait")
