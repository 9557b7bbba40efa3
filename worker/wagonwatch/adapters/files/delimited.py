"""CSV and its kin."""

import csv
import re
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path

import polars as pl

from wagonwatch.adapters.files import numbers, times
from wagonwatch.adapters.files.columns import HEADER_WITHIN, Columns
from wagonwatch.adapters.files.finding import open_utf8
from wagonwatch.adapters.files.limits import REQUIRED
from wagonwatch.adapters.files.lines import BoxedRows, QuotedRows, Row, is_boxed, unclosed
from wagonwatch.adapters.files.sheet import FAULTS, Point, Sheet

# From this size on, it pays to let Polars parse numbers and times as it reads.
TYPED_FROM_BYTES = 1 << 20
_SAMPLE_ROWS = 2000
_CHUNK_ROWS = 50_000
_BLOCK_BYTES = 1 << 18


def read_delimited(path: Path, name: str, layout: Columns) -> Sheet | None:
    with open_utf8(path) as file:
        head = list(islice(file, 2 * HEADER_WITHIN))
    if head and "\0" in head[0]:
        raise UnicodeError
    separator = layout.source.separator or _separator(head, layout)
    rows = _rows(head, separator)
    at = layout.header_row(rows[:HEADER_WITHIN])
    if at is None:
        return None
    point: Point = "likely" if separator == "," else "unknown"
    titles = tuple(map("".join, rows[:at]))
    if separator == "|" and is_boxed(head, at):
        boxed = BoxedRows(head[at], first_line=at + 2)
        return _sheet_of_lines(path, name, boxed.headers, at + 1, boxed.rows, separator)

    # A header cell may be wrapped over several lines.
    reader = csv.reader(head[at:], delimiter=separator, skipinitialspace=True, strict=_is_open(head[at]))
    try:
        headers = next(reader)
    except csv.Error:
        raise unclosed(name, at + 1) from None
    skip = at + reader.line_num

    # Polars knows neither the old Mac line ending nor a space before an opening quote.
    if not re.search(rf'\r(?!\n)|{re.escape(separator)} +"', "".join(head)) and separator != " ":
        scan = _Scan(path, separator, skip, len(headers))
        cells = scan.read(layout, headers, name, point)
        if cells is not None:
            return Sheet(name, headers, cells, scan.lines, point, titles=titles)
    columns = layout.assign(headers, name)
    key_positions = [position for field in REQUIRED[layout.table] for position in columns.get(field, ())]
    quoted = QuotedRows(name, separator, len(headers), key_positions, first_line=skip + 1)
    sheet = _sheet_of_lines(path, name, headers, skip, quoted.rows, separator)
    return replace(sheet, point=point, titles=titles)


def _is_open(line: str) -> bool:
    return line.count('"') % 2 == 1


def _rows(head: list[str], separator: str) -> list[list[str]]:
    """One row for each line, so that a stray quote in a title hides nothing below it."""
    rows = []
    for number, line in enumerate(head):
        wrapped = _is_open(line) and separator in line
        try:
            lines = head[number:] if wrapped else [line]
            rows.append(next(csv.reader(lines, delimiter=separator, skipinitialspace=True), []))
        except csv.Error:
            rows.append([])
    return rows


def _separator(head: list[str], layout: Columns) -> str:
    def fit(separator: str) -> tuple[int, int, int]:
        rows = _rows(head, separator)
        named = next((len(row) for row in rows if layout.is_header(row)), 0)
        widths = Counter(len(row) for row in rows if len(row) > 1)
        width, count = widths.most_common(1)[0] if widths else (0, 0)
        return named, count, width

    for separator in ",;\t|":
        first = _rows(head[:1], separator)
        if first and len(first[0]) > 1 and layout.is_header(first[0]):
            return separator
    return max(",;\t|", key=fit)


