"""Which outcome goes to which scoring, and what is said where none does."""

import numpy as np
import pandas as pd
import pytest

from churngate.auditing.joining import Timing, check_ids, join
from churngate.auditing.outcomes import read_outcomes
from churngate.auditing.periods import Periods
from churngate.errors import DataError
from churngate.model.reading.columns import Column, Contract
from tests.support.ledger import keys

CONTRACT, DATES = Contract("left", "1", "0", "id", "date"), Column("date", "date")


def days(*dates):
    return np.array([pd.Timestamp(f"2025-{date}").value / 86_400e9 for date in dates])


def joined(scored, outcomes, delay=0, written="12-31"):
    """Take rows as "ID DATE" and "ID [DATE] LABEL", and return each joined scoring's label, and the notes."""
    ids, dates = zip(*(row.split() for row in scored), strict=True)
    scorings, notes = pd.DataFrame({"id": ids, "key": keys(*ids), "time": days(*dates)}, index=scored), []
    table = pd.DataFrame([row.split() for row in outcomes])
    table.columns = ["id", "date", "left"] if table.shape[1] == 3 else ["id", "left"]
    if "date" in table:
        table["date"] = "2025-" + table["date"]
    read = read_outcomes(table, CONTRACT, DATES, notes)
    check_ids(scorings["key"], read, lambda: scorings, notes)
    timing = Timing(Periods.of(scorings["time"].to_numpy(), DATES), delay, days(written)[0])
    found = scorings.reset_index().merge(join(scorings[["key", "time"]], read, timing, notes), on=["key", "time"])
    return dict(zip(found["index"], found["label"], strict=True)), " ".join(notes)


HISTORY = ["a 01-01 0", "a 02-01 1", "a 03-01 0", "a 04-01 0"]


@pytest.mark.parametrize(
    ("scored", "outcomes", "delay", "expected", "note"),
    [
        (["a 01-01", "a 02-01"], HISTORY, 0, {"a 01-01": 0, "a 02-01": 1}, ""),
        (["a 02-01T09:30"], HISTORY, 0, {"a 02-01T09:30": 1}, ""),
        (["a 02-01T09:30", "a 02-01T11:00"], HISTORY, 0, {"a 02-01T11:00": 1}, ""),
        (["a 02-03", "a 02-27"], HISTORY, 30, {"a 02-03": 1, "a 02-27": 0}, "by 2 days at most"),
        # With no delay, the row of 1 February was known by the 3rd.
        (["a 02-03", "a 02-27"], HISTORY, 0, {"a 02-27": 0}, "1 outcome as known before the scoring"),
        (["a 02-01", "a 02-03"], HISTORY, 30, {"a 02-01": 1}, ""),
        (["a 02-01", "a 04-01"], HISTORY, 30, {"a 02-01": 1}, "1 outcome after 2025-03-02 as too young"),
        # A scoring whose own row has no label, or is not there, does not take the one before.
        (["a 02-01", "a 03-01"], [*HISTORY[:2], "a 03-01 NA", "a 12-01 NA"], 200, {"a 02-01": 1}, ""),
        (["a 05-01"], HISTORY, 0, {}, "none of them has arrived"),
        # One scoring's outcomes are as old as their file.
        (["a 02-01", "b 02-01"], ["a 02-01 1", "b 02-01 0"], 30, {"a 02-01": 1, "b 02-01": 0}, ""),
        (["a 12-20", "b 12-20"], ["a 12-20 1", "b 12-20 0"], 30, {}, "2 outcomes after 2025-12-01 as too young"),
        (["a 02-01"], [*HISTORY, "a 02-01 1"], 0, {"a 02-01": 1}, "left out 1 outcome that another row"),
    ],
)
def test_an_outcome_goes_to_the_scoring_of_its_time(scored, outcomes, delay, expected, note):
    found, notes = joined(scored, outcomes, delay)
    assert found == expected
    assert note in notes if note else not notes


def test_outcomes_with_no_time_go_to_the_last_scoring_that_is_old_enough():
    """Were the leaver b joined to January, that month would seem to have lost everyone."""
    scored, outcomes = ["a 01-01", "b 01-01", "a 02-01", "a 03-01"], ["a 0", "b 1"]
    assert joined(scored, outcomes, 30, written="03-10")[0] == {"a 02-01": 0}
    assert joined(scored, outcomes, 30, written="02-10")[0] == {"a 01-01": 0, "b 01-01": 1}
    assert joined(["a 01-01", "b 02-01"], outcomes)[0] == {"a 01-01": 0, "b 02-01": 1}
    found, notes = joined(["a 03-01", "b 03-01"], outcomes, written="02-27")
    assert not found and "2 rows came after its outcomes were known" in notes


@pytest.mark.parametrize(
    ("scored", "outcomes", "message"),
    [
        (["007 01-01", "008 01-01"], ["7 1", "8 0"], 'write 2 ids another way than the ledger, as "7" for "007"'),
        (["a 01-01"], ["x 1", "y 0"], 'no id of the outcomes is in the ledger: they have "x", "y", and it has "a"'),
        (["a 02-10"], HISTORY, "the ids match, but no time does"),
        (["a 01-01"], ["a 1", "a 0", "b 0"], "opposite outcomes, in 1 case.*\n.*--time"),
        (["a 01-01", "b 01-01"], ["a 1"], 'every outcome in "left" is "1"'),
        (["a 01-01"], ["a 1", "b maybe"], "1 rows have another"),
    ],
)
def test_outcomes_that_cannot_be_joined_are_refused_with_the_cause(scored, outcomes, message):
    with pytest.raises(DataError, match=message):
        joined(scored, outcomes)


def test_a_few_faulty_rows_are_named_and_left_out():
    sound = range(100, 140)
    scored = [f"{one} 01-01" for one in (*sound, "007", "x")]
    found, notes = joined(scored, [*(f"{one} {one % 2}" for one in sound), "7 1", "x 0", "x 1"])
    assert found == {f"{one} 01-01": one % 2 for one in sound}
    assert 'as "7" for "007"' in notes and 'opposite outcomes, in 1 case: "x"' in notes


@pytest.mark.parametrize(("span", "periods"), [(30, 30), (140, 21), (730, 24)])
def test_a_servers_times_are_cut_into_days_weeks_or_months(span, periods):
    assert len(Periods.of(days("01-01") + np.arange(0, span, 0.25), DATES)) == periods
