"""Trying work orders: each one's event is applied to a copy of the wagon's record, and nothing else."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from wagonwatch.core.features.reader import Inputs, make_steps
from wagonwatch.core.model.scoring import Scoring
from wagonwatch.core.state import record_list


class WorkOrderSimulation:
    """Sets of work orders, ready to be applied to any wagon."""

    def __init__(self, scoring: Scoring, sets: Sequence[Sequence[str]]) -> None:
        self.scoring = scoring
        self.sets = sets
        names = list(scoring.model.fleet.work_orders)
        self._events = scoring.encoder.work_orders(names)
        # Each set has its own copy of the record, which is scored after the set's last order.
        steps = []
        for copy, orders in enumerate(sets):
            steps += [(copy, names.index(name), name == orders[-1]) for name in orders]
        slots, events, scored = np.array(steps, int).reshape(-1, 3).T
        self._steps = make_steps(slots, events, 0, scored)

    def inputs(self, records: Any, slot: int, as_of: int) -> Inputs:
        """The wagon's inputs after each set, were the work done at `as_of`."""
        rows = self._events.rows
        rows["time"] = rows["recorded"] = rows["known"] = self._steps["now"] = as_of
        copies = record_list.copy_records(records, np.full(len(self.sets), slot, np.int64))
        return self.scoring.read(copies, self._steps, self._events)