class _Scan:
    """The rows below the header, through Polars. It raises on most rows that are too long or badly quoted."""

    def __init__(self, path: Path, separator: str, skip: int, width: int) -> None:
        self.path = path
        self.separator = separator
        self.skip = skip
        self.columns = [str(position) for position in range(width)]

    def read(self, layout: Columns, headers: list[str], file: str, point: Point) -> pl.DataFrame | None:
        """None if Polars refuses the file, or may have misread it."""
        cells = None
        if self.path.stat().st_size >= TYPED_FROM_BYTES:
            with suppress(pl.exceptions.PolarsError):
                cells = self.typed(layout, headers, file, point)
        if cells is None:
            with suppress(pl.exceptions.PolarsError):
                cells = self.text().collect()
        return None if cells is None or self._may_have_swallowed_rows(cells) else cells

    def _may_have_swallowed_rows(self, cells: pl.DataFrame) -> bool:
        """A quotation mark that is only text can make one cell of several rows."""
        separator = rf"\x{ord(self.separator):02x}"
        further_row = rf"\n([^\n{separator}]*{separator}){{{max(1, cells.width // 2)}}}"
        texts = (column for column in cells if column.dtype == pl.String)
        wrapped = (column for column in texts if column.str.contains("\n", literal=True).any())
        return self._has_quotes() and any(column.str.contains(further_row).any() for column in wrapped)

    def _has_quotes(self) -> bool:
        with self.path.open("rb") as file:
            return any(b'"' in block for block in iter(partial(file.read, _BLOCK_BYTES), b""))

    def text(self, floats: frozenset[str] = frozenset()) -> pl.LazyFrame:
        return pl.scan_csv(
            self.path.absolute(),
            has_header=False,
            separator=self.separator,
            skip_lines=self.skip,
            schema={name: pl.Float64 if name in floats else pl.String for name in self.columns},
            missing_columns="insert",
            truncate_ragged_lines=False,
            raise_if_empty=False,
            glob=False,
        )

    def typed(self, layout: Columns, headers: list[str], file: str, point: Point) -> pl.DataFrame:
        """Assume that the file goes on as it starts, which spares holding it all as text."""
        sample = self.text().head(_SAMPLE_ROWS).collect()
        roles = {str(position): role for position, role in layout.plain_roles(headers, file).items()}
        numeric = [sample[column] for column, role in roles.items() if role == "number"]
        floats = frozenset(numbers.plain_columns(numeric, layout.source.decimal, point))
        parsers = (
            times.direct(sample[column], layout.source.date_format)
            for column, role in roles.items()
            if role == "time"
        )
        return self.text(floats).with_columns(p for p in parsers if p is not None).collect(engine="streaming")

    def lines(self, count: int) -> pl.Series:
        spans = 1 + pl.sum_horizontal(pl.all().str.count_matches("\n", literal=True))
        heights = self.text().head(count).select(spans).collect(engine="streaming").to_series()
        return heights.cum_sum() - heights + self.skip + 1


def _sheet_of_lines(
    path: Path,
    name: str,
    headers: list[str],
    skip: int,
    split: Callable[[Iterator[str]], Iterator[Row]],
    separator: str,
) -> Sheet:
    """Several times slower than Polars, but it takes what Polars refuses and can say where a fault is."""
    width = len(headers)
    schema = dict.fromkeys(map(str, range(width)), pl.String)
    schema_with_notes = schema | {"line": pl.Int64, "width": pl.Int64, "filled": pl.Boolean}

    def records() -> Iterator[list[object]]:
        with open_utf8(path) as file:
            for line, row in split(islice(file, skip, None)):
                cells = [cell or None for cell in row[:width]] + [None] * (width - len(row))
                yield [*cells, line, len(row), any(row[width:])]

    rows = records()
    chunks = [pl.DataFrame(schema=schema_with_notes)]
    while chunk := list(islice(rows, _CHUNK_ROWS)):
        chunks.append(pl.DataFrame(chunk, schema=schema_with_notes, orient="row"))
    frame = pl.concat(chunks)
    # A separator that ends every row is harmless. On one row alone, it shows that cells have shifted.
    usual = frame["width"].filter(frame["width"] > 0).mode().min() or width
    cause = pl.format(
        f"it has {{}} cells and the header has {width}; put quotation marks around a cell that holds {{}}",
        "width",
        pl.lit(repr(separator)),
    )
    too_long = pl.col("filled") | ((pl.col("width") > width) & (pl.col("width") != usual))
    too_long &= pl.col("filled") | pl.any_horizontal(pl.col(list(schema)).is_not_null())
    broken = frame.with_row_index("row").filter(too_long).select("row", cause=cause).cast(FAULTS)
    lines = frame["line"]
    return Sheet(name, headers, frame.select(list(schema)), lines.head, "unknown", broken=broken)
