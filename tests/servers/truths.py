"""What must hold of a model, whatever has happened to its runs."""

import itertools

from churngate.tracking.runs import FLOW_RUN_TAG
from tests.servers.driver import Driven
from tests.support.project import SUBSCRIBERS, table

ROWS = 3_000
# A fit that takes no time, and limits so wide that any sound model passes the gate.
EASY = {
    "model": "linear",
    "calibration": "logistic",
    "max_churn": 0.5,
    "max_calibration_error": 0.25,
    "max_brier_loss": 0.05,
}
_seeds = itertools.count(1)


def easy(**settings):
    """Return the flags of a quick run that passes the gate. Its seed is new, so it is never `unchanged`."""
    settings = EASY | {"seed": next(_seeds)} | settings
    return [word for key, value in settings.items() for word in (f"--{key.replace('_', '-')}", value)]


def easy_promotion(project):
    """Promote a new version in this process, and return its number."""
    return project.promote(table(ROWS), *easy()).json["version"]


def promote_hold_model(project):
    """Promote a `hold` model: shallow trees that differ from the champion on far more rows than the budget."""
    flags = (*easy(model="trees", method="hold", max_churn=0.04), "--set", "trees.max_iter=3")
    verdict = project.run(table(4 * ROWS), *flags).json
    assert verdict["method"] == "hold"
    # The band is chosen to spend nearly all of the budget, so the gate's answer is a close call either way.
    if verdict["outcome"] != "promoted":
        project.command("approve", verdict["version"], "--reason", "to be served")
    assert project.champion == verdict["version"]


def driven_run(project, *flags, **options):
    """Start an easy run of the project in a process of its own."""
    data = project.folder / "driven.csv"
    if not data.exists():
        table(ROWS).to_csv(data, index=False)
    arguments = ["run", data, *SUBSCRIBERS, "--name", project.name, *easy(), *flags, "--json"]
    return Driven(arguments, project.folder, **options)


def mlflow_runs(project):
    """Return the project's MLflow runs, newest first."""
    client = project.registry.client
    return client.search_runs([client.get_experiment_by_name(project.name).experiment_id])


def flow_run_of(mlflow_run):
    return mlflow_run.data.tags[FLOW_RUN_TAG]


def assert_history_is(project, champions):
    """The history tells of exactly these promotions, each judged against the one before, and the last one loads."""
    history = project.history()
    steps = list(itertools.pairwise([None, *champions]))
    assert [(m["action"], m["previous"], m["version"]) for m in history["moves"]] == [("promote", *s) for s in steps]
    assert [(v["judged_against"], v["version"]) for v in history["versions"] if v["outcome"] == "promoted"] == steps
    assert history["champion"] == project.champion == champions[-1]
    assert project.predict(table(50))["probability"].between(0, 1).all()


def race(project, environments):
    """Race one run in each environment from the same champion, and return the one version that is promoted."""
    racers = [driven_run(project, stops=["before promote"], environment=e, dawdle=1) for e in environments]
    for racer in racers:
        racer.reach("before promote")
    before = project.champion
    for racer in racers:
        racer.resume()
    assert sorted(racer.finish() for racer in racers) == [0, 4, 4, 4], [racer.err for racer in racers]
    winner, *losers = sorted((racer.json for racer in racers), key=lambda verdict: verdict["outcome"] != "promoted")
    assert (winner["judged_against"], winner["champion"]) == (before, winner["version"])
    for loser in losers:
        assert (loser["outcome"], loser["champion"]) == ("inconclusive", winner["version"])
        assert f"version {winner['version']} became the champion meanwhile" in loser["reason"]
    versions = {verdict["version"] for verdict in (winner, *losers)}
    assert len(versions) == 4
    assert int(project.registry.entry().aliases["challenger"]) == max(versions)
    return winner["version"]
