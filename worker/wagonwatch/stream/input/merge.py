"""A partition's four input topics, merged into one sequence by event time."""

from collections import deque
from typing import Any

import numpy as np

from wagonwatch.core.events.batch import Ints
from wagonwatch.stream.input.batch import DecodedBatch, merge
from wagonwatch.stream.input.decode import STREAMS, Decoder

# Beyond this, a topic is not fetched until its queue has shrunk.
_ENOUGH, _ENOUGH_BYTES = 4000, 4 << 20
_DECODED_AT_ONCE = 1000


class TopicMerger:
    """With a backlog the topics would run months apart, and alerts be judged on half the facts."""

    def __init__(self, offsets: list[int], ends: list[int]) -> None:
        self.positions, self.ends = list(offsets), list(ends)
        self._queues: list[list[Any]] = [[] for _ in STREAMS]
        # The front of a queue, with its ranks.
        self._decoded: dict[int, tuple[DecodedBatch, Ints]] = {}
        # The last offset and the size of each fetch that is still in a queue.
        self._loads: list[deque[tuple[int, int]]] = [deque() for _ in STREAMS]

    @property
    def offsets(self) -> list[int]:
        """Of the first record of each topic that has not been taken."""
        return [
            queue[0].offset if queue else at for queue, at in zip(self._queues, self.positions, strict=True)
        ]

    @property
    def lag(self) -> int:
        return sum(max(end - offset, 0) for end, offset in zip(self.ends, self.offsets, strict=True))

    def wants(self, stream: int) -> bool:
        queue = self._queues[stream]
        return not queue or (
            len(queue) < _ENOUGH and sum(size for _, size in self._loads[stream]) < _ENOUGH_BYTES
        )

    def receive(self, stream: int, records: list[Any], position: int, end: int) -> None:
        self._queues[stream] += records
        if records:
            size = sum([len(record.value or b"") + len(record.key or b"") for record in records])
            self._loads[stream].append((records[-1].offset, size))
        self.positions[stream], self.ends[stream] = position, max(self.ends[stream], end)

    def take(self, decoder: Decoder, real_now: int, most: int) -> DecodedBatch | None:
        """The next parcels, as far as no topic can still bring an earlier one."""
        bounds = []
        for stream, queue in enumerate(self._queues):
            unfetched = self.positions[stream] < self.ends[stream]
            if queue:
                if stream not in self._decoded:
                    batch = decoder.decode(stream, queue[:_DECODED_AT_ONCE], real_now)
                    self._decoded[stream] = batch, _rank(stream, batch)
                ranks = self._decoded[stream][1]
                if unfetched or len(ranks) < len(queue):
                    bounds.append(ranks[-1])
            elif unfetched:
                return None
        parts, their_ranks = [], []
        for batch, ranks in self._decoded.values():
            if end := min(most, int(ranks.searchsorted(min(bounds), "right")) if bounds else most):
                parts.append(batch.take(slice(end)))
                their_ranks.append(ranks[:end])
        return merge(parts, their_ranks).take(slice(most)) if parts else None

    def consume(self, batch: DecodedBatch) -> None:
        """These, from the start of the last `take`, have been applied."""
        for stream, count in enumerate(np.bincount(batch.events.rows["stream"]).tolist()):
            if count:
                queue, loads = self._queues[stream], self._loads[stream]
                while loads and loads[0][0] <= queue[count - 1].offset:
                    loads.popleft()
                del queue[:count]
                decoded, ranks = self._decoded.pop(stream)
                if count < len(ranks):
                    self._decoded[stream] = decoded.take(slice(count, None)), ranks[count:]

    def decode_again(self) -> None:
        """Another model may read what is waiting otherwise."""
        self._decoded = {}


def _rank(stream: int, batch: DecodedBatch) -> Ints:
    """A rank never falls along a topic, so merging keeps each topic's order."""
    known, sent = batch.events.rows["known"], np.array([record.timestamp for record in batch.records])
    # A time ahead of the record's own must not hold back what follows it.
    own = np.where((sent > 0) & (sent <= known // 1000), sent * 1000, known)
    ranks: Ints = np.maximum.accumulate(own * len(STREAMS) + stream)
    return ranks
