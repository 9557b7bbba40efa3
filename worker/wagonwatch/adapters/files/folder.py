"""Reading a data folder."""

import shlex
from contextlib import ExitStack
from itertools import permutations
from pathlib import Path

import polars as pl

from wagonwatch.adapters.files.bad_rows import BadRows
from wagonwatch.adapters.files.columns import SCHEMAS, Columns
from wagonwatch.adapters.files.finding import find
from wagonwatch.adapters.files.history import History
from wagonwatch.adapters.files.table import EventTable, open_sheet
from wagonwatch.adapters.terminal.progress import notice, progress
from wagonwatch.core.config.files import TABLES, Table
from wagonwatch.core.config.fleet import FleetConfig, parse_fleet
from wagonwatch.core.errors import UserError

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
    layouts = [Columns.of(table, source, fleet) for table in TABLES for source in fleet.files.sources(table)]
    found = [(layout, find(folder, layout.table, layout.source)) for layout in layouts]
    size = sum(path.stat().st_size for _, paths in found for path in paths)
    if not any(paths for _, paths in found):
        raise UserError(
            f"{folder} has no wagons.csv, telemetry.csv or maintenance.csv. If your files have other names, "
            'give them in fleet.toml, as in: [files.maintenance] file = "orders.xlsx".'
        )
    bad = BadRows(skip=fleet.files.skip_bad_rows)
    losses: dict[str, str] = {}
    frames = {table: [SCHEMAS[table].to_frame()] for table in TABLES}
    registers = []
    with ExitStack() as stack:
        if size >= _PROGRESS_FROM_BYTES:
            stack.enter_context(progress(f"Reading {folder}"))
        for layout, paths in found:
            for path in paths:
                with ExitStack() as file:
                    table = EventTable(file.enter_context(open_sheet(path, layout)), layout, fleet)
                    bad.add(table)
                    losses = table.losses | losses
                    frames[layout.table].append(table.events)
                    if layout.table == "wagons":
                        # It stays open, to name the lines of a contradiction.
                        registers.append(table)
                        stack.enter_context(file.pop_all())
        tables = {table: pl.concat(parts, how="diagonal") for table, parts in frames.items()}
        _check_register(tables["wagons"], registers)
    for loss in losses.values():
        notice(loss)
    bad.report()
    _check_leading_zeros(tables)
    return History(tables["wagons"], tables["telemetry"], tables["maintenance"], bad.rows)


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
