"""Sending a data folder, at once or as time passes."""

import asyncio
from pathlib import Path

import polars as pl
from aiokafka import TopicPartition

from wagonwatch.adapters.clock import real_time
from wagonwatch.adapters.files import read_fleet, read_history
from wagonwatch.adapters.files.encode import encode_history, known_times
from wagonwatch.adapters.files.history import History
from wagonwatch.adapters.files.order_lines import number_lines
from wagonwatch.adapters.files.timeline import report_repeats
from wagonwatch.adapters.kafka.client import Broker, open_broker
from wagonwatch.adapters.kafka.control import broadcast
from wagonwatch.adapters.kafka.publish import Publisher
from wagonwatch.adapters.redis.client import connect
from wagonwatch.adapters.redis.keys import Keys
from wagonwatch.adapters.redis.partition_store import PartitionStore
from wagonwatch.adapters.settings import Settings
from wagonwatch.adapters.terminal.progress import notice, progress
from wagonwatch.core.config.fleet import FleetConfig
from wagonwatch.core.times import DAY, MAX_AHEAD, parse_time, to_datetime
from wagonwatch_schemas.control import Tick

_STEP_SECONDS = 0.25


async def send_folder(settings: Settings, data: Path, ticks: bool) -> int:
    async with open_broker(settings) as broker:
        history = await asyncio.to_thread(_read_numbered, data, read_fleet(data)[0])
        total = history.wagons.height + history.telemetry.height + history.maintenance.height
        with progress(f"Sending {total:,} events", total) as advance:
            await _publisher(broker).publish(history, ticks, advance)
    return total + len(history.bad_rows)


async def play_folder(settings: Settings, data: Path, start: str, days_per_minute: float) -> None:
    fleet = read_fleet(data)[0]
    now = parse_time(start, fleet.conventions.zone)
    step = max(round(days_per_minute * DAY * _STEP_SECONDS / 60), 1)
    history = _between(_read_numbered(data, fleet), now, real_time() + MAX_AHEAD)
    last = int(known_times(history).max(initial=now))
    async with open_broker(settings) as broker:
        publisher = _publisher(broker)
        with progress("Playing", last - now) as advance:
            while now < last:
                before = now
                next_midnight = (now // DAY + 1) * DAY
                now = min(now + step, next_midnight)
                await asyncio.gather(
                    asyncio.sleep(_STEP_SECONDS * (now - before) / step),
                    publisher.publish(
                        _between(history, before, now), ticks=False, on_progress=lambda _: None
                    ),
                )
                if now % DAY == 0:
                    await broadcast(broker, Tick(time=to_datetime(now)))
                advance(now - before)


def _read_numbered(data: Path, fleet: FleetConfig) -> History:
    """Repeats are sent too, and the workers merge them."""
    history = number_lines(read_history(data, fleet))
    report_repeats(encode_history(history, fleet))
    return history


def _between(history: History, after: int, until: int) -> History:
    due = pl.max_horizontal("time", "recorded_at").dt.epoch("us").is_between(after, until, "right")
    return History(history.wagons.filter(due), history.telemetry.filter(due), history.maintenance.filter(due))


def _publisher(broker: Broker) -> Publisher:
    settings = broker.settings
    told = False

    async def wait_for(source: TopicPartition, offset: int) -> None:
        nonlocal told
        stream = settings.names.inputs.index(source.topic)
        async with connect(settings) as client:
            store = PartitionStore(client, Keys(settings.prefix), source.partition)
            while True:
                checkpoint = await store.read_checkpoint()
                if checkpoint and checkpoint.offsets[stream] >= offset:
                    return
                if not told:
                    notice("The embedded broker is nearly full, so sending keeps pace with `wagonwatch run`.")
                told = True
                await asyncio.sleep(0.2)

    return Publisher(broker, wait_for)
