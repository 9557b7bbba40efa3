"""What the census keeps of a fleet that is slow to read. `test_fleet_figures.py` checks its figures."""

import asyncio
from types import SimpleNamespace

import pytest

from wagonwatch.adapters.redis.checkpoint import Checkpoint
from wagonwatch.web.services import census


class OnePartition:
    """In place of a live fleet and its store. Reading attributes waits until `may_read` is set."""

    def __init__(self):
        self.attributes = ["depot"]
        self.fleet = SimpleNamespace(stores=[self], deployment="first")
        self.client = self
        self.keys = SimpleNamespace(ranking="ranking")
        self.number = 0
        self.risks = {b"W1": 0.1, b"W2": 0.2}
        self.depots = {b"W1": "Lyon", b"W2": "Metz"}
        self.checkpoint = Checkpoint([0, 0, 0, 0], "model")
        self.may_read = asyncio.Event()
        self.may_read.set()

    async def zrange(self, *_, **__):
        return list(self.risks.items())

    async def read_checkpoint(self):
        return self.checkpoint

    async def read_attributes(self, _store, wagon_ids):
        await self.may_read.wait()
        return [(self.depots[wagon_id],) for wagon_id in wagon_ids]


@pytest.fixture
def live(monkeypatch):
    monkeypatch.setattr(census, "_read_attributes", OnePartition.read_attributes)
    return OnePartition()


async def depots(taker, live, fresh=False):
    values, codes = (await asyncio.wait_for(taker.take(live, fresh), 10)).attributes["depot"]
    assert set(codes) == set(range(len(values)))
    return [values[code] for code in codes]


def test_no_request_waits_for_slow_attributes_unless_it_asks_for_fresh_ones(live, monkeypatch):
    monkeypatch.setattr(census, "_LONGEST_WAIT", 0)
    monkeypatch.setattr(census, "_REST", 0)

    async def check():
        taker = census.CensusTaker()
        assert await depots(taker, live) == ["Lyon", "Metz"]
        live.may_read.clear()
        live.depots[b"W1"] = "Nice"
        live.checkpoint.tick = 1
        assert await depots(taker, live) == ["Lyon", "Metz"]
        live.may_read.set()
        await asyncio.sleep(0)
        assert await depots(taker, live) == ["Nice", "Metz"]
        live.depots[b"W2"] = "Caen"
        live.checkpoint.tick = 2
        assert await depots(taker, live, fresh=True) == ["Nice", "Caen"]
        del live.risks[b"W1"]
        assert await depots(taker, live) == ["Caen"]

    asyncio.run(check())


@pytest.mark.parametrize(("kept_from", "second"), [(2, 0.1), (3, 0.9)])
def test_only_a_large_fleets_risks_are_kept(live, monkeypatch, kept_from, second):
    monkeypatch.setattr(census, "_KEPT_FROM_WAGONS", kept_from)
    monkeypatch.setattr(census, "_REST", 1e12)

    async def first_risks():
        taker = census.CensusTaker()
        found = []
        for fresh in (False, False, True):
            found.append((await taker.take(live, fresh)).risks[0])
            live.risks[b"W1"] = 0.9
        return found

    assert asyncio.run(first_risks()) == [0.1, second, 0.9]


@pytest.mark.parametrize("change", ["deployment", "rebuild"])
def test_nothing_that_is_kept_outlasts_the_state_that_it_was_read_from(live, monkeypatch, change):
    monkeypatch.setattr(census, "_LONGEST_WAIT", 0)
    monkeypatch.setattr(census, "_KEPT_FROM_WAGONS", 2 if change == "deployment" else 3)
    monkeypatch.setattr(census, "_REST", 1e12)

    async def check():
        taker = census.CensusTaker()
        assert await depots(taker, live) == ["Lyon", "Metz"]
        live.depots[b"W1"] = "Nice"
        live.risks[b"W1"] = 0.9
        if change == "deployment":
            live.fleet.deployment = "second"
        else:
            live.checkpoint.built_at = 1
        assert await depots(taker, live) == ["Nice", "Metz"]
        assert (await taker.take(live, False)).risks[0] == 0.9

    asyncio.run(check())
