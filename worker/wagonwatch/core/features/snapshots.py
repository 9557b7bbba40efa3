"""Features as they were known at given times, over a whole history."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wagonwatch.core.config.fleet import FleetConfig
from wagonwatch.core.events.batch import Events, Floats, Ints
from wagonwatch.core.events.rows import REGISTER
from wagonwatch.core.features.kernel import TICK
from wagonwatch.core.features.reader import make_steps, read_inputs, unchecked_program
from wagonwatch.core.state.layout import Layout
from wagonwatch.core.state.wagon_states import WagonStates
from wagonwatch.core.times import DAY, FOREVER, NEVER

# Wagons go through in groups of about this many steps, so that their scratch memory is small and reused.
_GROUP_STEPS = 20_000
_GROUP_WAGONS = 4096


@dataclass(frozen=True)
class Timeline:
    """All of a history's events, in the order in which they became known."""

    layout: Layout
    events: Events
    # How late its latest event came.
    patience: int

    @property
    def first(self) -> int:
        known = self.events.rows["known"]
        return int(known[min(int(np.searchsorted(known, NEVER, "right")), len(known) - 1)])

    @property
    def last(self) -> int:
        return int(self.events.rows["known"][-1])

    def until(self, time: int) -> "Timeline":
        end = np.searchsorted(self.events.rows["known"], time, "right")
        return Timeline(self.layout, self.events.take(slice(end)), self.patience)


@dataclass(frozen=True)
class Snapshots:
    """A row for each wagon in service at each time, by wagon and then by time.

    `wagon` indexes `wagon_ids`. A category is its key in `values`, and `categories` gives the key's text.
    """

    wagon_ids: list[str]
    wagon: Ints
    as_of: Ints
    values: Floats
    categories: dict[float, str]
    # `values` followed by the members of the features over several readings, if they were asked for.
    with_members: Floats | None = None

    def __len__(self) -> int:
        return len(self.wagon)

    def take(self, which: NDArray[Any] | slice) -> "Snapshots":
        with_members = None if self.with_members is None else self.with_members[which]
        return Snapshots(
            self.wagon_ids,
            self.wagon[which],
            self.as_of[which],
            self.values[which],
            self.categories,
            with_members,
        )


def take_snapshots(
    fleet: FleetConfig,
    timeline: Timeline,
    times: Sequence[int] | Ints,
    active_days: float | None = None,
    on_progress: Callable[[float], None] = lambda _wagons: None,
    keep_members: bool = False,
) -> Snapshots:
    """With `active_days`, a wagon with no timed event in that many days is left out."""
    moments = np.unique(np.asarray(times, np.int64))
    layout = timeline.layout
    events = timeline.until(int(moments.max(initial=NEVER))).events
    wagon_count = len(events.wagon_ids)
    active_span = FOREVER if active_days is None else round(active_days * DAY)
    # Repeats are already gone, so there is nothing to remember.
    program = unchecked_program(fleet, layout, layout.layout_spec(0, timeline.patience, active_span))
    owners = np.ascontiguousarray(events.rows["wagon"])
    by_wagon = np.argsort(owners, kind="stable")
    events_before = np.concatenate([[0], np.bincount(owners, minlength=wagon_count).cumsum()])
    spans = moments.searchsorted(service_spans(events, active_days))
    ticks_before = np.concatenate([[0], np.diff(spans).cumsum()])
    steps_before = events_before + ticks_before
    wagon, as_of = np.empty((2, ticks_before[-1]), np.int64)
    values = np.empty((ticks_before[-1], len(fleet.columns.all if keep_members else fleet.features)))
    first = count = 0
    while first < wagon_count:
        last = int(np.searchsorted(steps_before, steps_before[first] + _GROUP_STEPS))
        last = min(last, first + _GROUP_WAGONS, wagon_count)
        states = WagonStates(layout)
        states.slots_for(events.wagon_ids[first:last])
        group = events.take(by_wagon[events_before[first] : events_before[last]])
        steps = _interleave(group, first, spans[first:last], moments)
        inputs = read_inputs(states.records, fleet, program, steps, group)
        rows = slice(count, count + len(inputs.scores))
        wagon[rows] = inputs.scores["slot"] + first
        as_of[rows] = inputs.scores["as_of"]
        values[rows] = inputs.with_members if keep_members else inputs.reported
        on_progress(last - first)
        count = rows.stop
        first = last
    features = np.ascontiguousarray(values[:count, : len(fleet.features)])
    with_members = values[:count] if keep_members else None
    return Snapshots(
        events.wagon_ids, wagon[:count], as_of[:count], features, events.categories, with_members
    )


def service_spans(events: Events, active_days: float | None) -> Ints:
    """For each wagon, the times before which and from which it is surely not in a snapshot."""
    owners, known = (np.array(events.rows[name], np.int64) for name in ("wagon", "known"))
    arrives, latest, retires = (np.full(len(events.wagon_ids), end) for end in (FOREVER, NEVER, FOREVER))
    np.minimum.at(arrives, owners, known)
    np.maximum.at(latest, owners, known)
    register = np.flatnonzero(events.rows["stream"] == REGISTER)
    retired, returned = (register[events.values[register, 0] == flag] for flag in (1, 0))
    np.minimum.at(retires, owners[retired], known[retired])
    retires[owners[returned]] = FOREVER
    leaves = retires if active_days is None else np.minimum(retires, latest + round(active_days * DAY))
    return np.stack([arrives, np.maximum(leaves, arrives)], axis=1)


def _interleave(events: Events, first: int, spans: Ints, moments: Ints) -> np.ndarray:
    """Each wagon's events, with a tick after the last one known at each moment of its span."""
    slots = events.rows["wagon"].astype(np.int64) - first
    begins, ends = spans.T
    ticks = ends - begins
    # From a moment's number to that of the wagon's tick.
    shifts = ticks.cumsum() - ends
    passed = np.clip(moments.searchsorted(events.rows["known"]), begins[slots], ends[slots])
    is_tick = np.ones(len(events) + ticks.sum(), bool)
    is_tick[shifts[slots] + passed + np.arange(len(events))] = False
    steps = make_steps(np.zeros(len(is_tick), np.int32), TICK, NEVER, is_tick)
    steps["slot"][is_tick] = np.repeat(np.arange(len(spans)), ticks)
    steps["now"][is_tick] = moments[np.arange(ticks.sum()) - np.repeat(shifts, ticks)]
    steps["slot"][~is_tick] = slots
    steps["event"][~is_tick] = np.arange(len(events))
    return steps
