"""Signs, in a trained model, of a leak that no column shows alone. They prove nothing, so they only warn."""

from collections.abc import Collection, Iterator

import numpy as np

from churngate.config import Settings
from churngate.data.challenger import scores_read
from churngate.errors import listing, shorten
from churngate.explaining.attribution import reliance
from churngate.findings.evidence import TrainedModel
from churngate.findings.finding import Finding
from churngate.findings.leaky_columns import FEWEST_OF_A_CLASS, TOO_GOOD, drop_or_keep
from churngate.model.probabilities import Scorer
from churngate.model.reading.cells import normalize_name

# A model leans on a column whose reliance is this many times the champion's, and higher by this share of the reliance
# that a copy of the labels would have.
_TIMES, _RISE = 3.0, 0.25
_MOST_NAMED, _NAMED_SHARE, _COMPARED_ROWS = 3, 0.25, 2_000


def find_leaks_in_model(model: TrainedModel, settings: Settings) -> Iterator[Finding]:
    """Warn of a model that is too good, and of each column that it has come to lean on, but of none that is kept."""
    dataset, labels = model.dataset, model.gate.labels
    # A column of scores does not show what the model behind it relied on.
    if scores_read(model.scorer) or min(labels.sum(), (1 - labels).sum()) < FEWEST_OF_A_CLASS:
        return
    rate, settled = model.gate.weights.mean(labels), set(map(normalize_name, settings.keep))
    base_brier = rate * (1 - rate)
    if finding := _too_good(model, base_brier, settled):
        yield finding
        settled |= set(map(normalize_name, finding.columns))
    champion = dataset.champion.scorer if dataset.champion else None
    if champion and not scores_read(champion):
        yield from _leanings(model, champion, base_brier, settled)


def _too_good(model: TrainedModel, base_brier: float, settled: Collection[str]) -> Finding | None:
    if (explained := 1 - model.metrics["brier"] / base_brier) <= TOO_GOOD:
        return None
    relied = reliance(model.scorer, model.gate.rows)
    names = sorted(relied, key=lambda name: -relied[name])[:_MOST_NAMED]
    if normalize_name(names[0]) in settled:
        return None
    names = [name for name in names if relied[name] >= _NAMED_SHARE * relied[names[0]]]
    first = shorten(names[0])
    any_of = f'--drop for any that is known only after the outcome, or --keep "{first}" if all are known before'
    message = (
        f"possible leak: the model may be too good to be true. Its AUC is {model.metrics['auc']:.3f}, and it removes "
        f"{explained:.0%} of the base rate's Brier score. It relies most on {listing(names)}. "
        f"Add {any_of if len(names) > 1 else drop_or_keep(names[0])}"
    )
    return Finding("too_good", tuple(names), message)


def _leanings(model: TrainedModel, champion: Scorer, base_brier: float, settled: Collection[str]) -> Iterator[Finding]:
    # Shuffling a copy of the labels changes it in a share 2 p (1 - p) of the rows.
    scorer, rows, rise = model.scorer, model.gate.rows, _RISE * 2 * base_brier
    some = rows.take(np.arange(min(len(rows), _COMPARED_ROWS)))
    # Reliance compares two sets of scores, so it differs by at most about twice what the models do. Most are too alike.
    if 2 * np.abs(scorer.probability(some) - champion.probability(some)).mean() < rise:
        return
    before = {normalize_name(name): value for name, value in reliance(champion, rows).items()}
    if scorer.kind != champion.kind:
        # Another kind of model spreads its reliance differently over related columns, so only a new column tells.
        settled = {*settled, *before}
    risen = [
        (name, now, earlier)
        for name, now in reliance(scorer, rows).items()
        if now >= max(_TIMES * (earlier := before.get(normalize_name(name), 0.0)), earlier + rise)
        and normalize_name(name) not in settled
    ]
    for name, now, earlier in sorted(risen, key=lambda one: -one[1])[:_MOST_NAMED]:
        message = (
            f'possible leak: the model leans on "{shorten(name)}" far more than the champion did. Shuffling it moves '
            f"the probability by {now:.3f} on average, and the champion's by {earlier:.3f}. Add {drop_or_keep(name)}"
        )
        yield Finding("leaning", (name,), message)
