"""How a worker's partitions take turns. No rule here lets one that is stuck hold up the others for long."""

import asyncio
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress

_LONGEST_WAIT = 0.05
# One to work on while Redis and Kafka take the other two.
_PLATFORMS = 3
_LONGEST_STAY = 0.5


class AlertPriority:
    """Delivering an alert takes several round trips, and each would queue behind the other partitions."""

    def __init__(self) -> None:
        self._passing = 0
        self._clear = asyncio.Event()

    @contextmanager
    def taken(self, wanted: bool) -> Iterator[None]:
        self._passing += wanted
        if self._passing:
            self._clear.clear()
        try:
            yield
        finally:
            self._passing -= wanted
            if not self._passing:
                self._clear.set()

    async def give_way(self) -> None:
        """Briefly: one partition that cannot deliver must not stop the others."""
        if self._passing:
            with suppress(TimeoutError):
                async with asyncio.timeout(_LONGEST_WAIT):
                    while self._passing:
                        await self._clear.wait()


class BatchSlots:
    """A full batch holds tens of megabytes until it is delivered, so only a few are in hand at once."""

    def __init__(self) -> None:
        self._free = asyncio.Semaphore(_PLATFORMS)

    @asynccontextmanager
    async def taken(self) -> AsyncIterator[None]:
        await self._free.acquire()
        left = False

        def leave() -> None:
            nonlocal left
            if not left:
                left = True
                self._free.release()

        overstay = asyncio.get_running_loop().call_later(_LONGEST_STAY, leave)
        try:
            yield
        finally:
            overstay.cancel()
            leave()
