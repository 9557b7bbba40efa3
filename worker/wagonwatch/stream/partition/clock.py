"""What time it is for a partition. The real time is always an argument, in microseconds since 1970."""

from wagonwatch.adapters.redis.checkpoint import Checkpoint
from wagonwatch.core.times import DAY, FOREVER, HOUR


class PartitionClock:
    """A wall clock is the real time, and ticks at each midnight. An events clock stands at its last tick.

    After a tick, the caller must have every wagon scored anew. The last tick is kept in the checkpoint.
    """

    def __init__(self, checkpoint: Checkpoint, is_wall: bool) -> None:
        self.is_wall = is_wall
        self._checkpoint = checkpoint

    def now(self, real_now: int) -> int:
        """The time as of which wagons are scored."""
        return real_now if self.is_wall else self._checkpoint.tick

    def due_until(self, real_now: int) -> int:
        """An event dated later than this must wait for its time. Under an events clock, none waits."""
        return real_now if self.is_wall else FOREVER - 1

    def accept_tick(self, time: int) -> bool:
        """Take a tick from the control topic. False for one that is older than the last."""
        if time < self._checkpoint.tick:
            return False
        if not self.is_wall:
            self._checkpoint.tick = time
        return True

    def tick_at_midnight(self, real_now: int, has_backlog: bool) -> bool:
        """Tick a wall clock if a new day (UTC) has begun. Returns whether it ticked."""
        midnight = real_now // DAY * DAY
        if self._checkpoint.tick >= midnight:
            return False
        # Behind a backlog, every feed would look silent. So wait for it, but not for ever.
        if has_backlog and real_now < midnight + HOUR:
            return False
        self._checkpoint.tick = midnight
        return True
