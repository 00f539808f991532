"""A table is read as its author meant, or a message names the column and the way out."""

import io
import logging

import numpy as np
import pandas as pd
import pytest

from churngate.config import Reading, Settings
from churngate.errors import DataError
from churngate.model import store
from churngate.model.reading.cells import Dialect
from churngate.model.reading.columns import Column, read_column
from churngate.model.reading.dates import as_times
from churngate.tables import read_table
from churngate.workflows.predict import scored_batches
from tests.support.pipeline import as_champion, dataset, found_in, full_retrain, retrain
from tests.support.project import table

ROWS = 600
RNG = np.random.default_rng(0)
DAYS = pd.Series(pd.Timestamp("2021-01-01") + pd.to_timedelta(RNG.integers(1000, size=ROWS), "D"))
MONTHS = DAYS.dt.to_period("M").dt.start_time
AMOUNTS = pd.Series(RNG.integers(1000, 1090, size=ROWS) * 7)
SPANS = pd.to_timedelta(AMOUNTS, "min")
BASE = table(ROWS)[["subscriber", "plan", "left"]]


def typed(champion=None, flags=(), **columns):
    return dataset(BASE.assign(**columns), champion, target="left", id="subscriber", **dict(flags))


def times_of(data, name):
    return list(as_times(data.rows.numbers(next(column for column in data.features if column.name == name))))


@pytest.mark.parametrize(
    ("text", "moment"),
    [
        ("02-JAN-75", "1975-01-02"),
        ("02/01/75", "1975-01-02"),
        ("Jan 2, 68", "2068-01-02"),
        ("03Dec2022", "2022-12-03"),
        ("03DEC2022:10:30:00", "2022-12-03 10:30"),
        ("3 Sept. 2022 1:30 PM", "2022-09-03 13:30"),
        ("2024-03-15 10:00 UTC+02:00", "2024-03-15 08:00"),
        ("2024-03-15 10:00:00 GMT-5", "2024-03-15 15:00"),
        ("15 Mar 2024 10:00 AM GMT+0530", "2024-03-15 04:30"),
        ("2024-03-15 10:00 UTC", "2024-03-15 10:00"),
        ("9999-12-31", "9999-12-31"),
        ("9999-12-31 23:59:59.9999999", "9999-12-31 23:59:59.999"),
    ],
)
def test_a_date_is_the_moment_that_it_says(text, moment):
    cells = pd.Series([text, "2024-01-01 10:00:00.123456789"])
    days = read_column(cells, Column("x", "date", dialect=Dialect(date_order="dmy")))
    assert as_times(days)[0] == pd.Timestamp(moment)


def test_each_column_has_its_own_order_of_day_and_month():
    us, german = DAYS.dt.strftime("%m/%d/%Y"), DAYS.dt.strftime("%d.%m.%Y")
    both = typed(us=us, german=german)
    assert times_of(both, "us") == times_of(both, "german") == list(DAYS)

    firsts = MONTHS.dt.strftime("%m/%d/%Y")
    with pytest.raises(DataError, match=r'"us", day and month could be swapped(?s:.*)--date-order'):
        typed(us=firsts, german=german)
    flags = {"date_order": "mdy"}
    told = typed(flags=flags, us=firsts, german=german)
    assert (times_of(told, "us"), times_of(told, "german")) == (list(MONTHS), list(DAYS))
    with pytest.raises(DataError, match='"german"'):
        typed(flags=flags, german=german)

    frame = BASE.assign(us=firsts, german=german)
    champion = retrain(frame, target="left", id="subscriber", model="linear", **flags)
    later = typed(champion, us=firsts, german=german)
    assert (times_of(later, "us"), times_of(later, "german")) == (list(MONTHS), list(DAYS))
    clean = champion.model.predict(BASE.assign(us=MONTHS, german=DAYS))
    assert champion.model.with_flags(Dialect(**flags)).predict(frame).equals(clean)
    assert later.champion.predict(frame).equals(clean)


@pytest.mark.parametrize("form", ["%d/%m/%Y", "%m/%d/%Y"])
def test_dates_to_score_are_read_in_the_order_that_they_prove(form):
    frame = BASE.assign(joined=DAYS)
    model = retrain(frame, target="left", id="subscriber", model="linear").model
    written = frame.assign(joined=DAYS.dt.strftime(form))
    assert model.predict(written).equals(model.predict(frame))
    both_ways = written.assign(joined=["13/01/2022", "01/13/2022", *written["joined"][2:]])
    for unproven in (written[DAYS.dt.day <= 12], both_ways):
        with pytest.raises(DataError, match="day and month could be swapped"):
            model.predict(unproven)


def test_a_model_that_learnt_bytes_as_hex_still_knows_them():
    learnt = BASE.assign(plan=[plan.encode().hex() for plan in BASE["plan"]])
    model = retrain(learnt, target="left", id="subscriber", categorical="plan", model="linear").model
    unmarked = read_table(BASE.assign(plan=BASE["plan"].map(str.encode)), Reading()).frame
    assert model.predict(unmarked)["probability"].tolist() == model.predict(learnt)["probability"].tolist()


