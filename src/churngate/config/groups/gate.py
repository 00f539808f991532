"""The settings of the gate."""

import re
from typing import Annotated, Literal

from pydantic import AfterValidator

from churngate.config.strict import Group, Share, Texts, setting
from churngate.errors import shorten


def _constraints(given: tuple[str, ...]) -> tuple[str, ...]:
    """Return each as COL:SIGN. A column's name may hold a comma, so one separates only after a sign."""
    constraints = []
    for text in (part for one in given for part in re.split(r"(?<=:[+-]),|(?<=:none),", one)):
        name, _, sign = map(str.strip, text.rpartition(":"))
        if not name or sign not in ("+", "-", "none"):
            raise ValueError(
                f'should be COL:+ if the probability may only rise with it, or COL:- (got "{shorten(text)}")'
            )
        constraints.append(f"{name}:{sign}")
    return tuple(constraints)


class GateSettings(Group):
    """The limits that a challenger is held to."""

    heading, in_digest = "The gate", True

    max_churn: Share = setting(
        0.025,
        "The budget for flips, as 2% or 0.02. Churn here is the share of decisions that flip, not lost customers.",
        ge=0,
        le=1,
        essential=True,
    )
    max_turnover: Share | None = setting(
        None, "Limit on the share of the yes-list that changes. Default with `top`: 10%.", ge=0
    )
    max_calibration_error: Share | None = setting(
        None, "Limit on K. Default: 0.05, adapted to small tables and rare classes.", gt=0, le=1
    )
    max_brier_loss: Share | None = setting(
        None, "Loss in Brier score that `quality` allows. Default: none, or with `time` noise.", ge=0, le=1
    )
    max_negative_flips: Share | None = setting(
        None, "Limit on the share of rows whose right decision turns wrong.", ge=0, le=1
    )
    max_ece: Share | None = setting(None, "Limit on the binned calibration error.", gt=0, le=1)
    min_auc: Share | None = setting(None, "Lower limit on the area under the ROC curve.", gt=0, lt=1)
    max_error: Share | None = setting(None, "Limit on the share of wrong decisions.", gt=0, le=1)
    monotone: Annotated[Texts, AfterValidator(_constraints)] = setting(
        (),
        "A column with which the probability may only rise (COL:+) or only fall (COL:-). Later models keep it, until "
        "COL:none.",
        "COL:SIGN",
    )
    segment: Texts = setting((), "A column by whose values, or ranges, to compare groups of rows.", "COL")
    gate_segments: bool = setting(False, "Make every segment pass churn and calibration too.", needs=("segment",))
    max_segment_churn: Share | None = setting(
        None, "Churn limit within a segment. Default: twice the budget.", ge=0, le=1
    )
    min_segment_ratio: Share | None = setting(
        None,
        "Lower limit on the lowest segment's share of favourable decisions over the highest's, such as 0.8.",
        gt=0,
        lt=1,
        needs=("segment",),
    )
    favourable: Literal["yes", "no"] | None = setting(
        None, "The decision that this ratio compares. Default: yes with `top` or `offer_cost`, and else no."
    )
