"""How far a partition has got, and what it has yet to deliver. Field names are stored, so they stay."""

from dataclasses import dataclass, field
from typing import NamedTuple

import msgpack
import orjson
from pydantic import TypeAdapter

from wagonwatch.core.alerts.message import Message
from wagonwatch.core.times import NEVER
from wagonwatch.core.units.runs import UnitEvidence

Headers = list[tuple[str, bytes]]

_UNIT_EVIDENCE = TypeAdapter(UnitEvidence)


@dataclass
class Checkpoint:
    # The next offset of each input topic, in the order of `Names.inputs`.
    offsets: list[int]
    model_id: str
    tick: int = NEVER
    # A rescoring is pending: every wagon is due a new score.
    sweeping: bool = False
    # After a rebuild, alerts are suspended until the input has been read up to these offsets.
    quiet_until: list[int] | None = None
    # Input before these offsets was read before the rebuild, so what is malformed has its dead letter.
    read_before: list[int] | None = None
    # The alert states reflect every message before this offset of the alerts topic.
    alerts_offset: int = 0
    # Before this offset of the scores topic, each wagon's last score is the one in Redis.
    scores_offset: int = 0
    # When the state was last rebuilt. If the deployment says otherwise, a Redis node has lost a rebuild.
    built_at: int = 0
    # The last backfill's export held every event that was known by then.
    exported_until: int = NEVER
    # How often each field that no feature reads has come, since the state was built.
    unused: dict[str, int] = field(default_factory=dict)
    # What a wall clock showed.
    wall_time: int = NEVER
    # Some wagons are to be scored once their history has stopped coming.
    awaits_history: bool = False
    # Until this real time, some wagons' events may come out of order.
    unordered_until: int = 0
    # By stream and partition, the highest source offset of a record that was sent on from there.
    forwarded: dict[str, int] = field(default_factory=dict)
    # By stream and partition, the offsets of the first and last stray that were fetched from there.
    fetched: dict[str, tuple[int, int]] = field(default_factory=dict)
    # For each topic of events: no stray lies from the first of these offsets up to the second.
    strays_before: list[int] = field(default_factory=lambda: [0, 0, 0])
    surveyed: list[int] = field(default_factory=lambda: [0, 0, 0])
    # By topic, a running count of its last messages and of the dead letters among them.
    recent: dict[str, list[float]] = field(default_factory=dict)
    # The feeds' changes of unit, and the reports that may be the start of one.
    unit_evidence: UnitEvidence = field(default_factory=UnitEvidence)
    # The models that gave the records' earlier daily risks, oldest first, each with the day it was replaced.
    replaced_models: list[tuple[str, int]] = field(default_factory=list)

    def surveyed_until(self, stream: int) -> int:
        """Other partitions can tell from this checkpoint whether a stray may lie before this offset."""
        return max(self.offsets[stream], self.surveyed[stream], self.strays_before[stream])

    def note_stray(self, stream: int, offset: int) -> None:
        if stream < len(self.strays_before):
            self.strays_before[stream] = max(self.strays_before[stream], offset + 1)

    def dump(self) -> bytes:
        return orjson.dumps(self)

    @classmethod
    def load(cls, saved: bytes) -> "Checkpoint":
        fields = orjson.loads(saved)
        fields["unit_evidence"] = _UNIT_EVIDENCE.validate_python(fields.get("unit_evidence", {}))
        return cls(**fields)


@dataclass
class Heartbeat:
    """What a partition's owner last said of it."""

    worker: str
    at: int
    lag: int
    # Delayed events.
    waiting: int
    # For each feed: the wagons that have it, those on which it is silent, and those where it is abnormal.
    feeds: dict[str, list[int]]


class OutboundAlert(NamedTuple):
    wagon_id: str
    sequence: int
    body: bytes

    @classmethod
    def of(cls, message: Message) -> "OutboundAlert":
        return cls(message.wagon_id, message.alert_state.sequence, message.body)


class OutboundRecord(NamedTuple):
    """A dead letter, or an event on its way to its wagon's partition."""

    topic: str
    partition: int
    key: bytes | None
    value: bytes | None
    headers: Headers


@dataclass
class Outbox:
    """Committed, but not yet known to be delivered. The scores themselves are in the scores hash."""

    alerts: list[OutboundAlert] = field(default_factory=list)
    diverted: list[OutboundRecord] = field(default_factory=list)
    scored: list[str] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.alerts) + len(self.diverted) + len(self.scored)

    def dump(self) -> bytes:
        return msgpack.packb([self.alerts, self.diverted, self.scored]) if self else b""

    @classmethod
    def load(cls, saved: bytes) -> "Outbox":
        if not saved:
            return cls()
        alerts, diverted, scored = msgpack.unpackb(saved)
        return cls(
            alerts=[OutboundAlert(*alert) for alert in alerts],
            diverted=[OutboundRecord(*record) for record in diverted],
            scored=scored,
        )
