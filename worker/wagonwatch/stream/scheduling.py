"""How a worker's partitions take turns. No rule here lets one that is stuck hold up the others for long."""

import asyncio
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress

_LONGEST_WAIT_SECONDS = 0.05
# One to work on while Redis and Kafka take the other two.
_BATCH_SLOTS = 3
_LONGEST_HOLD_SECONDS = 0.5


class AlertPriority:
    """Delivering an alert takes several round trips, and each would queue behind the other partitions."""

    def __init__(self) -> None:
        self._alerts_under_way = 0
        self._none_under_way = asyncio.Event()

    @contextmanager
    def taken(self, has_alerts: bool) -> Iterator[None]:
        """Around a commit and the delivery of its alerts. With alerts, it makes `give_way` wait."""
        self._alerts_under_way += has_alerts
        if self._alerts_under_way:
            self._none_under_way.clear()
        try:
            yield
        finally:
            self._alerts_under_way -= has_alerts
            if not self._alerts_under_way:
                self._none_under_way.set()

    async def give_way(self) -> None:
        """Briefly: one partition that cannot deliver must not stop the others."""
        if self._alerts_under_way:
            with suppress(TimeoutError):
                async with asyncio.timeout(_LONGEST_WAIT_SECONDS):
                    while self._alerts_under_way:
                        await self._none_under_way.wait()


class BatchSlots:
    """A full batch holds tens of megabytes until it is delivered, so only a few are in hand at once."""

    def __init__(self) -> None:
        self._free = asyncio.Semaphore(_BATCH_SLOTS)

    @asynccontextmanager
    async def taken(self) -> AsyncIterator[None]:
        """Hold a slot. A holder that takes too long loses it, and goes on without."""
        await self._free.acquire()
        released = False

        def release() -> None:
            nonlocal released
            if not released:
                released = True
                self._free.release()

        timer = asyncio.get_running_loop().call_later(_LONGEST_HOLD_SECONDS, release)
        try:
            yield
        finally:
            timer.cancel()
            release()
