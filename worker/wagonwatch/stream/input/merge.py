"""A partition's four input topics, merged into one sequence by event time or by arrival."""

from collections import deque
from typing import Any, NamedTuple

import numpy as np

from wagonwatch.core.events.batch import Ints
from wagonwatch.core.state.record import Rows
from wagonwatch.core.times import FOREVER, NEVER
from wagonwatch.stream.input.batch import DecodedBatch, merge
from wagonwatch.stream.input.decode import EVENT_STREAMS, STREAMS, Decoder
from wagonwatch.stream.input.strays import FetchedStray

# Beyond this, a topic is not fetched until its queue has shrunk.
_ENOUGH_RECORDS = 4000
_ENOUGH_BYTES = 4 << 20
_DECODED_AT_ONCE = 1000
# Each queue's topic. The partition's own four come first, and then those of strays from other partitions.
_QUEUES = (*STREAMS, *EVENT_STREAMS)
_OWN = len(STREAMS)


class _Fetch(NamedTuple):
    last_offset: int
    size: int


class _Decoded(NamedTuple):
    batch: DecodedBatch
    # By which its records are merged with those of the other topics.
    ranks: Ints


class TopicMerger:
    """With a backlog the topics would run months apart, and alerts be judged on half the facts."""

    def __init__(self, offsets: list[int], ends: list[int], ends_at: int = FOREVER) -> None:
        # For each topic: the next offset to fetch, and where it is known to end.
        self.positions = list(offsets)
        self.ends = list(ends)
        # The real time at which Kafka was last asked for all the ends, and answered.
        self.ends_at = ends_at
        # In a backlog, strays that reached Kafka later than this may still be fetched. So all else waits.
        self.complete_until = FOREVER
        # Whether the last `take` found nothing left that had arrived by then.
        self.is_exhausted = False
        self._queues: list[list[Any]] = [[] for _ in _QUEUES]
        # The front of each queue, once it has been decoded.
        self._decoded: dict[int, _Decoded] = {}
        # The fetches that are still in each queue, to keep count of its bytes.
        self._fetches: list[deque[_Fetch]] = [deque() for _ in _QUEUES]
        # Of the first record of each topic that has not been taken.
        self.offsets = list(offsets)
        # How many records are known of and not yet taken, fetched strays included.
        self.lag = 0
        self._count_lag()

    @property
    def strays(self) -> int:
        """How many fetched strays wait."""
        return sum(map(len, self._queues[_OWN:]))

    @property
    def wants_strays(self) -> bool:
        if self.strays >= _ENOUGH_RECORDS:
            return False
        return sum(len(stray.value) for queue in self._queues[_OWN:] for stray in queue) < _ENOUGH_BYTES

    def wants(self, stream: int) -> bool:
        """Whether this topic's queue has room for another fetch."""
        queue = self._queues[stream]
        if not queue:
            return True
        if len(queue) >= _ENOUGH_RECORDS:
            return False
        return sum(fetch.size for fetch in self._fetches[stream]) < _ENOUGH_BYTES

    def receive(self, stream: int, records: list[Any], position: int, end: int) -> None:
        self._queues[stream] += records
        if records:
            size = sum([len(record.value or b"") + len(record.key or b"") for record in records])
            self._fetches[stream].append(_Fetch(records[-1].offset, size))
        self.positions[stream] = position
        self._note_offset(stream)
        self.note_end(stream, end)

    def receive_strays(self, stream: int, strays: list[FetchedStray]) -> None:
        self._queues[_OWN + stream] += strays
        self._count_lag()

    def drop_strays(self) -> None:
        """They are to be fetched again, and until then nothing is taken."""
        self.complete_until = NEVER
        for number in range(_OWN, len(_QUEUES)):
            self._queues[number] = []
            self._decoded.pop(number, None)
        self._count_lag()

    def note_end(self, stream: int, end: int) -> None:
        self.ends[stream] = max(self.ends[stream], end)
        self._count_lag()

    def take(
        self, decoder: Decoder, real_now: int, most: int, by_arrival: bool = False
    ) -> DecodedBatch | None:
        """The next records, as far as no topic can still bring an earlier one. They stay until `consume`."""
        self.is_exhausted = False
        if self.complete_until == NEVER:
            return None
        # The last decoded rank of each queue that has more to come.
        limits = []
        if self.complete_until != FOREVER:
            limits.append(self.complete_until * len(STREAMS) + STREAMS[-1])
        for number, (stream, queue) in enumerate(zip(_QUEUES, self._queues, strict=True)):
            has_unfetched = number < _OWN and self.positions[stream] < self.ends[stream]
            if not queue:
                if has_unfetched:
                    return None
                continue
            if number not in self._decoded:
                batch = decoder.decode(stream, queue[:_DECODED_AT_ONCE], real_now)
                rows = batch.events.rows
                times = arrival_times(rows, real_now) if by_arrival else _event_times(rows)
                self._decoded[number] = _Decoded(batch, _rank(stream, times))
            ranks = self._decoded[number].ranks
            if has_unfetched or len(ranks) < len(queue):
                limits.append(ranks[-1])
        if not limits and len(self._decoded) == 1:
            # The usual case while the partition keeps up.
            ((batch, _),) = self._decoded.values()
            return batch if len(batch) <= most else batch.take(slice(most))
        parts = []
        part_ranks = []
        for batch, ranks in self._decoded.values():
            count = most
            if limits:
                count = min(most, int(ranks.searchsorted(min(limits), "right")))
            if count:
                parts.append(batch.take(slice(count)))
                part_ranks.append(ranks[:count])
        self.is_exhausted = not parts
        return merge(parts, part_ranks).take(slice(most)) if parts else None

    def consume(self, batch: DecodedBatch) -> None:
        """These, from the start of the last `take`, have been applied."""
        numbers = batch.events.rows["stream"]
        if self.strays:
            keys = batch.events.rows["wagon"].tolist()
            numbers = numbers + _OWN * np.array(
                [isinstance(batch.records[key], FetchedStray) for key in keys]
            )
        for number, count in enumerate(np.bincount(numbers).tolist()):
            if not count:
                continue
            queue = self._queues[number]
            fetches = self._fetches[number]
            while fetches and fetches[0].last_offset <= queue[count - 1].offset:
                fetches.popleft()
            del queue[:count]
            if number < _OWN:
                self._note_offset(number)
            decoded, ranks = self._decoded.pop(number)
            if count < len(ranks):
                self._decoded[number] = _Decoded(decoded.take(slice(count, None)), ranks[count:])
        self._count_lag()

    def decode_again(self) -> None:
        """Forget what has been decoded, since another model may read the same records differently."""
        self._decoded = {}

    def _note_offset(self, stream: int) -> None:
        queue = self._queues[stream]
        self.offsets[stream] = queue[0].offset if queue else self.positions[stream]

    def _count_lag(self) -> None:
        self.lag = self.strays
        for stream in STREAMS:
            if self.ends[stream] > self.offsets[stream]:
                self.lag += self.ends[stream] - self.offsets[stream]


def arrival_times(events: Rows, real_now: int) -> Ints:
    """When each reached Kafka. A record with no timestamp, or one in the future, has come just now."""
    sent = events["sent"]
    return np.where(sent > 0, np.minimum(sent, real_now), real_now)


def _event_times(events: Rows) -> Ints:
    """An event dated later than its record was sent must not hold back what follows it."""
    sent = events["sent"]
    return np.where(sent > 0, np.minimum(sent, events["known"]), events["known"])


def _rank(stream: int, times: Ints) -> Ints:
    """A rank never falls along a topic, so merging keeps each topic's order."""
    # At equal times, the topics go in the order of their streams.
    ranks: Ints = np.maximum.accumulate(times * len(STREAMS) + stream)
    return ranks
