"""A retrain's hyperparameters: those that the user gave, else those that tuning found, else the defaults.

A version remembers what tuning found, since going back to the defaults would flip decisions for nothing. The values
are put into the run's settings, so they are in its digest. They do not count as given, so a search may still vary them.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from churngate.config import Settings
from churngate.config.groups.training import KINDS
from churngate.data.dataset import Dataset
from churngate.data.release import Release
from churngate.data.splitting.splits import Splits
from churngate.errors import SettingsError, listing, shorten
from churngate.model.probabilities import Scorer
from churngate.training.examples import FitSpec
from churngate.training.fits import SubmitFit, TrainingData
from churngate.training.own import winner_of_search
from churngate.training.tuning.holdouts import by_folds, in_time
from churngate.training.tuning.outcome import Search, Tuning
from churngate.training.tuning.ranges import RANGES, Range
from churngate.training.tuning.search import search


def require_tunable(settings: Settings) -> None:
    """Stop where `tune` has nothing to search."""
    if settings.challenger:
        raise SettingsError("a challenger is not trained, so it cannot be tuned", "leave out --tune, or give --tune 0")
    for kind in (settings.model, *settings.compare):
        if kind not in KINDS:
            raise SettingsError(
                f'--tune knows only the built-in kinds, and not "{shorten(kind)}"',
                "give --tune 0, and wrap your estimator in a search such as GridSearchCV; its winner is logged",
            )
        if not _free_ranges(settings, kind):
            raise SettingsError(
                f"--tune has nothing to try, since all that it varies in {kind} is set: {listing(RANGES[kind])}",
                "a hyperparameter that you give stays fixed, so leave some out, or give --tune 0",
            )


def inherit(settings: Settings, champion: Release | None) -> Settings:
    """Return the settings with the champion's tuned values. A search also starts from those that it was given."""
    for kind, stored in _stored(champion).get("kinds", {}).items():
        settings = _with_values(settings, kind, (stored["given"] if settings.tune else {}) | stored["tuned"])
    return settings


def is_search_due(settings: Settings, champion: Release | None) -> bool:
    """Tell whether the run asks for a search other than the one that made the champion."""
    return settings.tune not in (0, _stored(champion).get("trials"))


def to_remember(settings: Settings) -> dict[str, Any]:
    """Return what a version stores for the next retrain."""
    kinds = {}
    for kind in settings.built_in_kinds:
        table = getattr(settings, kind)
        given = table.model_dump(include=set(RANGES[kind]), exclude_unset=True)
        kinds[kind] = {"given": given, "tuned": _tuned(settings, kind)}
    return {"trials": settings.tune, "kinds": kinds}


def as_set(spec: FitSpec, settings: Settings) -> FitSpec:
    """Return a kind of model with the hyperparameters that the settings now have for it."""
    return replace(spec, hyperparameters=getattr(settings, spec.kind).model_dump()) if spec.kind in KINDS else spec


def tune(
    data: TrainingData, dataset: Dataset, splits: Splits, half_life: int | None, settings: Settings, submit: SubmitFit
) -> Search:
    """Search for one kind's hyperparameters."""
    spec, train = data.spec, splits.train
    if splits.in_time:
        holdouts = in_time(spec, train, dataset.features, len(splits.gate), dataset.label_delay, half_life)
    else:
        holdouts = by_folds(data)
    return search(spec, _free_ranges(settings, spec.kind), settings.tune, train, holdouts, submit)


def with_winners(settings: Settings, searches: Sequence[Search]) -> Settings:
    """Return the settings with what the searches changed."""
    for one in searches:
        settings = _with_values(settings, one.tuning.model, one.tuning.hyperparameters)
    return settings


def outcomes(settings: Settings, searches: Sequence[Search], scorer: Scorer) -> Iterator[Tuning]:
    """Yield how each kind came by its tuned values, or else the winner of a search in the user's own estimator."""
    searched = {one.tuning.model: one.tuning for one in searches}
    for kind in settings.built_in_kinds:
        if (tuned := _tuned(settings, kind)) or kind in searched:
            yield replace(searched.get(kind, Tuning(kind, "inherited")), hyperparameters=tuned)
    is_own = not settings.challenger and scorer.kind not in KINDS
    if is_own and (winner := winner_of_search(scorer.estimator)):
        yield Tuning(scorer.kind, "own_search", winner)


def _stored(champion: Release | None) -> dict[str, Any]:
    return (champion.profile or {}).get("tuning", {}) if champion else {}


def _free_ranges(settings: Settings, kind: str) -> dict[str, Range]:
    return {key: one for key, one in RANGES[kind].items() if key not in getattr(settings, kind).model_fields_set}


def _tuned(settings: Settings, kind: str) -> dict[str, Any]:
    """Return the values that are neither the user's nor the defaults."""
    return getattr(settings, kind).model_dump(include=set(_free_ranges(settings, kind)), exclude_defaults=True)


def _with_values(settings: Settings, kind: str, values: Mapping[str, Any]) -> Settings:
    """Return the settings with values for any of a kind's hyperparameters that the user did not give."""
    table = getattr(settings, kind)
    free = {key: value for key, value in values.items() if key in _free_ranges(settings, kind)}
    return settings.model_copy(update={kind: table.model_construct(table.model_fields_set, **dict(table) | free)})
