"""Whatever types a model was fitted on, it gives its own scores, or else a refusal that names the column."""

import datetime
import json
from decimal import Decimal
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from lightgbm import LGBMClassifier
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder

from churngate.config import Settings
from churngate.errors import DataError
from churngate.model import layout
from churngate.model.foreign import Foreign, take_in
from churngate.model.reading.cells import Dialect
from churngate.servers.serving.answers import CSV, JSON, answer
from churngate.tables import read_table
from churngate.training.pickling import pack
from tests.support.needs import library

ROWS, LEVELS = 160, 4
TIMES = pd.to_datetime(["2024-01-05 09:30", "2024-03-31 23:00", "2024-07-01 02:15", "2024-11-20 17:45"])
LONG = [2**62 + step for step in range(LEVELS)]
NUMBERS = {
    **{name: pd.Series([3, 7, 12, 100], dtype=name) for name in ("int8", "uint16", "int32", "int64")},
    **{name: pd.Series([3, 7, None, 100], dtype=name) for name in ("Int16", "Int64", "UInt8")},
    **{name: pd.Series([0.1, -2.5, None, 1e6], dtype=name) for name in ("float32", "float64", "Float64")},
    "bool": pd.Series([True, False, True, False]),
    "boolean": pd.Series([True, False, None, False], dtype="boolean"),
    "long codes": pd.Series(LONG),
    "unsigned codes": pd.Series([2**63 + step for step in range(LEVELS)], dtype="uint64"),
}
CATEGORIES = {
    "category": pd.Series(pd.Categorical(["NA", "EU", " eu", "US"], ["US", "unused", "NA", " eu", "EU"])),
    "digits category": pd.Series(["007", "7", "07", "12"], dtype="category"),
    "whole category": pd.Series(pd.Categorical([40, 3, 12, 7], [12, 40, 3, 7])),
    "ordered": pd.Series(pd.Categorical(["low", "high", "mid", "top"], ["low", "mid", "high", "top"], ordered=True)),
}
TEXTS = {
    "str": pd.Series(["a  b", "Yes", "yes", "?"]),
    "digits": pd.Series(["007", "7", "7.0", "12"]),
    "string": pd.Series(["NA", "EU", "null", "US"], dtype="string"),
    "object": pd.Series(["x", "y", "z", "w"], dtype=object),
}
OTHERS = {
    "infinite": pd.Series([np.inf, -np.inf, 0.5, np.nan]),
    "long with gaps": pd.Series([*LONG[:3], None], dtype="Int64"),
    "text with gaps": pd.Series(["x", None, "z", "w"]),
    "category with gaps": pd.Series(["x", None, "z", "w"], dtype="category"),
    "flags with gaps": pd.Series([True, None, False, True], dtype=object),
    "time": pd.Series(TIMES.as_unit("ns")),
    "UTC": pd.Series(TIMES.tz_localize("UTC")),
    "zoned": pd.Series(TIMES.tz_localize("America/Los_Angeles")),
    "duration": pd.Series(TIMES - TIMES[0]),
    "period": pd.Series(TIMES.to_period("M")),
    "interval": pd.Series(pd.interval_range(0, LEVELS)),
    "date": pd.Series(TIMES.date),
    "time of day": pd.Series([datetime.time(hour) for hour in range(LEVELS)]),
    "decimal": pd.Series([Decimal("1.10"), Decimal("2.25"), Decimal("3.00"), Decimal("4.75")]),
    "bytes": pd.Series([b"\x00", b"a", b"\xff", b"b"]),
    "arrow whole": pd.Series([1, 2, 3, 4], dtype=pd.ArrowDtype(pa.int32())),
    "arrow text": pd.Series(["01", "1", "b", "c"], dtype=pd.ArrowDtype(pa.string())),
}
# Parquet cannot hold these.
IN_MEMORY = {
    "sparse": pd.Series([0.0, 1.5, 0.0, 2.5], dtype=pd.SparseDtype(float, 0.0)),
    "complex": pd.Series([1j, 2j, 1 + 0j, 3j]),
    "bins": pd.Series(pd.cut([1, 3, 5, 7], [0, 2, 4, 6, 8])),
}
EVERY = NUMBERS | CATEGORIES | TEXTS | OTHERS | IN_MEMORY


def as_written(rows):
    """Spell each value out, so that another zone, width or last digit is another category."""
    return rows.astype(object).map(lambda cell: "gap" if pd.isna(cell) else str(cell))


def scikit_learn(frame):
    return make_pipeline(FunctionTransformer(as_written), OneHotEncoder(handle_unknown="ignore"), LogisticRegression())


def encoders(frame):
    each = ((OneHotEncoder(handle_unknown="ignore"), [name]) for name in frame)
    return make_pipeline(make_column_transformer(*each), LogisticRegression())


def lightgbm(frame):
    return LGBMClassifier(n_estimators=8, min_child_samples=5, min_data_per_group=5, n_jobs=1, verbose=-1)


