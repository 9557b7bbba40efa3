"""Scoring every wagon of a partition anew, after a tick, a change of model or a rebuild."""

import numpy as np

from wagonwatch.adapters.redis.checkpoint import Checkpoint
from wagonwatch.core.engine import Engine
from wagonwatch.stream import metrics

# Small under a wall clock, where live events take turns with the daily rescoring.
_WAGONS_PER_STEP_WALL = 250
_WAGONS_PER_STEP_EVENTS = 2000


class FleetRescoring:
    """The checkpoint records only that a rescoring is pending, so after a restart it begins again."""

    def __init__(self, engine: Engine, checkpoint: Checkpoint, wall_clock: bool) -> None:
        self._engine = engine
        self._checkpoint = checkpoint
        self._wagons_per_step = _WAGONS_PER_STEP_WALL if wall_clock else _WAGONS_PER_STEP_EVENTS
        self._next_slot = 0

    @property
    def is_pending(self) -> bool:
        return self._checkpoint.sweeping

    @property
    def can_run(self) -> bool:
        """After a rebuild, a pending rescoring waits until the input has been read again."""
        return self.is_pending and not self._engine.alerts_suspended

    def start(self) -> None:
        """Begin with the first wagon, even if a rescoring is under way."""
        self._checkpoint.sweeping = True
        self._next_slot = 0

    def step(self, now: int) -> None:
        """Score the next few wagons as of `now`."""
        end = min(self._next_slot + self._wagons_per_step, len(self._engine.states))
        with metrics.stage("rescore"):
            self._engine.rescore(np.arange(self._next_slot, end), now)
        self._next_slot = end
        if end == len(self._engine.states):
            self._checkpoint.sweeping = False
