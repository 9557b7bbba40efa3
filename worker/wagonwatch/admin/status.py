"""How a deployment stands, and waiting until it has caught up."""

import asyncio
import time
from typing import Any

from wagonwatch.adapters.kafka.client import open_broker
from wagonwatch.adapters.kafka.topic_settings import inspect_topics
from wagonwatch.adapters.redis.client import connect
from wagonwatch.adapters.redis.keys import Keys
from wagonwatch.adapters.redis.queries.overview import (
    KafkaLag,
    Overview,
    outputs_agree,
    read_kafka_lag,
    read_overview,
)
from wagonwatch.adapters.redis.registry import Registry
from wagonwatch.adapters.settings import Settings
from wagonwatch.adapters.terminal.progress import notice
from wagonwatch.admin.dead_letters.outstanding import count_outstanding
from wagonwatch.admin.dead_letters.reading import DeadLetterTopic
from wagonwatch.archive.reports import describe_archive, read_archive_status
from wagonwatch.core.counts import counted
from wagonwatch.core.errors import UserError
from wagonwatch.core.times import to_iso
from wagonwatch.ingest.reports import describe_sources, has_work, read_source_status

_NOTICE_SECONDS = 5
_POLL_SECONDS = 0.1


async def read_status(settings: Settings, wait: bool = False, timeout: float | None = None) -> dict[str, Any]:
    async with connect(settings) as client, open_broker(settings) as broker:
        registry = Registry(client, Keys(settings.prefix))
        hazards, _ = await asyncio.to_thread(inspect_topics, settings)
        started = noticed = time.monotonic()
        while True:
            # The bridges come first, since what they pass on adds to the workers' lag.
            sources = await read_source_status(client, registry.keys, broker)
            overview = await read_overview(client, registry.keys, await registry.read())
            kafka = await read_kafka_lag(broker, overview)
            lag = sum((kafka.lag or {}).values())
            drained = not overview.is_busy and not lag and not has_work(sources)
            drained = drained and await outputs_agree(client, registry.keys, broker, overview)
            if drained or not wait:
                status = _as_json(overview, kafka, broker.partitions, drained)
                status["archive"] = await read_archive_status(client, registry.keys)
                status["dead_letters"] = await count_outstanding(DeadLetterTopic(broker, client))
                return status | {"sources": sources, "topic_problems": list(map(str, hazards))}
            lag += sum(source["lag"] for source in sources.values())
            state = f"{counted(lag, 'message')} to go, {counted(len(overview.workers), 'worker')} running"
            if timeout is not None and time.monotonic() - started > timeout:
                raise UserError(f"Not caught up after {timeout:g} s: {state}.")
            if time.monotonic() - noticed > _NOTICE_SECONDS:
                notice(f"Waiting: {state}.")
                noticed = time.monotonic()
            await asyncio.sleep(_POLL_SECONDS)


def _as_json(overview: Overview, kafka: KafkaLag, partitions: int, drained: bool) -> dict[str, Any]:
    deployment = overview.deployment
    return {
        "model_id": deployment.model_id if deployment else None,
        "clock": deployment.clock if deployment else None,
        "last_tick": None if overview.last_tick is None else to_iso(overview.last_tick),
        "workers": overview.workers,
        "partitions": partitions,
        "unserved_partitions": overview.unserved(partitions),
        "lag": kafka.lag,
        "drained": drained,
        "wagons": overview.wagons,
        "open_alerts": overview.open_alerts,
        "waiting_events": overview.delayed_events,
        "unused_fields": overview.unused_fields,
        "input_outages": overview.input_outages,
        "feed_outages": {
            feed.name: {"wagons": feed.wagons, "silent": feed.silent, "abnormal": feed.abnormal}
            for feed in overview.feeds
            if feed.outage
        },
        "abnormal_readings": {feed.name: feed.abnormal for feed in overview.feeds if feed.abnormal},
    }


def describe_status(status: dict[str, Any]) -> str:
    behind = ", ".join(f"{topic} {count:,}" for topic, count in status["lag"].items() if count)
    tick = f", last tick {status['last_tick']}" if status["last_tick"] else ""
    lines = [
        ("Model", status["model_id"] or "none yet"),
        ("Clock", (status["clock"] or "not set") + tick),
        ("Workers", len(status["workers"])),
        *(
            ("", f"{name}: partitions {worker['partitions']}, {worker['health']}")
            for name, worker in status["workers"].items()
        ),
        ("Lag", f"{sum(status['lag'].values()):,}" + (f" ({behind})" if behind else "")),
        ("Drained", "yes" if status["drained"] else "no"),
        ("Wagons", f"{status['wagons']:,}"),
        ("Open alerts", f"{status['open_alerts']:,}"),
        ("Dead letters", f"{status['dead_letters']:,}"),
        ("Archive", describe_archive(status["archive"])),
    ]
    lines += describe_sources(status["sources"])
    if status["waiting_events"]:
        lines.append(("Waiting", f"{status['waiting_events']:,} events are ahead of the clock"))
    for index, (name, count) in enumerate(status["unused_fields"].items()):
        lines.append(("" if index else "Unused fields", f"{name} ({count:,})"))
    if status["unserved_partitions"]:
        lines.append(("Problem", f"no worker serves partitions {status['unserved_partitions']}"))
    for name, worker in status["workers"].items():
        if worker.get("trouble"):
            lines.append(("Problem", f"{name} is not ready: {worker['trouble']}"))
    if status["archive"]:
        lines += [("Problem", problem) for problem in status["archive"]["problems"]]
    for problem in status["topic_problems"]:
        lines.append(("Problem", f"{problem}. Run `wagonwatch topics repair`."))
    for topic, share in status["input_outages"].items():
        outage = f"an input outage: {share:.0%} of the last messages on {topic} were refused"
        lines.append(("Problem", f"{outage}. See `wagonwatch dead-letters list`"))
    outages = status["feed_outages"]
    for name, count in status["abnormal_readings"].items():
        if name not in outages:
            lines.append(("Sensors", f"{name} is outside the training range on {count:,} of the wagons"))
    if outages:
        feeds = ", ".join(
            f"{name} ({feed['silent'] + feed['abnormal']:,} of {feed['wagons']:,} wagons)"
            for name, feed in outages.items()
        )
        is_abnormal = any(feed["abnormal"] for feed in outages.values())
        cause = "silent, or giving error codes or another unit" if is_abnormal else "silent"
        lines.append(("Problem", f"a feed outage: {feeds} {cause}"))
    return "\n".join(f"{name:<13} {value}" for name, value in lines)
