from datetime import date, datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

from churngate.data.inference import infer_column
from churngate.errors import DataError, SettingsError
from churngate.model.reading.cells import Dialect, read_ids
from churngate.model.reading.columns import Column, read_column
from churngate.model.reading.dates import date_parts
from tests.support.pipeline import dataset, found_in, retrain
from tests.support.project import table

nan = np.nan


def read(cells, **dialect):
    series = pd.Series(cells)
    return read_column(series, infer_column("x", series, Dialect(**dialect)))


@pytest.mark.parametrize(
    ("cells", "dialect", "numbers"),
    [
        (["1", " 2.50 ", "", "NA", "None", "1e3", "+4", ".5"], {}, [1, 2.5, nan, nan, nan, 1000, 4, 0.5]),
        (["$5", "-$6", "($7.50)", "\u22128", "\u00a09\u00a0"], {}, [5, -6, -7.5, -8, 9]),
        (["50%", "12.5 %"], {}, [0.5, 0.125]),
        (["1.234,5", "12", "1.000.000"], {"decimal": ",", "thousands": "."}, [1234.5, 12, 1e6]),
        (["1,23,456", "1,234"], {"thousands": ","}, [123456, 1234]),
        (["1.250", "2.500"], {}, [1.25, 2.5]),
        ([1.5, "2,5", None, Decimal(3)], {"decimal": ","}, [1.5, 2.5, nan, 3]),
        ([1.0, -999.0, np.inf], {"missing": ("-999", "inf")}, [1, nan, nan]),
    ],
)
def test_numbers(cells, dialect, numbers):
    np.testing.assert_array_equal(read(cells, **dialect), numbers)


@pytest.mark.parametrize(
    ("cells", "dialect", "message"),
    [
        (["1,234", "5,678"], {}, "--thousands , if .* or --decimal ,"),
        (["950", "1.234", "12.500"], {}, "could separate thousands"),
        (["1,5", "2,5"], {"thousands": ","}, "decimal commas"),
        (["1.5", "2,5", "3,5"], {"decimal": ","}, "decimal points"),
        (["$5", "€6"], {}, "mixes the currencies"),
        (["0", "1", "2", "3+"], {}, "--categorical"),
        ([1.0, np.inf], {}, '"inf"'),
        (["2024-01-31", "2024-02-30", "2024-03-01"], {}, "2024-02-30"),
        (["2024-01-31", "2024-13-01 1:00 PM", "2024-03-01"], {}, "2024-13-01"),
    ],
)
def test_a_cell_that_does_not_fit_is_never_guessed_at(cells, dialect, message):
    with pytest.raises(DataError, match=message):
        read(cells, **dialect)


@pytest.mark.parametrize(
    ("cells", "names"),
    [
        (["EU", "NA", "APAC", ""], ["EU", "NA", "APAC"]),
        (["Europe", "NA", ""], ["Europe", "NA"]),
        (["red", "NA", "?", "NULL", ""], ["red"]),
        (["None", "Basic", ""], ["None", "Basic"]),
        (["00123", "10001"], ["00123", "10001"]),
        (["1.2.3", "1.10.0"], ["1.2.3", "1.10.0"]),
        (["a", "A", "Yes", "YES"], ["a", "A", "yes"]),
    ],
)
def test_real_categories_survive(cells, names):
    assert read(cells).names == names


def test_one_moment_in_many_spellings():
    cells = [
        "2024-03-15T13:30:00Z",
        "2024-03-15 14:30+01:00",
        "15.03.2024 13:30",
        "3/15/24 1:30 PM",
        "Mar 15, 2024 13:30",
        datetime(2024, 3, 15, 13, 30),
    ]
    days = read(cells)
    np.testing.assert_allclose(days, (date(2024, 3, 15) - date(1970, 1, 1)).days + 13.5 / 24, rtol=0, atol=1e-9)
    assert [part[0] for part in date_parts(days)[1:5]] == [2, date(2024, 3, 15).weekday(), 0, 13.5]


def test_ids_keep_their_exact_text():
    assert read_ids(pd.Series(["007", " 9223372036854775807 ", "1e5"])).tolist() == [
        "007",
        "9223372036854775807",
        "1e5",
    ]
    assert read_ids(pd.Series([2**63 - 1, None], dtype="Int64")).tolist() == ["9223372036854775807", ""]


