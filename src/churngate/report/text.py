"""Plain text, for a terminal or for Markdown."""

import math
import re
import textwrap
from collections.abc import Container, Sequence
from datetime import UTC, datetime


def now() -> str:
    """Return the time, to the minute."""
    return f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC"


def wrapped(text: str, indent: str = "") -> str:
    """Wrap prose, but never inside a flag."""
    return textwrap.fill(text, 100, subsequent_indent=indent, break_on_hyphens=False, break_long_words=False)


def written(value: float | None, style: str, unknown: str = "") -> str:
    """Format a figure that may be unknown."""
    return unknown if value is None or math.isnan(value) else format(value, style)


def percent(value: float | None, digits: int = 1) -> str:
    """Format a share that may be unknown."""
    return written(value, f".{digits}%", "n/a")


def aligned(rows: Sequence[Sequence[str]], left: Container[int] = (0, -1)) -> str:
    """Lay rows out in columns. Those in `left`, where -1 is the last, are flush left and the others flush right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]

    def padded(at: int, cell: str) -> str:
        return cell.ljust(widths[at]) if at in left or at - len(widths) in left else cell.rjust(widths[at])

    return "\n".join("  ".join(padded(at, cell) for at, cell in enumerate(row)).rstrip() for row in rows)


def markdown_literal(text: str) -> str:
    """Write what Markdown or HTML would act on as character references."""
    return re.sub(r"[\\`*_\[\]<>&|!#~@:]", lambda match: f"&#{ord(match[0])};", " ".join(text.split()))
