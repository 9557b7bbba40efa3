"""The history before a replay's first alert, applied without scoring most of it.

Scores leave two things in a record that later alerts read: each feature's last good value, and the two
reference scores. The scores of a wagon's last weeks nearly always replace both. So its earlier events are
only applied, and what their scores would have left is marked as lost. If a mark outlasts those weeks, as it
does under a silent sensor, the wagon is done again with every event scored.

Each finding about a unit takes effect between the same two events of a wagon as it would in an engine.

The alerts that follow are the same, byte for byte. Only the daily risks, which no alert reads, are fewer.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from wagonwatch.core.engine import Engine
from wagonwatch.core.events.batch import Events, Ints
from wagonwatch.core.events.rows import APPLIED
from wagonwatch.core.features.feature import NO_CELL
from wagonwatch.core.features.quality import REFERENCE_EVERY
from wagonwatch.core.features.reader import make_steps
from wagonwatch.core.state import record as rec
from wagonwatch.core.state import record_list
from wagonwatch.core.state.record import Record, Rows
from wagonwatch.core.times import NEVER
from wagonwatch.core.units.judge import Finding

# In place of a last good value. It is finite, so that the kernel hands it on as it would a real one.
_LOST = -7.31594826e29
# Two spans between references hold the last two. In a third, a feed that is overdue can report again.
_SCORED_SPANS = 3
# With fewer events to leave unscored, a wagon is quicker to score in full.
_LEAST_UNSCORED = 20
_BATCH = 10_000
_OLDER, _NEWER = range(2)


class LeadIn:
    """`engine` is new, and `events` are in the order in which they became known.

    They are applied wagon by wagon, which keeps each record in the CPU's caches. A place is an index in that
    order. `findings` are those that are due among or just after the events.
    """

    def __init__(self, engine: Engine, events: Events, findings: list[Finding]) -> None:
        self._engine = engine
        self._findings = findings
        self._first_units = engine.units
        self._states = engine.states
        self._scoring = engine.runtime.scoring
        self._events = events
        wagons = np.ascontiguousarray(events.rows["wagon"])
        # Wagons get their slots by arrival, which is the order of a tick's alerts.
        arrivals = _by_arrival(wagons, len(events.wagon_ids))
        # NumPy sorts 16-bit numbers several times as fast as longer ones.
        slot_of = np.zeros(len(events.wagon_ids), np.min_scalar_type(len(arrivals)))
        slot_of[arrivals] = self._states.slots_for([events.wagon_ids[wagon] for wagon in arrivals.tolist()])
        self._slots_by_event = slot_of[wagons]
        self._order = np.argsort(self._slots_by_event, kind="stable")
        self._slots = self._slots_by_event[self._order]
        self._times = np.ascontiguousarray(events.rows["known"])[self._order]
        self._outcomes = np.zeros(len(events), np.uint8)

    def run(self, on_progress: Callable[[float], None]) -> Rows:
        """Returns the events' outcomes."""
        self._states.categories |= self._events.categories
        originals = record_list.copy_records(self._states.records, np.arange(len(self._states)))
        is_early = np.arange(len(self._events)) < self._scored_from()[self._slots]
        early = np.flatnonzero(is_early)
        early_findings, late_findings = self._findings_around(early)
        self._apply(early, early_findings, scored=False, on_progress=on_progress)

        marked = np.flatnonzero(np.bincount(self._slots[early])).tolist()
        last_references = self._last_references(early).tolist()
        filters = self._filters_matched().tolist()
        for slot in marked:
            _mark_lost(self._scoring.bounded_specs, self._states[slot], last_references[slot], filters[slot])
        late = np.flatnonzero(~is_early)
        self._apply(late, late_findings, scored=True, on_progress=on_progress)

        failed = [slot for slot in marked if _needs_earlier_scores(self._states[slot], last_references[slot])]
        self._redo(failed, originals)
        return self._outcomes

    def _apply(
        self,
        places: Ints,
        findings: list[Finding],
        scored: bool,
        on_progress: Callable[[float], None] = lambda _done: None,
    ) -> None:
        """A pass from the start of the history, with the units as they were known at each event."""
        self._states.unit_evidence.units = self._first_units
        first, *others = self._cut_at(findings, places)
        self._take_steps(first, scored, on_progress)
        for finding, following in zip(findings, others, strict=True):
            self._engine.unit_watch.adopt(self._scoring, finding)
            self._take_steps(following, scored, on_progress)

    def _cut_at(self, findings: list[Finding], places: Ints) -> list[Ints]:
        """The places before the first finding, and those after each."""
        if not findings:
            return [places]
        parts = np.searchsorted([finding.row for finding in findings], self._order[places], "right")
        ends = np.bincount(parts, minlength=len(findings) + 1).cumsum()
        return np.split(places[np.argsort(parts, kind="stable")], ends[:-1])

    def _findings_around(self, early: Ints) -> tuple[list[Finding], list[Finding]]:
        """With the switches that come before a wagon's last early event, and with the rest."""
        if not self._findings:
            return [], []
        last_early = np.full(len(self._states), -1)
        np.maximum.at(last_early, self._slots[early], self._order[early])
        return (
            self._findings_with(lambda slot, row: row <= last_early[slot]),
            self._findings_with(lambda slot, row: row > last_early[slot]),
        )

    def _findings_with(self, is_wanted: Callable[[int, int], bool]) -> list[Finding]:
        """Every change, but only the switches that are wanted, by their slot and row."""
        slots = self._states.slots
        found = []
        for whole in self._findings:
            own = [switch for switch in whole.switches if is_wanted(slots[switch.report.wagon_id], whole.row)]
            if own or whole.change:
                found.append(whole._replace(switches=own))
        return found

    def _take_steps(self, places: Ints, scored: bool, on_progress: Callable[[float], None]) -> None:
        take_steps = self._scoring.score if scored else self._scoring.read
        for start in range(0, len(places), _BATCH):
            batch = places[start : start + _BATCH]
            indices = self._order[batch]
            steps = make_steps(self._slots[batch], np.arange(len(indices)), NEVER, scored)
            take_steps(self._states.records, steps, self._events.take(indices), self._engine.units)
            self._outcomes[indices] = steps["outcome"]
            on_progress(len(steps))

    def _scored_from(self) -> Ints:
        """For each slot, the place of its first event to be scored."""
        starts, first = self._extents(self._slots)
        for _ in range(_SCORED_SPANS):
            before = self._times[np.maximum(first - 1, starts)]
            first = _first_from(self._times, before - REFERENCE_EVERY, starts, first)
        return np.where(first - starts < _LEAST_UNSCORED, starts, first)

    def _last_references(self, places: Ints) -> Ints:
        """For each slot, when a score of these events would last have been kept as a reference, or NEVER."""
        places = places[(self._outcomes[self._order[places]] == APPLIED) & (self._times[places] != NEVER)]
        times = self._times[places]
        at, ends = self._extents(self._slots[places])
        last = np.full(len(at), NEVER)
        while (is_going := at < ends).any():
            last[is_going] = times[at[is_going]]
            at = _first_from(times, last + REFERENCE_EVERY, at, ends)
        return last

    def _filters_matched(self) -> Ints:
        """For each slot, a bit for each filter that any of its maintenance matches."""
        filters = np.ascontiguousarray(self._events.rows["filters"])
        matching = np.flatnonzero(filters)
        matched = np.zeros(len(self._states), np.int64)
        np.bitwise_or.at(matched, self._slots_by_event[matching], filters[matching])
        return matched

    def _redo(self, slots: list[int], originals: Any) -> None:
        """Give these wagons their `originals` back, and score every event of theirs."""
        states = self._states
        sources = np.arange(len(states))
        sources[slots] = len(states) + np.arange(len(slots))
        for slot in slots:
            original = record_list.fetch(originals, slot)
            record_list.append_copies(states.records, original, np.array([0]), np.array([len(original)]))
        states.records = record_list.copy_records(states.records, sources)
        is_redone = sources >= len(states)
        findings = self._findings_with(lambda slot, _row: is_redone[slot])
        self._apply(np.flatnonzero(is_redone[self._slots]), findings, scored=True)

    def _extents(self, slots: Rows) -> tuple[Ints, Ints]:
        """Where each slot starts and ends among these sorted ones."""
        counts = np.bincount(slots, minlength=len(self._states))
        return counts.cumsum() - counts, counts.cumsum()


