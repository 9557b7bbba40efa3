"""Recovering a wagon's record as it was in the middle of a batch."""

from typing import Any

import numpy as np

from wagonwatch.core.compiled.jit import kernel
from wagonwatch.core.events.batch import Events, Ints
from wagonwatch.core.model.scoring import Scoring
from wagonwatch.core.state import record_list
from wagonwatch.core.state.record import Rows
from wagonwatch.core.units.changes import Units

# Running one more batch costs about as much as copying this many bytes.
_BYTES_PER_BATCH = 1 << 20
# A shorter batch is never worth cutting.
_LEAST_STEPS = 32


def cut_to_spare_copies(records: Any, steps: Rows) -> list[Rows]:
    """The steps as one batch or, if copying their records would cost more, as several that need no copy."""
    if len(steps) < _LEAST_STEPS:
        return [steps]
    cuts, copied_bytes = _find_repeats(records, steps)
    return np.split(steps, cuts) if len(cuts) * _BYTES_PER_BATCH < copied_bytes else [steps]


@kernel()
def _find_repeats(records: Any, steps: Rows) -> tuple[Ints, int]:
    """Where to cut so that no batch has a wagon twice, and the size of the records with several steps."""
    # For each wagon: how many steps it has had, and the last of them.
    counts = np.zeros(len(records), np.int32)
    last = np.empty(len(records), np.int32)
    cuts = np.empty(len(steps), np.int64)
    cut_count = 0
    start = 0
    copied_bytes = 0
    for i in range(len(steps)):
        slot = steps[i].slot
        if counts[slot] == 1:
            copied_bytes += len(records[slot])
        if counts[slot] and last[slot] >= start:
            cuts[cut_count] = start = i
            cut_count += 1
        counts[slot] += 1
        last[slot] = i
    return cuts[:cut_count], copied_bytes


class Rewind:
    """An alert describes the wagon at one step, but the batch may have applied later steps to its record.

    Make this before the batch runs. It copies the record of each wagon that has several steps, and applies
    the steps to the copy again only as far as an alert needs.
    """

    def __init__(self, scoring: Scoring, records: Any, steps: Rows, events: Events, units: Units) -> None:
        self._scoring = scoring
        self._records = records
        self._steps = steps
        self._events = events
        self._units = units
        slots = np.sort(steps["slot"])
        repeated = slots[1:][slots[1:] == slots[:-1]]
        self.has_repeats = bool(len(repeated))
        self._repeated_slots = np.unique(repeated).astype(np.int64) if self.has_repeats else repeated
        self._copies = record_list.copy_records(records, self._repeated_slots) if self.has_repeats else None
        # By slot, the first step that its copy has not been through.
        self._next_step: dict[int, int] = {}

    def event_of(self, step: int) -> int:
        return int(self._steps["event"][step])

    def to(self, slot: int, step: int) -> tuple[Any, int]:
        """A list of records, and the index in it of the wagon's record just after `step`.

        Each wagon's steps must be asked for in order.
        """
        if not self.has_repeats or slot not in self._steps["slot"][step + 1 :]:
            return self._records, slot
        copy = int(self._repeated_slots.searchsorted(slot))
        span = self._steps[self._next_step.get(slot, 0) : step + 1]
        steps = span[span["slot"] == slot]
        steps["slot"] = copy
        self._next_step[slot] = step + 1
        self._scoring.score(self._copies, steps, self._events, self._units)
        return self._copies, copy
