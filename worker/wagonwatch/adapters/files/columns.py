"""Which column of a file is which field of an event."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, Self

import polars as pl

from wagonwatch.adapters.files.history import MAINTENANCE, TELEMETRY, WAGONS
from wagonwatch.core.config.files import Source, Table
from wagonwatch.core.config.fleet import FleetConfig, suggest
from wagonwatch.core.errors import UserError
from wagonwatch.core.naming import plain_name
from wagonwatch_schemas.fields import MAX_ID_LENGTH

SCHEMAS: dict[Table, pl.Schema] = {"wagons": WAGONS, "telemetry": TELEMETRY, "maintenance": MAINTENANCE}
REQUIRED: dict[Table, tuple[str, ...]] = {
    "wagons": ("wagon_id",),
    "telemetry": ("wagon_id", "time"),
    "maintenance": ("wagon_id", "time", "kind"),
}
HEADER_WITHIN = 100

Role = Literal["text", "number", "time", "flag"]


def squeezed(header: str) -> str:
    """`WagonID` and `wagon id` are one header."""
    return plain_name(header).replace("_", "")


@dataclass(frozen=True)
class Columns:
    table: Table
    source: Source
    # The further columns that features read, and as what.
    used: dict[str, Role] = field(default_factory=dict)

    @classmethod
    def of(cls, table: Table, fleet: FleetConfig) -> Self:
        used: dict[str, Role] = {}
        for feature in fleet.features.values():
            if table == "telemetry" and (reading := getattr(feature, "reading", None)):
                used[reading] = "number"
            if table == "wagons" and (attribute := getattr(feature, "attribute", None)):
                if getattr(feature, "categorical", False):
                    used.setdefault(attribute, "text")
                    continue
                role: Role = "time" if feature.type == "age" else "number"
                if used.get(attribute, "text") not in ("text", role):
                    raise UserError(
                        f"fleet.toml reads the attribute {attribute} both as a date and as a number. "
                        "Keep one of the two features."
                    )
                used[attribute] = role
        return cls(table, fleet.files.source(table), used)

    @property
    def schema(self) -> pl.Schema:
        return SCHEMAS[self.table]

    def role(self, name: str) -> Role:
        if (dtype := self.schema.get(name)) is None:
            return self.used.get(name, "number" if self.table == "telemetry" else "text")
        if dtype == pl.Boolean:
            return "flag"
        return "time" if dtype.is_temporal() else "number" if dtype.is_numeric() else "text"

    def is_header(self, cells: Sequence[str]) -> bool:
        present = {squeezed(cell) for cell in cells}
        wanted = (self.source.columns.get(name, (name,))[0] for name in REQUIRED[self.table])
        return all(squeezed(header) in present for header in wanted)

    def header_row(self, rows: Sequence[Sequence[str]]) -> int | None:
        """The row that names the columns, below any titles: by its names, or else by its looks."""
        filled = [[cell.strip() for cell in row if cell.strip()] for row in rows]
        if named := [n for n, cells in enumerate(filled) if self.is_header(cells)]:
            return named[0]
        widest = max(map(len, filled), default=0)
        wide = [n for n, cells in enumerate(filled) if len(cells) > 0.6 * widest]
        worded = (n for n in wide if not any(cell[0].isdigit() for cell in filled[n]))
        return next(worded, wide[0] if wide else None)

    def assign(self, headers: Sequence[str], file: str) -> dict[str, list[int]]:
        """The positions that give each column. There are several only for a date beside its time of day."""
        keys = [squeezed(header) for header in headers]
        columns: dict[str, list[int]] = {}
        for name, sources in self.source.columns.items():
            key = f"files.{self.table}.columns.{name}"
            if self.table == "maintenance" and name not in self.schema:
                raise UserError(f"fleet.toml: {key}: is not a field. {suggest(name, list(self.schema))}")
            for source in sources:
                found = [n for n, header in enumerate(headers) if header.strip() == source.strip()]
                found = found or [n for n, header in enumerate(keys) if header == squeezed(source)]
                if len(found) != 1:
                    cause = "two columns called" if found else "no column"
                    remedy = "Rename one." if found else suggest(source, list(headers))
                    raise UserError(f"{file} has {cause} {source!r}, which {key} names. {remedy}")
                columns.setdefault(name, []).extend(found)
        taken = {position for positions in columns.values() for position in positions}
        known = {squeezed(name): name for name in (*self.used, *self.schema)}
        if "cancelled" in self.schema:
            known["canceled"] = "cancelled"
        for position, header in enumerate(headers):
            name = plain_name(header)
            name = name if name in self.used else known.get(keys[position], name)
            # pandas writes its row numbers under no name, or under "Unnamed: 0".
            if position in taken or name in self.source.columns or name in ("", "unnamed_0"):
                continue
            if self.table == "maintenance" and name not in self.schema:
                continue
            if name in columns:
                both = f"{headers[columns[name][0]]!r} and {header!r}"
                raise UserError(f"{file} has two columns for {name}: {both}. Rename or remove one.")
            if len(name) > MAX_ID_LENGTH:
                raise UserError(f"{file}: the name {header[:40]!r}... is over {MAX_ID_LENGTH} characters.")
            columns[name] = [position]
        return columns

    def require(self, columns: dict[str, list[int]], headers: Sequence[str], file: str) -> None:
        for name in REQUIRED[self.table]:
            if name not in columns:
                found = ", ".join(repr(header[:40]) for header in headers[:20])
                raise UserError(
                    f"{file} has no column {name}. Its header has: {found}. In fleet.toml, under "
                    f'[files.{self.table}.columns], say which one it is: {name} = "its header".'
                )
