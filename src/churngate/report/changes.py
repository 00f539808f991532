"""What changed since the last scoring, for a reader."""

from textwrap import indent

from churngate.errors import pluralize
from churngate.explaining.changes import Cause, Changes, Price
from churngate.report.text import aligned

_CAUSES = {
    Cause.new_or_departed: "new or departed ids",
    Cause.data: "their data moved",
    Cause.model: "the model changed",
    Cause.data_or_model: "their data or the model",
    Cause.holding: "held by max_changes, now or last time",
    Cause.cooldown: "a cooldown began or ended",
    Cause.control: "the control group, now or last time",
}
_ALWAYS_SHOWN = (Cause.new_or_departed, Cause.data, Cause.model)
_UNITS = {
    "profit": "{:z,.0f} in profit, if offers work as declared",
    "cost": "{:z,.0f}, at the costs given for mistakes",
    "precision": "{:z,.1f} of the list's positives",
    "error": "{:z,.1f} right decisions",
}


def as_text(changes: Changes) -> str:
    """Return it all for a terminal."""
    return "\n".join([headline(changes), indent(aligned(_causes_table(changes), (0,)), "  "), *remarks(changes)])


def as_markdown(changes: Changes) -> str:
    """Return the table of causes."""
    header, *rows = _causes_table(changes)
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, ["---", "---:", "---:"], *rows))


def headline(changes: Changes) -> str:
    """Say how many joined and left."""
    joined, left = sum(changes.joined.values()), sum(changes.left.values())
    since = changes.since or "they were last scored"
    versions = "" if changes.old_version == changes.version else f" (version {changes.old_version})"
    return (
        f"since {since}{versions}, {pluralize(joined, 'id')} joined the yeses and {left:,} left: "
        f"{changes.yes_before:,} then, {changes.yes:,} now"
    )


def _causes_table(changes: Changes) -> list[list[str]]:
    """Return who joined and left, by cause."""
    counts = {cause: (changes.joined[cause.name], changes.left[cause.name]) for cause in Cause}
    always = _ALWAYS_SHOWN[:1] if any(counts[Cause.data_or_model]) else _ALWAYS_SHOWN
    rows = [
        [_CAUSES[cause], *map("{:,}".format, both)] for cause, both in counts.items() if any(both) or cause in always
    ]
    return [["because", "joined", "left"], *rows]


def remarks(changes: Changes) -> list[str]:
    """Say how many returning ids changed, and what keeping them steady is expected to cost."""
    lines, drawn = [], changes.joined[Cause.control.name]
    apart = ", apart from the control group" if drawn or changes.left[Cause.control.name] else ""
    if changes.returning:
        share = changes.changed / changes.returning
        lines.append(f"{changes.changed:,} of {changes.returning:,} returning ids changed ({share:.1%}){apart}")
    if changes.cooldown:
        lines.append(f"cooldown altered {_priced(changes.cooldown)}")
    if changes.holding and changes.allowed is not None:
        budget = pluralize(changes.allowed, "new name" if changes.is_list else "change")
        outside = " outside a cooldown" if changes.cooldown and not changes.is_list else ""
        lines.append(f"max_changes allows {budget}{outside}, and held {_priced(changes.holding)}")
        if changes.is_list and (joined := sum(changes.joined.values()) - drawn) > changes.allowed:
            lines.append(f"{joined:,} names are new all the same, since that many places had no member to keep them")
    return lines


def _priced(price: Price) -> str:
    rows, amount = pluralize(price.rows, "decision"), _UNITS[price.measure].format(abs(price.cost))
    return f"{rows}, which is expected to {'cost' if price.cost >= 0 else 'gain'} {amount}" if price.rows else rows
