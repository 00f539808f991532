"""A long silence is broken by a line that names the step. Each test waits for that line, not for a time."""

import logging
import re
import threading
from queue import Queue

import pytest

from churngate import progress
from churngate.cli import commands
from churngate.cli.main import main
from churngate.progress import counted, heard_by, quiet, running, say


@pytest.fixture
def lines(monkeypatch):
    monkeypatch.setattr(progress, "LONGEST_SILENCE_SECONDS", 0.01)
    heard = Queue()
    with heard_by(lambda _, line: heard.put(line)):
        yield heard


def wait_for(lines, pattern):
    assert any(re.fullmatch(pattern, lines.get(timeout=30)) for _ in range(3000))


def test_the_heartbeat_names_the_innermost_step_and_then_the_outer_one_again(lines):
    threads = set(threading.enumerate())
    with running("backtest"):
        with quiet(), running("fit"):
            wait_for(lines, r"  fit: still running \(\d+ s\)")
        wait_for(lines, r"  backtest: still running \(\d+ s\)")
    assert set(threading.enumerate()) <= threads


def test_a_loop_says_how_many_rows_it_has_done(lines):
    states = ["still running", "1,500 of 2,200 rows so far"]
    with running("predict"):
        for _, state in zip(counted([1500, 700], "scoring", int, 2200), states, strict=True):
            wait_for(lines, rf"  scoring: {state} \(\d+ s\)")


def test_a_short_run_says_only_its_own_lines(lines, monkeypatch):
    monkeypatch.setattr(progress, "LONGEST_SILENCE_SECONDS", 3600)
    with running("predict"):
        say(f"scored {sum(counted([3, 4], 'scoring', int))} rows")
    assert list(lines.queue) == ["scored 7 rows"]


def test_a_command_has_a_heartbeat_from_its_start(lines, project_without_prefect, monkeypatch):
    for name in ("handlers", "propagate"):
        monkeypatch.setattr(logging.getLogger("churngate"), name, getattr(logging.getLogger("churngate"), name))
    monkeypatch.setattr(commands, "backtest", lambda *_: wait_for(lines, r"  backtest: still running .*") or 0)
    assert main(["backtest"]) == 0