def xgboost(frame):
    library("xgboost")
    from xgboost import XGBClassifier

    return XGBClassifier(n_estimators=8, enable_categorical=True, n_jobs=1)


def catboost(frame):
    library("catboost")
    from catboost import CatBoostClassifier

    names = [name for name in frame if name in CATEGORIES | TEXTS or "codes" in name]
    return CatBoostClassifier(8, cat_features=names, thread_count=1, verbose=False, allow_writing_files=False)


TAKES = {
    scikit_learn: EVERY,
    encoders: NUMBERS | CATEGORIES | TEXTS | {name: OTHERS[name] for name in ("text with gaps", "zoned", "date")},
    lightgbm: NUMBERS | CATEGORIES | {name: OTHERS[name] for name in ("infinite", "category with gaps")},
    xgboost: NUMBERS | CATEGORIES | {"category with gaps": OTHERS["category with gaps"]},
    catboost: NUMBERS | CATEGORIES | TEXTS,
}
# pandas' NA is beyond scikit-learn's encoders and CatBoost.
for make in (encoders, catboost):
    TAKES[make] = {name: one for name, one in TAKES[make].items() if not any(cell is pd.NA for cell in one)}


def fitted_models(make, seed):
    """Deal a library's types into frames of three columns, and fit a model that needs each of them."""
    rng = np.random.default_rng(seed)
    names = rng.permutation(list(TAKES[make])).tolist()
    for some in (names[start : start + 3] for start in range(0, len(names), 3)):
        levels = {name: rng.integers(LEVELS, size=ROWS) for name in some}
        frame = pd.DataFrame({name: EVERY[name].take(at).reset_index(drop=True) for name, at in levels.items()})
        signal = sum(rng.permutation([-3, -1, 1, 3])[at] for at in levels.values())
        model = make(frame).fit(frame, (signal + rng.normal(size=ROWS) > 0).astype(int))
        yield frame, model, model.predict_proba(frame)[:, 1]


def scores(predictor, source):
    return predictor.score(read_table(source, Settings()).frame).probability


def served(predictor, body, media_type):
    loaded = SimpleNamespace(predictor=predictor, version=SimpleNamespace(number=1))
    return [row["probability"] for row in json.loads(answer(loaded, body.encode(), media_type).content)["predictions"]]


def as_json(frame):
    """Write rows as a client would: numbers and booleans as such, and anything else as its text."""
    rows = [[None if pd.isna(cell) else cell for cell in row] for row in frame.astype(object).to_numpy()]
    return json.dumps({"dataframe_split": {"columns": list(frame), "data": rows}}, default=str)


def through_text(predictor, frame, path):
    """Yield each way of sending rows as text, as the rows and a call that scores them."""
    # A line with no cell at all would be no row.
    frame = frame.assign(id=frame.index)
    frame.to_csv(path, index=False)
    yield frame, lambda: scores(predictor, path)
    for rows in (frame, frame.iloc[:1]):
        yield rows, lambda rows=rows: served(predictor, rows.to_csv(index=False), CSV)
        yield rows, lambda rows=rows: served(predictor, as_json(rows), JSON)


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.exhaustive) for seed in (1, 2, 3))])
@pytest.mark.parametrize(
    "make",
    [pytest.param(make, marks=pytest.mark.exhaustive) if make in (encoders, lightgbm) else make for make in TAKES],
)
def test_a_model_gives_its_own_scores_whatever_its_types(make, seed, tmp_path):
    for frame, model, own in fitted_models(make, seed):
        about, packed = str(list(frame)), pack(model)
        assert np.ptp(own) > 0.01, about
        np.testing.assert_allclose(scores(Foreign(packed), frame), own, 0, 1e-7, err_msg=about)
        if not set(frame) & set(IN_MEMORY):
            frame.to_parquet(path := tmp_path / "rows.parquet", row_group_size=50)
            np.testing.assert_allclose(scores(Foreign(packed), path), own, 0, 1e-7, err_msg=about)

        inputs = take_in(packed, read_table(frame, Settings()).frame, Dialect())
        adopted = Foreign(packed, inputs=layout.inputs_from_json(json.loads(json.dumps(layout.inputs_to_json(inputs)))))
        alone = Foreign(packed, inputs=take_in(packed, None, Dialect()))
        # These remember their types, so they need no typed table to be right on text.
        for predictor in [adopted, *([alone] if make in (encoders, lightgbm, xgboost) else [])]:
            for rows, score in through_text(predictor, frame, tmp_path / "rows.csv"):
                try:
                    found = score()
                except DataError as error:
                    beyond_text = {"time of day", "bytes", "complex", *([] if predictor is adopted else ["ordered"])}
                    assert any(f'"{name}"' in error.message for name in beyond_text & set(frame)), (about, error)
                else:
                    np.testing.assert_allclose(found, own[rows.index], 0, 1e-7, err_msg=about)
