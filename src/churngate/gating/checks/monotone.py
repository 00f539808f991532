"""Monotone: whether any row's probability, decision or band moves the wrong way along a constrained column."""

import math
from dataclasses import replace

import numpy as np

from churngate.data.monotone import decides_by, directions
from churngate.data.splitting.splits import Splits
from churngate.errors import shorten
from churngate.gating.advice import Advice, run_again
from churngate.gating.checks.base import Check, Context
from churngate.gating.evidence import Evidence
from churngate.gating.result import CheckResult, exact_check
from churngate.gating.sweep import Sweep, sweep
from churngate.model.predictor import Predictor
from churngate.model.reading.cells import Indices, normalize_name
from churngate.model.reading.columns import Rows, read_rows
from churngate.model.scoring import Model

_SWEPT_ROWS, _LENDING_ROWS = 2_000, 10_000
# The `rule` of a result in which the model's own probabilities are sound, and an earlier model's decisions are not.
_HELD = "held"


class Monotone(Check):
    name = setting = "monotone"
    needs_labels = False
    question = "Does it move only the right way along each monotone column?"
    meaning = (
        f"Up to {_SWEPT_ROWS:,} gate rows are scored again at other values of each column. The figure is the share of "
        "them whose probability, decision or band ever moves the wrong way."
    )
    finding = "{it} {detail}"
    claim = "{it} is monotone"

    def limit(self, evidence: Evidence) -> float | None:
        return 0.0 if evidence.monotone else None

    def measure(self, evidence: Evidence, limit: float) -> CheckResult:
        """One wrong move proves the model wrong, so the figure needs no bound."""
        model, signs = evidence.model, directions(evidence.monotone)
        assert model is not None
        rows, count = _rows(model, evidence.splits)
        names = {normalize_name(one.name): shorten(one.name) for one in model.columns if one.kind != "category"}
        swept = {
            names[key]: sweep(model.chain(), rows, count, key, sign, with_actions=not decides_by(model.policy, key))
            for key, sign in signs.items()
            if key in names
        }
        wrong = {name: found for name, found in swept.items() if found and found.is_wrong.any()}
        if not wrong and (flat := [name for name, found in swept.items() if found is None]):
            detail = f'cannot be tried along "{flat[0]}", which has only one value in these rows'
            return CheckResult(self.name, "inconclusive", math.nan, math.nan, limit, detail=detail)
        if not wrong:
            return replace(exact_check(self.name, 0.0, limit), detail=f"moves none of {count:,} rows the wrong way")
        share = float(np.any([found.is_wrong for found in wrong.values()], axis=0).mean())
        is_held = model.holds and not any(found.wrong_by.any() for found in wrong.values())
        detail = "moves the wrong way along " + ", and along ".join(_described(*one) for one in wrong.items())
        if is_held:
            detail += ", since it holds the decisions of an earlier model that is not monotone"
        return replace(exact_check(self.name, share, limit), rule=_HELD if is_held else None, detail=detail)

    def blames_ancestors(self, result: CheckResult) -> bool:
        return result.rule == _HELD

    def remedy(self, result: CheckResult, cause: str, context: Context) -> Advice:
        if result.status != "fail":
            return Advice("fix_data", cause, "Add rows with other values in that column, and run again.")
        if self.blames_ancestors(result) and not context.can_approve:
            return context.left_to_a_person(cause)
        if self.blames_ancestors(result):
            step = (
                "Run again without holding, which passes this check, and decide on that model. If you approve this "
                "one, later models will hold those decisions too."
            )
            return run_again(cause, step, method="baseline")
        step = (
            "Give the model that constraint itself, as with monotonic_cst or monotone_constraints, and run again. The "
            "built-in trees, lightgbm and xgboost are given it for you."
        )
        return Advice("change_settings", cause, step)

    def figures(self, result: CheckResult, metric: float | None) -> tuple[str, str, str]:
        return self.figure(result.estimate) if result.estimate else "0", "", "0"

    def words(self, result: CheckResult, context: Context) -> dict[str, str]:
        return super().words(result, context) | {"detail": result.detail or ""}


def _rows(model: Predictor, splits: Splits) -> tuple[Rows, int]:
    """Return the gate rows to sweep and their number, and after them rows that only lend their values."""
    swept = _spread(splits.gate.positions, _SWEPT_ROWS)
    at, order = np.unique(np.append(swept, _spread(splits.train.positions, _LENDING_ROWS)), return_inverse=True)
    frame = splits.gate.table.iloc[at]
    rows = model.read(frame) if isinstance(model, Model) else read_rows(frame, model.columns)
    return replace(rows.take(order), whole=splits.gate.rows.whole), len(swept)


def _spread(positions: Indices, most: int) -> Indices:
    return positions[np.linspace(0, len(positions) - 1, min(most, len(positions))).round().astype(np.intp)]


def _described(name: str, found: Sweep) -> str:
    by = f", by up to {found.wrong_by.max():.2g} in probability" if found.wrong_by.any() else ""
    return f'"{name}" for {found.is_wrong.sum():,} of {len(found.is_wrong):,} rows{by}'
