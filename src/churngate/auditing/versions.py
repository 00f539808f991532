"""A version that served, beside the one before it: what each makes of the ledger's cells, and which it had learnt."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from churngate.auditing.results import Flips
from churngate.data.profile.memory import Memory, hashes_of
from churngate.data.release import Release
from churngate.data.rescoring import check_rescorable
from churngate.data.splitting.keys import Keys, keys_of_rows
from churngate.gating.checks.turnover import turnover
from churngate.metrics.weights import RowWeights
from churngate.model.predictor import Predictions
from churngate.model.reading.cells import Flags, Floats
from churngate.model.reading.columns import has_columns

# Where a version remembers only a sample of its table, so few known rows among them mean that the others are new too.
_FEW_KNOWN = 0.01


@dataclass(frozen=True, repr=False)
class ServedVersion:
    """`fitted` is the version whose probabilities it has: itself, unless it only spent the rest of that one's budget.

    `previous` is the champion that `fitted` replaced, and `earlier` its release. A release that is lost is None.
    """

    number: int
    fitted: int
    previous: int | None
    release: Release | None
    earlier: Release | None
    max_churn: float | None = None
    max_turnover: float | None = None

    def is_yes(self, actions: pd.Series, rows: pd.DataFrame) -> Flags:
        """Return the yes or no of some actions. With no policy at hand, the served `rows` show the lowest yes."""
        if self.release:
            return np.asarray(self.release.predictor.policy.is_yes(actions.to_numpy()), dtype=bool)
        return (actions >= rows["action"][rows["decision"]].min()).to_numpy()

    def only_shares_cells(self, table: pd.DataFrame) -> bool:
        """Tell whether a table's outcomes may be new even for rows that this version had: it is not the same table.

        With no times, a customer whose cells have not changed since training looks like a row that was learnt.
        """
        model = self.release.trained_model if self.release else None
        if not model or model.links[0].provenance.until is not None:
            return False
        return not has_columns(table, [column.name for column in model.scorer.columns])

    def rescore(self, cells: pd.DataFrame, yeses: int) -> tuple[Predictions, Predictions]:
        """Return what the earlier version and this one make of some cells, with nothing held to the ledger.

        The cells may be those of several lists, so a list of fixed size gets as many places as there were `yeses`.
        """
        assert self.release and self.earlier
        new, old = self.release.predictor, self.earlier.predictor
        for predictor in (old, new):
            check_rescorable(predictor, cells)
        # As in the gate, a change of policy is no part of the budget.
        if old.policy.rule != new.policy.rule and (self.earlier.trained_model or not old.policy.is_like(new.policy)):
            old = old.with_policy(new.policy)
        whole = max(1, round(places * len(cells) / max(yeses, 1))) if (places := new.policy.places) else None
        return old.score(cells, whole), new.score(cells, whole)

    def flips(self, old: Predictions, new: Predictions) -> Flips:
        """Count the flips between the two."""
        assert self.previous
        replaced = turnover(old.decision, new.decision, RowWeights.uniform(len(new.decision)))
        return Flips(self.previous, float(new.differs_from(old).mean()), self.max_churn, replaced, self.max_turnover)


def may_have_learnt(
    release: Release | None, cells: pd.DataFrame, keys: Keys, times: Floats, few: float = _FEW_KNOWN
) -> Flags:
    """Mark the rows whose outcomes a version had in its table: by their times, or else by their ids and cells.

    A model that was trained elsewhere does not say what it learnt from. One that remembers only a sample of its table
    cannot say it of the other rows, and they are marked unless at most a share of `few` of the sampled ones are known.
    """
    if not (release and (model := release.trained_model)):
        return np.zeros(len(keys), dtype=bool)
    if (until := model.links[0].provenance.until) is not None:
        return times <= until
    if not (release.profile and release.profile.get("memory")):
        return np.zeros(len(keys), dtype=bool)
    memory, content = Memory.from_dict(release.profile["memory"]), keys_of_rows(model.read(cells), model.scorer.columns)
    hashes = hashes_of(keys if model.contract.id else content, content)
    is_new, is_sampled = memory.is_new(hashes), hashes <= memory.highest
    is_known = is_sampled & ~is_new
    return is_known if is_known.sum() <= few * is_sampled.sum() else ~is_new
