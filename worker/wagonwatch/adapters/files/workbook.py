"""Excel and OpenDocument workbooks."""

import logging
from collections.abc import Iterator
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import polars as pl

from wagonwatch.adapters.files.cells import as_text
from wagonwatch.adapters.files.columns import HEADER_WITHIN, Columns, squeezed
from wagonwatch.adapters.files.details import as_numbers
from wagonwatch.adapters.files.numbers import TWO_WAYS
from wagonwatch.adapters.files.sheet import Sheet, numbered
from wagonwatch.adapters.terminal.progress import notice
from wagonwatch.core.errors import UserError, suggest

if TYPE_CHECKING:
    from fastexcel import ExcelReader

# The first rows of a sheet, as text.
Top = list[list[str]]


def sheet_names(path: Path) -> list[str]:
    import fastexcel

    try:
        return fastexcel.read_excel(path.read_bytes()).sheet_names
    except fastexcel.FastExcelError:
        return []


def read_workbook(path: Path, name: str, layout: Columns) -> list[Sheet]:
    import fastexcel

    logging.getLogger("fastexcel").setLevel(logging.ERROR)  # It warns of every empty column.
    try:
        # Given a path, it would go by the extension, which is often wrong.
        book = fastexcel.read_excel(path.read_bytes())
        tops = {title: _top(book, title) for title in sheets_asked_for(book.sheet_names, name, layout)}
        sheets = [
            _read_sheet(book, title, tops[title], name, layout) for title in choose_sheets(tops, name, layout)
        ]
    except fastexcel.FastExcelError as error:
        cause = str(error).splitlines()[0]
        raise UserError(f"{name} cannot be read as a workbook ({cause}). Save it again as xlsx.") from None
    return [sheet for sheet in sheets if sheet is not None]


def sheets_asked_for(titles: list[str], name: str, layout: Columns) -> list[str]:
    """Those that `sheet` names. Without that key, the one named after the table, or else all."""
    if not layout.source.sheet:
        return [title for title in titles if squeezed(title) == layout.table][:1] or titles
    found = []
    for asked in layout.source.sheet:
        if "*" in asked:
            matches = [title for title in titles if fnmatchcase(title.casefold(), asked.casefold())]
        elif asked in titles:
            matches = [asked]
        else:
            matches = [title for title in titles if squeezed(title) == squeezed(asked)][:1]
        if not matches:
            raise UserError(f"{name} has no sheet {asked!r}. {suggest(asked, titles)}")
        found += matches
    return list(dict.fromkeys(found))


def choose_sheets(tops: dict[str, Top], name: str, layout: Columns) -> list[str]:
    """Of the sheets asked for, those that hold the table, and not notes or a summary."""
    asked = layout.source.sheet
    if asked and not any("*" in pattern for pattern in asked):
        return list(tops)
    headers = {title: next(filter(layout.is_header, top), None) for title, top in tops.items()}
    fitting = {title: {squeezed(cell) for cell in row} - {""} for title, row in headers.items() if row}
    if not fitting:
        return [max(tops, key=lambda title: sum(map(len, tops[title])))]
    first, *others = fitting
    if not asked and any(fitting[title] != fitting[first] for title in others):
        raise UserError(
            f"{name} has sheets with different columns that could be the {layout.table} table: "
            f'{", ".join(fitting)}. Choose in fleet.toml, under [files.{layout.table}]: sheet = "{first}", '
            'a list of sheets, or "*" for all.'
        )
    passed_over = [title for title, top in tops.items() if title not in fitting and any(map(any, top))]
    if passed_over and (asked or others):
        notice(
            f"{name}: left out the sheets without the columns of the {layout.table} table: "
            f"{', '.join(passed_over)}."
        )
    return list(fitting)


def _top(book: "ExcelReader", title: str) -> Top:
    sheet = book.load_sheet(title, header_row=None, skip_rows=0, n_rows=HEADER_WITHIN, dtypes="string")
    return [[cell or "" for cell in row] for row in sheet.to_polars().rows()]


def _read_sheet(book: "ExcelReader", title: str, top: Top, name: str, layout: Columns) -> Sheet | None:
    at = layout.header_row(top)
    if at is None:
        return None
    if len(book.sheet_names) > 1:
        name = f"{name}, sheet {title!r}"
    load = partial(book.load_sheet, title, header_row=None, skip_rows=at + 1)
    cells = load(schema_sample_rows=None).to_polars()
    mixed = list(_mixed(cells, top[at], name, layout))
    if mixed:
        # Read as flags, number cells have a value and text cells have none.
        flags = load(dtypes="boolean").to_polars()
        floats = load(dtypes="float").to_polars()
        for position in mixed:
            text = cells.to_series(position)
            # A further zero shows that the point of a true 1.234 is a decimal point.
            number = as_text(floats.to_series(position)).str.replace(TWO_WAYS, "${0}0")
            is_number = flags.to_series(position).is_not_null() & number.is_not_null()
            cells = cells.with_columns(number.zip_with(is_number, text).alias(text.name))
    titles = tuple(map("".join, top[:at]))
    return Sheet(name, top[at], cells, numbered(at + 2), "unknown", "row", titles=titles)


def _mixed(cells: pl.DataFrame, headers: list[str], name: str, layout: Columns) -> Iterator[int]:
    """One text cell turns a column's numbers into rounded text, where a true 1.234 could be 1234."""
    numbers = layout.number_positions(headers, name)
    columns = layout.assign(headers, name) if layout.table == "maintenance" else {}
    details = {position for field in filter(layout.is_free_detail, columns) for position in columns[field]}
    for position, text in enumerate(cells):
        if text.dtype != pl.String:
            continue
        has_numbers = position in numbers and text.cast(pl.Float64, strict=False).count()
        if has_numbers or (position in details and text.str.contains(TWO_WAYS).any() and as_numbers(text)):
            yield position
