"""The unit of each wagon's feeds, in its record. `state/plausibility.py` has the format."""

from typing import Any

import numpy as np

from wagonwatch.core.compiled.jit import kernel
from wagonwatch.core.events.batch import Ints
from wagonwatch.core.features.quality import UNKNOWN, widen_memory
from wagonwatch.core.state import record as rec
from wagonwatch.core.state.history import last_match_time
from wagonwatch.core.state.plausibility import note_switch, unit_at
from wagonwatch.core.state.record import Rows
from wagonwatch.core.state.tables import entry, rows, touch
from wagonwatch.core.times import FOREVER


@kernel()
def read_units(records: Any, streaks: Ints) -> Ints:
    """For each wagon, the number of the present unit of each reading, which is given by its streak's row."""
    units = np.empty((len(records), len(streaks)), np.int64)
    for slot in range(len(records)):
        for j in range(len(streaks)):
            units[slot, j] = unit_at(records[slot], streaks[j], FOREVER)
    return units


@kernel()
def read_renewals(records: Any, filters: Ints) -> Ints:
    """For each wagon, when it last had the maintenance that each of these sets of filters matches."""
    times = np.empty((len(records), len(filters)), np.int64)
    for slot in range(len(records)):
        for j in range(len(filters)):
            times[slot, j] = last_match_time(records[slot], filters[j])
    return times


@kernel()
def write_unit(records: Any, slot: int, memos: int, specs: Rows, since: int, unit: int) -> None:
    """`specs` are those of the features on one reading, and `memos` is the model's rows of MEMORY."""
    if entry(records[slot], rec.MEMORY).count < memos:
        records[slot] = widen_memory(records[slot], memos)
    record = records[slot]
    for j in range(len(specs)):
        if specs[j].keeps_streak:
            note_switch(record, specs[j].streak, since, unit)
        # A value that is held for a silent feed may be in the wrong unit.
        rows(record, rec.MEMORY, rec.MEMO)[specs[j].memo].last_good = UNKNOWN
        touch(record, rec.MEMORY, specs[j].memo)
