"""What time it is for a partition. The real time is always an argument, in microseconds since 1970."""

import numpy as np

from wagonwatch.adapters.redis.checkpoint import Checkpoint
from wagonwatch.core.events.batch import Ints
from wagonwatch.core.state.record import Rows
from wagonwatch.core.times import DAY, FOREVER, MINUTE, NEVER
from wagonwatch.stream.input.merge import arrival_times

# How far the clocks of a device and a broker may differ before an event is made to wait for its time.
SKEW = MINUTE
# Further behind the real time than this, a wall clock is working through a backlog.
_BEHIND = 10 * MINUTE
# A producer may stamp a message with any time. A new wall clock does not start further back than this.
_EARLIEST_START = 31 * DAY


class PartitionClock:
    """An events clock stands at its last tick. A wall clock is at the arrival in Kafka of the input in hand.

    So a wall clock shows the real time while the partition keeps up, and goes through a backlog as it would
    have live. It ticks at each midnight, UTC. After a tick, the caller must have every wagon scored anew.
    """

    def __init__(self, checkpoint: Checkpoint, is_wall: bool) -> None:
        self.is_wall = is_wall
        self._checkpoint = checkpoint
        self._wall_time = checkpoint.wall_time if is_wall else NEVER

    @property
    def now(self) -> int:
        """The time as of which wagons are scored."""
        return self._wall_time if self.is_wall else self._checkpoint.tick

    @property
    def next_midnight(self) -> int:
        """If the clock has gone past midnights with no tick, this is the last of them."""
        return max(self._checkpoint.tick + DAY, self._wall_time) // DAY * DAY

    def is_live(self, real_now: int) -> bool:
        return self.is_wall and self._wall_time > real_now - _BEHIND

    def arrivals(self, events: Rows, real_now: int) -> Ints:
        """What a wall clock will show at each of these, in turn."""
        times: Ints = np.maximum.accumulate(arrival_times(events, real_now))
        return np.maximum(times, self._wall_time)

    def due_until(self, arrivals: Ints, real_now: int) -> int | Ints:
        """An event dated later than this must wait for its time. Under an events clock, none waits."""
        if not self.is_wall:
            return FOREVER - 1
        return np.minimum(arrivals + SKEW, real_now)

    def start(self, time: int, real_now: int) -> None:
        """Set a wall clock that has never run."""
        if self._wall_time == NEVER:
            self._wall_time = max(time, real_now - _EARLIEST_START)

    def move_to(self, time: int) -> None:
        """Only a wall clock moves, and never back."""
        if self.is_wall:
            self._wall_time = max(self._wall_time, time)

    def tick_at(self, midnight: int) -> None:
        self._checkpoint.tick = midnight

    def accept_tick(self, time: int) -> bool:
        """Take a tick from the control topic. False for one that is older than the last."""
        if time < self._checkpoint.tick:
            return False
        if not self.is_wall:
            self._checkpoint.tick = time
        return True

    def save(self) -> None:
        """It is written only with a commit, since the mere passing of time is no reason for one."""
        self._checkpoint.wall_time = self._wall_time