@pytest.mark.parametrize("kind", ["trees", "linear"])
def test_a_column_scores_the_same_however_it_arrives(kind):
    frame = table(1000).assign(zone=np.arange(1000) % 4)
    model = retrain(frame, target="left", model=kind, categorical=["zone"]).model
    for dtype in ("float64", "float32", "Int64", "category", "str", "object", "int64[pyarrow]"):
        assert model.predict(frame.astype({"zone": dtype, "tenure_months": dtype})).equals(model.predict(frame))
    for spelling in (
        frame["autopay"].astype(int),
        frame["autopay"].map({True: "Yes", False: "No"}),
        frame["autopay"].astype("boolean"),
    ):
        assert model.predict(frame.assign(autopay=spelling, plan=frame["plan"].str.upper())).equals(
            model.predict(frame)
        )
    empties = [model.predict(frame.assign(zone=empty, tenure_months=empty)) for empty in (nan, None, "", pd.NA, pd.NaT)]
    assert all(result.equals(empties[0]) for result in empties)
    assert empties[0].notna().all(axis=None)


def test_a_category_named_none_survives_a_reader_that_takes_it_for_missing():
    frame = table(1000).replace({"plan": {"basic": "None"}})
    model = retrain(frame, target="left").model
    assert model.predict(frame.replace({"plan": {"None": nan}})).equals(model.predict(frame))


@pytest.mark.parametrize("kind", ["trees", "linear"])
def test_dates_and_thousands_of_categories_are_learnt_from(kind):
    rng = np.random.default_rng(0)
    shop, day = (
        rng.integers(2000, size=30_000),
        pd.Series(pd.Timestamp("2022-01-01") + pd.to_timedelta(rng.integers(700, size=30_000), "D")),
    )
    truth = 0.1 + 0.4 * (shop % 2) + 0.4 * (day.dt.day_of_week >= 5)
    frame = pd.DataFrame({"shop": [f"s{n}" for n in shop], "day": day, "y": rng.random(30_000) < truth})
    run = retrain(frame, target="y", model=kind)
    gate = run.splits.gate.positions
    assert np.abs(run.model.predict(frame.iloc[gate])["probability"] - truth.iloc[gate]).mean() < 0.12


def test_unfit_columns_are_named_with_the_flag_that_keeps_them():
    frame = table(500).assign(
        row=range(500), same="x", blank=None, note=[f"called about the bill on day {n}" for n in range(500)]
    )
    typed = dataset(frame, target="left")
    for name, reason in {
        "subscriber": "an id",
        "row": "an id",
        "same": "constant",
        "blank": "empty",
        "note": "free text",
    }.items():
        assert any(f'"{name}"' in note and reason in note and "--keep" in note for note in typed.notes)
    assert len(typed.features) == 10
    assert Column("row", "number") in dataset(frame, target="left", keep=["row"]).features


@pytest.mark.parametrize("rate", [1, 0.05], ids=["common", "rare"])
@pytest.mark.parametrize(
    ("leak", "how"),
    [
        (lambda left, noise: np.where(left, "closed", "open"), "by its values"),
        (lambda left, noise: left * 3 + noise, "by its values"),
        (lambda left, noise: left * noise, "by its values"),
        (lambda left, noise: np.where(left, noise, nan), "by being missing"),
    ],
)
def test_a_leak_stops_the_run_until_the_user_has_chosen(leak, how, rate):
    frame, rng = table(4000), np.random.default_rng(0)
    frame["left"] = (frame["left"] == "yes") & (rng.random(4000) < rate)
    frame["status"] = leak(frame["left"], rng.random(4000))
    with pytest.raises(
        DataError, match=f'"status" nearly gives the target {how}(?s:.*)--drop "status".*--keep "status"'
    ):
        retrain(frame, target="left", model="linear")
    for choice in ("drop", "keep"):
        champion = retrain(frame, target="left", model="linear", **{choice: ["status"]})
        later = dataset(frame, champion, target="left")
        assert not found_in(later, "leak")
        assert ("status" in [column.name for column in later.features]) == (choice == "keep")


def test_rows_with_no_label_are_left_out_and_counted():
    frame = table(500)
    frame.loc[:9, "left"] = ["", "?", "NA", None, "NULL"] * 2
    typed = dataset(frame, target="left", id="subscriber")
    assert (len(typed.labels), typed.notes) == (490, ("10 rows have no label and are left out",))


@pytest.mark.parametrize(
    ("negative", "positive"), [(0, 1), ("0.0", "1.0"), (False, True), ("FALSE", "TRUE"), ("No", " yes")]
)
def test_the_positive_class_is_inferred(negative, positive):
    frame = table(100)
    left = frame["left"] == "yes"
    typed = dataset(frame.assign(left=left.map({False: negative, True: positive})), target="left")
    assert typed.labels.tolist() == left.tolist()


def test_other_labels_are_listed_and_the_choice_is_remembered():
    frame = table(500).replace({"left": {"yes": "gone", "no": "stayed"}})
    with pytest.raises(SettingsError, match=r'"gone", "stayed"(?s:.*)--positive'):
        dataset(frame, target="left")
    champion = retrain(frame, target="left", positive="GONE", model="linear")
    assert dataset(frame, champion, target="left").contract.positive == "gone"
    with pytest.raises(SettingsError, match="cannot be compared"):
        dataset(frame, champion, target="left", positive="stayed")
