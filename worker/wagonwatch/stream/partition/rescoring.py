"""Scoring every wagon of a partition anew, after a tick, a change of model or a rebuild."""

import numpy as np

from wagonwatch.adapters.redis.checkpoint import Checkpoint
from wagonwatch.core.engine import Engine
from wagonwatch.stream import metrics

# Small where live events take turns with the daily rescoring.
_WAGONS_PER_LIVE_STEP = 250
_WAGONS_PER_STEP = 2000


class FleetRescoring:
    """The checkpoint records only that a rescoring is pending, so after a restart it begins again."""

    def __init__(self, engine: Engine, checkpoint: Checkpoint) -> None:
        self._engine = engine
        self._checkpoint = checkpoint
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
        self._checkpoint.sweeping = bool(len(self._engine.states))
        self._next_slot = 0

    def step(self, now: int, is_live: bool) -> None:
        """Score the next few wagons as of `now`."""
        wagons = _WAGONS_PER_LIVE_STEP if is_live else _WAGONS_PER_STEP
        end = min(self._next_slot + wagons, len(self._engine.states))
        with metrics.stage("rescore"):
            self._engine.rescore(np.arange(self._next_slot, end), now)
        self._next_slot = end
        if end == len(self._engine.states):
            self._checkpoint.sweeping = False
