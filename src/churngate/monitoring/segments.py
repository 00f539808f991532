"""The segments of fresh rows: by the columns that are asked for, or else by those of the champion's retrain."""

from typing import Any

import pandas as pd

from churngate.config import Settings
from churngate.data.inference import inherited_dialect
from churngate.data.release import Release
from churngate.data.segments import Segmented, read_segments, remembered, segment_columns
from churngate.errors import listing
from churngate.model.reading.cells import Dialect, normalize_name
from churngate.model.reading.columns import has_columns
from churngate.model.scoring import Model


def fresh_segments(
    model: Model, profile: dict[str, Any], frame: pd.DataFrame, settings: Settings, notes: list[str]
) -> Segmented:
    """Read them. Scored rows need not have a column that the model does not read, but any other name is a mistake."""
    if not (names := settings.segment or tuple(remembered(profile))):
        return {}
    optional = set(map(normalize_name, [*remembered(profile), *model.contract.dropped]))
    if absent := [name for name in names if normalize_name(name) in optional and not has_columns(frame, [name])]:
        notes.append(f"these rows do not have {listing(absent)}, so there are no figures for those segments")
    dialect = inherited_dialect(frame, settings.select(Dialect), model.contract.dialect, model.columns)
    present = [name for name in names if name not in absent]
    columns = segment_columns(frame, present, dialect, settings.categorical, Release(model, profile=profile))
    return read_segments(frame, columns)
