"""How a deployment stands, and waiting until it has caught up."""

import asyncio
import time
from typing import Any

from wagonwatch.adapters.kafka.client import Broker, open_broker
from wagonwatch.adapters.redis.client import connect
from wagonwatch.adapters.redis.keys import Keys
from wagonwatch.adapters.redis.queries.overview import (
    Overview,
    input_places,
    lag_by_topic,
    outputs_agree,
    read_overview,
)
from wagonwatch.adapters.redis.registry import Registry
from wagonwatch.adapters.settings import Settings
from wagonwatch.adapters.terminal.progress import notice
from wagonwatch.core.errors import UserError
from wagonwatch.core.times import NEVER, to_iso

_NOTICE_SECONDS = 5


async def read_status(settings: Settings, wait: bool = False, timeout: float | None = None) -> dict[str, Any]:
    async with connect(settings) as client, open_broker(settings) as broker:
        registry, places = Registry(client, Keys(settings.prefix)), input_places(broker)
        started = noticed = time.monotonic()
        while True:
            overview = await read_overview(client, registry.keys, await registry.read())
            # Asked after Redis, so that an event sent on to another partition is in one or the other.
            lag = lag_by_topic(broker, overview, await broker.starts(places), await broker.ends(places))
            drained = not overview.is_busy and not any(lag.values())
            drained = drained and await outputs_agree(client, registry.keys, broker, overview)
            if drained or not wait:
                return await _describe(broker, overview, lag, drained)
            state = f"{sum(lag.values()):,} messages to go, {len(overview.workers)} workers running"
            if timeout is not None and time.monotonic() - started > timeout:
                raise UserError(f"Not caught up after {timeout:g} s: {state}.")
            if time.monotonic() - noticed > _NOTICE_SECONDS:
                notice(f"Waiting: {state}.")
                noticed = time.monotonic()
            await asyncio.sleep(0.1)


async def _describe(broker: Broker, overview: Overview, lag: dict[str, int], drained: bool) -> dict[str, Any]:
    letters = [(broker.names.dead_letters, number) for number in range(broker.partitions)]
    deployment, views = overview.deployment, overview.partitions
    return {
        "model_id": deployment.model_id if deployment else None,
        "clock": deployment.clock if deployment else None,
        "last_tick": None if overview.tick == NEVER else to_iso(overview.tick),
        "workers": overview.workers,
        "partitions": broker.partitions,
        "unserved_partitions": sorted(set(range(broker.partitions)) - {v.number for v in views if v.owner}),
        "lag": lag,
        "drained": drained,
        "wagons": sum(view.wagons for view in views),
        "open_alerts": sum(view.open_alerts for view in views),
        "waiting_events": sum(view.heartbeat.waiting for view in views if view.heartbeat),
        "dead_letters": sum(await broker.ends(letters)) - sum(await broker.starts(letters)),
        "feed_outages": {
            feed.name: {"wagons": feed.wagons, "silent": feed.silent}
            for feed in overview.feeds
            if feed.outage
        },
    }


def describe_status(status: dict[str, Any]) -> str:
    behind = ", ".join(f"{topic} {count:,}" for topic, count in status["lag"].items() if count)
    tick = f", last tick {status['last_tick']}" if status["last_tick"] else ""
    lines = [
        ("Model", status["model_id"] or "none yet"),
        ("Clock", (status["clock"] or "not set") + tick),
        ("Workers", len(status["workers"])),
        *(
            ("", f"{name}: partitions {card['partitions']}, {card['health']}")
            for name, card in status["workers"].items()
        ),
        ("Lag", f"{sum(status['lag'].values()):,}" + (f" ({behind})" if behind else "")),
        ("Drained", "yes" if status["drained"] else "no"),
        ("Wagons", f"{status['wagons']:,}"),
        ("Open alerts", f"{status['open_alerts']:,}"),
        ("Dead letters", f"{status['dead_letters']:,}"),
    ]
    if status["waiting_events"]:
        lines.append(("Waiting", f"{status['waiting_events']:,} events are ahead of the clock"))
    if status["unserved_partitions"]:
        lines.append(("Problem", f"no worker serves partitions {status['unserved_partitions']}"))
    if outages := status["feed_outages"]:
        feeds = ", ".join(
            f"{name} ({feed['silent']:,} of {feed['wagons']:,} wagons)" for name, feed in outages.items()
        )
        lines.append(("Problem", f"a feed outage: {feeds} silent"))
    return "\n".join(f"{name:<13} {value}" for name, value in lines)
