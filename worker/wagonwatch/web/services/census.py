"""Every wagon's judged risk and attributes, so that a cohort's figures are counted and not estimated."""

import asyncio
import time
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from wagonwatch.adapters.redis.partition_store import PartitionStore
from wagonwatch.core.errors import UserError
from wagonwatch.core.events.batch import Floats
from wagonwatch.core.events.rows import REGISTER
from wagonwatch.core.state.wagon_states import WagonStates
from wagonwatch.web.connections import LiveFleet
from wagonwatch.web.errors import UnavailableError

_CHUNK = 500
# A register that never stops changing is read again only after this many times the last reading's length.
_REST = 10


@dataclass(frozen=True)
class Census:
    """A row for each wagon in service."""

    wagon_ids: list[str]
    risks: Floats
    # "" where a wagon has none.
    attributes: dict[str, NDArray[np.str_]]


@dataclass
class _Known:
    """One partition's attributes. They are in its wagons' records, which are costly to read."""

    # What they were read after: the last rebuild, the last tick and the register's offset.
    version: tuple[int, int, int] | None = None
    kept_until: float = 0
    by_wagon: dict[str, tuple[str, ...]] = field(default_factory=dict)


class CensusTaker:
    def __init__(self) -> None:
        self._attributes: list[str] = []
        self._known: dict[int, _Known] = {}
        self._taking = asyncio.Lock()

    async def take(self, live: LiveFleet, fresh: bool) -> Census:
        """The risks are always the latest. With `fresh`, so are the attributes."""
        wagon_ids: list[str] = []
        risks: list[float] = []
        rows: list[tuple[str, ...]] = []
        async with self._taking:
            if self._attributes != live.attributes:
                self._attributes = live.attributes
                self._known = {}
            for store in live.fleet.stores:
                ranking = await store.client.zrange(store.keys.ranking, 0, -1, withscores=True)
                own = [wagon_id.decode() for wagon_id, _ in ranking]
                wagon_ids += own
                risks += [risk for _, risk in ranking]
                if live.attributes:
                    known = await self._attributes_of(live, store, own, fresh)
                    rows += [known[wagon_id] for wagon_id in own]
        columns = {name: np.array([row[j] for row in rows], str) for j, name in enumerate(live.attributes)}
        return Census(wagon_ids, np.array(risks), columns)

    async def _attributes_of(
        self, live: LiveFleet, store: PartitionStore, wagon_ids: list[str], fresh: bool
    ) -> dict[str, tuple[str, ...]]:
        checkpoint = await store.read_checkpoint()
        version = (checkpoint.built_at, checkpoint.tick, checkpoint.offsets[REGISTER]) if checkpoint else None
        started = time.monotonic()
        known = self._known.get(store.number, _Known())
        reads_all = known.version != version and (fresh or started >= known.kept_until)
        if reads_all:
            known = self._known[store.number] = _Known(version)
        unknown = [wagon_id for wagon_id in wagon_ids if wagon_id not in known.by_wagon]
        for start in range(0, len(unknown), _CHUNK):
            known.by_wagon |= await _read_attributes(live, store, unknown[start : start + _CHUNK])
        if reads_all:
            known.kept_until = time.monotonic() + _REST * (time.monotonic() - started)
        return known.by_wagon


async def _read_attributes(
    live: LiveFleet, store: PartitionStore, wagon_ids: list[str]
) -> dict[str, tuple[str, ...]]:
    states = WagonStates(live.fleet.deployment.layout)
    try:
        await store.load_records(states, wagon_ids)
    except UserError as error:
        raise UnavailableError(str(error)) from None
    names = live.attributes
    found = {}
    for slot, wagon_id in enumerate(wagon_ids):
        attributes = live.runtime.writer.assessor.attributes(states[slot], states.categories)
        found[wagon_id] = tuple(attributes[name] or "" for name in names)
    return found
