"""One file as a table of valid events, and its rows that are not."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import polars as pl

from wagonwatch.adapters.files.cells import as_text, tidy
from wagonwatch.adapters.files.columns import Columns
from wagonwatch.adapters.files.delimited import read_delimited
from wagonwatch.adapters.files.fields import EMPTY, Fields
from wagonwatch.adapters.files.finding import as_utf8, unpacked
from wagonwatch.adapters.files.history import BadRow
from wagonwatch.adapters.files.sheet import FAULTS, AmbiguousError, Sheet
from wagonwatch.adapters.files.structured import read_json_lines, read_parquet, read_workbook
from wagonwatch.core.config.fleet import FleetConfig
from wagonwatch.core.errors import UserError
from wagonwatch_schemas.fields import MAX_MESSAGE_BYTES, MAX_READINGS

_FIXED_FIELDS_BYTES = 2048
_REMARK = r"(?i)^(# |```|(grand |sub-?)?(totals?|total général|summe|gesamt)\s*:?$)"


@contextmanager
def open_sheet(path: Path, layout: Columns) -> Iterator[Sheet]:
    """A file's cells. Its lines can be asked for until the block ends."""
    name = str(path)
    with ExitStack() as stack:
        plain, form = stack.enter_context(unpacked(path))
        sheet: Sheet | None
        if not plain.stat().st_size:
            sheet = None
        elif form == "parquet":
            sheet = read_parquet(plain, name)
        elif form == "xlsx":
            sheet = read_workbook(plain, name, layout)
        else:
            text = stack.enter_context(as_utf8(plain, layout.source.encoding, name))
            sheet = read_json_lines(text, name) if form == "jsonl" else read_delimited(text, name, layout)
        if sheet is None:
            raise UserError(f"{name} is empty, as after a failed export. Export it again, or remove it.")
        yield sheet


class EventTable:
    """`events` are the good rows of a sheet. `faults` has the first fault of each other row."""

    def __init__(self, sheet: Sheet, layout: Columns, fleet: FleetConfig) -> None:
        self.sheet, self.layout = sheet, layout
        positions = layout.assign(sheet.headers, sheet.name)
        layout.require(positions, sheet.headers, sheet.name)
        self.headers = {name: " + ".join(sheet.headers[p] for p in at) for name, at in positions.items()}

        cells, self._origin = sheet.cells, None
        if (filler := _filler(sheet, positions["wagon_id"][0])).any():
            cells, self._origin = cells.filter(~filler), (~filler).arg_true()
        self.cells = {name: _joined([cells.to_series(p) for p in at]) for name, at in positions.items()}

        fields = Fields(self.cells, layout, fleet, sheet.point)
        frame = pl.DataFrame([c for name in self.cells if (c := self._column(fields, name)) is not None])
        further = [name for name in frame.columns if name not in layout.schema]
        absent = (pl.lit(None, dtype).alias(n) for n, dtype in layout.schema.items() if n not in frame)
        frame = frame.with_columns(absent).select(*layout.schema, *map(pl.selectors.by_name, further))

        found = [f.with_columns(column=pl.lit(name)) for name, fs in fields.faults.items() for f in fs]
        faults = pl.concat([self._broken(), *_oversized(frame, further), *found], how="diagonal")
        unwanted = faults["row"]
        if layout.table == "maintenance" and fleet.files.kinds.ignore:
            ignored = (frame["kind"] == "ignore").arg_true()
            faults = faults.filter(~pl.col("row").is_in(ignored.implode()) | pl.col("column").is_null())
            unwanted = pl.concat([unwanted, ignored])
        self.faults = faults.unique("row", keep="first", maintain_order=True).sort("row")
        self.events, self._kept = frame, None
        if len(unwanted):
            keep = pl.repeat(True, frame.height, eager=True).scatter(unwanted.unique().sort(), False)
            self.events, self._kept = frame.filter(keep), keep.arg_true()

    def _column(self, fields: Fields, name: str) -> pl.Series | None:
        # Telemetry exports carry place names and remarks, which are no fault unless a feature reads them.
        spare = self.layout.table == "telemetry" and name not in (*self.layout.schema, *self.layout.used)
        try:
            values = fields.convert(name)
        except AmbiguousError as doubt:
            if spare:
                return None
            place = self._places(pl.Series([doubt.row]))[0]
            value = as_text(self.cells[name].slice(doubt.row, 1))[0]
            raise UserError(f"{place}: {self.headers[name]} {value!r} {doubt}") from None
        if spare and name in fields.faults:
            del fields.faults[name]
            return None
        return values

    def _broken(self) -> pl.DataFrame:
        broken = self.sheet.broken.with_columns(column=pl.lit(None, pl.String))
        if self._origin is None:
            return broken
        return broken.with_columns(row=self._origin.search_sorted(broken["row"]))

    def _places(self, rows: pl.Series) -> list[str]:
        return self.sheet.places(rows if self._origin is None else self._origin.gather(rows))

    def place(self, event: int) -> str:
        """Where a row of `events` is in the file."""
        return self._places(pl.Series([event if self._kept is None else self._kept[event]]))[0]

    def bad_rows(self, limit: int | None = None) -> list[BadRow]:
        faults = self.faults if limit is None else self.faults.head(limit)
        if faults.is_empty():
            return []
        rows = faults["row"]
        texts = pl.DataFrame({name: as_text(column.gather(rows)) for name, column in self.cells.items()})
        bad = []
        for place, (_, cause, name), row in zip(
            self._places(rows), faults.iter_rows(), texts.iter_rows(named=True), strict=True
        ):
            cells = {column: text for column, text in row.items() if text}
            if name is not None:
                value = "" if cause == EMPTY else f" {cells.get(name, '')[:60]!r}"
                cause = f"{self.headers[name]}{value} {cause}"
            bad.append(BadRow(self.layout.table, place, cause, cells))
        return bad


