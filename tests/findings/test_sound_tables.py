"""No public table is refused as damaged: not on a first run, and not when it has grown since the champion's."""

import pandas as pd
import pytest

from benchmarks.common import load
from churngate.config import Settings
from churngate.pipeline import steps
from churngate.pipeline.runtime import Runtime
from churngate.pipeline.validation import validate
from tests.support.needs import shared
from tests.support.pipeline import as_champion, full_retrain

pytestmark = pytest.mark.slow

RETAIL = {"target": "lapsed", "id": "customer", "time": "date", "label_delay": "56d"}


def retail(share):
    """Return the snapshots as they stood on an earlier day, when the newest outcomes were not yet known."""
    frame = pd.read_csv(shared("online_retail/snapshots.csv.gz"), parse_dates=["date"])
    today = frame["date"].iloc[int(share * len(frame)) - 1]
    frame = frame[frame["date"] <= today]
    return frame.assign(lapsed=frame["lapsed"].mask(frame["date"] > today - pd.Timedelta(days=56)))


def flights():
    frame = pd.read_csv(shared("flights/flights.csv.zip")).iloc[::12].sort_values("time_hour")
    delay = frame.pop("arr_delay")
    late = (delay > 15).astype(float).where(delay.notna())
    return frame.drop(columns=["dep_time", "dep_delay", "arr_time", "air_time"]).assign(y=late)


def hotel():
    frame = pd.read_csv(shared("hotel_bookings/hotel_bookings.csv.zip")).iloc[::6]
    return frame.drop(columns=["reservation_status", "reservation_status_date"]).rename(columns={"is_canceled": "y"})


def assert_sound(earlier, whole, **values):
    settings = Settings(**values)
    champion = as_champion(full_retrain(earlier, **values, trees={"max_iter": 20}, calibration="logistic", refit=False))
    for release in (None, champion):
        table = validate(steps.read(whole, settings, release), settings, release, Runtime())
        assert {finding.kind for finding in table.validation.findings} <= {"reading", "expectation"}


@pytest.mark.parametrize(
    "settings", [RETAIL, pytest.param({"target": "lapsed", "id": "customer"}, marks=pytest.mark.exhaustive)]
)
def test_a_panel_whose_newest_rows_have_no_label_yet(settings):
    assert_sound(retail(0.5), str(shared("online_retail/snapshots.csv.gz")), **settings)


@pytest.mark.parametrize(
    ("name", "share"),
    [
        *((name, 0.8) for name in ("telco", "shoppers", "german")),
        *(pytest.param(name, 0.8, marks=pytest.mark.exhaustive) for name in ("adult", "bank", "credit")),
        # The rest of MAGIC is all of one class, the rest of Hotel nearly so, and this part of Flights ends in a storm.
        ("magic", 0.7),
        pytest.param("hotel", 0.9, marks=pytest.mark.exhaustive),
        pytest.param("flights", 0.7, marks=pytest.mark.exhaustive),
    ],
)
def test_a_table_that_grows_in_its_own_order(name, share):
    shared("adult/adult.data")
    frame = flights() if name == "flights" else hotel() if name == "hotel" else load(name)
    time = "time_hour" if name == "flights" else None
    assert_sound(frame.head(int(share * len(frame))), frame, target="y", time=time)
