"""Every wagon's judged risk and attributes, so that a cohort's figures are counted and not estimated."""

import asyncio
import logging
import time
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from wagonwatch.adapters.redis.partition_store import PartitionStore
from wagonwatch.adapters.redis.registry import Deployment
from wagonwatch.core.errors import UserError
from wagonwatch.core.events.batch import Floats, Ints
from wagonwatch.core.events.rows import REGISTER
from wagonwatch.core.state.wagon_states import WagonStates
from wagonwatch.web.connections import LiveFleet
from wagonwatch.web.errors import UnavailableError

log = logging.getLogger(__name__)

_CHUNK = 500
# What is slow to read is kept for this many times as long as the reading took.
_REST = 10
# A smaller fleet is counted for each request.
_KEPT_FROM_WAGONS = 10_000
# No request waits for attributes to be read again, if a partition's take more seconds than this.
_LONGEST_WAIT = 0.2


class _Version(NamedTuple):
    built_at: int
    tick: int
    register_offset: int


class Column(NamedTuple):
    """One attribute's values in order, with "" for none, and each wagon's place among them."""

    values: list[str]
    codes: Ints


@dataclass(frozen=True)
class Census:
    """A row for each wagon in service."""

    wagon_ids: list[bytes]
    risks: Floats
    attributes: dict[str, Column]


@dataclass
class _Known:
    """One partition's attributes. They are in its wagons' records, which are costly to read."""

    # What they were read after.
    version: _Version | None = None
    # How long that took.
    seconds: float = 0
    kept_until: float = 0
    # Each wagon's combination of values, by its number.
    by_wagon: dict[bytes, int] = field(default_factory=dict)
    combinations: dict[tuple[str, ...], int] = field(default_factory=dict)
    rereading: asyncio.Task[None] | None = None

    async def add(self, live: LiveFleet, store: PartitionStore, wagon_ids: list[bytes]) -> None:
        for start in range(0, len(wagon_ids), _CHUNK):
            chunk = wagon_ids[start : start + _CHUNK]
            for wagon_id, values in zip(chunk, await _read_attributes(live, store, chunk), strict=True):
                self.by_wagon[wagon_id] = self.combinations.setdefault(values, len(self.combinations))


class CensusTaker:
    def __init__(self) -> None:
        self._deployment: Deployment | None = None
        self._known: dict[int, _Known] = {}
        self._last: Census | None = None
        self._kept_until = 0.0
        self._taking = asyncio.Lock()

    async def take(self, live: LiveFleet, fresh: bool) -> Census:
        """With `fresh`, the risks and attributes are the latest, whatever that takes."""
        async with self._taking:
            # A backfill, a change of model and an emptied Redis each make another deployment.
            if self._deployment != live.fleet.deployment:
                self._deployment = live.fleet.deployment
                self._known = {}
                self._last = None
            if self._last and not fresh and time.monotonic() < self._kept_until:
                return self._last
            census = await self._count(live, fresh)
            self._last = census if len(census.risks) >= _KEPT_FROM_WAGONS else None
            return census

    async def _count(self, live: LiveFleet, fresh: bool) -> Census:
        wagon_ids: list[bytes] = []
        risks: list[float] = []
        combinations: list[tuple[str, ...]] = []
        numbers = [np.zeros(0, np.int64)]
        seconds = 0.0
        for store in live.fleet.stores:
            started = time.monotonic()
            ranking = dict(await store.client.zrange(store.keys.ranking, 0, -1, withscores=True))
            seconds += time.monotonic() - started
            own = list(ranking)
            wagon_ids += own
            risks += ranking.values()
            if live.attributes:
                known = await self._attributes_of(live, store, own, fresh)
                numbers.append(len(combinations) + np.fromiter(map(known.by_wagon.get, own), np.int64))
                combinations += known.combinations
        self._kept_until = time.monotonic() + _REST * seconds
        return Census(
            wagon_ids, np.array(risks), _columns(live.attributes, combinations, np.concatenate(numbers))
        )

    async def _attributes_of(
        self, live: LiveFleet, store: PartitionStore, wagon_ids: list[bytes], fresh: bool
    ) -> _Known:
        checkpoint = await store.read_checkpoint()
        version = None
        if checkpoint:
            version = _Version(checkpoint.built_at, checkpoint.tick, checkpoint.offsets[REGISTER])
        all_known = self._known
        known = all_known.setdefault(store.number, _Known())

        async def read_all() -> None:
            started = time.monotonic()
            new = _Known(version)
            await new.add(live, store, wagon_ids)
            new.seconds = time.monotonic() - started
            new.kept_until = time.monotonic() + _REST * new.seconds
            all_known[store.number] = new

        must_wait = fresh or _is_rebuilt(known.version, version)
        if known.version != version and (must_wait or time.monotonic() >= known.kept_until):
            if must_wait or known.seconds <= _LONGEST_WAIT:
                if known.rereading:
                    known.rereading.cancel()
                await read_all()
                known = all_known[store.number]
            elif not known.rereading or known.rereading.done():
                known.rereading = asyncio.create_task(read_all())
                known.rereading.add_done_callback(_log_failure)
        await known.add(live, store, [wagon_id for wagon_id in wagon_ids if wagon_id not in known.by_wagon])
        return known


def _is_rebuilt(old: _Version | None, new: _Version | None) -> bool:
    return (old and old.built_at) != (new and new.built_at)


def _log_failure(rereading: asyncio.Task[None]) -> None:
    error = None if rereading.cancelled() else rereading.exception()
    if error:
        log.warning("The wagons' attributes could not be read again, so the last ones stand: %s", error)


def _columns(names: list[str], combinations: list[tuple[str, ...]], numbers: Ints) -> dict[str, Column]:
    """`numbers` has each wagon's index in `combinations`, of which some may no longer have a wagon."""
    in_use = np.flatnonzero(np.bincount(numbers))
    columns = {}
    for j, name in enumerate(names):
        own = np.array([combinations[number][j] for number in in_use.tolist()], str)
        values, codes_in_use = np.unique(own, return_inverse=True)
        codes = np.zeros(len(combinations), np.int64)
        codes[in_use] = codes_in_use
        columns[name] = Column(values.tolist(), codes[numbers])
    return columns


async def _read_attributes(
    live: LiveFleet, store: PartitionStore, wagon_ids: list[bytes]
) -> list[tuple[str, ...]]:
    states = WagonStates(live.fleet.deployment.layout)
    try:
        await store.load_records(states, [wagon_id.decode() for wagon_id in wagon_ids])
    except UserError as error:
        raise UnavailableError(str(error)) from None
    names = live.attributes
    found = []
    for slot in range(len(wagon_ids)):
        attributes = live.runtime.writer.assessor.attributes(states[slot], states.categories)
        found.append(tuple(attributes[name] or "" for name in names))
    return found
