"""A table for a terminal."""

from collections.abc import Sequence

from wagonwatch.adapters.terminal.alert_text import printable


def align(table: Sequence[Sequence[str]], text_columns: int = 1) -> list[str]:
    """The first `text_columns` are set to the left, and the rest as numbers."""
    rows = [[printable(cell) for cell in row] for row in table]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    sides = ["<" if n < text_columns else ">" for n in range(len(widths))]
    return ["".join(map("  {:{}{}}".format, row, sides, widths)).rstrip() for row in rows]
