"""Bringing a history whose feeds change their unit to one unit, just as the live engine reads them."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl

from wagonwatch.adapters.shares.timelines import ShareTimeline, Timelines
from wagonwatch.adapters.terminal.progress import notice
from wagonwatch.core.config.fleet import FleetConfig
from wagonwatch.core.events.batch import Events, Floats, Ints
from wagonwatch.core.features.types.sensors import Last
from wagonwatch.core.model.risk_model import RiskModel
from wagonwatch.core.state.layout import Layout
from wagonwatch.core.state.plausibility import SENTINELS
from wagonwatch.core.state.record import Rows
from wagonwatch.core.times import DAY, NEVER, to_iso
from wagonwatch.core.units.changes import UnitHistory, Units
from wagonwatch.core.units.conversions import ORIGINAL, STEPS_IN_ONE, TEMPERATURE_UNITS, conversion
from wagonwatch.core.units.feed import Feed, features_on
from wagonwatch.core.units.judge import UnitJudge
from wagonwatch.core.units.jumps import STAMP, stamps_of
from wagonwatch.core.units.runs import UnitEvidence
from wagonwatch.offline.swing import ranges_by_wagon, swing_of

# Changes are looked for in a sample of the wagons, which has about this many events.
SAMPLE_EVENTS = 2_000_000
LEAST_SAMPLE_WAGONS = 100
# A reading's range is first taken from each of these shares of its earliest reports, of which one must
# end before the change.
_EARLY_SHARES = (0.5, 0.1, 0.01)
# A shorter time may not show how far a reading swings by itself, as a load does.
_LEAST_EARLIER = 7 * DAY
# From `time` on, this conversion brings the wagon's readings to the wanted unit.
_PERIODS = pl.Schema({"wagon": pl.Int64(), "time": pl.Int64(), "scale": pl.Float64(), "offset": pl.Float64()})


class _Reports(NamedTuple):
    """Telemetry in the order in which it became known. `values` has a column for each reading."""

    wagons: Ints
    times: Ints
    values: Floats


def find_changes(fleet: FleetConfig, timelines: Timelines) -> Units:
    """The changes of unit in a history as it came, however it is cut into shares."""
    readings = sorted({feature.reading for feature in fleet.columns.all if isinstance(feature, Last)})
    if not readings or not timelines.events:
        return ()
    fraction = max(SAMPLE_EVENTS / timelines.events, LEAST_SAMPLE_WAGONS / len(timelines.wagon_ids))
    columns = [timelines.layout.reading_columns[reading] for reading in readings]
    shares = timelines.sample(fraction).map(partial(_telemetry, columns), "Checking the units", brief=True)
    known, wagons, times, values = map(np.concatenate, zip(*shares, strict=True))
    order = np.lexsort((wagons, times, known))
    numbers, slots = np.unique(wagons[order], return_inverse=True)
    wagon_ids = [timelines.wagon_ids[number] for number in numbers.tolist()]
    found = []
    for j, reading in enumerate(readings):
        own = values[order, j]
        given = ~np.isnan(own)
        reports = _Reports(slots[given], times[order][given], own[given, None])
        found.append(_history_of(fleet, reading, wagon_ids, reports))
    return tuple(history for history in found if history)


def in_one_unit(fleet: FleetConfig, timelines: Timelines) -> Timelines:
    """For a model that is still to be made. The unit is the original, unless `fleet` names a later one."""
    units = find_changes(fleet, timelines)
    targets = {history.reading: _named_unit(fleet, history) for history in units}
    for history in units:
        notice(_describe(history, targets[history.reading]))
    return _converted(fleet, timelines, units, targets)


def in_units_of(model: RiskModel, timelines: Timelines, sample: Timelines | None = None) -> Timelines:
    """For a finished model. Changes since its training are looked for in `sample`, or else in the history."""
    card = model.card
    fleet = model.fleet
    found = {history.reading: history for history in card.units}
    for history in find_changes(fleet, sample or timelines):
        learnt = found.get(history.reading)
        if not learnt or history.changes[0].unit == learnt.changes[0].unit:
            found[history.reading] = history
    targets = {}
    for reading, history in found.items():
        seen = card.feeds.get(reading)
        if seen and seen.low is not None and seen.high is not None:
            targets[reading] = history.unit_of_range(seen.low, seen.high)
    return _converted(fleet, timelines, tuple(found[reading] for reading in targets), targets)


def _telemetry(columns: list[int], share: ShareTimeline) -> tuple[Ints, Ints, Ints, Floats]:
    """When each report became known, its wagon's number in the fleet, its time and its readings."""
    events = share.events
    stamps = stamps_of(events.rows)
    times = stamps["time"]
    rows = _report_rows(stamps)
    wagons = share.numbers[events.rows["wagon"][rows]]
    return events.rows["known"][rows], wagons, times[rows], events.values[rows[:, None], columns]


