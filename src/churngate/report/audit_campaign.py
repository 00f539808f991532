"""An audit's answer to "did the campaign pay?", as tables and sentences."""

import math
from collections.abc import Iterator, Sequence

from churngate.auditing.campaign import Campaign, Part
from churngate.errors import pluralize, shorten
from churngate.metrics.intervals import Interval


def overall_table(campaign: Campaign) -> list[list[str]]:
    """Return the campaign's figures, each with its interval and what it comes from."""
    found = campaign.overall
    assert found
    declared, success = campaign.declared_success, found.offer_success
    against = "" if declared is None else f"declared {100 * declared:.3g}%"
    if declared is not None and not campaign.assumes and not success.low <= declared <= success.high:
        against += f", which is too {'high' if declared > success.high else 'low'}"
    alone = "controls" if not campaign.assumes else "others"
    rates = (
        f"{found.treated_rate:.1%} of {found.treated:,} treated, {found.control_rate:.1%} of {found.controls:,} {alone}"
    )
    rows = [
        ["", "estimate", "95% interval", ""],
        ["fall in risk, in points", *_cells(found.effect.scaled(100), ".1f"), rates],
        ["offer_success", *_cells(success, ".0%"), against],
        ["customers saved", *_cells(found.saved, ",.0f"), f"by {pluralize(found.offers, 'offer')}"],
    ]
    if found.profit:
        name = "estimated profit" if campaign.assumes else "profit"
        rows.append([name, *_cells(found.profit, ",.0f"), f"after costs of {found.cost:,.0f}"])
    return rows


def parts_table(parts: Sequence[Part]) -> list[list[str]]:
    """Return a line for each band of risk, segment or period."""
    header = ["", "offers", "controls", "fall in risk", "95% interval", "saved"]
    rows = [header + (["profit", "95% interval"] if any(part.profit for part in parts) else [])]
    for part in parts:
        counts = [f"{part.offers:,}", f"{part.controls:,}"]
        profit = _cells(part.profit, ",.0f") if part.profit else []
        effect, saved = _cells(part.effect.scaled(100), ".1f"), f"{part.saved.estimate:z,.0f}"
        rows.append([f"{shorten(part.column, 20)} {shorten(part.value, 24)}", *counts, *effect, saved, *profit])
    return rows


def caveats(campaign: Campaign) -> Iterator[str]:
    """Yield what the figures assume, and which offers they leave out."""
    if campaign.assumes:
        yield f"This assumes {campaign.assumes}."
    counts = {"with no outcome": campaign.waiting, "that had no control group": campaign.unmeasured}
    if campaign.overall and any(counts.values()):
        left_out = (f"{pluralize(count, 'offer')} {which}" for which, count in counts.items() if count)
        yield f"These figures leave out {' and '.join(left_out)}."


def _cells(found: Interval, style: str) -> list[str]:
    estimate, low, high = (f"{value:z{style}}" for value in (found.estimate, found.low, found.high))
    return [
        estimate if math.isfinite(found.estimate) else "-",
        f"{low} to {high}" if math.isfinite(found.low) else f"up to {high}",
    ]
