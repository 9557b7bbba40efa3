"""JSON Lines, Parquet and workbooks: files whose cells have types."""

import json
import logging
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

import polars as pl

from wagonwatch.adapters.files.cells import as_text
from wagonwatch.adapters.files.columns import HEADER_WITHIN, Columns, squeezed
from wagonwatch.adapters.files.finding import open_utf8
from wagonwatch.adapters.files.numbers import TWO_WAYS
from wagonwatch.adapters.files.sheet import FAULTS, Sheet, numbered
from wagonwatch.core.config.fleet import suggest
from wagonwatch.core.errors import UserError
from wagonwatch.core.naming import plain_name

if TYPE_CHECKING:
    from fastexcel import ExcelReader

_NESTED = ("attributes", "readings", "details")
_CHUNK_ROWS = 50_000


def read_parquet(path: Path, name: str) -> Sheet:
    try:
        frame = pl.read_parquet(path.absolute(), glob=False)
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        raise UserError(f"{name} cannot be read as Parquet: {error}") from None
    headers, cells = _flat(frame.drop("__index_level_0__", strict=False), name)
    return Sheet(name, headers, cells, numbered(cells, 1), "unknown", "row")


def read_json_lines(path: Path, name: str) -> Sheet | None:
    def lines() -> pl.Series:
        with open_utf8(path) as file:
            return pl.Series([number for number, line in enumerate(file, 1) if line.strip()], dtype=pl.Int64)

    with open_utf8(path) as file:
        first = next((line.strip() for line in file if line.strip()), None)
    if first is None:
        return None
    if first == "{" or first.startswith("["):
        raise UserError(f"{name} is one JSON document. Save it as JSON Lines: one object on each line.")
    with suppress(pl.exceptions.PolarsError, pl.exceptions.PanicException), path.open("rb") as stream:
        return Sheet(name, *_flat(pl.read_ndjson(stream, infer_schema_length=None), name), lines)

    # Polars refuses a broken line without saying which, and some keys whose type varies.
    faults: list[tuple[int, str]] = []
    rows = _records(path, faults)
    chunks = []
    while chunk := list(islice(rows, _CHUNK_ROWS)):
        keys = dict.fromkeys(key for row in chunk for key in row)
        chunks.append(pl.from_dicts(chunk, schema=dict.fromkeys(keys, pl.String)))
    frame = pl.concat(chunks, how="diagonal")
    if len(faults) == frame.height:
        raise UserError(f"{name}, line {lines()[0]}: {faults[0][1]}.")
    return Sheet(name, *_flat(frame, name), lines, broken=pl.DataFrame(faults, FAULTS, orient="row"))


def _records(path: Path, faults: list[tuple[int, str]]) -> Iterator[dict[str, str | None]]:
    def spelled(value: Any) -> str | None:
        if isinstance(value, float):
            return repr(value).removesuffix(".0")
        return value if value is None or isinstance(value, str) else json.dumps(value)

    with open_utf8(path) as file:
        for row, line in enumerate(line for line in file if line.strip()):
            try:
                record = json.loads(line)
                json.dumps(record, ensure_ascii=False).encode()  # Half a surrogate pair is no text.
            except (ValueError, RecursionError):
                record = None
            if not isinstance(record, dict):
                faults.append((row, f"it is not a JSON object: {line.strip()[:200]!r}"))
                record = {}
            for key in [key for key in record if plain_name(key) in _NESTED]:
                if isinstance(record[key], dict):
                    record = record.pop(key) | record
            yield {"": None} | {key: spelled(value) for key, value in record.items()}


