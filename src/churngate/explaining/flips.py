"""The rows that two versions decide differently, each with the columns that most explain it."""

from typing import Any

import numpy as np
import pandas as pd

from churngate.explaining.attribution import shapley_of_change, shapley_of_move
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
    rose = np.where(flipped, after.is_above(before), after.calibrated > before.calibrated)[at]
    return at, table.join(explain_change_of_model(old, new, frame, at, rose))


def explain_change_of_model(
    old: Predictor, new: Predictor, frame: pd.DataFrame, at: Indices, rose: Flags
) -> pd.DataFrame:
    """Return the reasons why two versions differ on some of a table's rows."""
    rows = Rows({**_read(old, frame).values, **_read(new, frame).values}, len(frame))
    assert old.scorer and new.scorer
    return _reasons(shapley_of_change(old.scorer, new.scorer, rows, at), rose, value=frame.iloc[at])


def explain_change_of_data(
    predictor: Predictor, before: pd.DataFrame, after: pd.DataFrame, rose: Flags
) -> pd.DataFrame:
    """Return the reasons why one version differs on the same ids' rows at two times.

    A column that did not push a row's way is no reason. So a row may have none, as when others overtook it on a list.
    """
    rows, at = _read(predictor, pd.concat([before, after], ignore_index=True)), np.arange(len(before))
    assert predictor.scorer
    table = _reasons(shapley_of_move(predictor.scorer, rows, at, at + len(at)), rose, old_value=before, value=after)
    pushed = {name: table[f"effect_{name.rpartition('_')[2]}"] * np.where(rose, 1, -1) > 0 for name in table}
    return table.where(pd.DataFrame(pushed))


def _reasons(effects: pd.DataFrame, rose: Flags, **frames: pd.DataFrame) -> pd.DataFrame:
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
    return pd.DataFrame(table)


def _read(predictor: Predictor, frame: pd.DataFrame) -> Rows:
    return predictor.read(frame) if isinstance(predictor, Model) else read_rows(frame, predictor.columns)
