"""`flips`: the rows that two versions decide differently, and why."""

import numpy as np
import pandas as pd

from churngate.config import Settings
from churngate.data.release import Release
from churngate.errors import SettingsError
from churngate.explaining.flips import explain_flips
from churngate.model.policies.ties import tie_order
from churngate.model.predictor import Predictor
from churngate.model.reading.cells import Dialect, read_ids
from churngate.model.reading.columns import cells_of, has_columns
from churngate.model.tabular.stray_rows import check_rows
from churngate.pipeline.reading import TableSource
from churngate.pipeline.row_limit import read_whole
from churngate.progress import running, say, warn
from churngate.tracking.client import connect
from churngate.tracking.loading import load_version
from churngate.tracking.moves import moves_of
from churngate.tracking.registry import Registry, Version


@running("flips")
def flips(source: TableSource, settings: Settings, old: int | None, new: int | None, *, held: bool) -> pd.DataFrame:
    """Return a line for each flip. By default `new` is the champion, and `old` the version that it replaced."""
    registry = Registry(connect(create=False), settings.model_name)
    later = registry.served(new)
    earlier = registry.version(old or _predecessor(registry, later))
    if earlier.number == later.number:
        raise SettingsError(f"the old and the new are both version {later.number}", "name two versions")
    releases = [load_version(registry.client, version) for version in (earlier, later)]
    frame = read_whole(source, settings, releases[1], [settings.target])
    say(f"comparing version {earlier.number} with version {later.number} on {len(frame):,} rows")
    if (rules := [one.predictor.policy.flags for one in releases])[0] != rules[1]:
        say(f"note: the policy changed from {rules[0]} to {rules[1]}, and the reasons do not explain those flips")
    table = flips_table(releases[0], releases[1], frame, settings, held=held)
    also = f", and {(table['flipped'] == 0).sum():,} more are held" if held else ""
    say(f"{table['flipped'].sum():,} of {len(frame):,} rows flip{also}")
    return table


def flips_table(old: Release, new: Release, frame: pd.DataFrame, settings: Settings, *, held: bool) -> pd.DataFrame:
    """Return the lines in the table's order, each with its id, or else its place, and with the table's index."""
    known = [release.contract.id for release in (new, old) if release.contract]
    id_name = settings.id or next((name for name in known if name and has_columns(frame, [name])), None)
    for note in [] if settings.skip_footer == 0 else check_rows(frame, id_name):
        warn(note)
    order = tie_order(frame, id_name, *(release.contract.target for release in (old, new) if release.contract))
    before, after = (_bound(release, frame, settings.select(Dialect)) for release in (old, new))
    at, table = explain_flips(before, after, frame.iloc[order], held=held)
    rows = frame.iloc[order[at]]
    name = id_name or str(frame.index.name)
    ids = read_ids(cells_of(rows, id_name, "check --id")).array if id_name else rows.index
    table.insert(0, f"{name}_id" if name in table else name, ids)
    return table.set_axis(rows.index).iloc[np.argsort(order[at])]


def _bound(release: Release, frame: pd.DataFrame, flags: Dialect) -> Predictor:
    predictor = release.predictor
    return predictor.with_flags(flags) if predictor.scorer else predictor.for_table(frame, flags)


def _predecessor(registry: Registry, version: Version) -> int:
    """Return the champion that a version last replaced, or else the one that it was judged against."""
    replaced = [move.previous for move in moves_of(registry.entry()) if move.version == version.number]
    if number := (replaced[-1] if replaced else None) or version.record.judged_against:
        return number
    raise SettingsError(f"no version came before version {version.number}", "name another with --from or --to")
