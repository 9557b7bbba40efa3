"""Publishing a history to the input topics, in the order in which its events became known."""

import asyncio
from collections import defaultdict, deque
from collections.abc import Awaitable, Callable, Iterable, Iterator
from itertools import pairwise, repeat

import numpy as np
import orjson
import polars as pl

from wagonwatch.adapters.clock import real_time
from wagonwatch.adapters.files.history import MAINTENANCE, TELEMETRY, WAGONS, BadRow, History
from wagonwatch.adapters.files.timeline import known_times
from wagonwatch.adapters.kafka.client import Broker, KafkaMessage, partition_of
from wagonwatch.adapters.kafka.control import broadcast
from wagonwatch.core.times import DAY, NEVER, days_between, to_datetime
from wagonwatch_schemas.control import Tick

_TABLES = {
    "wagons": (WAGONS, "attributes"),
    "telemetry": (TELEMETRY, "readings"),
    "maintenance": (MAINTENANCE, "details"),
}
_CHUNK = 50_000
# The topics are written side by side, so one can run ahead of another by a chunk's span.
_CHUNK_SPAN = 30 * DAY
# Of the 5 MiB that the embedded broker keeps of a partition.
_EMBEDDED_BYTES = 3 << 20

Place = tuple[str, int]


class Publisher:
    """`wait_for` returns once the workers have applied a place up to an offset."""

    def __init__(self, broker: Broker, wait_for: Callable[[Place, int], Awaitable[None]]) -> None:
        self.broker, self._wait_for = broker, wait_for
        self._unread: defaultdict[Place, deque[tuple[int, int]]] = defaultdict(deque)

    async def publish(self, history: History, ticks: bool, on_progress: Callable[[float], None]) -> None:
        """With `ticks`, each midnight (UTC) between the events is sent as a tick."""
        tables = [history.wagons, history.telemetry, history.maintenance]
        known = known_times(history)
        order = np.argsort(known, kind="stable")
        known, starts = known[order], np.cumsum([0, *(table.height for table in tables)])
        wagon_ids = pl.concat([table["wagon_id"] for table in tables])
        owner = {wagon_id: partition_of(wagon_id, self.broker.partitions) for wagon_id in wagon_ids.unique()}
        owners = wagon_ids.replace_strict(owner, return_dtype=pl.Int32).to_numpy()
        for chunk, tick in _chunks(known, ticks):
            rows, places = order[chunk], dict[Place, Iterable[KafkaMessage]]()
            for i, (name, table) in enumerate(zip(_TABLES, tables, strict=True)):
                own = rows[(rows >= starts[i]) & (rows < starts[i + 1])]
                own = own[owners[own].argsort(kind="stable")]
                part, topic = table[own - starts[i]], getattr(self.broker.names, name)
                keys, bodies = part["wagon_id"].cast(pl.Binary).to_list(), as_json(part, name)
                edges = owners[own].searchsorted(np.arange(self.broker.partitions + 1))
                for number, (first, end) in enumerate(pairwise(edges.tolist())):
                    if first < end:
                        places[topic, number] = zip(keys[first:end], bodies[first:end], repeat(()))
            await asyncio.gather(*(self._send(place, messages) for place, messages in places.items()))
            if tick is not None:
                await broadcast(self.broker, Tick(time=to_datetime(tick)))
            on_progress(len(rows))
        bad: defaultdict[Place, list[KafkaMessage]] = defaultdict(list)
        for row in history.bad_rows:
            bad[getattr(self.broker.names, row.table), 0].append((None, _bad_row(row), ()))
        await asyncio.gather(*(self._send(place, messages) for place, messages in bad.items()))

    async def _send(self, place: Place, messages: Iterable[KafkaMessage]) -> None:
        end, size = await self.broker.send(*place, messages)
        if self.broker.embedded:
            unread = self._unread[place]
            unread.append((end, size))
            while sum(size for _, size in unread) > _EMBEDDED_BYTES:
                await self._wait_for(place, unread.popleft()[0])


def _chunks(known: np.ndarray, ticks: bool) -> Iterator[tuple[slice, int | None]]:
    """Runs of rows, each with the tick that follows it."""
    timed = known[(known != NEVER) & (known <= real_time())]
    midnights = days_between(int(timed[0]), int(timed[-1])) if ticks and len(timed) else ()
    start = 0
    for tick in (*midnights, None):
        end = len(known) if tick is None else int(known.searchsorted(tick, "right"))
        while (stop := min(start + _CHUNK, _span_end(known, start))) < end:
            yield slice(start, stop), None
            start = stop
        yield slice(start, end), tick
        start = end


def _span_end(known: np.ndarray, start: int) -> int:
    return int(known.searchsorted(known[start] + _CHUNK_SPAN)) if start < len(known) else start


def as_json(table: pl.DataFrame, name: str) -> list[bytes]:
    if table.is_empty():
        return []
    schema, nest = _TABLES[name]
    fields = [pl.col(column) for column in schema]
    fields[1:3] = [pl.col(column).dt.strftime("%Y-%m-%dT%H:%M:%S%.fZ") for column in ("time", "recorded_at")]
    if further := [column for column in table.columns if column not in schema]:
        fields.append(pl.struct(further).alias(nest))
    # Inside a JSON string a quote follows a backslash, so these match only keys.
    text = pl.struct(fields).struct.json_encode().str.replace_all(r',"\w+":null', "")
    text = text.str.replace_all(r'\{"\w+":null,?', "{").str.replace(rf',"{nest}":\{{\}}\}}$', "}")
    return table.select(text.cast(pl.Binary)).to_series().to_list()


def _bad_row(row: BadRow) -> bytes:
    """As it was typed, so that it ends as a dead letter and is not lost."""
    schema, nest = _TABLES[row.table]
    cells = {column: cell for column, cell in row.cells.items() if cell}
    further = {column: cells.pop(column) for column in list(cells) if column not in schema}
    return orjson.dumps(cells | {"source": row.place} | ({nest: further} if nest else further))
