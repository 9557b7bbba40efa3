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
    # Each row's line in the file. Only a message needs it, so it is worked out on demand.
    lines: Callable[[], pl.Series]
    point: Point = "certain"
    unit: str = "line"
    # Rows that could not be cut into cells.
    broken: pl.DataFrame = field(default_factory=FAULTS.to_frame)
    # The rows above the header, each with its cells run together.
    titles: tuple[str, ...] = ()

    def places(self, rows: pl.Series | list[int]) -> list[str]:
        return [f"{self.name}, {self.unit} {line}" for line in self.lines().gather(rows)]


def numbered(frame: pl.DataFrame, first: int) -> Callable[[], pl.Series]:
    height = frame.height
    return lambda: pl.int_range(first, first + height, eager=True)


class AmbiguousError(Exception):
    """A value with two readings, which only the user can settle."""

    def __init__(self, row: int, cause: str) -> None:
        super().__init__(cause)
        self.row = row
