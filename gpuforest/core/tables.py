"""Rows of text as a table, for a terminal or a notebook."""

from collections.abc import Sequence
from html import escape


def format_table(rows: list[list[str]], n_left: int = 1) -> str:
    """Columns, the first `n_left` set to the left and the rest to the right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(
        "  ".join(
            cell.ljust(width) if i < n_left else cell.rjust(width)
            for i, (cell, width) in enumerate(zip(row, widths, strict=True))
        ).rstrip()
        for row in rows
    )


def html_table(rows: list[list[str]]) -> str:
    """As `format_table`, with the first row as headings."""

    def cells(row: list[str], tag: str) -> str:
        sides = ["left"] + ["right"] * (len(row) - 1)
        aligned = zip(row, sides, strict=True)
        return "".join(f'<{tag} style="text-align: {side}">{escape(cell)}</{tag}>' for cell, side in aligned)

    body = "".join(f"<tr>{cells(row, 'td')}</tr>" for row in rows[1:])
    return f"<table><thead><tr>{cells(rows[0], 'th')}</tr></thead><tbody>{body}</tbody></table>"


def html_lines(title: str, text: str) -> str:
    """A bold line, and then text that keeps its lines and spacing."""
    return (
        f'<div><strong>{escape(title)}</strong><pre style="white-space: pre-wrap">{escape(text)}</pre></div>'
    )


def some_of(names: Sequence[str], most: int = 3) -> str:
    """The first few, and how many more there are."""
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")
