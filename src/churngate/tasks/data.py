"""The steps that come before any training."""

import logging
from dataclasses import asdict, dataclass

import pandas as pd

from churngate.config import Settings
from churngate.core.data.dataset import Dataset, prepare, refuse_leaks
from churngate.core.data.validation import Validation
from churngate.core.splitting import population as champions
from churngate.core.splitting.splits import RowKeys, Splits, divide, fingerprint, row_keys
from churngate.errors import DataError, shorten
from churngate.expectations import validate as validator
from churngate.expectations.draft import draft
from churngate.expectations.suite import Suite, positive_column, users_suite
from churngate.model.cells import normalize_name
from churngate.predicting import read_for
from churngate.tables import describe_source
from churngate.tasks.step import say, step
from churngate.tracking.loading import Loaded, load_for_retrain
from churngate.tracking.registry import Registry
from churngate.tracking.runs import Run


@dataclass(frozen=True, repr=False)
class Checked:
    """A table that has passed validation. `suite` is the one to store with the candidate."""

    dataset: Dataset
    keys: RowKeys
    fingerprint: str
    suite: Suite
    validation: Validation


@step
def find_champion(registry: Registry, settings: Settings) -> Loaded | None:
    """Load the champion, if there is one."""
    version = registry.champion()
    return load_for_retrain(registry.client, version, settings.champion_scores) if version else None


@step
def read(source: str | pd.DataFrame, settings: Settings, champion: Loaded | None) -> Dataset:
    """Read the table and give each column its kind."""
    model = champion.own if champion else None
    frame = read_for(model, source, settings)
    say(f"read {len(frame):,} rows and {frame.shape[1]} columns from {describe_source(source)}")
    return prepare(frame, settings, model)


@step
def validate(dataset: Dataset, settings: Settings, champion: Loaded | None, run: Run) -> Checked:
    """Hold the table to the user's suite, or else to the champion's, or else to its own draft."""
    own, drafted = users_suite(settings), draft(dataset)
    inherited = champion.suite if champion and not settings.redraft else None
    # What the champion's suite says of a column that is no longer used must not hold the project back.
    used = {normalize_name(column.name) for column in dataset.features} | {normalize_name(positive_column(dataset))}
    validation = validator.validate(dataset, own or inherited or drafted, None if own else used)
    run.log_json("validation.json", asdict(validation))
    for message in validation.messages("warning"):
        say(f"warning: {message}", logging.WARNING)
    if failures := validation.messages("critical"):
        more = [f"and {len(failures) - 5} more"] if len(failures) > 5 else []
        raise DataError(
            "\n  ".join(["the table breaks its expectations:", *failures[:5], *more]),
            "correct the export; if the change is real, " + ("edit the suite" if own else "add --redraft"),
        )
    refuse_leaks(dataset)
    keys = row_keys(dataset)
    digest = fingerprint(dataset, keys)
    run.log_tags({"data.fingerprint": digest, "data.rows": len(dataset.labels), "validation": "passed"})
    origin = "your suite" if own else "the champion's suite" if inherited else "a suite drafted from it"
    say(
        f"validated it against {origin} ({validation.expectations} expectations); "
        f'"{shorten(dataset.contract.positive)}" is positive'
    )
    return Checked(dataset, keys, f"{digest}-{settings.digest()}", own or drafted, validation)


@step
def split(checked: Checked, settings: Settings, champion: Loaded | None) -> Splits:
    """Score the champion, and divide the rows."""
    dataset = checked.dataset
    model = champion.model if champion else None
    if settings.champion_scores:
        model = champions.logged_scores(settings.champion_scores)
    scored = champions.score(model, dataset.frame, dataset.rows, dataset.dialect, dataset.policy) if model else None
    splits = divide(dataset, checked.keys, scored, settings.prior)
    if not settings.redraft:
        champions.refuse_swapped_labels(splits.train, dataset)
    sizes = (len(part.labels) for part in (splits.train, splits.calibration, splits.gate))
    say("split it: {:,} rows to train, {:,} to calibrate, {:,} to gate".format(*sizes))
    if settings.population and model:
        frame = read_for(champion.own if champion else None, settings.population, settings, dataset.features)
        splits = champions.with_population(splits, frame, dataset, checked.keys, model)
        say(
            "split the population: {:,} rows to tune on, {:,} to certify on".format(
                *(len(part.rows) for part in splits.population or ())
            )
        )
    return splits