def _by_arrival(wagons: Rows, count: int) -> Ints:
    """The wagons that occur, in the order of their first rows."""
    first_rows = np.full(count, len(wagons))
    np.minimum.at(first_rows, wagons, np.arange(len(wagons)))
    return np.argsort(first_rows)[: np.count_nonzero(first_rows < len(wagons))]


def _first_from(times: Ints, wanted: Ints, starts: Ints, ends: Ints) -> Ints:
    """In each sorted stretch of `times`, the first place at or after its `wanted` time, or else its end."""
    low = starts
    high = ends
    while (is_open := low < high).any():
        middle = (low + high) // 2
        is_before = is_open & (times.take(middle, mode="clip") < wanted)
        low = np.where(is_before, middle + 1, low)
        high = np.where(is_before, high, middle)
    return low


def _mark_lost(specs: Rows, record: Record, last_reference: int, filters: int) -> None:
    """A feature that has never had anything to read has no last good value to lose."""
    has_been_set = rec.read_rows(record, rec.CELLS, rec.CELL)["serial"] != 0
    cells = np.where(specs["feed"] == NO_CELL, specs["cell"], specs["feed"])
    has_input = np.where(cells == NO_CELL, specs["filters"] & filters != 0, has_been_set[cells])
    keeps_value = (specs["feed"] != NO_CELL) | (specs["is_typed_in"] != 0)
    rec.read_rows(record, rec.MEMORY, rec.MEMO)["last_good"][specs["memo"][keeps_value & has_input]] = _LOST
    rec.read_head(record)["reference_at"][_NEWER] = last_reference


def _needs_earlier_scores(record: Record, last_unscored_reference: int) -> bool:
    memory = rec.read_rows(record, rec.MEMORY, rec.MEMO)
    has_both_references = rec.read_head(record)["reference_at"][_OLDER] > last_unscored_reference
    return not has_both_references or _LOST in memory["last_good"] or _LOST in memory["reference"]
