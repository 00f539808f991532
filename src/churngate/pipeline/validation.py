"""The step that decides whether a table may be trained on."""

from dataclasses import dataclass
from typing import Any

from churngate.config import Settings
from churngate.data.dataset import Dataset
from churngate.data.release import Release
from churngate.data.splitting.keys import RowKeys, fingerprint, row_keys
from churngate.errors import shorten
from churngate.expectations.draft import draft
from churngate.expectations.suite import Suite, positive_column
from churngate.findings.detectors import detect_until_critical, warn_or_stop
from churngate.findings.evidence import TableWithSuite
from churngate.findings.finding import Validation
from churngate.findings.new_rows import NewRows
from churngate.model.reading.cells import normalize_name
from churngate.model.reading.columns import names_of
from churngate.pipeline.runtime import Runtime
from churngate.progress import say


@dataclass(frozen=True, repr=False)
class ValidTable:
    """A table that has passed validation. `suite` is the one to store with the candidate.

    `population_digest` is empty unless the user has named a population.
    """

    dataset: Dataset
    keys: RowKeys
    digest: str
    suite: Suite
    validation: Validation
    population_digest: str = ""


def validate(dataset: Dataset, settings: Settings, champion: Release | None, runtime: Runtime) -> ValidTable:
    """Hold the table to the user's suite, or else to the champion's or its own draft. Then run the other detectors."""
    # Importing Great Expectations takes seconds, which `init` need not wait for.
    from churngate.expectations.rule import load_rules
    from churngate.pipeline.every_row import check_every_row

    own, drafted, keys = runtime.users_suite(settings), draft(dataset), row_keys(dataset)
    inherited = champion.suite if champion and not settings.redraft else None
    rules = load_rules(own or inherited or drafted, dataset)
    if not own:
        # What the champion's suite says of a column that is no longer used must not hold the project back.
        used = set(map(normalize_name, [*names_of(dataset.features), positive_column(dataset)]))
        rules = [rule for rule in rules if used.issuperset(map(normalize_name, rule.columns))]
    new, counted = None, dict[Any, Any]()
    if dataset.whole:
        dataset, digest, counted = check_every_row(dataset, rules)
    else:
        digest = fingerprint(dataset, keys)
    if dataset.champion and not (settings.redraft or settings.retarget):
        new = NewRows.of(dataset, keys, champion.profile if champion else None, rules if own else [])
    evidence = dataset, TableWithSuite(dataset, rules, bool(own), new.growing if new else {}, counted), new
    validation = Validation(len(rules), tuple(detect_until_critical(settings, *evidence)))
    runtime.record_validation(validation)
    warn_or_stop(validation.findings)
    runtime.record_table(digest, dataset.labelled_rows)
    origin = "your suite" if own else "the champion's suite" if inherited else "a suite drafted from it"
    say(
        f"validated it against {origin} ({validation.expectations} expectations); "
        f'"{shorten(dataset.contract.positive)}" is positive'
    )
    return ValidTable(dataset, keys, digest, own or drafted, validation)
