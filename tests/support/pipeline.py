"""Call the real pipeline from a test, without Prefect or MLflow."""

from pathlib import Path

from churngate.config import Settings
from churngate.pipeline import retrain as pipeline
from churngate.pipeline import steps
from churngate.pipeline.runtime import Runtime

EMPTY_SUITE = Path(__file__).with_name("empty-suite.json")


class InMemory(Runtime):
    """Serves the candidate without writing it to a folder first."""

    def serve(self, model, request):
        return model.score(request).probability


def as_champion(earlier):
    """Return the candidate of an earlier retrain as the next version, whatever its verdict."""
    return earlier and earlier.numbered((earlier.verdict.judged_against or 0) + 1)


def retrain(source, champion=None, **values):
    """Retrain against an earlier retrain. For speed the suite is empty, and nothing is stored."""
    return pipeline.retrain(source, Settings(suite=EMPTY_SUITE, **values), as_champion(champion), InMemory())


def full_retrain(source, champion=None, **values):
    """Retrain with the champion's suite, and with the candidate stored and loaded back."""
    return pipeline.retrain(source, Settings(**values), as_champion(champion))


def dataset(frame, champion=None, **values):
    return steps.read(frame, Settings(**values), as_champion(champion))


def checks_of(run):
    return {check.name: check for check in run.verdict.checks}


def served_churn(old, new, frame):
    return (old.model.predict(frame)["decision"] != new.model.predict(frame)["decision"]).mean()
