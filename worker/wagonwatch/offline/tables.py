"""A history's features at given times."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

from wagonwatch.adapters.files.output import write_pieces
from wagonwatch.adapters.files.shares import Shares
from wagonwatch.adapters.shares.runner import share_progress
from wagonwatch.adapters.shares.runs import Runs
from wagonwatch.adapters.shares.timelines import ShareTimeline, Timelines, to_timelines
from wagonwatch.adapters.terminal.progress import notice
from wagonwatch.core.config.fleet import FleetConfig
from wagonwatch.core.counts import counted
from wagonwatch.core.events.batch import Floats, Ints
from wagonwatch.core.features.snapshots import Snapshots, take_snapshots
from wagonwatch.core.model.risk_model import RiskModel
from wagonwatch.core.times import parse_time
from wagonwatch.offline.units import in_one_unit, in_units_of

Tabulate = Callable[[Snapshots], pl.DataFrame]


def write_snapshots(
    history: Shares,
    fleet: FleetConfig,
    typed_times: Sequence[str],
    tabulate: Tabulate,
    out: Path,
    model: RiskModel | None = None,
) -> None:
    """A table of every wagon in service at each time. `training.active_days` does not apply.

    Readings are in the units of `model`, or else in those that training would choose.
    """
    times = [parse_time(text, fleet.conventions.zone) for text in typed_times]
    timelines = to_timelines(history, fleet)
    timelines = in_units_of(model, timelines) if model else in_one_unit(fleet, timelines)
    tables = timelines.map(partial(_table, fleet, times, tabulate), "Taking snapshots")
    runs = Runs(tables, ["wagon_id"], history.runner)
    if not runs.rows:
        notice("No wagon was in service then, so the table is empty.")
    write_pieces(runs.take_all(), out)
    notice(f"Wrote {counted(runs.rows, 'row')} to {out}.")


def _table(fleet: FleetConfig, times: list[int], tabulate: Tabulate, share: ShareTimeline) -> pl.DataFrame:
    return tabulate(take_snapshots(fleet, share, times, on_progress=share_progress(len(share.numbers))))


def gather_snapshots(
    fleet: FleetConfig,
    timelines: Timelines,
    times: Sequence[int] | Ints,
    active_days: float | None = None,
    *,
    keep_members: bool = False,
    brief: bool = False,
) -> Snapshots:
    """What `take_snapshots` gives, for all the shares together. The caller must keep the rows few enough."""
    take = partial(_numbered_snapshots, fleet, times, active_days, keep_members)
    shares = list(timelines.map(take, "Taking snapshots", brief=brief))
    wagon = np.concatenate([wagon for wagon, _, _ in shares])
    order = np.argsort(wagon, kind="stable")
    places = np.argsort(order)
    as_of = np.empty(len(wagon), np.int64)
    values = np.empty((len(wagon), len(fleet.columns.all if keep_members else fleet.features)))
    for _, own_times, own_values in shares:
        own, places = np.split(places, [len(own_times)])
        as_of[own] = own_times
        values[own] = own_values
    features = np.ascontiguousarray(values[:, : len(fleet.features)])
    with_members = values if keep_members else None
    return Snapshots(timelines.wagon_ids, wagon[order], as_of, features, timelines.categories, with_members)


def _numbered_snapshots(
    fleet: FleetConfig,
    times: Sequence[int] | Ints,
    active_days: float | None,
    keep_members: bool,
    share: ShareTimeline,
) -> tuple[Ints, Ints, Floats]:
    """Each row's wagon as the fleet numbers it, its time and its values."""
    rows = take_snapshots(fleet, share, times, active_days, share_progress(len(share.numbers)), keep_members)
    return (
        share.numbers[rows.wagon],
        rows.as_of,
        rows.values if rows.with_members is None else rows.with_members,
    )
