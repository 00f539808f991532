"""What a large table does to save memory changes no result."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest

from churngate.expectations import validate
from churngate.expectations.rule import load_rules
from churngate.model import encoder
from churngate.model.reading.cells import Categories
from churngate.model.reading.columns import Column, Rows
from churngate.model.tabular.delimited import TEXT
from churngate.tables import compact
from tests.support.pipeline import dataset, full_retrain


@pytest.fixture
def as_if_large(monkeypatch):
    monkeypatch.setattr(compact, "FEWEST_ROWS", 0)
    monkeypatch.setattr(encoder, "_BATCH_ROWS", 128)
    monkeypatch.setattr(validate, "_MOST_CHECKED_CELLS", 30_000)


def table(rows=3000):
    rng = np.random.default_rng(0)
    x, town = rng.normal(size=rows).round(1), rng.integers(60, size=rows)
    y = np.where(rng.random(rows) < 0.05, np.nan, rng.normal(x + town % 2) > 0)
    gaps = np.where(rng.random(rows) < 0.1, np.nan, rng.random(rows))
    return pd.DataFrame({"id": range(rows), "x": x, "gaps": gaps, "town": [f"town {at}" for at in town], "y": y})


def test_a_compact_table_gives_the_same_verdict_and_predictions(tmp_path, request):
    (frame := table()).to_csv(file := tmp_path / "t.csv", index=False)
    values = {"target": "y", "id": "id", "trees": {"max_iter": 3}}
    champion = full_retrain(frame.head(1500), **values)
    usual = full_retrain(str(file), champion, **values)
    request.getfixturevalue("as_if_large")
    small = full_retrain(str(file), champion, **values)
    assert isinstance(small.dataset.frame, compact.CompactFrame) and small.candidate.method == "hold"
    assert small.verdict.to_dict() == usual.verdict.to_dict()
    pd.testing.assert_frame_equal(small.model.predict(frame), usual.model.predict(frame), check_exact=True)


def test_any_column_of_any_selection_is_plain_text_again(as_if_large):
    texts = {"few": ["a", "", None, "é"] * 128, "255": [f"{at % 255}" for at in range(512)]}
    texts |= {"257": [f"{at % 257}" for at in range(512)], "all": [f"{at}" for at in range(512)]}
    frame = pd.DataFrame(texts, index=pd.RangeIndex(2, 514, name="line"), dtype=TEXT).assign(number=1.5)
    small = compact.compact(frame)
    assert [dtype.pyarrow_dtype.index_type.bit_width for dtype in small.dtypes.iloc[:3]] == [8, 8, 16]
    for select in (
        lambda rows: rows,
        lambda rows: rows.iloc[[300, 2, 256]],
        lambda rows: rows[rows["few"] == "a"].reset_index(drop=True),
        lambda rows: pd.concat([rows.iloc[9:], rows.iloc[:2]]),
        lambda rows: pickle.loads(pickle.dumps(rows)),
    ):
        for name, cells in select(small).items():
            pd.testing.assert_series_equal(cells, select(frame)[name])
            pd.testing.assert_series_equal(select(small)[name], cells)


def test_typed_rows_keep_every_bit_and_a_split_holds_no_copy(as_if_large):
    x, plan, count = Column("x", "number"), Column("plan", "category"), 100_000
    values, codes = np.resize([0.0, -0.0, np.nan, 1e300, 0.1], count), np.resize(np.int32([1, -1, 0]), count)
    at = np.arange(count)[::-1]
    tracemalloc.start()
    rows = compact.compact_rows(Rows({x: values, plan: Categories(codes, ["a", "b"])}, count)).view(at)
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert held < (values.nbytes + codes.nbytes) / 4
    assert rows.numbers(x).tobytes() == values[at].tobytes()
    assert rows.take(np.array([1, 0, 2])).categories(plan).codes.tolist() == codes[at][[1, 0, 2]].tolist()


def test_a_rule_that_runs_by_itself_still_sees_the_other_columns_that_it_needs(monkeypatch):
    monkeypatch.setattr(validate, "_MOST_CHECKED_CELLS", 1)
    positive = {"type": "comparison", "column": {"name": "x"}, "operator": ">", "parameter": 0}
    holds = [
        ("column_to_exist", {"column": "town", "column_index": 3}),
        ("table_column_count_to_equal", {"value": 5}),
        ("table_row_count_to_equal", {"value": 300}),
        ("column_values_to_not_be_null", {"column": "id", "row_condition": positive}),
    ]
    suite = {"expectations": [{"type": f"expect_{kind}", "kwargs": kwargs} for kind, kwargs in holds]}
    rows = dataset(table(300), target="y", id="id")
    assert len(rules := load_rules(suite, rows)) == 4 and not list(validate.failures(rows, rules))
