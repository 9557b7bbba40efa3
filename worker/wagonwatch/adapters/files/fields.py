"""One column of cells as one field of an event, with the cells that cannot be."""

import re
from collections.abc import Callable
from functools import cached_property

import polars as pl

from wagonwatch.adapters.files.cells import FLAGS, as_text, tidy
from wagonwatch.adapters.files.columns import REQUIRED, Columns
from wagonwatch.adapters.files.numbers import Numbers
from wagonwatch.adapters.files.sheet import FAULTS, Point
from wagonwatch.adapters.files.times import in_utc, parse_times
from wagonwatch.core.config.files import NUMBERED_DATES, word_key
from wagonwatch.core.config.fleet import FleetConfig
from wagonwatch_schemas.events import KINDS
from wagonwatch_schemas.fields import FIRST_YEAR, MAX_ID_LENGTH, MAX_MAGNITUDE, MAX_TEXT_LENGTH, MAX_TRIP_KM

KM_PER_MILE = 1.609344
EMPTY = "is empty"

_DISTANCES = {"odometer_km": MAX_MAGNITUDE, "distance_km": MAX_TRIP_KM}
_ROUNDED_ID = r"^[0-9]([.,][0-9]+)?E\+[0-9]{2}$"
_ROUNDED = "was rounded by a spreadsheet; export the column as text"
_NOT_A_DATE = (
    f"is not a date from {FIRST_YEAR} on; for an unusual spelling, set date_format under [files], "
    'as in "%d/%m/%Y %H:%M" or "excel"'
)