def _report_rows(stamps: Rows) -> Ints:
    return np.flatnonzero((stamps["time"] != NEVER) & (stamps["filters"] == 0))


def _history_of(
    fleet: FleetConfig, reading: str, wagon_ids: list[str], reports: _Reports
) -> UnitHistory | None:
    """With no model to give the reading's range, that of the reports before the first change stands in."""
    judge = partial(_judge_by_range_of, fleet, reading, wagon_ids, reports)
    guesses = (judge(np.arange(round(share * len(reports.times)))) for share in _EARLY_SHARES)
    for moment in sorted({guess.changes[0].after for guess in guesses if guess}):
        if moment - reports.times.min() >= _LEAST_EARLIER:
            history = judge(np.flatnonzero(reports.times <= moment))
            if history:
                return history
    return None


def _judge_by_range_of(
    fleet: FleetConfig, reading: str, wagon_ids: list[str], reports: _Reports, early_rows: Ints
) -> UnitHistory | None:
    early_rows = early_rows[~np.isin(reports.values[early_rows, 0], SENTINELS)]
    early = reports.values[early_rows, 0]
    if not len(early) or not np.ptp(early):
        return None
    low = float(early.min())
    high = float(early.max())
    if reports.values.min() >= low and reports.values.max() <= high:
        return None
    swing = swing_of(ranges_by_wagon(reports.wagons[early_rows], early))
    blank = UnitHistory(reading, low, high, float(np.median(early)), swing)
    feed = replace(Feed.of(blank, fleet, fleet.layout), column=0)
    if any(feature.unit in TEMPERATURE_UNITS for feature in features_on(fleet, reading)):
        feed = replace(feed, is_temperature=True)
    judge = UnitJudge.of_wagons([feed], wagon_ids, UnitEvidence())
    stamps = np.zeros(len(reports.times), STAMP)
    stamps["time"] = reports.times
    judge.scan(reports.wagons, stamps, reports.values)
    history = judge.feeds[0].history
    return history if history.changes else None


def _named_unit(fleet: FleetConfig, history: UnitHistory) -> str:
    changed_to = {change.unit for change in history.changes}
    named = (own.unit for own in features_on(fleet, history.reading) if own.unit and own.unit in changed_to)
    return next(named, ORIGINAL)


def _describe(history: UnitHistory, target: str) -> str:
    def name(unit: str) -> str:
        return "its original unit" if unit == ORIGINAL else unit

    changes = ", and ".join(
        f"to {name(change.unit)} on {to_iso(change.since)[:10]}"
        + (" across the fleet" if change.is_fleet_wide else " on some wagons")
        for change in history.changes
    )
    return (
        f"{history.reading} changed its unit {changes}. It is read in {name(target)} throughout, and a model "
        "converts the live feed likewise. The limits of rules on it must be in that unit."
    )


def _converted(fleet: FleetConfig, timelines: Timelines, units: Units, targets: dict[str, str]) -> Timelines:
    if not units:
        return timelines
    feeds = [Feed.of(history, fleet, timelines.layout) for history in units]
    return timelines.converted(units, partial(_convert, feeds, targets, timelines.layout))


def _convert(feeds: list[Feed], targets: dict[str, str], layout: Layout, events: Events) -> Events:
    """Given the changes, each wagon's own reports tell whether it has followed them."""
    wagons = events.rows["wagon"].astype(np.int64)
    stamps = stamps_of(events.rows)
    times = stamps["time"]
    rows = _report_rows(stamps)
    reports = pl.DataFrame({"row": rows, "wagon": wagons[rows], "time": times[rows]}).sort("time")
    values = events.values.copy()
    for feed in feeds:
        target = targets[feed.reading]
        findings = UnitJudge.of_wagons([feed], events.wagon_ids, None).scan(wagons, stamps, events.values)
        periods = [(wagon, NEVER, *conversion(ORIGINAL, target)) for wagon in range(len(events.wagon_ids))]
        for finding in findings:
            (switch,) = finding.switches
            since = switch.since(layout.bucket_span)
            periods.append((int(wagons[finding.row]), since, *conversion(switch.unit, target)))
        table = pl.DataFrame(periods, _PERIODS, orient="row").sort("time", maintain_order=True)
        matched = reports.join_asof(table, on="time", by="wagon", check_sortedness=False)
        matched = matched.filter((pl.col("scale") != 1) | (pl.col("offset") != 0))
        own_rows = matched["row"].to_numpy()
        given = values[own_rows, feed.column]
        converted = given * matched["scale"].to_numpy() + matched["offset"].to_numpy()
        converted = np.rint(converted * STEPS_IN_ONE) / STEPS_IN_ONE
        values[own_rows, feed.column] = np.where(np.isin(given, SENTINELS), given, converted)
    return replace(events, values=values)
