"""What a person is told of a move, and that a rollback sent twice is made once."""

import pytest

from churngate.tasks.orchestrator import PREFECT
from churngate.tracking.moves import Move, move_alias, moves_of
from tests.support.project import table


@pytest.mark.exhaustive
def test_a_held_back_version_is_named_and_a_repeated_rollback_changes_nothing(project, monkeypatch):
    def run(rows, *flags):
        return project.command("run", project.file(table(rows)), "--target", "left", "--model", "linear", *flags)

    def predict(*flags):
        return project.command("predict", project.file(table(50), "rows.csv"), "--output", "out.csv", *flags).err

    assert "version 1 passed, and waits for sign-off" in run(3000, "--sign-off").out
    assert "version 1 waits for sign-off" in predict()
    assert "no sign-off" in predict("--version", 1)
    assert "Note" not in project.command("approve", 1, "--reason", "read it").out
    assert "note" not in predict()
    assert run(3100, "--min-auc", 0.99).code == 4
    assert "the gate held version 2 back as rejected" in predict("--version", 2)
    assert "the gate held version 2 back as rejected" in project.command("approve", 2, "--reason", "anyway").out
    move_alias(project.registry, Move("approve", 2, 1, "A third champion, so that there are two steps back."))

    events = []
    monkeypatch.setattr(PREFECT, "announce", lambda what, *_: events.append(what))
    assert "version 2 is the champion (was 1)" in project.command("rollback", "--reason", "complaints").out
    moves = moves_of(project.registry.entry())
    for flags in ((), ("--to", 2)):
        again = project.command("rollback", "--reason", "complaints", *flags)
        assert (again.code, "nothing changed" in again.out) == (0, True), again.err
    # Two that are sent at once are both planned before either is made.
    assert move_alias(project.registry, Move("rollback", 1, 2, "complaints")).is_repeat
    assert (project.champion, moves_of(project.registry.entry()), events) == (2, moves, ["rolled-back"])
    assert project.command("rollback", "--reason", "further", "--to", 1).code == 0
    assert project.champion == 1
