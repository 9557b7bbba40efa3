"""Features from telemetry: distance, single readings, and families such as a wagon's eight flanges."""

import re
from collections import defaultdict
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any

import polars as pl

from wagonwatch.adapters.files.history import History
from wagonwatch.core.config.mapping import as_list
from wagonwatch.offline.init import vocabulary
from wagonwatch.offline.init.order_features import work_on
from wagonwatch.offline.init.proposals import PERSONAL, Proposals
from wagonwatch.offline.init.trends import (
    Pace,
    carry_forward,
    daily_drift,
    renewing_component,
    steps_of,
    usual_gap_days,
)

_MAX_READINGS = 60
# A reading that comes less often than this is a measurement, for which short windows are mostly empty.
_OCCASIONAL_DAYS = 7
_HOUR_IN_DAYS = 1 / 24
_LONGEST_WINDOW_DAYS = 3650


@dataclass(frozen=True)
class Family:
    """One reading, or the same reading at several places. `selector` is how `fleet.toml` names them."""

    name: str
    members: list[str]
    selector: str | list[str]


def reports_distance(history: History) -> pl.Series:
    """The wagons whose telemetry says how far they run."""
    known = pl.col("odometer_km").is_not_null() | pl.col("distance_km").is_not_null()
    return history.telemetry.filter(known)["wagon_id"].unique()


def is_hourly(history: History) -> bool:
    """Whether most wagons with readings usually report at least once an hour."""
    if not history.readings:
        return False
    steps = steps_of(history.telemetry, pl.mean_horizontal(history.readings))
    wagons = steps.group_by("wagon_id").agg(pl.col("days").median(), pl.len())
    frequent = wagons.filter(pl.col("days") <= _HOUR_IN_DAYS, pl.col("len") >= 24)
    return frequent.height > wagons.height / 2


def from_distance(proposals: Proposals, history: History) -> None:
    proposals.add("km_30d", "km", days=30)
    if history.telemetry["odometer_km"].count():
        proposals.add("odometer", "last", reading="odometer_km")


def from_readings(proposals: Proposals, history: History, pace: Pace | None, *, hourly: bool) -> None:
    names = []
    for name in history.readings:
        if not history.telemetry[name].count():
            proposals.leave_out("telemetry", name, "it holds no number")
        elif re.search(vocabulary.PEOPLE, name):
            proposals.leave_out("telemetry", name, PERSONAL)
        elif re.search(f"{vocabulary.NOT_SENSORS}|{vocabulary.IDS}", name):
            proposals.leave_out("telemetry", name, "it is an id, a code or a place, and no measurement")
        else:
            names.append(name)
    families = _families(history, names)
    for family in families[:_MAX_READINGS]:
        steps = steps_of(history.telemetry, pl.mean_horizontal(family.members))
        usual_gap = usual_gap_days(steps)
        if usual_gap <= _OCCASIONAL_DAYS:
            _frequent(proposals, family, hourly=hourly and usual_gap <= _HOUR_IN_DAYS)
        elif _has_a_row_for_each_place(history, family):
            _extremes(proposals, family, days=round(min(2 * usual_gap, _LONGEST_WINDOW_DAYS)))
        else:
            _occasional(proposals, family, steps, history, pace)
    for family in families[_MAX_READINGS:]:
        for name in family.members:
            proposals.leave_out("telemetry", name, f"only the first {_MAX_READINGS} readings get features")


def _families(history: History, names: list[str]) -> list[Family]:
    """Readings are a family if their names differ only in a position, and their values are alike."""
    by_pattern = defaultdict(list)
    for name in names:
        pattern = re.sub(vocabulary.POSITIONS, "*", name)
        by_pattern[re.sub(r"\*[*_]*\*", "*", pattern)].append(name)
    families = []
    for pattern, members in by_pattern.items():
        stem = pattern.replace("*", "")
        if len(members) == 1 or re.fullmatch(vocabulary.CHANNELS, stem) or not _alike(history, members):
            families += [Family(name, [name], name) for name in members]
            continue
        matched = [name for name in history.readings if fnmatchcase(name, pattern)]
        families.append(Family(stem, members, pattern if matched == members else members))
    return families


def _alike(history: History, members: list[str]) -> bool:
    medians = history.telemetry.select(pl.col(members).median()).row(0)
    spreads = history.telemetry.select(pl.col(members).quantile(0.9) - pl.col(members).quantile(0.1)).row(0)
    return bool(max(medians) - min(medians) <= max(*spreads, abs(max(medians)) / 2))


def _frequent(proposals: Proposals, family: Family, *, hourly: bool) -> None:
    short = 1 if hourly else 7
    long = 7 if hourly else 30
    for summary, days in (("mean", short), ("min", short), ("max", short), ("slope", long)):
        keys: dict[str, Any] = {"reading": family.selector, "days": days}
        if len(family.members) > 1:
            keys["across"] = "mean" if summary == "slope" else summary
        proposals.add(f"{family.name}_{summary}_{days}d", summary, **keys)
    if len(family.members) > 1:
        name = f"{family.name}_spread_{short}d"
        proposals.add(name, "mean", reading=family.selector, days=short, across="spread")


def _has_a_row_for_each_place(history: History, family: Family) -> bool:
    """Does a measurement usually give several values under one name, as with a row for each wheel?"""
    reading = family.members[0]
    values = history.telemetry.drop_nulls(reading).select("wagon_id", "time", reading).unique()
    return values.height > 1.5 * values.n_unique(["wagon_id", "time"])


def _extremes(proposals: Proposals, family: Family, days: int) -> None:
    """The last of several values at one time would be any wheel's, so a window takes the worst."""
    for summary in ("min", "max"):
        across = {"across": summary} if len(family.members) > 1 else {}
        proposals.add(
            f"{family.name}_{summary}_{days}d", summary, reading=family.selector, days=days, **across
        )
    proposals.add(f"days_since_{family.name}", "days_silent", reading=family.members[0])


def _occasional(
    proposals: Proposals, family: Family, steps: pl.DataFrame, history: History, pace: Pace | None
) -> None:
    if len(family.members) == 1:
        lowest = highest = proposals.add(f"last_{family.name}", "last", reading=family.selector)
    else:
        lowest = proposals.add(f"lowest_{family.name}", "last", reading=family.selector, across="min")
        highest = proposals.add(f"highest_{family.name}", "last", reading=family.selector, across="max")
        proposals.add(f"{family.name}_spread", "last", reading=family.selector, across="spread")
    age = proposals.add(f"days_since_{family.name}", "days_silent", reading=family.members[0])

    drift = daily_drift(steps)
    if drift is None:
        return
    # A part wears on after it was measured, and the worst one wears fastest.
    worst = lowest if drift < 0 else highest
    worst_of = pl.min_horizontal if drift < 0 else pl.max_horizontal
    worst_drift = daily_drift(steps_of(history.telemetry, worst_of(family.members))) or drift
    carry_forward(proposals, worst, worst_drift, age, pace)

    component = renewing_component(steps, history.maintenance, drift)
    if component is None:
        return
    proposals.renewals.setdefault(component, []).extend(as_list(family.selector))
    if pace:
        work = work_on(history.maintenance, component)
        renewed = proposals.add(f"days_since_{component}_work", "days_since", **work)
        proposals.add(
            f"estimated_km_since_{component}_work", "formula", formula=f"{pace.feature} * {renewed}"
        )
