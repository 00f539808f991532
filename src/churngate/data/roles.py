"""Which of a table's columns are the target, the id and the time, and which are left out."""

from dataclasses import dataclass

import pandas as pd

from churngate.errors import SettingsError, shorten
from churngate.model.reading.cells import normalize_name
from churngate.model.reading.columns import Contract, find, has_columns

DROPPED_BEFORE = "dropped, as for the champion"
NOT_FEATURES = ("dropped", DROPPED_BEFORE, "champion scores", "unseen rows")


@dataclass(frozen=True, kw_only=True)
class ColumnOptions:
    """The settings that say what each column is for."""

    target: str
    positive: str | None = None
    retarget: bool = False
    id: str | None = None
    time: str | None = None
    label_delay: str | None = None
    weight: str | None = None
    treated: str | None = None
    unseen: str | None = None
    drop: tuple[str, ...] = ()
    keep: tuple[str, ...] = ()
    categorical: tuple[str, ...] = ()
    segment: tuple[str, ...] = ()
    monotone: tuple[str, ...] = ()
    redraft: bool = False
    champion_scores: str | None = None
    columns: tuple[str, ...] = ()


def assign_roles(frame: pd.DataFrame, options: ColumnOptions, known: Contract | None) -> dict[str, str]:
    """Return the role of each column that is not a feature. `known` is the champion's contract."""
    id_name, time_name = options.id, options.time
    if known and not id_name and not time_name:
        id_name, time_name = (name if name and has_columns(frame, [name]) else None for name in (known.id, known.time))
    named = {"target": options.target, "id": id_name, "time": time_name}
    named |= {role: _own_or_champions(role, frame, options, known) for role in ("weight", "treated")}
    named |= {"champion scores": options.champion_scores, "unseen rows": options.unseen}
    roles: dict[str, str] = {}
    for role, name in named.items():
        if name is not None:
            label = find(frame, [name], f"check --{role.removesuffix(' rows').replace(' ', '-')}")[0]
            if label in roles:
                raise SettingsError(f'column "{shorten(label)}" cannot be both the {roles[label]} and the {role}')
            roles[label] = role
    find(frame, options.keep + options.categorical, "check --keep and --categorical")
    # What the champion dropped stays dropped, so that a forgotten flag does not bring back a leak.
    not_kept = set(map(normalize_name, frame)) - set(map(normalize_name, options.keep))
    earlier = find(frame, [name for name in (known.dropped if known else ()) if normalize_name(name) in not_kept])
    dropped = find(frame, options.drop, "check --drop")
    return dict.fromkeys(earlier, DROPPED_BEFORE) | dict.fromkeys(dropped, "dropped") | roles


def _own_or_champions(role: str, frame: pd.DataFrame, options: ColumnOptions, known: Contract | None) -> str | None:
    """Return the column in a role. The champion's keeps it, so that a forgotten flag does not make it a feature."""
    own, earlier = getattr(options, role), getattr(known, role, None)
    if own or not (earlier and has_columns(frame, [earlier])):
        return own
    return None if normalize_name(earlier) in map(normalize_name, options.drop + options.keep) else earlier


def is_same_target(options: ColumnOptions, known: Contract) -> bool:
    """Tell whether the target is the champion's. Another is refused unless the user asks for it."""
    same = normalize_name(options.target) == normalize_name(known.target)
    if not (same or options.retarget):
        raise SettingsError(
            f'the champion of this name predicts "{shorten(known.target)}", not "{shorten(options.target)}"',
            "use another --name; if the column was renamed, or this model should change its target, add --retarget",
        )
    return same
