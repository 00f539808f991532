"""A scoring's control group, for a reader."""

from churngate.errors import pluralize
from churngate.explaining.control import ControlSize


def sentences(size: ControlSize) -> list[str]:
    """Say how many are left alone, and how many it takes."""
    if not size.candidates:
        return ["no row has a yes, so there is no control group"]
    drawn = f"left {size.rows:,} of {pluralize(size.candidates, 'candidate')} alone, as a control group"
    if size.needed is None or size.scorings is None:
        return [drawn if size.rows else "the list takes every row that can be on it, so there is no control group"]
    when = "this scoring has enough" if size.scorings == 1 else f"{size.scorings:,} scorings like this one"
    supposed = "" if size.is_declared else " (a guess, since offer_success is not set)"
    return [drawn, f"to show that {size.success * 100:g}% of offers work{supposed}, it needs {size.needed:,}: {when}"]
