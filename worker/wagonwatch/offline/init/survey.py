"""What a data folder seems to hold, for `wagonwatch init`."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import polars as pl

from wagonwatch.adapters.files.cells import tidy
from wagonwatch.adapters.files.columns import SCHEMAS, Columns, squeezed
from wagonwatch.adapters.files.finding import FORMATS, EncodingError, data_files, find, stem
from wagonwatch.adapters.files.limits import REQUIRED
from wagonwatch.adapters.files.opening import open_sheets
from wagonwatch.adapters.files.sheet import Sheet
from wagonwatch.adapters.files.workbook import sheet_names
from wagonwatch.core.config.files import TABLES, Source, Table
from wagonwatch.core.errors import UserError
from wagonwatch.offline.init import vocabulary as words


@dataclass
class SurveyedTable:
    """The files of one table, with the guessed names of its columns."""

    table: Table
    files: list[str]
    title: str | None
    sheets: list[Sheet]
    mapping: dict[str, tuple[str, ...]] = field(init=False)
    positions: dict[str, list[int]] = field(init=False)

    def __post_init__(self) -> None:
        self.mapping = _guess_columns(self.table, self.sheets[0])
        layout = Columns(self.table, Source(columns=self.mapping))
        self.positions = layout.assign(self.headers, self.sheets[0].name)

    @property
    def headers(self) -> list[str]:
        return self.sheets[0].headers

    @property
    def lacking(self) -> list[str]:
        return [name for name in REQUIRED[self.table] if name not in self.positions]

    @property
    def further(self) -> list[str]:
        return [name for name in self.positions if name not in SCHEMAS[self.table]]

    def words(self, name: str, limit: int | None = None) -> pl.Series:
        """A column's filled cells as text, or at most `limit` from each file, evenly spread."""
        parts = [pl.Series(name, dtype=pl.String)]
        for sheet in self.sheets if name in self.positions else ():
            if sheet.cells.height:
                column = sheet.cells.to_series(self.positions[name][0]).drop_nulls()
                column = column.gather_every(1 + len(column) // limit) if limit else column
                parts.append(tidy(column, (), words=True).drop_nulls())
        return pl.concat(parts)


def survey(folder: Path, encoding: str) -> tuple[dict[Table, SurveyedTable], list[str]]:
    """The tables, and a note on each file that is none of them."""
    found: dict[Table, SurveyedTable] = {}
    notes = []
    for table in TABLES:
        named = [path for path in data_files(folder) if stem(path) == table]
        if named:
            parts = find(folder, table, Source(file=(named[0].name,)))
            sheets = [_look(part, table, Source(encoding=encoding)) for part in parts]
            alike = [sheet for sheet in sheets if sheet.headers == sheets[0].headers]
            found[table] = SurveyedTable(table, [named[0].name] if named[1:] else [], None, alike)
            notes += [f"{path.name} is not used: {named[0].name} is." for path in named[1:]]
    by_name = set(found)
    for path, title in _others(folder) if len(found) < len(TABLES) else ():
        label = f"{path.name}, sheet {title}," if title else path.name
        try:
            sheet = _look(path, "maintenance", Source(encoding=encoding, sheet=(title,) if title else ()))
        except UserError as error:
            notes.append(f"{label} is not used: {error}")
            continue
        guess = _guess_table(sheet, title or "", stem(path))
        if guess is None:
            notes.append(f"{label} is not used: it does not look like wagons, telemetry or maintenance.")
        elif guess not in found:
            found[guess] = SurveyedTable(guess, [path.name], title, [sheet])
        elif guess not in by_name and (found[guess].headers, found[guess].title) == (sheet.headers, title):
            found[guess].files.append(path.name)
            found[guess].sheets.append(sheet)
        else:
            notes.append(f"{label} is not used: another file gives the {guess} table.")
    return {table: found[table] for table in TABLES if table in found}, notes


def _others(folder: Path) -> Iterator[tuple[Path, str | None]]:
    for path in data_files(folder):
        if stem(path) not in TABLES and path.is_file():
            titles = sheet_names(path) if FORMATS.get(path.suffix.lower()) == "xlsx" else []
            yield from ((path, title) for title in titles) if len(titles) > 1 else [(path, None)]


def _look(path: Path, table: Table, source: Source) -> Sheet:
    try:
        with open_sheets(path, Columns(table, source)) as sheets:
            return sheets[0]
    except EncodingError:
        raise UserError(
            f"{path} is not {source.encoding} text. Name its encoding: --encoding cp1252 for Excel's CSV "
            "in western Europe, or --encoding utf-16 for its Unicode text."
        ) from None


def _guess_table(sheet: Sheet, *names: str) -> Table | None:
    keys = set(map(squeezed, sheet.headers))
    if "asof" in keys or len(keys) < 2:  # One of Wagonwatch's own output tables, or prose.
        return None
    has = {t: {name for name, known in words.COLUMNS[t].items() if keys & set(known)} for t in TABLES}
    for name in names:
        for table, pattern in words.FILE_NAMES.items():
            # "wagon_temperatures" is no register if its rows have times.
            timed = table == "wagons" and "time" in has["telemetry"]
            if re.search(pattern, name.casefold()) and not timed:
                return table
    for table in reversed(TABLES):
        if has[table] >= set(REQUIRED[table]):
            return table
    return None


def _guess_columns(table: Table, sheet: Sheet) -> dict[str, tuple[str, ...]]:
    keys = list(map(squeezed, sheet.headers))
    headers = {key: header for key, header in zip(keys, sheet.headers, strict=True) if keys.count(key) == 1}
    mapping: dict[str, tuple[str, ...]] = {}
    for name, known in words.COLUMNS[table].items():
        best = next((key for key in known if key in keys), None)
        if best in headers and best != squeezed(name):
            mapping[name] = (headers[best],)
    day = next((key for key in words.DAY_COLUMNS if key in headers), None)
    clock = next((key for key in words.CLOCK_COLUMNS if key in headers), None)
    if table != "wagons" and day and clock and sheet.cells.height:
        sample = tidy(sheet.cells.to_series(keys.index(clock)).head(100), ())
        if sample.str.contains(r"^(1899-12-3\d|\d\d?:\d\d)").all():
            mapping["time"] = (headers[day], headers[clock])
    return mapping
