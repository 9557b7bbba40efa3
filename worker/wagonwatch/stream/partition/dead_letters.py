"""Records that a partition does not apply: dead letters, and events that belong to another partition."""

from collections import Counter

from wagonwatch.adapters.redis.checkpoint import Headers, OutboundRecord
from wagonwatch.stream.input.batch import DecodedRecord, Rejected, Repartition
from wagonwatch.stream.input.strays import HERE, fetched_from
from wagonwatch_schemas.dead_letters import HEADER, DeadLetter
from wagonwatch_schemas.names import Names

# The original may have filled its topic's limit, and the header needs room.
_MAX_BYTES = 1_000_000
_MAX_KEY_BYTES = _MAX_BYTES // 10

# A number of records for each input stream and outcome.
OutcomeCounts = Counter[tuple[int, str]]


class DivertedRecords:
    """Collects them until the next commit puts them in the outbox."""

    def __init__(self, names: Names, partition: int, counts: OutcomeCounts) -> None:
        """Each record is also added to `counts`."""
        self._names = names
        self._partition = partition
        self.counts = counts
        self._records: list[OutboundRecord] = []

    def reject(self, item: DecodedRecord, rejected: Rejected) -> None:
        """Make it a dead letter: the original key and value, with the cause in a header."""
        record = item.record
        key = record.key and record.key[:_MAX_KEY_BYTES]
        value = record.value and record.value[: _MAX_BYTES - len(key or b"")]
        source = fetched_from(record)
        dead_letter = DeadLetter(
            topic=self._names.inputs[item.stream],
            partition=self._partition if source == HERE else source,
            offset=record.offset,
            category=rejected.category,
            cause=rejected.cause,
            truncated=key != record.key or value != record.value,
        )
        headers = [(HEADER, dead_letter.model_dump_json().encode())]
        self._records.append(OutboundRecord(self._names.dead_letters, self._partition, key, value, headers))
        self.counts[item.stream, rejected.category] += 1

    def repartition(self, item: DecodedRecord, target: Repartition, headers: Headers) -> None:
        """Send it to its wagon's partition of the same topic."""
        topic = self._names.inputs[item.stream]
        key = target.wagon_id.encode()
        self._records.append(OutboundRecord(topic, target.partition, key, item.record.value, headers))
        self.counts[item.stream, "forwarded"] += 1

    def take(self) -> list[OutboundRecord]:
        """Those collected since the last call."""
        records = self._records
        self._records = []
        return records
