"""Reading a data folder."""

import shlex
from contextlib import ExitStack, nullcontext
from itertools import permutations
from pathlib import Path

import polars as pl

from wagonwatch.adapters.files.columns import Columns
from wagonwatch.adapters.files.finding import find
from wagonwatch.adapters.files.history import BadRow, History
from wagonwatch.adapters.files.table import EventTable, open_sheet
from wagonwatch.adapters.terminal.progress import notice, progress
from wagonwatch.core.config.files import TABLES, Table
from wagonwatch.core.config.fleet import FleetConfig, parse_fleet
from wagonwatch.core.errors import UserError

_SHOWN = 5
_PROGRESS_FROM_BYTES = 50 << 20


def read_fleet(folder: Path) -> tuple[FleetConfig, str]:
    path = folder / "fleet.toml"
    if not path.is_file():
        raise UserError(
            f"{folder} has no fleet.toml. Write one with: wagonwatch init {shlex.quote(str(folder))}"
        )
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise UserError(f"{path} is not UTF-8 text, which TOML must be. Save it as UTF-8.") from None
    return parse_fleet(text, str(path)), text


def read_history(folder: Path, fleet: FleetConfig) -> History:
    paths = {table: find(folder, table, fleet.files.source(table)) for table in TABLES}
    if not any(paths.values()):
        raise UserError(
            f"{folder} has no wagons.csv, telemetry.csv or maintenance.csv. If your files have other names, "
            'give them in fleet.toml, as in: [files.maintenance] file = "orders.xlsx".'
        )
    size = sum(path.stat().st_size for found in paths.values() for path in found)
    bad = _BadRows(keep=fleet.files.skip_bad_rows)
    with progress(f"Reading {folder}") if size >= _PROGRESS_FROM_BYTES else nullcontext():
        frames = {table: _read_table(paths[table], Columns.of(table, fleet), fleet, bad) for table in TABLES}
    bad.report()
    _check_leading_zeros(frames)
    return History(frames["wagons"], frames["telemetry"], frames["maintenance"], bad.rows)


class _BadRows:
    def __init__(self, *, keep: bool) -> None:
        self.keep, self.count = keep, 0
        self.rows: list[BadRow] = []

    def add(self, table: EventTable) -> None:
        self.count += table.faults.height
        self.rows += table.bad_rows(None if self.keep else _SHOWN - len(self.rows))

    def report(self) -> None:
        if not self.count:
            return
        rows = f"{self.count:,} bad row{'s' if self.count > 1 else ''}"
        if self.keep:
            notice(f"Left out {rows}. The first is {self.rows[0].place}: {self.rows[0].cause}.")
            return
        lines = [f"{rows}:", *(f"  {row.place}: {row.cause}." for row in self.rows)]
        if self.count > len(self.rows):
            lines.append(f"  ... and {self.count - len(self.rows):,} more.")
        lines.append(
            "Mend the data, or leave bad rows out with skip_bad_rows = true under [files] in fleet.toml."
        )
        raise UserError("\n".join(lines))


def _read_table(paths: list[Path], layout: Columns, fleet: FleetConfig, bad: _BadRows) -> pl.DataFrame:
    frames = [layout.schema.to_frame()]
    registers = []
    with ExitStack() as files:
        for path in paths:
            table = EventTable(files.enter_context(open_sheet(path, layout)), layout, fleet)
            bad.add(table)
            frames.append(table.events)
            if layout.table == "wagons":
                registers.append(table)  # Still open, to name the lines of a contradiction.
            else:
                files.close()
        frame = frames[-1] if len(frames) <= 2 else pl.concat(frames, how="diagonal")
        if registers:
            _check_register(frame, registers)
    return frame


def _check_register(wagons: pl.DataFrame, tables: list[EventTable]) -> None:
    """A row with no time has always been true, so two of them cannot differ."""

    def place(row: int) -> str:
        for table in tables:
            if row < table.events.height:
                break
            row -= table.events.height
        return table.place(row)

    # No column's plain name holds a space.
    timeless = wagons.with_row_index("row number").filter(pl.col("time").is_null())
    repeated = timeless.filter(pl.col("wagon_id").is_duplicated())
    if repeated.is_empty():
        return
    for name in wagons.drop("wagon_id", "time", "recorded_at", "event_id").columns:
        given = repeated.select("row number", "wagon_id", name).drop_nulls()
        differs = given.filter(pl.col(name) != pl.col(name).first().over("wagon_id"))
        if differs.height:
            row, wagon, value = differs.row(0)
            first_row, _, first_value = given.filter(wagon_id=wagon).row(0)
            raise UserError(
                f"{place(row)}: wagon {wagon} has {name} {value!r}, but {first_value!r} in "
                f"{place(first_row)}. Remove one row, or add a time column that says when each became true."
            )


def _check_leading_zeros(frames: dict[Table, pl.DataFrame]) -> None:
    """A spreadsheet that saved one of the files may have turned wagon 0042 into a second wagon, 42."""
    filled = {table: frame["wagon_id"] for table, frame in frames.items() if frame.height}
    padded = {table for table, ids in filled.items() if len(filled) > 1 and ids.str.starts_with("0").any()}
    for whole, cut in permutations(filled, 2):
        if whole in padded and cut not in padded:
            ids = set(filled[whole].unique())
            lost = {wagon.lstrip("0"): wagon for wagon in ids if wagon.isdigit()}
            if clashes := sorted(set(filled[cut].unique()) & lost.keys() - ids):
                raise UserError(
                    f"Wagon {lost[clashes[0]]} of the {whole} file is {clashes[0]} in the {cut} file, "
                    "whose ids have lost their leading zeros. Export it again with the id column as text."
                )
