"""The table of segments and what it shows, for a terminal, a page and Markdown, whichever command measured them."""

import math
from collections.abc import Callable, Iterator, Sequence

from churngate.errors import shorten
from churngate.gating.result import CheckResult
from churngate.gating.segments import Burden, Segment, by_column
from churngate.metrics.intervals import Interval
from churngate.report.blocks import Grid
from churngate.report.text import wrapped, written

_IN_TERMINAL, _MOST_NAMED = 10, 3
_FIGURES: dict[str, Callable[[Segment], str]] = {
    "yeses": lambda one: _with_margin(one.yes_rate),
    "false pos.": lambda one: _with_margin(one.false_positive_rate),
    "false neg.": lambda one: _with_margin(one.false_negative_rate),
    "predicted": lambda one: _points(one.predicted_rate),
    "observed": lambda one: _with_margin(one.positive_rate),
    "flips": lambda one: _points(one.flips.estimate if one.flips else None),
    "held": lambda one: _points(one.held.estimate if one.held and (one.held.estimate or one.held.others > 0) else None),
}


def segment_table(segments: Sequence[Segment], *, in_brief: bool = False) -> list[list[str]]:
    """Return a header and a row for each segment, in percent. A figure that no segment has gets no column."""
    figures = {heading: write for heading, write in _FIGURES.items() if any(map(write, segments))}
    rows = [["segment", "rows", *figures]]
    for one in segments:
        name = f"{shorten(one.column, 16)}={shorten(one.value, 24)}" if in_brief else f"{one.column} = {one.value}"
        cells = (write(one) or "-" for write in figures.values())
        rows.append([name if one.is_compared else f"{name} *", f"{one.rows:,}", *cells])
    return rows


def limit_table(segments: Sequence[Segment], kind: str) -> list[list[str]]:
    """Return a header and each segment's check of `churn` or `calibration`; nothing where none has that check."""
    label, style = {"churn": ("churn", ".2%"), "calibration": ("K", ".3f")}[kind]
    rows = [
        [
            f"{one.column} = {one.value}" + (f" ({one.caveat})" if one.caveat else ""),
            *(written(figure, style, "n/a") for figure in (check.estimate, check.bound, check.limit)),
            check.status,
        ]
        for one in segments
        if (check := getattr(one, kind))
    ]
    return [["segment", label, "bound", "limit", "result"], *rows] if rows else []


def segment_blocks(segments: Sequence[Segment]) -> list[str | Grid]:
    """Return the table and its findings for a terminal. Of many segments it has the notable and the largest."""
    if not segments:
        return []
    notable = [one for own in by_column(segments).values() for one in _extremes(own)]
    notable += [one for one in segments if _is_concentrated(one.flips) or _is_concentrated(one.held)]
    chosen = list(dict.fromkeys(one.name for one in [*notable, *sorted(segments, key=lambda one: -one.rows)]))
    shown = [one for one in segments if one.name in chosen[:_IN_TERMINAL]]
    more = f"; --json has {len(segments) - len(shown)} more" if len(shown) < len(segments) else ""
    table = Grid(segment_table(shown, in_brief=True), left=(0,), title=f"by segment, in % with 95% margins{more}")
    return [table, "\n".join(wrapped(line, "  ") for line in segment_findings(segments))]


def segment_findings(segments: Sequence[Segment]) -> Iterator[str]:
    """Say how far the shares differ, whether flips or held rows fall on one segment, and where calibration is worst."""
    ratios = [
        f"{shorten(column, 30)} {_lowest(own, 'yes_ratio')} for yeses, {_lowest(own, 'no_ratio')} for noes"
        for column, own in by_column([one for one in segments if one.is_compared]).items()
        if len(own) > 1
    ]
    if ratios:
        small = "" if all(one.is_compared for one in segments) else ", without the small segments marked *"
        yield f"lowest over highest share{small}: {'; '.join(ratios)}"
    elif not all(one.is_compared for one in segments):
        yield "the segments marked * are too small to compare"
    spread = []
    for kind, called in (("flips", "flips"), ("held", "held rows")):
        burdens = [(one, found) for one in segments if (found := getattr(one, kind)) and found.estimate]
        if worst := [pair for pair in burdens if pair[1].is_concentrated]:
            yield _on_burden(sorted(worst, key=lambda pair: -pair[1].low), called)
        elif burdens:
            spread.append(called)
    if spread:
        yield f"no segment has clearly more than its share of the {' or the '.join(spread)}"
    if checked := [(one, one.calibration) for one in segments if one.calibration]:
        yield _on_calibration(checked)
        if not any(one.false_positive_rate or one.false_negative_rate for one in segments):
            yield "there are no error rates, since few of the yeses, or of the noes, have a usable outcome"


def _on_burden(worst: Sequence[tuple[Segment, Burden]], called: str) -> str:
    named = (
        f"{shorten(one.name)} ({found.estimate:.1%}, against {found.others:.1%} of other rows)"
        for one, found in worst[:_MOST_NAMED]
    )
    more = f" and {len(worst) - _MOST_NAMED} more" if worst[_MOST_NAMED:] else ""
    return f"{called} fall on {', '.join(named)}{more}"


def _on_calibration(checked: Sequence[tuple[Segment, CheckResult]]) -> str:
    failed = sorted((pair for pair in checked if pair[1].status == "fail"), key=lambda pair: -pair[1].estimate)
    if not failed:
        passed = sum(check.passed for _, check in checked)
        return f"calibration fails in no segment, and is proved in {passed} of {len(checked)}"
    (one, check), more = failed[0], f", and in {len(failed) - 1} more" if failed[1:] else ""
    return f"calibration fails where {shorten(one.name)} (K {check.estimate:.3f}, limit {check.limit:.3f}){more}"


def _extremes(segments: Sequence[Segment]) -> list[Segment]:
    ranked = sorted((one for one in segments if one.is_compared), key=lambda one: one.yes_rate.estimate)
    return [ranked[0], ranked[-1]]


def _lowest(segments: Sequence[Segment], ratio: str) -> str:
    return written(min(getattr(one, ratio) for one in segments), ".2f", "n/a")


def _is_concentrated(found: Burden | None) -> bool:
    return bool(found and found.is_concentrated)


def _points(share: float | None) -> str:
    return "" if share is None or math.isnan(share) else f"{100 * share:.1f}"


def _with_margin(found: Interval | None) -> str:
    """An interval is lopsided near 0 and 1. The margin is its longer side."""
    if not found:
        return ""
    margin = 100 * max(found.estimate - found.low, found.high - found.estimate)
    return f"{_points(found.estimate)} ±{margin:{'.1f' if margin < 9.95 else '3.0f'}}"
