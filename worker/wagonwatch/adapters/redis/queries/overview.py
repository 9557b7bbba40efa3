"""The live state as a whole, for those who only read it."""

import asyncio
from collections import defaultdict
from dataclasses import dataclass
from operator import ge

import orjson

from wagonwatch.adapters.clock import real_time
from wagonwatch.adapters.kafka.client import Broker
from wagonwatch.adapters.redis.checkpoint import Checkpoint, Heartbeat
from wagonwatch.adapters.redis.client import Client
from wagonwatch.adapters.redis.keys import Keys
from wagonwatch.adapters.redis.registry import Deployment
from wagonwatch.core.model.feeds import is_feed_outage
from wagonwatch.core.times import DAY, NEVER, SECOND

# Workers report every two seconds.
ALIVE_WITHIN = 15 * SECOND


@dataclass(frozen=True)
class PartitionView:
    number: int
    checkpoint: Checkpoint | None
    heartbeat: Heartbeat | None
    undelivered: bool
    rebuilding: bool
    wagons: int
    open_alerts: int

    @property
    def owner(self) -> str | None:
        return (
            self.heartbeat.worker
            if self.heartbeat and real_time() - self.heartbeat.at < ALIVE_WITHIN
            else None
        )

    def is_busy(self, model_id: str) -> bool:
        """With anything but input: delivery, a rebuild, a change of model or a rescoring."""
        progress = self.checkpoint
        unfinished = progress and (progress.sweeping or progress.quiet_until or progress.model_id != model_id)
        return bool(self.undelivered or self.rebuilding or unfinished)


@dataclass(frozen=True)
class Feed:
    name: str
    wagons: int
    silent: int
    outage: bool


@dataclass(frozen=True)
class Overview:
    deployment: Deployment | None
    partitions: list[PartitionView]
    # Each live worker's partitions and the address of its health checks.
    workers: dict[str, dict[str, object]]

    @property
    def tick(self) -> int:
        return min((view.checkpoint.tick for view in self.partitions if view.checkpoint), default=NEVER)

    @property
    def is_busy(self) -> bool:
        live = self.deployment
        return live is not None and any(view.is_busy(live.model_id) for view in self.partitions)

    @property
    def feeds(self) -> list[Feed]:
        totals: defaultdict[str, list[int]] = defaultdict(lambda: [0, 0])
        for view in self.partitions:
            for name, (wagons, silent) in (view.heartbeat.feeds if view.heartbeat else {}).items():
                totals[name] = [totals[name][0] + wagons, totals[name][1] + silent]
        return [
            Feed(name, wagons, silent, is_feed_outage(wagons, silent))
            for name, (wagons, silent) in totals.items()
        ]


async def read_overview(client: Client, keys: Keys, deployment: Deployment | None) -> Overview:
    numbers = range(deployment.partitions if deployment else 0)
    views = await asyncio.gather(*(_view(client, keys, number) for number in numbers))
    cards = {name.decode(): orjson.loads(card) for name, card in (await client.hgetall(keys.workers)).items()}
    alive = {name: card for name, card in sorted(cards.items()) if real_time() - card["at"] < ALIVE_WITHIN}
    for name, card in alive.items():
        card["partitions"] = [view.number for view in views if view.owner == name]
    return Overview(deployment, views, alive)


async def forget_dead_workers(client: Client, keys: Keys) -> None:
    cards = await client.hgetall(keys.workers)
    if dead := [name for name, card in cards.items() if real_time() - orjson.loads(card)["at"] > DAY]:
        await client.hdel(keys.workers, *dead)


def input_places(broker: Broker) -> list[tuple[str, int]]:
    return [(topic, number) for number in range(broker.partitions) for topic in broker.names.inputs]


def lag_by_topic(broker: Broker, overview: Overview, starts: list[int], ends: list[int]) -> dict[str, int]:
    """`starts` and `ends` are those of `input_places`."""
    lags = dict.fromkeys(broker.names.inputs, 0)
    applied = {view.number: view.checkpoint.offsets for view in overview.partitions if view.checkpoint}
    for (topic, number), start, end in zip(input_places(broker), starts, ends, strict=True):
        offset = applied[number][broker.names.inputs.index(topic)] if number in applied else start
        lags[topic] += max(end - offset, 0)
    return lags


async def outputs_agree(client: Client, keys: Keys, broker: Broker, overview: Overview) -> bool:
    """Not while the stream lacks what the alerts topic holds, or a former owner's scores stand last."""
    streamed, names = await client.hgetall(keys.stream_offsets), broker.names
    known = {}
    for view in overview.partitions[: broker.partitions]:
        if view.checkpoint:
            known[names.alerts, view.number] = int(streamed.get(b"%d" % view.number, 0))
            known[names.scores, view.number] = view.checkpoint.scores_offset
    return all(map(ge, known.values(), await broker.ends(list(known))))


async def _view(client: Client, keys: Keys, number: int) -> PartitionView:
    own, asks = keys.partition(number), client.pipeline(transaction=False)
    asks.hmget(own.meta, "progress", "pulse", "rebuilding").hstrlen(own.meta, "outbox")
    (progress, pulse, rebuilding), outbox, wagons, alerts = (
        await asks.hlen(own.scores).hlen(own.open).execute()
    )
    return PartitionView(
        number=number,
        checkpoint=Checkpoint.load(progress) if progress else None,
        heartbeat=Heartbeat(**orjson.loads(pulse)) if pulse else None,
        undelivered=bool(outbox),
        rebuilding=bool(rebuilding),
        wagons=wagons,
        open_alerts=alerts,
    )
