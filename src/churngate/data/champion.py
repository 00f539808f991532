"""The champion that today's candidate is compared with: itself, its logged scores, or it under today's policy."""

from dataclasses import replace

import pandas as pd

from churngate.data.release import Release, logged_scores
from churngate.errors import SettingsError
from churngate.model.policies.policy import Policy
from churngate.model.predictor import Predictor
from churngate.model.reading.cells import Dialect
from churngate.model.reading.columns import Column, find, has_columns


def columns_needed(frame: pd.DataFrame, champion: Predictor) -> list[Column]:
    """Return the columns that the champion reads, all of which the table must have."""
    columns = champion.columns
    hint = (
        "the champion needs it. If it is gone for good, put the champion's logged scores in a column and add "
        "--champion-scores COL; if this is another project, use another --name"
    )
    find(frame, [column.name for column in columns], hint)
    return columns


def stand_in(
    frame: pd.DataFrame, name: str, dialect: Dialect, champion: Release | None, todays: Policy, notes: list[str]
) -> Predictor:
    """Return the logged scores as a predictor. They decide as the champion does, or with none as today's model."""
    if champion and champion.files_gone:
        notes.append(
            "the champion's files are gone, so its logged scores are decided by today's rule, and no setting is "
            "inherited from it; if it decided by another rule, give its logged decisions, as 0 and 1"
        )
        champion = None
    policy = champion.predictor.policy if champion else todays
    if not has_columns(frame, [column.name for column in policy.columns]):
        notes.append(
            "the champion decided by amounts that the table no longer has, so its logged scores are decided by "
            "today's rule, and the churn is not that of its real decisions"
        )
        policy = todays
    if champion and champion.predictor.holds and not policy.pins:
        notes.append(
            "the champion holds decisions that its probabilities do not show, so churn against logged "
            "probabilities is understated; if you can, give its logged decisions instead, as 0 and 1"
        )
    if champion and not champion.contract and policy.is_like(todays):
        notes.append(
            f"the adopted champion's logged scores are decided by {policy.flags}; if it "
            "decides by another rule, give its logged decisions, as 0 and 1"
        )
    scores = logged_scores(name, policy if policy.rule.value else replace(policy, value=None)).for_table(frame, dialect)
    # Scoring every row now finds a bad cell wherever it is.
    scores.score(frame)
    return scores


def may_decide_otherwise(champion: Predictor, policy: Policy) -> bool:
    """Tell whether the champion might turn the same probabilities into other actions than a policy does."""
    return champion.policy.rule != policy.rule or champion.decides_itself


def to_compare_with(champion: Predictor, policy: Policy, *, change: bool, is_ours: bool) -> Predictor:
    """Return the champion that the budget is counted against: as it is served, or else decided by today's policy.

    A model that churngate did not train has no list or bands of its own, so it is taken to be used as today's is.
    """
    is_alike = champion.policy.is_like(policy)
    if change or not (is_alike or is_ours):
        return champion.with_policy(policy)
    if not is_alike:
        raise SettingsError(
            f"the champion decides by {champion.policy.flags}, and this run by {policy.flags}",
            "give the champion's settings, or add --change-policy if the change is meant",
        )
    return champion
