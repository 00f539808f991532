"""The last steps of a retrain: store the candidate, and judge it."""

from dataclasses import replace

import numpy as np
import pandas as pd

from churngate.config import Settings
from churngate.data.dataset import as_request
from churngate.data.profile.growth import trends_of
from churngate.data.profile.histogram import Histogram
from churngate.data.profile.memory import Memory, row_hashes
from churngate.data.profile.novelty import Learnt
from churngate.data.profile.profile import Profile, as_stored
from churngate.data.profile.references import SCORE, references_of, score_rows
from churngate.data.release import Release
from churngate.data.splitting.splits import Part, Splits
from churngate.errors import ChurngateError
from churngate.findings.damaged_columns import histogram_with_usual_signs
from churngate.gating.assessment import Assessment, assess, policy_change
from churngate.gating.costs import with_costs
from churngate.gating.result import distinct
from churngate.model.predictor import Predictions
from churngate.model.reading.cells import Dialect, Floats
from churngate.pipeline.runtime import Runtime
from churngate.pipeline.tuning import to_remember
from churngate.pipeline.validation import ValidTable
from churngate.progress import say
from churngate.training.stability.challenger import Candidate

_PROFILED_ROWS = 100_000


def fingerprint_of(table: ValidTable, settings: Settings) -> str:
    """Return a digest of all that a run uses: the data, the settings and any population."""
    return "-".join(filter(None, [table.digest, _settings_digest(table, settings), table.population_digest]))


def recipe_of(table: ValidTable, settings: Settings) -> str:
    """Return a digest of what shapes the fit: the data, and every setting but the budgets."""
    return f"{table.digest}-{_settings_digest(table, settings, 'max_churn', 'max_turnover')}"


def _settings_digest(table: ValidTable, settings: Settings, *leave_out: str) -> str:
    # The time column may be the champion's, so only the table knows whether there is a refit; or a sample.
    is_used = {"refit": table.dataset.time, "max_rows": table.dataset.whole}
    return settings.digest(*leave_out, *(key for key, used in is_used.items() if not used))


def log_model(
    table: ValidTable, splits: Splits, candidate: Candidate, judged: Candidate, settings: Settings, runtime: Runtime
) -> Release:
    """Store the candidate, with the suite and the profile that later tables are held to."""
    dataset, model, gate = table.dataset, candidate.model, splits.gate.sample
    columns, count = model.scorer.columns, len(dataset.labels)
    order = np.argsort(dataset.rows.numbers(dataset.time), kind="stable") if dataset.time else np.arange(count)
    rows = dataset.rows.take(order[:: max(1, count // _PROFILED_ROWS)])
    on_gate = judged.model.score_rows(gate.rows)
    references = references_of(dataset, table.keys, splits, model, on_gate.raw, settings.prior)
    features = [histogram_with_usual_signs(column, rows) for column in columns]
    scores = Histogram.of(SCORE, score_rows(on_gate.probability))
    rate = float(np.average(dataset.labels, weights=dataset.counts))
    profile = as_stored(Profile(features, scores, references, rate, settings.prior, trends_of(dataset, table.keys)))
    hashes = row_hashes(dataset, table.keys, columns)
    memory = Memory.of(hashes, gate, on_gate.calibrated, dataset.sampling_weights)
    if not splits.in_time:
        profile["gate_memory"] = as_stored(Memory.of(hashes[splits.gate.positions], gate, on_gate.calibrated))
    learnt = Learnt.of(dataset, table.keys, columns)
    profile |= {"memory": as_stored(memory), "learnt": as_stored(learnt), "recipe": recipe_of(table, settings)}
    profile |= {"surprises": as_stored(splits.surprises), "segments": as_stored(dataset.segments)}
    profile["tuning"] = to_remember(settings)
    release = Release(model, None, model.contract, table.suite, profile, fingerprint_of(table, settings))
    runtime.store(release)
    return release


def gate(
    table: ValidTable,
    splits: Splits,
    candidate: Candidate,
    judged: Candidate,
    settings: Settings,
    champion: Release | None,
    runtime: Runtime,
) -> Assessment:
    """Run the checks. `judged` is the candidate itself, or else its rehearsal."""
    dataset, model, rows = table.dataset, candidate.model, splits.churn_rows

    def serve(frame: pd.DataFrame) -> Floats | None:
        return runtime.serve(model, as_request(frame, model.columns))

    rehearsal = None if judged is candidate else judged.model
    found = assess(
        splits, model, settings, dataset.segments, rehearsal, candidate.alpha, serve, dataset.contract.monotone
    )
    found = with_costs(found, splits.train, candidate, judged, settings.max_churn)
    if champion and (first := _first_champion(champion, rows, dataset.contract.dialect, runtime)):
        found = replace(
            found, churn=found.churn | {"against_first": rows.weights.mean(found.served.differs_from(first))}
        )
    shown = distinct(found.checks)
    say(f"gated it: {sum(result.passed for result in shown)} of {len(shown)} checks pass")
    served = dataset.served_champion
    change = policy_change(rows, served, dataset.policy, found.served) if served else {}
    return replace(found, policy_change=change)


def _first_champion(champion: Release, rows: Part, dialect: Dialect, runtime: Runtime) -> Predictions | None:
    """Score some rows with the name's first champion, where it can still be run."""
    if (first := runtime.first_champion) is None or first.number == champion.number:
        return rows.champion if first else None
    try:
        return rows.score(first.predictor.for_table(rows.in_memory.frame, dialect))
    except ChurngateError:
        say(
            f"note: churn against version {first.number}, the first champion, is not reported: it cannot read the table"
        )
        return None
