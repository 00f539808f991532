"""What changed since the last scoring, for a reader."""

from churngate.errors import pluralize
from churngate.explaining.changes import Cause, Changes, Price
from churngate.report.blocks import Grid

_CAUSES = {
    Cause.new_or_departed: "new or departed ids",
    Cause.data: "their data moved",
    Cause.model: "the model changed",
    Cause.data_or_model: "their data or the model",
    Cause.holding: "held by max_changes, now or last time",
    Cause.cooldown: "a cooldown began or ended",
}
_ALWAYS_SHOWN = (Cause.new_or_departed, Cause.data, Cause.model)
_UNITS = {
    "profit": "{:z,.0f} in profit",
    "precision": "{:z,.1f} of the list's positives",
    "error": "{:z,.1f} right decisions",
}


def headline(changes: Changes) -> str:
    """Say how many joined and left."""
    joined, left = sum(changes.joined.values()), sum(changes.left.values())
    versions = "" if changes.old_version == changes.version else f" and version {changes.old_version}"
    return (
        f"since {changes.since}{versions}, {pluralize(joined, 'id')} joined the yeses and {left:,} left: "
        f"{changes.yes_before:,} then, {changes.yes:,} now"
    )


def causes_table(changes: Changes) -> Grid:
    """Return who joined and left, by cause."""
    counts = {cause: (changes.joined[cause.name], changes.left[cause.name]) for cause in Cause}
    always = _ALWAYS_SHOWN[:1] if any(counts[Cause.data_or_model]) else _ALWAYS_SHOWN
    rows = [
        [_CAUSES[cause], *map("{:,}".format, both)] for cause, both in counts.items() if any(both) or cause in always
    ]
    return Grid([["because", "joined", "left"], *rows], (0,))


def remarks(changes: Changes) -> list[str]:
    """Say how many returning ids changed, and what keeping them steady is expected to cost."""
    lines = []
    if changes.returning:
        share = changes.changed / changes.returning
        lines.append(f"{changes.changed:,} of {changes.returning:,} returning ids changed ({share:.1%})")
    for key, price in (("cooldown", changes.cooldown), ("max_changes", changes.holding)):
        if price:
            lines.append(f"{key} altered {pluralize(price.rows, 'decision')}{_cost(price) if price.rows else ''}")
    return lines


def _cost(price: Price) -> str:
    amount = _UNITS[price.measure].format(abs(price.cost))
    return f", which is expected to {'cost' if price.cost >= 0 else 'gain'} {amount}"
