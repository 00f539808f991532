"""The box above a stored report that says what has become of its version since."""

import re
from collections.abc import Sequence
from html import escape

from churngate.report.history import Entry, move_sentence
from churngate.report.text import now

_BOX = re.compile(r'\n<section id="since".*?</section>', re.DOTALL)
# The report of an earlier release has no rule for it.
_STYLE = "border-left: 6px solid #1f6fb2; background: #eef5fb; padding: 4px 18px; margin-bottom: 12px"


def since_then(version: int, judged_against: int | None, moves: Sequence[Entry]) -> list[str]:
    """Return the sentences on all that has overtaken a version's report. Only a move to or from it changes them.

    For a version that was never in use, so does a move to or from the champion that it was judged against.
    """
    own = [move for move in moves if version in (move["previous"], move["version"])]
    if later := [move for move in own if (move["action"], move["version"]) != ("promote", version)]:
        is_champion = later[-1]["version"] == version
        state = f"is {'' if is_champion else 'no longer '}in use, as of {now()}"
        return [f"Version {version} {state}.", *map(move_sentence, later[-3:])]
    if not own and moves and moves[-1]["version"] != judged_against:
        return [f"Version {version} was not put to use, and the champion has changed since it was judged."]
    return []


def with_box(page: str, sentences: Sequence[str]) -> str:
    """Put sentences above a report, in the place of any earlier ones.

    >>> with_box(with_box("<body></body>", ["Replaced."]), [])
    '<body></body>'
    """
    page = _BOX.sub("", page, count=1)
    if not sentences:
        return page
    first, *rest = map(escape, sentences)
    box = (
        f'\n<section id="since" style="{_STYLE}"><p><b>Since this report: {first}</b> {" ".join(rest)}</p>'
        "<p>What follows, its advice included, is as it stood on the day of the run.</p></section>"
    )
    return page.replace("<body>", f"<body>{box}", 1)
