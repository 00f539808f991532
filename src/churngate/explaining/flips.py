"""The rows that two versions decide differently, each with the columns that most explain it."""

from typing import Any

import numpy as np
import pandas as pd

from churngate.explaining.attribution import shapley_of_change
from churngate.model.policies.kinds import OUTPUT_NAMES
from churngate.model.predictor import Predictor
from churngate.model.reading.cells import Flags, Indices, read_ids
from churngate.model.reading.columns import Rows, cells_of, read_rows
from churngate.model.scoring import Model

REASONS = 3


def explain_flips(old: Predictor, new: Predictor, frame: pd.DataFrame, *, held: bool) -> tuple[Indices, pd.DataFrame]:
    """Return the positions of the rows that flip, and with `held` of those that `new` holds, and a line for each."""
    before, after = old.score(frame), new.score(frame)
    flipped = after.differs_from(before)
    at = np.flatnonzero(flipped | (after.held & held))
    sides = {"old": before.to_frame(frame.index).iloc[at], "new": after.to_frame(frame.index).iloc[at]}
    shown = [name for name in ("probability", "decision", *OUTPUT_NAMES) for side in sides.values() if name in side]
    table = pd.DataFrame(
        {f"{when}_{name}": side[name].array for name in shown for when, side in sides.items() if name in side}
    ).assign(flipped=flipped[at].astype(np.int64), held=after.held[at].astype(np.int64))
    rows = Rows(_read(old, frame).values | _read(new, frame).values, len(frame))
    assert old.scorer and new.scorer
    effects = shapley_of_change(old.scorer, new.scorer, rows, at)
    rose = np.where(flipped, after.is_above(before), after.calibrated > before.calibrated)[at]
    return at, table.assign(**reasons(effects, rose, value=frame.iloc[at]))


def reasons(effects: pd.DataFrame, rose: Flags, **frames: pd.DataFrame) -> dict[str, Any]:
    """Return the columns that push the way each row went, the strongest first, with their cells in each frame."""
    order = np.argsort(effects.to_numpy() * np.where(rose, -1, 1)[:, None], axis=1, kind="stable")[:, :REASONS]
    cells = {
        key: np.column_stack([read_ids(cells_of(frame, name)).to_numpy(object) for name in effects])
        for key, frame in frames.items()
    }
    table, lines = dict[str, Any](), np.arange(len(effects))
    for number, column in enumerate(order.T, 1):
        table[f"reason_{number}"] = pd.array(effects.columns[column], dtype="str")
        table |= {f"{key}_{number}": pd.array(own[lines, column], dtype="str") for key, own in cells.items()}
        table[f"effect_{number}"] = effects.to_numpy()[lines, column].round(4)
    return table


def _read(predictor: Predictor, frame: pd.DataFrame) -> Rows:
    return predictor.read(frame) if isinstance(predictor, Model) else read_rows(frame, predictor.columns)
