"""Events that were not keyed by their wagon, or were sent on from another partition.

Unkeyed events are spread over all partitions, so those of a backlog reach their wagon far out of order. Its
record must then forget nothing until the rest have come. And a crash may have a record sent on twice, which
its source position tells. The bridge's events are like those in both ways.
"""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import orjson
from pydantic import TypeAdapter, ValidationError

from wagonwatch.adapters.kafka import positions
from wagonwatch.adapters.redis.checkpoint import Checkpoint, Headers
from wagonwatch.core.events.rows import TELEMETRY
from wagonwatch.core.times import HOUR, MINUTE
from wagonwatch.stream.input.batch import DecodedBatch

_HEADER = "wagonwatch-source"
# Unkeyed events that are newer than this are live, and too few overtake each other to matter.
_LIVE = 10 * MINUTE
# How long after a wagon's last old unkeyed event more may still come.
_UNORDERED_FOR = HOUR
# A record that has waited in Kafka for this long is part of a backlog.
_BACKLOG = HOUR
# Every commit writes the highest positions, so made-up headers must not add them without end.
_MAX_MARKS = 4096


class Source(NamedTuple):
    """Where a record that was sent on first arrived."""

    # After a rebuild the same position may be sent on anew, and to another partition.
    built_at: int
    partition: int
    offset: int
    # In milliseconds.
    timestamp: int
    keyed: bool


_SOURCE = TypeAdapter(Source)


@dataclass
class StrayRows:
    # Those that have been sent on to this partition before.
    copies: list[int] = field(default_factory=list)
    # Telemetry of a backlog, which comes out of its turn.
    out_of_turn: set[int] = field(default_factory=set)


def is_backlog(timestamp: int, real_now: int) -> bool:
    """`timestamp` is a record's, in milliseconds."""
    return 0 < timestamp * 1000 < real_now - _BACKLOG


class Strays:
    def __init__(self, checkpoint: Checkpoint, partition: int, partitions: int) -> None:
        self._checkpoint = checkpoint
        self._partition = partition
        self._partitions = partitions
        # By wagon, the real time until which its events may come out of order.
        self._unordered: dict[str, int] = {}
        # The checkpoint does not say for which wagons, so after a takeover that holds for all.
        self._all_unordered_until = checkpoint.unordered_until

    def headers_for(self, record: Any, wagon_id: str) -> Headers:
        """For a record that is to be sent on."""
        source = Source(
            built_at=self._checkpoint.built_at,
            partition=self._partition,
            offset=record.offset,
            timestamp=record.timestamp,
            keyed=record.key == wagon_id.encode(),
        )
        headers = [(_HEADER, orjson.dumps(list(source)))]
        bridged = positions.bridge_header(record)
        return headers if bridged is None else [*headers, (positions.HEADER, bridged)]

    def examine(self, batch: DecodedBatch, real_now: int) -> StrayRows:
        """Call it once for each batch of events, before they are applied. It sets their `unordered`."""
        found = StrayRows()
        records = batch.records
        wagon_ids = batch.events.wagon_ids
        keys = batch.events.rows["wagon"].tolist()
        for row, key in enumerate(keys):
            record = records[key]
            if record.headers or record.key != wagon_ids[key].encode():
                self._examine_one(batch.events.rows[row], record, wagon_ids[key], real_now, row, found)
        if real_now < self._all_unordered_until:
            batch.events.rows["unordered"] = True
        elif real_now < self._checkpoint.unordered_until:
            until = self._unordered
            batch.events.rows["unordered"] = [real_now < until.get(wagon_ids[key], 0) for key in keys]
        else:
            self._unordered.clear()
        return found

    def _examine_one(
        self, event: Any, record: Any, wagon_id: str, real_now: int, row: int, found: StrayRows
    ) -> None:
        source = _read_source(record)
        bridged = positions.bridge_header(record)
        keyed = source.keyed if source else record.key == wagon_id.encode()
        # Whatever the bridge's key, its own source may have been in any order.
        keyed = keyed and bridged is None
        if source is None and keyed:
            return  # Its headers are its producer's.
        stream = int(event["stream"])
        is_copy = source is not None and self._has_come_before(stream, source)
        if is_copy or (bridged and self._was_bridged_before(stream, source, bridged)):
            found.copies.append(row)
        if stream != TELEMETRY:
            return
        if is_backlog((source or record).timestamp, real_now):
            found.out_of_turn.add(row)
        if not keyed and event["time"] < real_now - _LIVE:
            self._unordered[wagon_id] = real_now + _UNORDERED_FOR
            self._checkpoint.unordered_until = real_now + _UNORDERED_FOR

    def _has_come_before(self, stream: int, source: Source) -> bool:
        """A partition sends its records on in order, so the highest offset so far is all that is needed."""
        if source.built_at != self._checkpoint.built_at or not 0 <= source.partition < self._partitions:
            return False
        return self._has_reached(f"{stream}:{source.partition}", source.offset)

    def _was_bridged_before(self, stream: int, source: Source | None, header: bytes) -> bool:
        """Positions rise only among the events that the bridge sent to one partition."""
        position = positions.read_position(header)
        if position is None:
            return False
        name = f"{stream}:{source.partition if source else self._partition}:{position.origin}"
        if name not in self._checkpoint.forwarded and len(self._checkpoint.forwarded) >= _MAX_MARKS:
            return False
        return self._has_reached(name, position.number)

    def _has_reached(self, name: str, position: int) -> bool:
        if position <= self._checkpoint.forwarded.get(name, -1):
            return True
        self._checkpoint.forwarded[name] = position
        return False


def _read_source(record: Any) -> Source | None:
    value = dict(record.headers).get(_HEADER)
    if value is None:
        return None
    try:
        source = _SOURCE.validate_json(value)
    except ValidationError:
        return None  # Not one of ours.
    return source if 0 <= source.offset < 2**63 else None
