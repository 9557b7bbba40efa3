"""A file's cells, before they mean anything."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

import polars as pl

FAULTS = pl.Schema({"row": pl.UInt32(), "cause": pl.String()})

# What 1.234 is when nothing else in the file tells: in JSON, certainly a decimal; in a
# comma-separated file, very likely; elsewhere, not known.
Point = Literal["certain", "likely", "unknown"]


@dataclass(frozen=True)
class Sheet:
    name: str
    headers: list[str]
    # One column for each header, in that order.
    cells: pl.DataFrame
    # The lines in the file of at least so many first rows. Only a message needs them, so they come on demand.
    lines: Callable[[int], pl.Series]
    point: Point = "certain"
    unit: str = "line"
    # Rows that could not be cut into cells.
    broken: pl.DataFrame = field(default_factory=FAULTS.to_frame)
    # The rows above the header, each with its cells run together.
    titles: tuple[str, ...] = ()

    def places(self, rows: pl.Series) -> list[str]:
        lines = self.lines(max(rows, default=0) + 1)
        return [f"{self.name}, {self.unit} {line}" for line in lines.gather(rows)]


def numbered(first: int) -> Callable[[int], pl.Series]:
    return lambda count: pl.int_range(first, first + count, eager=True)


class AmbiguousError(Exception):
    """A value with two readings, which only the user can settle."""

    def __init__(self, row: int, cause: str) -> None:
        super().__init__(cause)
        self.row = row