def _joined(parts: list[pl.Series]) -> pl.Series:
    """A date beside its time of day. Workbooks store the latter on the last day of 1899."""
    if len(parts) == 1:
        return parts[0]
    first, *rest = (tidy(part, ()) for part in parts)
    first = first.str.replace(r"[T ]00:00(:00)?$", "")
    clocks = [part.str.replace(r"^1899-12-3[01][T ]?", "").replace("", None) for part in rest]
    joined = pl.select(pl.concat_str(first, *clocks, separator=" ", ignore_nulls=True)).to_series()
    return joined.set(first.is_null(), None)


def _filler(sheet: Sheet, id_position: int) -> pl.Series:
    """Blank rows, comments, totals, and the header again where exports were joined."""
    cells = sheet.cells
    if cells.is_empty():
        return pl.Series(dtype=pl.Boolean)
    ids = cells.to_series(id_position)
    filler = pl.repeat(False, cells.height, eager=True)
    suspect = ids.is_null()
    if ids.dtype == pl.String:
        distinct = ids.unique().drop_nulls()
        words = tidy(distinct, (), words=True)
        header = words == sheet.headers[id_position].strip()
        if header.any():
            filler = ids.is_in(distinct.filter(header).implode()).fill_null(False)
        if len(odd := distinct.filter(words.is_null() | words.str.contains(_REMARK))):
            suspect |= ids.is_in(odd.implode()).fill_null(False)
    if suspect.any():
        rows = suspect.arg_true()
        texts = pl.DataFrame([tidy(column, (), words=True) for column in cells[rows]])
        blank = texts.select(pl.all_horizontal(pl.all().is_null())).to_series()
        blank |= texts.select(pl.coalesce(pl.all())).to_series().str.contains(_REMARK).fill_null(False)
        filler = filler.scatter(rows.filter(blank), True)
    return filler.scatter(sheet.broken["row"], False)


def _oversized(frame: pl.DataFrame, further: list[str]) -> Iterator[pl.DataFrame]:
    """Rows that would be too much for one message."""
    limits = {}
    if len(further) > MAX_READINGS:
        count = pl.sum_horizontal(pl.col(name).is_not_null() for name in further)
        limits[f"it has more than {MAX_READINGS} readings or attributes"] = count > MAX_READINGS
    if texts := [name for name in further if frame.schema[name] == pl.String]:
        size = pl.sum_horizontal(pl.col(name).str.len_bytes() + len(name.encode()) + 6 for name in texts)
        limits[f"it is longer than a message's {MAX_MESSAGE_BYTES} bytes"] = (
            size > MAX_MESSAGE_BYTES - _FIXED_FIELDS_BYTES
        )
    for cause, over in limits.items():
        rows = frame.select(over).to_series().arg_true()
        yield rows.to_frame("row").with_columns(cause=pl.lit(cause)).cast(FAULTS)
