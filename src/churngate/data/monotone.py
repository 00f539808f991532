"""Monotone constraints: the columns along which a model's probability may only rise, or only fall."""

from collections.abc import Iterator, Sequence

import pandas as pd

from churngate.errors import SettingsError, listing, shorten
from churngate.model.policies.policy import Policy
from churngate.model.probabilities import Scorer
from churngate.model.reading.cells import normalize_name
from churngate.model.reading.columns import Column, find

_SIGNS = {"+": 1, "-": -1}


def directions(constraints: Sequence[str]) -> dict[str, int]:
    """Return 1 or -1 for each column, by its normalised name.

    >>> directions(["Income:-", "ratio a:b:+", "age:none"])
    {'income': -1, 'ratio a:b': 1}
    """
    parts = (one.rpartition(":") for one in constraints)
    return {normalize_name(name): _SIGNS[sign] for name, _, sign in parts if sign in _SIGNS}


def in_force(given: Sequence[str], remembered: Sequence[str]) -> tuple[str, ...]:
    """Add the settings' constraints to an earlier model's, so that a forgotten flag drops none. `COL:none` does."""
    own: dict[str, str] = {}
    for one in given:
        if own.setdefault(normalize_name(_name(one)), one)[-1] != one[-1]:
            raise SettingsError(f'monotone gives column "{shorten(_name(one))}" two directions', "give one")
    merged = {normalize_name(_name(one)): one for one in remembered} | own
    return tuple(merged[key] for key in sorted(directions(list(merged.values()))))


def check_columns(
    constraints: Sequence[str], given: Sequence[str], frame: pd.DataFrame, features: Sequence[Column], policy: Policy
) -> None:
    """Refuse a constraint that a model with these features could not be held to.

    One that is only remembered may name a column that is no feature today. It applies again if that comes back.
    """
    by_name, asked = {normalize_name(column.name): column for column in features}, directions(given)
    find(frame, [_name(one) for one in given if directions([one])], "check --monotone")
    for name in map(_name, constraints):
        column, shown = by_name.get(normalize_name(name)), shorten(name)
        lift = (
            ""
            if normalize_name(name) in asked
            else f'; --monotone "{shown}:none" lifts the earlier model\'s constraint'
        )
        if column is None and not lift:
            raise SettingsError(
                f'the model does not learn from column "{shown}", so it cannot be monotone in it',
                "leave it out of --monotone; --keep brings back a column that was left out",
            )
        if column and column.kind == "category":
            raise SettingsError(
                f'column "{shown}" holds categories, which have no order to be monotone in',
                f"write them as numbers in their order, and leave the column out of --categorical{lift}",
            )
        if column and policy.pins and decides_by(policy, name):
            raise SettingsError(
                f'pin moves a probability to a threshold that moves with "{shown}", so it cannot be monotone in that',
                "add --no-pin",
            )


def require_scorer(constraints: Sequence[str], scorer: Scorer | None) -> Scorer:
    """Return a model's scorer, which must be able to score rows that are not in the table."""
    if scorer is None or scorer.estimator.storage == "column":
        raise SettingsError(
            f"scores in a column cannot be checked for being monotone in {listing(map(_name, constraints))}",
            "give the model itself, or lift each constraint with --monotone COL:none",
        )
    return scorer


def decides_by(policy: Policy, name: str) -> bool:
    """Tell whether a column is an amount that moves actions, even where it leaves the probability as it is."""
    return normalize_name(name) in {normalize_name(column.name) for column in policy.rule.columns}


def notes_on(constraints: Sequence[str], given: Sequence[str], policy: Policy) -> Iterator[str]:
    """Name the constraints that no setting asked for, and those that do not reach the decisions."""
    if remembered := [one for one in constraints if one not in given]:
        yield f"{listing(remembered)} kept monotone, as for the earlier model; --monotone COL:none lifts that"
    if amounts := [name for name in map(_name, constraints) if decides_by(policy, name)]:
        yield f"decisions also go by {listing(amounts)} as an amount, so only the probability is monotone in that"


def _name(constraint: str) -> str:
    return constraint.rpartition(":")[0]