def test_an_order_that_is_borrowed_is_said():
    data = typed(firsts=MONTHS.dt.strftime("%m/%d/%Y"), days=DAYS.dt.strftime("%m/%d/%Y"))
    assert times_of(data, "firsts") == list(MONTHS)
    assert [(one.columns, 'month first, like "days"' in one.message) for one in found_in(data, "reading")] == [
        (("firsts",), True)
    ]


@pytest.mark.parametrize(("kind", "far"), [("date", "9999-12-31"), ("date", "1900-01-01"), ("number", "-999999")])
def test_a_placeholder_does_not_cost_a_linear_model_the_column(kind, far):
    rng = np.random.default_rng(1)
    z = rng.normal(size=3000)
    values = pd.Timestamp("2022-01-01") + pd.to_timedelta((200 * 86_400 * z).round(), "s") if kind == "date" else z
    frame = pd.DataFrame({"x": values.astype(str), "y": rng.random(3000) < 1 / (1 + np.exp(-2 * z))})
    where = rng.random(3000) < 0.05
    runs = [
        train(frame.assign(x=frame["x"].mask(where, cell)), target="y", model="linear")
        for train, cell in ((full_retrain, far), (retrain, ""))
    ]
    with_far, with_blank = (run.verdict.metrics["baseline"]["auc"] for run in runs)
    assert with_far == pytest.approx(with_blank, abs=0.04)
    assert with_far > 0.8
    assert any(f'--missing "{far}"' in warning.message for warning in runs[0].verdict.warnings)


def test_a_date_can_be_listed_as_missing_however_it_arrives():
    column = Column("x", "date", dialect=Dialect(missing=("9999-12-31",)))
    for cells in (["9999-12-31 00:00:00", "2024-01-01"], np.array(["9999-12-31", "2024-01-01"], "datetime64[s]")):
        assert np.isnan(read_column(pd.Series(cells), column)).tolist() == [True, False]


@pytest.mark.parametrize(
    ("cells", "flags", "message"),
    [
        (DAYS.astype(str).mask(DAYS.index < 5, "infinity"), {}, "--missing=infinity"),
        (DAYS.astype(str).mask(DAYS.index < 5, "9999-12-31"), {"time": "x"}, "far in the future in 5 rows"),
        (pd.Series(["5%", "12", "64%"] * 200), {}, "percent sign"),
    ],
)
def test_what_cannot_be_settled_is_refused(cells, flags, message):
    with pytest.raises(DataError, match=f'"x"(?s:.*){message}'):
        typed(flags=flags, x=cells)


def test_shares_beside_percentages_are_one_scale():
    assert read_column(pd.Series(["5%", "0.12", "0", "150%", "1.2"]), Column("x", "number")).tolist() == [
        *(0.05, 0.12, 0, 1.5, 1.2)
    ]


@pytest.mark.parametrize(
    ("cells", "way_out"),
    [
        ("CHF " + AMOUNTS.astype(str) + ".00", "--categorical"),
        (AMOUNTS.astype(str) + " kg", "--categorical"),
        (MONTHS.dt.strftime("%b %Y"), "--categorical"),
        (DAYS.dt.strftime("%A, %B %d %Y"), "--categorical"),
        (DAYS.dt.strftime("%d%m%Y"), "--categorical"),
        (DAYS.dt.strftime("%G-W%V"), "--categorical"),
        (DAYS.dt.strftime("%Y%m%d"), "--keep"),
        (MONTHS.dt.strftime("%Y%m").astype(int), "--keep"),
        ((DAYS - pd.Timestamp("1899-12-30")).dt.days, "--keep"),
        ((DAYS - pd.Timestamp("1970-01-01")).dt.total_seconds(), "--keep"),
        (AMOUNTS.map("{:,}".format).str.replace(",", "."), "--thousands"),
        ((DAYS - pd.DateOffset(years=60)).dt.strftime("%d-%b-%y"), "2024-12-31"),
        (pd.Series(["Zürich", "Zurich", "Bern"] * 200), "spell them alike"),
        (pd.Series(["one-off", "one off", "monthly"] * 200), "spell them alike"),
    ],
)
def test_a_doubtful_reading_is_named_with_its_way_out(cells, way_out):
    (found,) = found_in(typed(x=cells), "reading")
    assert found.message.startswith('column "x"')
    assert way_out in found.message
    if way_out in ("--categorical", "--keep"):
        flags = {way_out[2:]: ["x"], "keep": ["x"]}
        assert not found_in(typed(flags=flags, x=cells), "reading", **flags)


