"""A result as paragraphs and tables, which a terminal and a notebook each lay out in their own way."""

import base64
from abc import ABC, abstractmethod
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass
from html import escape

from churngate.report.text import aligned


@dataclass(frozen=True)
class Grid:
    """A header and rows of text. The columns in `left`, where -1 is the last, are flush left."""

    rows: Sequence[Sequence[str]]
    left: Container[int] = (0, -1)
    title: str = ""

    def __str__(self) -> str:
        return "\n".join(filter(None, [self.title, aligned(self.rows, self.left)]))

    def as_html(self) -> str:
        """Return the table, with every cell escaped."""

        def cells(tag: str, row: Sequence[str]) -> Iterator[str]:
            for at, cell in enumerate(row):
                side = "left" if at in self.left or at - len(row) in self.left else "right"
                yield f'<{tag} style="text-align:{side}">{escape(cell)}</{tag}>'

        header, *rows = (f"<tr>{''.join(cells('td' if at else 'th', row))}</tr>" for at, row in enumerate(self.rows))
        title = f"<p><b>{escape(self.title)}</b></p>" if self.title else ""
        return f'{title}<table style="margin:1em 0"><thead>{header}</thead><tbody>{"".join(rows)}</tbody></table>'


class Shown(ABC):
    """A result that prints as its command does, and shows as HTML in a notebook."""

    @abstractmethod
    def blocks(self) -> Sequence[str | Grid]:
        """Return the paragraphs and the tables, in order."""

    def pictures(self) -> Sequence[bytes]:
        """Return the PNG files that a notebook shows below them."""
        return ()

    def __repr__(self) -> str:
        return "\n\n".join(map(str, self.blocks()))

    def _repr_html_(self) -> str:
        parts = [
            block.as_html() if isinstance(block, Grid) else f'<p style="white-space:pre-line">{escape(block)}</p>'
            for block in self.blocks()
        ]
        for png in map(base64.b64encode, self.pictures()):
            parts.append(f'<img alt="A plot of these figures" width="760" src="data:image/png;base64,{png.decode()}">')
        # Without these classes, a notebook would typeset whatever stands between two dollar signs.
        return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'
