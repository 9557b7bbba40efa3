"""What became of each wagon, and over which span the records can be believed."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from wagonwatch.adapters.files.timeline import shared_identities
from wagonwatch.core.config.fleet import FleetConfig
from wagonwatch.core.events.batch import Events, Ints, read_label, work_label
from wagonwatch.core.events.rows import MAINTENANCE, REGISTER, TELEMETRY
from wagonwatch.core.features.reader import make_steps, read_inputs, unchecked_program
from wagonwatch.core.features.snapshots import Timeline
from wagonwatch.core.features.types.maintenance import DaysSince
from wagonwatch.core.spelling import folded
from wagonwatch.core.state import record as rec
from wagonwatch.core.state.wagon_states import WagonStates
from wagonwatch.core.times import DAY, FOREVER, NEVER

Flags = NDArray[np.bool_]

# The share of failures that must have been recorded before a horizon counts as finished.
_RECORDED = 0.95


def standing_works(timeline: Timeline) -> pl.DataFrame:
    """Maintenance events in their latest version, less the cancelled ones. `entered` is when first known."""
    is_work = timeline.events.rows["stream"] == MAINTENANCE
    events = timeline.events if is_work.all() else timeline.events.take(is_work)
    names = ("wagon", "identity", "content", "time", "known", "cancelled", "failure")
    works = pl.DataFrame({name: events.rows[name] for name in names}).rename({"known": "entered"})
    # Few events come twice, and only those need sorting out.
    shared = shared_identities(events.rows)
    alone = works.remove(pl.int_range(pl.len()).is_in(pl.Series(shared).implode())).remove("cancelled")
    # A failure may first have been entered as something else.
    order = ["wagon", "identity", "failure"]
    first_entered = works[shared].group_by(order).agg(pl.col("entered").min())
    latest = _latest_versions(events.take(shared)).join(first_entered, on=order, maintain_order="left")
    columns = ("wagon", "identity", "content", "time", "entered", "failure")
    return pl.concat([alone.select(columns), latest.select(columns)])


def _latest_versions(events: Events) -> pl.DataFrame:
    """The kernel decides, on records that keep nothing but which rows are failures."""
    fleet = FleetConfig(features={"failure": DaysSince(type="days_since")})
    events.rows["filters"] = events.rows["failure"]
    events.rows["checked"] = True
    wagons, slots = np.unique(events.rows["wagon"], return_inverse=True)
    states = WagonStates(fleet.layout)
    states.slots_for(list(map(str, wagons)))
    program = unchecked_program(fleet, fleet.layout, fleet.layout.layout_spec(0, FOREVER // 2))
    read_inputs(
        states.records, fleet, program, make_steps(slots, np.arange(len(events)), NEVER, False), events
    )
    tables = [
        rec.read_rows(states[slot], rec.MAINTENANCE_ROWS, rec.MAINTENANCE_ROW) for slot in range(len(wagons))
    ]
    rows = rec.join_rows([np.zeros(0, rec.MAINTENANCE_ROW), *tables])
    columns = {
        "wagon": np.repeat(wagons, list(map(len, tables))),
        "identity": np.array(rows["identity"]),
        "content": np.array(rows["content"]),
        "time": np.array(rows["time"]),
        "failure": rows["filters"] != 0,
    }
    return pl.DataFrame(columns).filter(rows["cancelled"] == 0)


@dataclass(frozen=True)
class FailureHistory:
    """All three tables have `wagon` and `time`."""

    failures: pl.DataFrame
    # A row for each component that a failure names: `component` in folded form, and its `spelling`.
    part_failures: pl.DataFrame
    # With `known`.
    retirements: pl.DataFrame
    # From when to when a failure would be in the records.
    start: int
    end: int

    @classmethod
    def of(cls, timeline: Timeline) -> Self:
        rows = timeline.events.rows
        works = standing_works(timeline)
        retired = rows[(rows["stream"] == REGISTER) & (timeline.events.values[:, 0] == 1)]
        retirements = pl.DataFrame(
            {name: retired[name].astype(np.int64) for name in ("wagon", "time", "known")}
        )
        failures = works.filter("failure").cast({"wagon": pl.Int64})
        start = end = NEVER
        if failures.height:
            # An export of work orders may cover less time than the register or the telemetry does.
            start, _ = _covered(works["entered"].to_numpy())
            _, end = _covered(works["time"].to_numpy())
            end = min(end, timeline.last - _paperwork_delay(failures, start))
            heard = rows["known"][rows["stream"] == TELEMETRY]
            if failures.height == works.height and len(heard):
                start = min(start, _covered(heard)[0])  # A list of failures alone starts with a quiet spell.
        # The failure lines of one visit, at one time or under one id, are one failure.
        lines = failures.with_columns(pl.col("time").min().over("wagon", "identity"))
        failures = lines.select("wagon", "time").unique().sort("wagon", "time")
        named = lines.join(_components(timeline.events), on="content")
        by_part = named.group_by("wagon", "time", "component").agg(pl.col("spelling").min())
        return cls(failures, by_part.sort("wagon", "time"), retirements.sort("wagon", "known"), start, end)

    def next_failure(self, wagon: Ints, as_of: Ints, component: str | None = None) -> Ints:
        """The time of each wagon's first failure after `as_of`, or FOREVER. Rows come by wagon, then time."""
        if component is None:
            return _next(self.failures, "time", wagon, as_of)
        return _next(self.part_failures.filter(component=component_key(component)), "time", wagon, as_of)

    def next_retirement(self, wagon: Ints, as_of: Ints) -> Ints:
        """It may be dated before `as_of`, if it was entered late."""
        return _next(self.retirements, "known", wagon, as_of)


