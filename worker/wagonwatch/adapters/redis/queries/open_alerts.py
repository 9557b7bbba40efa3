"""A reader's copy of the open alerts' summaries, as columns. Each `refresh` fetches only what has changed."""

import asyncio
from typing import get_args

import numpy as np
import orjson
from numpy.typing import NDArray

from wagonwatch.adapters.redis.partition_store import PartitionStore
from wagonwatch.adapters.redis.queries.fleet_view import FleetView
from wagonwatch.adapters.redis.queries.summaries import OpenAlertSummary
from wagonwatch.core.naming import plain_name
from wagonwatch_schemas.alerts import Severity, Status

STATUSES: tuple[Status, ...] = get_args(Status)
SEVERITIES: tuple[Severity, ...] = get_args(Severity)

_FREE = -1
# How far to look for the last change that we saw, in a list that is newest first. -1 is all the way.
_LOOK_BACKS = (0, 15, -1)


def folded(typed: str) -> str:
    """An id without case, spaces or punctuation."""
    return plain_name.__wrapped__(typed).replace("_", "")


class OpenAlerts:
    """A wagon keeps its slot, and `used` tells which slots hold an open alert."""

    def __init__(self, partitions: int, attributes: list[str]) -> None:
        self.shape = partitions, attributes
        self.wagon_ids: list[str] = []
        # For each attribute, its values' codes, and each slot's code.
        self.codes: dict[str, dict[str, int]] = {name: {} for name in attributes}
        self.attributes = {name: np.zeros(0, np.intp) for name in attributes}
        self.numbers = {name: np.zeros(0) for name in ("risk", "cost", "risk_after", "urgency")}
        self.states = {name: np.zeros(0, np.intp) for name in ("partition", "status", "severity")}
        self._slots: dict[str, int] = {}
        self._folded = np.zeros(0, "S1")
        self._seen: list[bytes | None] = [None] * partitions
        self._refreshing = asyncio.Lock()

    @property
    def used(self) -> NDArray[np.bool_]:
        return self.states["partition"] != _FREE  # type: ignore[no-any-return]

    def containing(self, part: str) -> NDArray[np.bool_]:
        return np.strings.find(self._folded, folded(part).encode()) >= 0

    async def refresh(self, fleet: FleetView) -> None:
        async with self._refreshing:
            # Every read ends before the lock is given up, even if one fails.
            for result in await asyncio.gather(*map(self._follow, fleet.stores), return_exceptions=True):
                if isinstance(result, BaseException):
                    raise result

    async def _follow(self, store: PartitionStore) -> None:
        client = store.client
        keys = store.keys
        seen = self._seen[store.number]
        for last_index in _LOOK_BACKS:
            changes = await client.lrange(keys.summary_changes, 0, last_index)
            if not seen or seen in changes:
                break
        if seen in changes:
            wagon_ids: set[str] = set()
            for change in changes[: changes.index(seen)]:
                _change_id, *touched = orjson.loads(change)
                wagon_ids.update(touched)
            changed = list(wagon_ids)
            saved = await client.hmget(keys.summaries, changed) if changed else []
            found = dict(zip(changed, saved, strict=True))
        else:
            # That change is gone: trimmed, cleared by a rebuild, or lost with Redis's last writes.
            found = await store.table(keys.summaries)
            self.states["partition"][self.states["partition"] == store.number] = _FREE
        for wagon_id, summary in found.items():
            self._put(store.number, wagon_id, summary)
        self._seen[store.number] = changes[0] if changes else None

    def _put(self, partition: int, wagon_id: str, saved: bytes | None) -> None:
        if not saved:
            if wagon_id in self._slots:
                self.states["partition"][self._slots[wagon_id]] = _FREE
            return
        summary = OpenAlertSummary(*orjson.loads(saved))
        slot = self._slot(wagon_id)
        for name, numbers in self.numbers.items():
            numbers[slot] = getattr(summary, name)
        self.states["partition"][slot] = partition
        self.states["status"][slot] = STATUSES.index(summary.status)
        self.states["severity"][slot] = SEVERITIES.index(summary.severity)
        for name, codes in self.codes.items():
            self.attributes[name][slot] = codes.setdefault(summary.attributes.get(name) or "", len(codes))

    def _slot(self, wagon_id: str) -> int:
        if wagon_id in self._slots:
            return self._slots[wagon_id]
        slot = self._slots[wagon_id] = len(self.wagon_ids)
        self.wagon_ids.append(wagon_id)
        if slot == len(self._folded):
            more = 64 + slot // 4
            for columns in (self.attributes, self.numbers, self.states):
                columns.update({name: np.pad(column, (0, more)) for name, column in columns.items()})
            self.states["partition"][slot:] = _FREE
            self._folded = np.append(self._folded, np.zeros(more, "S1"))
        key = folded(wagon_id).encode()
        if len(key) > self._folded.itemsize:
            self._folded = self._folded.astype(f"S{len(key)}")
        self._folded[slot] = key
        return slot