def test_a_duration_is_a_number_of_days_however_it_arrives(tmp_path):
    spans = (SPANS - SPANS.median()).dt.as_unit("us").mask(SPANS.index == 3)
    frame = BASE.assign(wait=spans, at=(DAYS + SPANS).dt.time)
    frame.to_parquet(tmp_path / "t.parquet")
    frame.to_csv(tmp_path / "t.csv", index=False)
    frame.to_json(tmp_path / "t.jsonl", orient="records", lines=True, date_format="iso")
    days = {"wait": spans / pd.Timedelta(days=1), "at": SPANS / pd.Timedelta(days=1) % 1}
    for source in (frame, *tmp_path.iterdir()):
        data = dataset(read_table(source, Reading()).frame, None, target="left", id="subscriber")
        read = {column.name: data.rows.numbers(column) for column in data.features if column.kind == "number"}
        pd.testing.assert_frame_equal(pd.DataFrame(read), pd.DataFrame(days), check_like=True)


def test_a_stored_model_takes_durations_but_no_number_in_their_place(tmp_path):
    frame = BASE.assign(wait=SPANS)
    trained = retrain(frame, target="left", id="subscriber", model="linear").model
    store.save(trained, tmp_path / "model")
    model = store.load(tmp_path / "model")
    assert model.predict(frame).equals(trained.predict(frame))
    with pytest.raises(DataError, match='"wait" holds durations'):
        model.predict(frame.assign(wait=SPANS.dt.total_seconds()))


def test_ordinary_columns_raise_no_doubt():
    ordinary = typed(
        shop="S" + AMOUNTS.astype(str),
        postcode="0" + AMOUNTS.astype(str),
        income=RNG.lognormal(10.6, 0.4, ROWS).round(),
        spend=RNG.lognormal(3, 2, ROWS).round(3).astype(str),
        grade=["A+", "A-", "A"] * 200,
        age_band=["18-24", "25-34", "35+"] * 200,
        joined=DAYS.astype(str),
    )
    assert not found_in(ordinary, "reading")


def test_spellings_of_one_word_are_one_category():
    clean = table(2000)
    mixed = clean.assign(plan=clean["plan"].mask(clean.index % 3 == 0, clean["plan"].str.upper()))
    runs = [retrain(frame, target="left", id="subscriber", model="linear") for frame in (clean, mixed)]
    assert runs[1].model.predict(mixed).equals(runs[0].model.predict(clean))
    assert any(one.columns == ("plan",) and "taken as one" in one.message for one in runs[1].verdict.warnings)


@pytest.fixture(scope="module")
def champion():
    return as_champion(retrain(table(2000), target="left", id="subscriber", model="linear"))


def predicted(champion, source, **values):
    return pd.concat(scored_batches(champion, source, Settings(**values)))


@pytest.mark.parametrize("line", ["Source: CRM export 2024", "Subtotal,,,24000", "North total,basic", ",,,24000"])
@pytest.mark.parametrize("with_id", [True, False])
def test_notes_and_subtotals_are_not_scored(champion, tmp_path, line, with_id):
    frame = table(300).drop(columns="left")
    first = ["subscriber"] * with_id + ["region", "plan"]
    frame = frame[first + [name for name in frame if name not in (*first, "subscriber")]]
    lines = frame.to_csv(index=False).splitlines()
    lines.insert(100, line + "," * (frame.shape[1] - 1 - line.count(",")))
    (path := tmp_path / "rows.csv").write_text("\n".join(lines))
    with pytest.raises(DataError, match=r"notes or totals.*line 101"):
        predicted(champion, str(path))
    with pytest.raises(DataError, match="notes or totals"):
        predicted(champion, pd.read_csv(io.StringIO("\n".join(lines))))
    if line.startswith("Source"):
        assert len(predicted(champion, str(path), skip_footer=0)) == 301


def test_a_customer_of_whom_little_is_known_is_scored_with_a_warning(champion, caplog):
    frame = table(300).astype(object)
    frame.iloc[7, 1:] = None
    with caplog.at_level(logging.WARNING, "churngate"):
        assert len(predicted(champion, frame)) == 300
    assert "nearly empty" in caplog.text
    assert frame["subscriber"][7] in caplog.text


@pytest.mark.parametrize("count", [2, 10, 49])
def test_an_emptied_column_is_noticed_in_a_few_rows(champion, caplog, count):
    frame = table(300)
    with caplog.at_level(logging.WARNING, "churngate"):
        for start in range(0, 250, 25):
            predicted(champion, frame[start : start + count])
        assert not caplog.messages
        predicted(champion, frame.head(count).assign(tenure_months=None))
    assert '"tenure_months" is missing in far more rows' in caplog.text


def test_every_batch_is_looked_at_and_each_warning_is_given_once(champion, tmp_path, caplog):
    for number in range(3):
        part = pd.concat([table(30_000)] * 4)
        part.assign(plan="gold" if number else part["plan"]).to_parquet(tmp_path / f"{number}.parquet", index=False)
    with caplog.at_level(logging.WARNING, "churngate"):
        predicted(champion, str(tmp_path))
    assert [message for message in caplog.messages if '"gold"' in message and "among rows" in message] == [
        *caplog.messages[:1]
    ]
    assert len(caplog.messages) == 1
