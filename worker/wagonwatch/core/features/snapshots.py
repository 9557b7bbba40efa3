"""Features as they were known at given times, over a whole history."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from wagonwatch.core.config.fleet import FleetConfig
from wagonwatch.core.events.batch import Events, Floats, Ints
from wagonwatch.core.events.rows import REGISTER
from wagonwatch.core.features.compile import compile_specs
from wagonwatch.core.features.kernel import TICK
from wagonwatch.core.features.reader import make_steps, read_inputs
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

    def __len__(self) -> int:
        return len(self.wagon)

    def take(self, which: object) -> "Snapshots":
        wagon, as_of, values = (column[which] for column in (self.wagon, self.as_of, self.values))  # type: ignore[call-overload]
        return Snapshots(self.wagon_ids, wagon, as_of, values, self.categories)


def take_snapshots(
    fleet: FleetConfig,
    timeline: Timeline,
    times: Sequence[int] | Ints,
    active_days: float | None = None,
    on_progress: Callable[[float], None] = lambda _wagons: None,
) -> Snapshots:
    """With `active_days`, a wagon with no timed event in that many days is left out."""
    moments = np.unique(np.asarray(times, np.int64))
    layout, events = timeline.layout, timeline.until(int(moments.max(initial=NEVER))).events
    active_span = FOREVER if active_days is None else round(active_days * DAY)
    # Repeats are already gone, so there is nothing to remember.
    layout_spec, specs = layout.layout_spec(0, timeline.patience, active_span), compile_specs(fleet, layout)
    owners = np.ascontiguousarray(events.rows["wagon"])
    order = np.argsort(owners, kind="stable")
    starts = np.concatenate([[0], np.bincount(owners, minlength=len(events.wagon_ids)).cumsum()])
    spans = moments.searchsorted(service_spans(events, active_days))
    ticks = np.concatenate([[0], np.diff(spans).cumsum()])
    work = starts + ticks
    wagon, as_of = np.empty((2, ticks[-1]), np.int64)
    values = np.empty((ticks[-1], len(specs)))
    first = count = 0
    while first < len(events.wagon_ids):
        last = int(np.searchsorted(work, work[first] + _GROUP_STEPS))
        last = min(last, first + _GROUP_WAGONS, len(events.wagon_ids))
        states = WagonStates(layout)
        states.slots_for(events.wagon_ids[first:last])
        own = order[starts[first] : starts[last]]
        group = events.take(own)
        steps = _interleave(group, first, spans[first:last], moments)
        inputs = read_inputs(states.records, layout_spec, specs, steps, group)
        at = slice(count, count := count + len(inputs.scores))
        wagon[at], as_of[at], values[at] = (
            inputs.scores["slot"] + first,
            inputs.scores["as_of"],
            inputs.reported,
        )
        on_progress(last - first)
        first = last
    return Snapshots(events.wagon_ids, wagon[:count], as_of[:count], values[:count], events.categories)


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
    steps["slot"][~is_tick], steps["event"][~is_tick] = slots, np.arange(len(events))
    return steps
