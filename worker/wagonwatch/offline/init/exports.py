"""An export: files or sheets with the same columns, which one section of `[files]` describes."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import polars as pl

from wagonwatch.adapters.files.cells import tidy
from wagonwatch.adapters.files.columns import Columns, squeezed
from wagonwatch.adapters.files.limits import REQUIRED
from wagonwatch.adapters.files.sheet import Sheet
from wagonwatch.core.config.files import Source, Table
from wagonwatch.core.naming import plain_name
from wagonwatch.offline.init import vocabulary

_LISTED = 30


@dataclass
class Export:
    table: Table
    sheets: list[Sheet]
    # Its section of `fleet.toml`.
    keys: dict[str, Any]
    # The user wrote the section, so only what it lacks is guessed.
    is_kept: bool = False
    # The kind of work that the name of the file or sheet tells, as in `failures.csv`.
    named_kind: str | None = None
    # What `init` decided, and what it leaves for the user.
    notes: list[str] = field(default_factory=list)
    tasks: list[str] = field(default_factory=list)

    @property
    def label(self) -> str:
        return ", ".join(Path(sheet.name).name for sheet in self.sheets)

    @property
    def headers(self) -> list[str]:
        return self.sheets[0].headers

    @property
    def layout(self) -> Columns:
        return Columns(self.table, Source.model_validate(self.keys))

    @property
    def fields(self) -> dict[str, list[str]]:
        """The headers that give each field and further column, as the section now stands."""
        positions = self.layout.assign(self.headers, self.sheets[0].name)
        return {name: [self.headers[position] for position in at] for name, at in positions.items()}

    @property
    def lacking(self) -> list[str]:
        return [name for name in REQUIRED[self.table] if name not in self.fields]

    @property
    def further(self) -> dict[str, str]:
        """The header of each attribute, reading or detail."""
        schema = self.layout.schema
        return {name: headers[0] for name, headers in self.fields.items() if headers and name not in schema}

    def map(self, name: str, mapping: Any) -> None:
        self.keys.setdefault("columns", {})[name] = mapping

    def header_among(self, known: list[str] | tuple[str, ...]) -> str | None:
        """The header that is the first of these names, unless two columns share it."""
        for name in known:
            found = [header for header in self.headers if name in header_keys(header)]
            if found:
                return None if found[1:] else found[0]
        return None

    def cells(self, header: str, limit: int | None = None) -> pl.Series:
        """A column as text, with null for an empty cell. `limit` takes an even sample of each sheet."""
        parts = [pl.Series(dtype=pl.String)]
        for sheet in self.sheets:
            if sheet.cells.height and header in sheet.headers:
                column = sheet.cells.to_series(sheet.headers.index(header))
                if limit:
                    column = column.drop_nulls()
                    column = column.gather_every(1 + len(column) // limit)
                parts.append(tidy(column, (), words=True))
        return pl.concat(parts).alias(header)

    def words(self, header: str) -> list[str]:
        """A column's different values, less the header itself, which stands again in joined exports."""
        return [word for word in self.cells(header).drop_nulls().unique().sort() if word != header]


def header_keys(header: str) -> set[str]:
    """The spellings under which the vocabulary may list a header."""
    words = plain_name(header).split("_")
    return {squeezed(header), "".join(word for word in words if word not in vocabulary.PARTICLES)}


def listed(words: list[str]) -> str:
    shown = ", ".join(json.dumps(word[:60], ensure_ascii=False) for word in words[:_LISTED])
    return f"{shown} and {len(words) - _LISTED} more" if len(words) > _LISTED else shown