def _flat(frame: pl.DataFrame, name: str) -> tuple[list[str], pl.DataFrame]:
    """Lift out nested attributes and readings, and join keys that differ only in spelling."""
    merged: dict[str, pl.Series] = {}
    for outer in frame:
        nested = isinstance(outer.dtype, pl.Struct) and plain_name(outer.name) in _NESTED
        for column in outer.struct.unnest() if nested else [outer]:
            key = plain_name(column.name)
            if not key or (key in _NESTED and column.null_count() == len(column)):
                continue
            if (earlier := merged.get(key)) is not None:
                if earlier.dtype != column.dtype:
                    earlier, column = as_text(earlier), as_text(column)
                if (earlier != column).any():
                    raise UserError(f"{name} has rows with two values for {key}. Rename or remove one key.")
                column = earlier.zip_with(earlier.is_not_null(), column)
            merged[key] = column
    cells = pl.DataFrame([column.alias(str(n)) for n, column in enumerate(merged.values())])
    return [column.name for column in merged.values()], cells


def sheet_names(path: Path) -> list[str]:
    import fastexcel

    try:
        return fastexcel.read_excel(path).sheet_names
    except fastexcel.FastExcelError:
        return []


def read_workbook(path: Path, name: str, layout: Columns) -> Sheet | None:
    import fastexcel

    logging.getLogger("fastexcel").setLevel(logging.ERROR)  # It warns of every empty column.
    try:
        book = fastexcel.read_excel(path)
        title, top = _choose_sheet(book, name, layout)
        if (at := layout.header_row(top)) is None:
            return None
        body = book.load_sheet(title, header_row=None, skip_rows=at + 1, schema_sample_rows=None)
        cells = body.to_polars()
        if mixed := list(_mixed(cells, top[at], name, layout)):
            load = partial(book.load_sheet, title, header_row=None, skip_rows=at + 1)
            # Read as flags, number cells have a value and text cells have none.
            flags, floats = load(dtypes="boolean").to_polars(), load(dtypes="float").to_polars()
            for position in mixed:
                text, number = cells.to_series(position), as_text(floats.to_series(position))
                number = number.str.replace(TWO_WAYS, "${0}0")
                real = flags.to_series(position).is_not_null() & number.is_not_null()
                cells = cells.with_columns(number.zip_with(real, text).alias(text.name))
    except fastexcel.FastExcelError as error:
        cause = str(error).splitlines()[0]
        raise UserError(f"{name} cannot be read as a workbook ({cause}). Save it again as xlsx.") from None
    name = name if len(book.sheet_names) == 1 else f"{name}, sheet {title!r}"
    return Sheet(name, top[at], cells, numbered(cells, at + 2), "unknown", "row")


def _mixed(cells: pl.DataFrame, headers: list[str], name: str, layout: Columns) -> Iterator[int]:
    """One text cell turns a column's numbers into rounded text, where a true 1.234 could be 1234."""
    for position in layout.number_positions(headers, name):
        if position < cells.width:
            text = cells.to_series(position)
            if text.dtype == pl.String and text.cast(pl.Float64, strict=False).is_not_null().any():
                yield position


def _choose_sheet(book: "ExcelReader", name: str, layout: Columns) -> tuple[str, list[list[str]]]:
    def top(title: str) -> list[list[str]]:
        sheet = book.load_sheet(title, header_row=None, skip_rows=0, n_rows=HEADER_WITHIN, dtypes="string")
        return [[cell or "" for cell in row] for row in sheet.to_polars().rows()]

    titles, asked = book.sheet_names, next(iter(layout.source.sheet), None)
    named = [title for title in titles if squeezed(title) == squeezed(asked or layout.table)]
    if named:
        title = asked if asked and asked in titles else named[0]
        return title, top(title)
    if asked:
        raise UserError(f"{name} has no sheet {asked!r}. {suggest(asked, titles)}")
    tops = {title: top(title) for title in titles}
    fitting = [title for title, rows in tops.items() if any(map(layout.is_header, rows))]
    if len(fitting) > 1:
        raise UserError(
            f"{name} has several sheets that could be the {layout.table} table: {', '.join(fitting)}. "
            f'Choose in fleet.toml, under [files.{layout.table}]: sheet = "{fitting[0]}".'
        )
    title = fitting[0] if fitting else max(titles, key=lambda title: sum(map(len, tops[title])))
    return title, tops[title]
