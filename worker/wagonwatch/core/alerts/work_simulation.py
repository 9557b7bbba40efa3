"""Trying work orders: each one's event is applied to a copy of the wagon's record, and nothing else."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np

from wagonwatch.core.events.batch import Events
from wagonwatch.core.features.reader import make_steps
from wagonwatch.core.features.types.distance import Odometer
from wagonwatch.core.features.types.maintenance import Detail
from wagonwatch.core.model.scoring import ScoredBatch, Scoring
from wagonwatch.core.state import record_list
from wagonwatch.core.state.record import Record, Rows, join_rows

OrderSet = tuple[str, ...]

_MOST_BYTES_COPIED = 8 << 20


@dataclass(frozen=True)
class ScoredWagon:
    """A wagon at one score: row `row` of `scored`, when its record was the one in `records[slot]`."""

    wagon_id: str
    scored: ScoredBatch
    row: int
    records: Any
    slot: int

    @property
    def as_of(self) -> int:
        return int(self.scored.inputs.scores["as_of"][self.row])

    @cached_property
    def record(self) -> Record:
        return record_list.fetch(self.records, self.slot)


class Trial(NamedTuple):
    """Sets of work orders, each to be applied to the wagon on its own."""

    wagon: ScoredWagon
    sets: tuple[OrderSet, ...]


def within_memory(trials: Sequence[Trial]) -> Iterator[list[Trial]]:
    """The trials in order, in groups to be scored together. Each set takes a copy of its wagon's record."""
    group: list[Trial] = []
    copied = 0
    for trial in trials:
        size = len(trial.wagon.record) * len(trial.sets)
        if group and copied + size > _MOST_BYTES_COPIED:
            yield group
            group = []
            copied = 0
        group.append(trial)
        copied += size
    yield group


class WorkOrderSimulation:
    def __init__(self, scoring: Scoring) -> None:
        self.scoring = scoring
        self._names = list(scoring.model.fleet.work_orders)
        self._events = scoring.encoder.work_orders(self._names)
        features = list(enumerate(scoring.model.fleet.features.values()))
        self._odometers = [j for j, feature in features if isinstance(feature, Odometer)]
        self._mileages = [j for j, own in features if isinstance(own, Detail) and own.detail == "odometer_km"]
        self._steps_for = lru_cache(maxsize=256)(self._make_steps)

    def score(self, trials: Sequence[Trial]) -> ScoredBatch:
        """A score for each set of each trial, were the work done at the time of the wagon's own score.

        Those scores must be of one batch.
        """
        copies = record_list.new_list()
        for wagon, sets in trials:
            starts = np.zeros(len(sets), np.int64)
            record = wagon.record
            record_list.append_copies(copies, record, starts, starts + len(record))

        # Each trial has its own event for every order.
        times = np.array([trial.wagon.as_of for trial in trials])
        own_events = [self._events_for(trial.wagon) for trial in trials]
        rows = join_rows([own.rows for own in own_events])
        rows["time"] = rows["recorded"] = rows["known"] = times.repeat(len(self._names))
        events = Events([], rows, np.concatenate([own.values for own in own_events]), self._events.labels)

        own_steps = [self._steps_for(trial.sets) for trial in trials]
        steps = join_rows(own_steps)
        trial_of_step = np.arange(len(trials)).repeat(list(map(len, own_steps)))
        first_copies = np.cumsum([0, *(len(trial.sets) for trial in trials)])
        steps["slot"] += first_copies[trial_of_step]
        steps["event"] += trial_of_step * len(self._names)
        steps["now"] = times[trial_of_step]
        return self.scoring.score(copies, steps, events, trials[0].wagon.scored.units)

    def _events_for(self, wagon: ScoredWagon) -> Events:
        present = wagon.scored.inputs.effective[wagon.row]
        if self._odometers and not np.isnan(present[self._mileages]).all():
            # The wagon's orders give its mileage, so the next one will too.
            return self.scoring.encoder.work_orders(self._names, float(present[self._odometers[0]]))
        return self._events

    def _make_steps(self, sets: tuple[OrderSet, ...]) -> Rows:
        """Each set has its own copy of the record, which is scored after the set's last order."""
        steps = []
        for copy, orders in enumerate(sets):
            steps += [(copy, self._names.index(name), name == orders[-1]) for name in orders]
        slots, events, scored = np.array(steps, int).reshape(-1, 3).T
        return make_steps(slots, events, 0, scored)
