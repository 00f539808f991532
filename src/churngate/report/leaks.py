"""The warnings of a possible leak in a trained model, each with its way out."""

from collections.abc import Iterator, Sequence

from churngate.data.challenger import scores_read
from churngate.data.dataset import Dataset
from churngate.data.validation import DataWarning
from churngate.errors import listing, shorten
from churngate.explaining.leaks import leanings, too_good
from churngate.gating.assessment import Assessment
from churngate.model.reading.cells import normalize_name
from churngate.training.stability.challenger import Candidate


def leak_warnings(
    dataset: Dataset, candidate: Candidate, assessment: Assessment, keep: Sequence[str]
) -> Iterator[DataWarning]:
    """Examine the plain retrain, since a churn budget only delays what it has learnt."""
    scorer, gate, metrics = candidate.baseline.links[0].scorer, assessment.gate, assessment.metrics["baseline"]
    # A column of scores does not show what the model behind it relied on.
    if scores_read(scorer):
        return
    accepted = set(map(normalize_name, keep))
    if sign := too_good(scorer, metrics["brier"], gate, accepted):
        found = (
            f"the model may be too good to be true. Its AUC is {metrics['auc']:.3f}, and it removes "
            f"{sign.explained:.0%} of the base rate's Brier score. It relies most on {listing(sign.columns)}"
        )
        yield _warning("too_good", sign.columns, found)
        accepted |= set(map(normalize_name, sign.columns))
    chain = dataset.champion.chain() if dataset.champion else ()
    if not chain or scores_read(chain[0].scorer):
        return
    for leaning in leanings(scorer, chain[0].scorer, gate, accepted):
        found = (
            f'the model leans on "{shorten(leaning.column)}" far more than the champion did. Shuffling it moves the '
            f"probability by {leaning.reliance:.3f} on average, and the champion's by {leaning.champion_reliance:.3f}"
        )
        yield _warning("leaning", (leaning.column,), found)


def _warning(kind: str, columns: tuple[str, ...], found: str) -> DataWarning:
    name = shorten(columns[0])
    way_out = (
        f'Add --drop "{name}" if it is known only after the outcome, or --keep "{name}" if it is known before'
        if len(columns) == 1
        else f'Add --drop for any that is known only after the outcome, or --keep "{name}" if all are known before'
    )
    return DataWarning(kind, columns, f"possible leak: {found}. {way_out}")
