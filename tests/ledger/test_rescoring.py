"""An adopted model scores the ledger's cells as it scores the table, or says that it cannot."""

from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder

from churngate.config import Settings
from churngate.data.release import Release
from churngate.data.rescoring import check_rescorable
from churngate.errors import DataError
from churngate.ledger import Ledger
from churngate.model.foreign import Foreign, take_in
from churngate.model.reading.cells import Dialect
from churngate.model.reading.typed import mark_typed
from churngate.training.pickling import pack
from churngate.workflows.predict import scored_batches
from tests.support.pipeline import retrain

DRAWS = np.random.default_rng(0).integers(3, size=600)
LABELS = (np.random.default_rng(1).random(600) < 0.2 + 0.3 * DRAWS).astype(int)


def as_words(frame):
    return frame.map(repr)


def adopted_and_table(values):
    """The model tells apart any two cells that differ in their type or their spelling."""
    cells = pd.Series(values).take(DRAWS).reset_index(drop=True).rename_axis("row")
    steps = FunctionTransformer(as_words), OneHotEncoder(handle_unknown="ignore"), LogisticRegression()
    packed = pack(make_pipeline(*steps).fit(cells.to_frame("x"), LABELS))
    frame = mark_typed(cells.to_frame("x").assign(id=[f"c{n:03}" for n in range(600)]), {"x": cells})
    return Foreign(packed, inputs=take_in(packed, frame, Dialect())), frame


def recorded(release, frame, folder):
    settings = Settings(name="m", id="id", record=True, ledger=str(folder))
    list(scored_batches(release, frame, settings))
    return Ledger.of(settings).newest(600).sort_values("id")


@pytest.mark.parametrize(
    "values", [pd.array([1, 2, None], "Int64"), pd.array([True, False, None], "boolean")], ids=["Int64", "boolean"]
)
def test_nullable_columns_score_the_same_again(values, tmp_path):
    adopted, frame = adopted_and_table(values)
    check_rescorable(adopted, cells := recorded(Release(adopted, 1), frame, tmp_path))
    np.testing.assert_allclose(adopted.score(cells).probability, adopted.score(frame).probability)


def test_text_that_a_later_version_cleans_scores_the_same_again(tmp_path):
    adopted, frame = adopted_and_table(["Yes", "No", "?"])
    later = retrain(frame.assign(y=LABELS), target="y", id="id", model="linear").numbered(2)
    check_rescorable(adopted, cells := recorded(later, frame, tmp_path))
    for predictor in (adopted, later.predictor):
        np.testing.assert_allclose(predictor.score(cells).probability, predictor.score(frame).probability)


@pytest.mark.parametrize(
    ("values", "cells", "lost"),
    [
        ([Decimal("1.50"), Decimal(2), Decimal(3)], [1.5], "decimals"),
        ([b"a", b"b", b"c"], ["b'a'"], "values such as bytes"),
        (["1 May 2025", "2 May 2025", "3 May 2025"], pd.to_datetime(["2025-05-01"]), "it was written"),
    ],
)
def test_what_the_ledger_cannot_keep_is_named(values, cells, lost):
    with pytest.raises(DataError, match=f'takes "x" as {lost}'):
        check_rescorable(adopted_and_table(values)[0], pd.DataFrame({"x": cells}))
