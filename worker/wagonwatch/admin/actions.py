"""An operator's action, from the command line."""

from typing import Any
from zoneinfo import ZoneInfo

from wagonwatch.adapters.kafka.client import open_broker
from wagonwatch.adapters.operator import act
from wagonwatch.adapters.redis.client import connect
from wagonwatch.adapters.redis.keys import Keys
from wagonwatch.adapters.redis.partition_reader import PartitionReader
from wagonwatch.adapters.redis.queries.wagon_lookup import WagonLookup
from wagonwatch.adapters.redis.registry import Registry
from wagonwatch.adapters.settings import Settings
from wagonwatch.core.times import parse_time, to_iso
from wagonwatch_schemas.control import Acknowledge, Close, OperatorAction, Reopen, Shelve

_KINDS: dict[str, type[OperatorAction]] = {
    "acknowledge": Acknowledge,
    "shelve": Shelve,
    "close": Close,
    "reopen": Reopen,
}
_WAIT_SECONDS = 10


async def act_on(
    settings: Settings, kind: str, wagon: str, fields: dict[str, Any]
) -> tuple[OperatorAction, bool]:
    async with connect(settings) as client, open_broker(settings) as broker:
        keys = Keys(settings.prefix)
        fleet = WagonLookup(client, keys, await Registry(client, keys).require(), PartitionReader)
        if "until" in fields:
            fields["until"] = to_iso(parse_time(fields["until"], ZoneInfo(fleet.deployment.layout.timezone)))
        return await act(broker, fleet, _KINDS[kind], wagon, _WAIT_SECONDS, **fields)