def component_key(component: str) -> str:
    """The same for all spellings of a component, and for as much of its name as an event keeps."""
    kept = np.frombuffer(work_label(component, None, None), np.uint8)
    return folded(read_label(kept)[0] or "")


def _components(events: Events) -> pl.DataFrame:
    """The `component` and its `spelling`, by the `content` of each failure line that names one."""
    rows = events.rows[(events.rows["stream"] == MAINTENANCE) & events.rows["failure"]]
    spellings = pl.Series([read_label(label)[0] for label in events.labels[rows["label"]]], dtype=pl.String)
    lines = pl.DataFrame({"content": np.array(rows["content"]), "spelling": spellings})
    lines = lines.drop_nulls().group_by("content").min()
    keys = {spelling: folded(spelling) for spelling in lines["spelling"].unique()}
    return lines.with_columns(component=pl.col("spelling").replace(keys))


def _next(events: pl.DataFrame, after: str, wagon: Ints, as_of: Ints) -> Ints:
    found = pl.DataFrame({"wagon": wagon, "as_of": as_of}).join_asof(
        events.select("wagon", "time", after=after),
        left_on="as_of",
        right_on="after",
        by="wagon",
        strategy="forward",
        allow_exact_matches=False,
        check_sortedness=False,
    )
    return found["time"].fill_null(FOREVER).to_numpy()


def _covered(times: Ints) -> tuple[int, int]:
    """The span of a log, less stray entries beyond a long silence: a mistyped year, or planned work."""
    times = np.sort(times)
    edge = min(max(len(times) // 50, 2), (len(times) - 1) // 2)
    body = np.unique(times[edge : len(times) - edge])
    if len(body) < 10:
        return int(times[0]), int(times[-1])
    breaks = np.flatnonzero(np.diff(times) > max(3 * np.diff(body).max(), 7 * DAY))
    first = breaks[breaks < edge].max(initial=-1) + 1
    last = breaks[breaks >= edge].min(initial=len(times) - 1)
    return int(times[first]), int(times[last])


def _paperwork_delay(failures: pl.DataFrame, start: int) -> int:
    """How long nearly all failures take to be entered."""
    # Neither an older history that was entered in one go, nor old habits, tell of today's delay.
    recent = failures.filter(pl.col("time") >= start).filter(pl.col("time") >= pl.col("time").median())
    return int((recent["entered"] - recent["time"]).quantile(_RECORDED, "higher") or 0)