class Fields:
    """Converts the columns of one sheet, and collects the faults of each."""

    def __init__(
        self, cells: dict[str, pl.Series], layout: Columns, fleet: FleetConfig, point: Point
    ) -> None:
        self.cells, self.layout, self.fleet, self.point = cells, layout, fleet, point
        self.source = layout.source
        self.faults: dict[str, list[pl.DataFrame]] = {}

    def convert(self, name: str) -> pl.Series:
        role = self.layout.role(name)
        if name == "wagon_id":
            values = self._by_distinct(name, self._wagon_id)
        elif name == "kind" and name in self.layout.schema:
            values = self._by_distinct(name, self._kind)
        elif role == "flag":
            values = self._by_distinct(name, _flag) == "true"
        else:
            values = {"text": self._text, "number": self._number, "time": self._time}[role](name)
        if name in REQUIRED[self.layout.table] and values.null_count():
            self._refuse(
                name, tidy(self.cells[name], self.source.missing).is_null() & values.is_null(), EMPTY
            )
        if self.layout.table == "wagons" and name not in self.layout.schema:
            values = self._iso(values) if role == "time" else as_text(values)
        return values.alias(name)

    def _refuse(self, name: str, wrong: pl.Series, cause: str | pl.Series) -> None:
        if wrong.any():
            causes = pl.lit(cause) if isinstance(cause, str) else cause.filter(wrong)
            found = wrong.arg_true().to_frame("row").with_columns(cause=causes)
            self.faults.setdefault(name, []).append(found.cast(FAULTS))

    def _by_distinct(self, name: str, read: Callable[[str], str]) -> pl.Series:
        """Run Python once for each different value. `read` raises `ValueError` with the cause."""
        column = self.cells[name]
        column = column if column.dtype.is_integer() else as_text(column)
        distinct = column.unique().drop_nulls()
        meanings: list[str | None] = []
        causes = {}
        words = tidy(distinct, self.source.missing, words=self.layout.role(name) == "text")
        for cell, word in zip(distinct, words, strict=True):
            try:
                meanings.append(None if word is None else read(word))
            except ValueError as error:
                meanings.append(None)
                causes[cell] = str(error).removeprefix(f"{word!r} ")
        if causes:
            cause = column.replace_strict(causes, default=None, return_dtype=pl.String)
            self._refuse(name, cause.is_not_null(), cause)
        if meanings == distinct.to_list():
            return as_text(column)
        return column.replace_strict(distinct, pl.Series(meanings, dtype=pl.String), default=None)

    def _wagon_id(self, typed: str) -> str:
        if "E+" in typed and re.match(_ROUNDED_ID, typed):
            raise ValueError(_ROUNDED)
        if len(typed) > MAX_ID_LENGTH:
            raise ValueError(f"is longer than {MAX_ID_LENGTH} characters")
        if not (wagon := self.fleet.conventions.wagon_id(typed)):
            raise ValueError(EMPTY)
        return wagon

    @cached_property
    def _kinds(self) -> dict[str, str]:
        return self.fleet.files.kinds.meanings()

    def _kind(self, word: str) -> str:
        if kind := self._kinds.get(word_key(word)):
            return kind
        raise ValueError(f"is not one of {', '.join(KINDS)}; give its meaning under [files.kinds]")

    def _text(self, name: str) -> pl.Series:
        # Rows that shared the event id "NA" would become one event.
        text = tidy(self.cells[name], self.source.missing, words=name != "event_id")
        limit = MAX_ID_LENGTH if name == "event_id" else MAX_TEXT_LENGTH
        if (text.str.len_bytes() > limit).any():
            self._refuse(name, text.str.len_chars() > limit, f"is longer than {limit} characters")
        if name == "event_id":
            self._refuse(name, text.str.contains(_ROUNDED_ID), _ROUNDED)
        return text

    @cached_property
    def _written_numbers(self) -> dict[str, Numbers]:
        return {
            name: Numbers(tidy(column, self.source.missing))
            for name, column in self.cells.items()
            if self.layout.role(name) == "number" and not _is_number(column)
        }

    def _number(self, name: str) -> pl.Series:
        column = self.cells[name]
        if _is_number(column):
            # Through text, a 32-bit 0.1 stays 0.1.
            values = (column.cast(pl.String) if column.dtype == pl.Float32 else column).cast(pl.Float64)
            if (
                marks := pl.Series(self.source.missing, dtype=pl.String)
                .cast(pl.Float64, strict=False)
                .to_list()
            ):
                values = values.set(values.is_in(marks).fill_null(False), None)
        else:
            written = self._written_numbers[name]
            values = written.values(self.source.decimal, self.point, self._written_numbers.values())
            self._refuse(name, values.is_null() & written.text.is_not_null(), "is not a number")
        if values.is_nan().any():
            values = values.fill_nan(None)
        if name in _DISTANCES and name in self.layout.schema:
            values = values * KM_PER_MILE if self.source.distance_unit == "miles" else values
            self._refuse(name, values < 0, "is a negative distance")
            self._refuse(name, values > _DISTANCES[name], f"is more than {_DISTANCES[name]:g} km")
        else:
            beyond = (values > MAX_MAGNITUDE) | (values < -MAX_MAGNITUDE)
            self._refuse(name, beyond, f"is beyond {MAX_MAGNITUDE:g}")
        return values

    def _time(self, name: str) -> pl.Series:
        column, zone = self.cells[name], self.fleet.conventions.zone
        if column.dtype in (pl.Date, pl.Datetime):
            values = in_utc(column, zone)
        else:
            column = tidy(column, self.source.missing)
            if name not in self.layout.schema and self.source.date_format not in NUMBERED_DATES:
                # Registers often give only the year, or the month, of building.
                column = column.str.replace(r"^((19|20)\d\d)$", "${1}-01")
                column = column.str.replace(r"^((19|20)\d\d-\d\d)$", "${1}-01")
            values = parse_times(column, self.source.date_format, zone)
        if values.null_count() > column.null_count():
            self._refuse(name, values.is_null() & column.is_not_null(), _NOT_A_DATE)
        return values

    def _iso(self, times: pl.Series) -> pl.Series:
        local = as_text(
            times.dt.convert_time_zone(self.fleet.conventions.timezone).dt.replace_time_zone(None)
        )
        return as_text(times).zip_with(local.str.contains("T").fill_null(True), local)


def _is_number(column: pl.Series) -> bool:
    return column.dtype.is_numeric() or column.dtype in (pl.Boolean, pl.Null)


def _flag(word: str) -> str:
    if (flag := FLAGS.get(word.casefold())) is None:
        raise ValueError("is neither true nor false")
    return "true" if flag else "false"
