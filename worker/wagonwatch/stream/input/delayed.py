"""Events dated a little ahead of the wall clock, held until their time comes."""

import heapq
from typing import Any, NamedTuple

import msgpack

from wagonwatch.adapters.redis.transaction import Transaction
from wagonwatch.core.times import FOREVER, SECOND
from wagonwatch.stream.input.batch import DecodedRecord

MAX_BYTES = 32 << 20
# One device with a wrong clock cannot fill the room.
MAX_PER_WAGON = 1500
_OVERHEAD = 300


class DelayedEvent(NamedTuple):
    known: int
    stream: int
    offset: int
    wagon_id: str
    key: bytes | None
    value: bytes

    @property
    def name(self) -> str:
        return f"{self.stream}:{self.offset}"

    @property
    def timestamp(self) -> int:
        return self.known // (SECOND // 1000)


class DelayedEvents:
    def __init__(self, saved: dict[str, bytes]) -> None:
        self._heap: list[DelayedEvent] = []
        self._counts: dict[str, int] = {}
        self._bytes = 0
        self._changes: dict[str, DelayedEvent | None] = {}
        for packed in saved.values():
            self._push(DelayedEvent(*msgpack.unpackb(packed)))

    def __len__(self) -> int:
        return len(self._heap)

    @property
    def next_due(self) -> int:
        return self._heap[0].known if self._heap else FOREVER

    def hold(self, item: DecodedRecord) -> bool:
        """False if there is no room."""
        record, wagon_id = item.record, item.wagon_id
        if self._bytes > MAX_BYTES or self._counts.get(wagon_id, 0) >= MAX_PER_WAGON:
            return False
        held = DelayedEvent(item.known, item.stream, record.offset, wagon_id, wagon_id.encode(), record.value)
        self._push(held)
        self._changes[held.name] = held
        return True

    def release(self, now: int, most: int) -> list[DelayedEvent]:
        due: list[DelayedEvent] = []
        while self.next_due <= now and len(due) < most:
            due.append(held := heapq.heappop(self._heap))
            self._bytes -= len(held.value) + _OVERHEAD
            self._counts[held.wagon_id] -= 1
            self._changes[held.name] = None
        return due

    def save(self, transaction: Transaction) -> None:
        changes, self._changes = self._changes, {}
        added: dict[str, Any] = {name: msgpack.packb(held) for name, held in changes.items() if held}
        transaction.add_pairs("HSET", transaction.keys.delayed, added, added.values())
        transaction.add("HDEL", transaction.keys.delayed, [name for name in changes if name not in added])

    def _push(self, held: DelayedEvent) -> None:
        heapq.heappush(self._heap, held)
        self._bytes += len(held.value) + _OVERHEAD
        self._counts[held.wagon_id] = self._counts.get(held.wagon_id, 0) + 1
