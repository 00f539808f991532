"""Call the real pipeline from a test, without Prefect or MLflow."""

from pathlib import Path

from churngate.config import Settings
from churngate.findings.detectors import detect
from churngate.findings.evidence import TableWithSuite
from churngate.pipeline import retrain as pipeline
from churngate.pipeline import steps

EMPTY_SUITE = Path(__file__).with_name("empty-suite.json")


def as_champion(earlier):
    """Return the candidate of an earlier retrain as the next version, whatever its verdict."""
    return earlier and earlier.numbered((earlier.verdict.judged_against or 0) + 1)


def retrain(source, champion=None, **values):
    """Retrain against an earlier retrain. For speed the suite is empty."""
    return pipeline.retrain(source, Settings(suite=EMPTY_SUITE, **values), as_champion(champion))


def full_retrain(source, champion=None, **values):
    """Retrain with the champion's suite."""
    return pipeline.retrain(source, Settings(**values), as_champion(champion))


def dataset(frame, champion=None, **values):
    return steps.read(frame, Settings(**values), as_champion(champion))


def found_in(table, kind, **values):
    """Return the findings of one kind in a dataset."""
    return [finding for finding in detect(Settings(**values), table) if finding.kind == kind]


def suite_findings(table, suite, column=None):
    """Run a suite on a dataset: all of it, or its rules on one `column` and on the table as a whole."""
    from churngate.expectations.rule import load_rules

    rules = [rule for rule in load_rules(suite, table) if column is None or set(rule.columns) <= {column}]
    return detect(Settings(), TableWithSuite(table, rules, is_users_suite=False))


def checks_of(run):
    return {check.name: check for check in run.verdict.checks}


def served_churn(old, new, frame):
    return (old.model.predict(frame)["decision"] != new.model.predict(frame)["decision"]).mean()
