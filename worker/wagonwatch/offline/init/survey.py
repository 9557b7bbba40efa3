"""Which files and sheets of a data folder give which table."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from wagonwatch.adapters.files.columns import Columns
from wagonwatch.adapters.files.finding import FORMATS, EncodingError, data_files, find, stem
from wagonwatch.adapters.files.limits import REQUIRED
from wagonwatch.adapters.files.opening import open_sheets
from wagonwatch.adapters.files.sheet import Sheet
from wagonwatch.adapters.files.workbook import sheet_names
from wagonwatch.core.config.files import TABLES, Files, Source, Table
from wagonwatch.core.config.mapping import as_list
from wagonwatch.core.errors import UserError
from wagonwatch.offline.init import vocabulary
from wagonwatch.offline.init.exports import Export, header_keys
from wagonwatch.offline.init.order_mapping import kind_in_name

_SIMULATOR_MANIFEST = "simulated.json"


@dataclass(frozen=True)
class _Candidate:
    """A file, or one sheet of a workbook that has several."""

    path: Path
    title: str | None

    @property
    def label(self) -> str:
        return f"{self.path.name}, sheet {self.title}," if self.title else self.path.name

    @property
    def names(self) -> list[str]:
        """What may tell its content, the surest first."""
        return [self.title, stem(self.path)] if self.title else [stem(self.path)]

    @property
    def own_table(self) -> Table | None:
        return next((table for table in TABLES if table == stem(self.path)), None)


class Survey:
    """`exports` holds the sections that the user wrote, and new ones for the files that those do not name."""

    def __init__(self, folder: Path, kept_files: dict[str, Any]) -> None:
        self.exports: list[Export] = []
        # A sentence on each file that is not used.
        self.notes: list[str] = []
        self._folder = folder
        self._files = Files.model_validate(kept_files)
        self._groups: dict[tuple[object, ...], Export] = {}
        candidates = sorted(_candidates(folder), key=lambda candidate: candidate.own_table is None)
        for table in TABLES:
            for keys, source in zip(
                as_list(kept_files.get(table, [])), self._files.sources(table), strict=False
            ):
                candidates = self._keep(table, keys, source, candidates)
        # The files that are named after each table, such as `telemetry.csv`.
        self._own_files = {table: [p for p in data_files(folder) if stem(p) == table] for table in TABLES}
        for candidate in candidates:
            self._consider(candidate)
        self.exports.sort(key=lambda export: TABLES.index(export.table))
        self._name_files_only_where_needed()

    def _keep(
        self, table: Table, keys: dict[str, Any], source: Source, candidates: list[_Candidate]
    ) -> list[_Candidate]:
        """Take a section as it is. Returns the candidates that it does not name."""
        paths = find(self._folder, table, source)
        sheets = [sheet for path in paths for sheet in _look(path, table, source)]
        if sheets:
            self.exports.append(Export(table, sheets, keys, is_kept=True))

        def is_named(candidate: _Candidate) -> bool:
            if not any(candidate.path in (path, path.parent) for path in paths):
                return False
            title = (candidate.title or "").casefold()
            return not (title and source.sheet) or any(fnmatchcase(title, s.casefold()) for s in source.sheet)

        return [candidate for candidate in candidates if not is_named(candidate)]

    def _consider(self, candidate: _Candidate) -> None:
        table = candidate.own_table or "maintenance"
        if candidate.own_table and candidate.path != self._own_files[table][0]:
            self.notes.append(f"{candidate.label} is not used: {self._own_files[table][0].name} is.")
            return
        title = (candidate.title,) if candidate.title else ()
        source = Source(encoding=self._files.encoding, file=(candidate.path.name,), sheet=title)
        try:
            sheets = [
                sheet for path in find(self._folder, table, source) for sheet in _look(path, table, source)
            ]
        except UserError as error:
            if candidate.own_table and not candidate.title:
                raise
            self.notes.append(f"{candidate.label} is not used: {error}")
            return
        guess = self._guess_table(candidate, sheets[0])
        if guess:
            self._add(guess, candidate, sheets)

    def _guess_table(self, candidate: _Candidate, sheet: Sheet) -> Table | None:
        if candidate.own_table and not candidate.title:
            return candidate.own_table
        keys = set().union(*map(header_keys, sheet.headers))
        fields = {
            table: {name for name, known in vocabulary.COLUMNS[table].items() if keys & set(known)}
            for table in TABLES
        }
        # A score table, a page of notes, or a sheet of totals in a workbook of orders.
        is_foreign = "asof" in keys or len(sheet.headers) < 2 or (candidate.title and not fields["wagons"])
        named = None if is_foreign else _table_in_name(candidate.names, timed="time" in fields["telemetry"])
        if named and ("wagon_id" in fields[named] or not self._own_files[named]):
            return named
        fitting = [table for table in reversed(TABLES) if fields[table] >= set(REQUIRED[table])]
        if is_foreign or not fitting:
            reason = "it does not look like wagons, telemetry or maintenance"
        elif self._own_files[fitting[0]]:
            reason = f"if it holds more of the {fitting[0]} table, give it a section [[files.{fitting[0]}]]"
        else:
            return fitting[0]
        self.notes.append(f"{candidate.label} is not used: {reason}.")
        return None

    def _add(self, table: Table, candidate: _Candidate, sheets: list[Sheet]) -> None:
        """Files with the same header make one export, and so do such sheets of one workbook."""
        kind = kind_in_name(candidate.names) if table == "maintenance" else None
        workbook = candidate.path if candidate.title else None
        group = (table, tuple(sheets[0].headers), kind, workbook)
        if group not in self._groups:
            self._groups[group] = Export(table, [], {"file": []}, named_kind=kind)
            self.exports.append(self._groups[group])
        export = self._groups[group]
        export.sheets += sheets
        if candidate.path.name not in export.keys["file"]:
            export.keys["file"].append(candidate.path.name)
        if candidate.title:
            export.keys.setdefault("sheet", []).append(candidate.title)

    def _name_files_only_where_needed(self) -> None:
        """A table's only export needs no `file` if it has the table's name."""
        for export in self._groups.values():
            own_names = [path.name for path in self._own_files[export.table]]
            is_alone = sum(other.table == export.table for other in self.exports) == 1
            if is_alone and len(own_names) == 1 and export.keys["file"] == own_names:
                del export.keys["file"]


def _candidates(folder: Path) -> Iterator[_Candidate]:
    for path in data_files(folder):
        if path.name == _SIMULATOR_MANIFEST:
            continue
        is_workbook = path.is_file() and FORMATS.get(path.suffix.lower()) == "xlsx"
        titles = sheet_names(path) if is_workbook else []
        if len(titles) > 1:
            yield from (_Candidate(path, title) for title in titles)
        else:
            yield _Candidate(path, None)


def _look(path: Path, table: Table, source: Source) -> list[Sheet]:
    try:
        with open_sheets(path, Columns(table, source)) as sheets:
            return sheets
    except EncodingError:
        raise UserError(
            f"{path} is not {source.encoding} text. Name its encoding: --encoding cp1252 for Excel's CSV "
            "in western Europe, or --encoding utf-16 for its Unicode text."
        ) from None


def _table_in_name(names: list[str], *, timed: bool) -> Table | None:
    for name in names:
        for pattern, table in vocabulary.FILE_NAMES:
            # "wagon_temperatures" is no register if its rows have times.
            if re.search(pattern, name.casefold()) and not (table == "wagons" and timed):
                return table
    return None
