"""Rows of a file that share an id and were recorded at once are the lines of one order."""

from dataclasses import replace

import polars as pl

from wagonwatch.adapters.files.history import History

# No column's plain name holds a space, so these cannot clash with one.
_ROW = "row number"
_VERSION = "recorded with"
_LINE = "line given"
_FIRST_ROW = "first equal row"
_NUMBER = "line number"
_ORDER = ("wagon_id", "event_id")
_NOT_CONTENT = (*_ORDER, "recorded_at", "cancelled", "line")


def number_lines(history: History) -> History:
    """Give each such row a line or, in telemetry, an id of its own. Rows that are equal get the same."""
    return replace(
        history,
        telemetry=_number_telemetry(history.telemetry),
        maintenance=_number_maintenance(history.maintenance, history.details),
    )


def _number_telemetry(table: pl.DataFrame) -> pl.DataFrame:
    shared = _numbered(table, pl.lit("1"), [])
    if shared is None:
        return table
    further = shared.filter(pl.col(_NUMBER) > 1)
    ids = further.select(pl.concat_str("event_id", _NUMBER, separator="/")).to_series()
    return table.with_columns(table["event_id"].clone().scatter(further[_ROW], ids))


def _number_maintenance(table: pl.DataFrame, details: list[str]) -> pl.DataFrame:
    shared = _numbered(table, pl.col("line").fill_null("1"), details)
    if shared is None:
        return table
    number = pl.col(_NUMBER)
    # A first row that has no line replaces the whole of an order recorded earlier, so it must stay without.
    may_correct = pl.col("recorded_at").is_not_null() | pl.col("cancelled").fill_null(False)
    is_alone = number.max().over(*_ORDER, _VERSION, _LINE) == 1
    line = (
        pl.when((number == 1) & (may_correct | is_alone))
        .then("line")
        .when(number == 1)
        .then(_LINE)
        .when(pl.col("line").is_null().all().over(_ORDER))
        .then(number.cast(pl.String))
        .otherwise(pl.concat_str(_LINE, number, separator="/"))
    )
    lines = shared.select(line).to_series()
    return table.with_columns(table["line"].clone().scatter(shared[_ROW], lines))


def _numbered(table: pl.DataFrame, line: pl.Expr, details: list[str]) -> pl.DataFrame | None:
    """The rows that share an id, each with its number among the differing rows of its line and version."""
    if table["event_id"].null_count() == table.height:
        return None
    shares_id = pl.col("event_id").is_not_null() & pl.struct(_ORDER).is_duplicated()
    shared = table.with_row_index(_ROW).filter(shares_id)
    if shared.is_empty():
        return None
    # Rows with no recorded_at are one version, whatever their times.
    unstamped_from = pl.col("time").filter(pl.col("recorded_at").is_null()).min().over(_ORDER)
    shared = shared.with_columns(
        pl.col("recorded_at").fill_null(unstamped_from).alias(_VERSION), line.alias(_LINE)
    )
    group = [*_ORDER, _VERSION, _LINE]
    fields = [name for name in table.columns if name not in (*_NOT_CONTENT, *details)]
    first_row = pl.col(_ROW).min().over(*group, *fields, *details)
    shared = shared.with_columns(first_row.alias(_FIRST_ROW))
    if details:
        # A row with no details repeats one that has some.
        has_details = pl.any_horizontal(pl.col(details).is_not_null())
        detailed = pl.when(has_details).then(_FIRST_ROW).min().over(*group, *fields)
        first_row = pl.when(has_details).then(_FIRST_ROW).otherwise(detailed.fill_null(pl.col(_FIRST_ROW)))
        shared = shared.with_columns(first_row.alias(_FIRST_ROW))
    # Cancelled lines come last, since a cancelled first line would withdraw the whole order.
    is_cancelled = pl.col("cancelled").fill_null(False).any().over(_FIRST_ROW)
    rank = pl.col(_FIRST_ROW).cast(pl.Int64) + is_cancelled.cast(pl.Int64) * table.height
    return shared.with_columns(rank.alias(_NUMBER)).with_columns(pl.col(_NUMBER).rank("dense").over(group))
