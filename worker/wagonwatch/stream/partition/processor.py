"""A partition's state in memory, and one step of work on it. Nothing here waits for I/O."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from wagonwatch.adapters.kafka.client import Body
from wagonwatch.adapters.redis.checkpoint import AlertPost, Checkpoint, OutboundRecord, Outbox
from wagonwatch.adapters.redis.transaction import Transaction
from wagonwatch.core.engine import Engine, StaleActionError
from wagonwatch.core.events.rows import APPLIED, REFUSALS, REPEAT, TOO_MANY, UNCHECKABLE
from wagonwatch.core.model.feeds import feed_census
from wagonwatch.core.runtime import ModelRuntime
from wagonwatch.core.score_messages.build import latest_scores
from wagonwatch.core.times import DAY, FOREVER, HOUR
from wagonwatch.stream import metrics
from wagonwatch.stream.input.batch import DecodedBatch, DecodedRecord, Rejected, Repartition, merge
from wagonwatch.stream.input.decode import Decoder
from wagonwatch.stream.input.delayed import DelayedEvent, DelayedEvents
from wagonwatch.stream.input.merge import TopicMerger
from wagonwatch_schemas.control import ModelChanged, OperatorAction, Tick
from wagonwatch_schemas.dead_letters import HEADER, DeadLetter
from wagonwatch_schemas.names import Names

BATCH = 3000
# Small under a wall clock, where live events take turns with the daily rescoring.
_SWEEP_WALL, _SWEEP_EVENTS = 250, 2000
# The original may have filled its topic's limit, and the header needs room.
_LETTER_BYTES = 1_000_000


@dataclass
class Delivery:
    """What the relay must send once a commit has gone through."""

    outbox: Outbox = field(default_factory=Outbox)
    # For each of `outbox.scored`; None for a wagon that has retired.
    scores: Sequence[Body | None] = field(default_factory=list)
    # When each event that led to an alert message was written to Kafka, in milliseconds.
    sent_at: list[int] = field(default_factory=list)


class PartitionProcessor:
    def __init__(
        self,
        engine: Engine,
        progress: Checkpoint,
        merger: TopicMerger,
        waiting: DelayedEvents,
        names: Names,
        place: tuple[int, int],
        wall: bool,
    ) -> None:
        """`place` is the partition's number and the number of partitions."""
        self.engine, self.progress, self.merger, self.waiting = engine, progress, merger, waiting
        self._names, self._place, self._wall = names, place, wall
        self.decoder = Decoder(engine.runtime.scoring.encoder, *place, engine.states.slots)
        self.model_in_question = False
        self.feeds: dict[str, list[int]] = {}
        self._saved = engine.saved_wagons
        self._swept = 0
        # Messages taken since the last `save`.
        self._unsaved = 0
        self._caught_up_at = list(merger.ends)
        self._delivery = Delivery()
        self._counts: Counter[tuple[int, str]] = Counter()
        engine.alerts_suspended, engine.replaying_lost_writes = progress.quiet_until is not None, True

    @property
    def next_due(self) -> int:
        """When the wall clock next gives it something to do."""
        if not self._wall:
            return FOREVER
        shelved = (
            FOREVER if self.engine.alerts_suspended else min(self.engine.shelved.values(), default=FOREVER)
        )
        return min(self.waiting.next_due, shelved)

    @property
    def has_backlog(self) -> bool:
        """Whether the next step may make a large batch."""
        return self.merger.lag >= BATCH // 4 or (self.progress.sweeping and not self._wall)

    @property
    def is_pressing(self) -> bool:
        """Whether the work in hand should be committed at once."""
        return bool(self.engine.output.messages) or self._unsaved >= BATCH or self.progress.sweeping

    def switch(self, runtime: ModelRuntime) -> None:
        """All scores of the old model must have been saved."""
        self.engine.runtime, self.progress.model_id = runtime, runtime.model.model_id
        self.decoder.encoder = runtime.scoring.encoder
        self.merger.decode_again()
        self.begin_sweep()

    def begin_sweep(self) -> None:
        self.progress.sweeping, self._swept = True, 0

    def step(self, real_now: int, may_sweep: bool) -> bool:
        """Do a bounded piece of work. Returns whether there is anything to commit."""
        before = self.progress.dump()
        worked = False
        # An events clock keeps strict order: nothing after a tick is applied until its rescoring is done.
        if self._wall or self.engine.alerts_suspended or not self.progress.sweeping:
            worked = self._take_input(real_now)
            self.progress.offsets = self.merger.offsets
        self._note_arrival()
        if self._wall:
            worked |= self._follow_the_wall_clock(real_now)
        if self.progress.sweeping and not self.engine.alerts_suspended and (may_sweep or not self._wall):
            self._sweep(real_now)
            worked = True
        return worked or self.progress.dump() != before

    def save(self, writes: Transaction) -> Delivery:
        """Add all that has changed to `writes`."""
        engine, output = self.engine, self.engine.take()
        with metrics.stage("explain"):
            scores = latest_scores(engine.runtime.scoring, engine.states, output.scored)
        delivery, self._delivery = self._delivery, Delivery()
        self._unsaved = 0
        delivery.outbox.alerts = [
            AlertPost(m.wagon_id, m.alert_state.sequence, m.body) for m in output.messages
        ]
        delivery.outbox.scored = scores.wagon_ids + scores.retired
        delivery.scores = [*scores.bodies, *[None] * len(scores.retired)]
        writes.records(engine.states, output.touched, engine.states.wagon_ids[self._saved :])
        self._saved = len(engine.states)
        writes.categories(output.categories)
        writes.alert_states(output.alert_states)
        writes.alerts(output.adopted + output.messages)
        writes.scores(scores)
        self.waiting.save(writes)
        writes.meta(progress=self.progress.dump(), outbox=delivery.outbox.dump())
        return delivery

    def take_counts(self) -> Counter[tuple[int, str]]:
        """Events by stream and outcome, since the last call."""
        counts, self._counts = self._counts, Counter()
        return counts

    def count_feeds(self, real_now: int) -> None:
        self.feeds = feed_census(self.engine.runtime.scoring, self.engine.states, self._now(real_now))

    def _now(self, real_now: int) -> int:
        return real_now if self._wall else self.progress.tick

    def _take_input(self, real_now: int) -> bool:
        taken = 0
        if due := self.waiting.release(real_now if self._wall else FOREVER - 1, BATCH):
            taken = self._work_through(self._reopen(due, real_now), real_now)
        while taken < BATCH and not (taken and self._must_pause):
            with metrics.stage("decode"):
                batch = self.merger.take(self.decoder, real_now, BATCH)
            if not batch:
                break
            count = self._work_through(batch, real_now)
            self.merger.consume(batch.take(slice(count)))
            taken += count
            if not self.merger.lag:
                break
        self._unsaved += taken
        return bool(taken)

    @property
    def _must_pause(self) -> bool:
        return self.model_in_question or (self.progress.sweeping and not self.engine.alerts_suspended)

    def _reopen(self, due: list[DelayedEvent], real_now: int) -> DecodedBatch:
        now, streams = max(real_now, due[-1].known), sorted({held.stream for held in due})
        parts = [self.decoder.decode(s, [held for held in due if held.stream == s], now) for s in streams]
        return merge(parts, [np.array([held.known for held in part.records]) for part in parts])

    def _work_through(self, batch: DecodedBatch, real_now: int) -> int:
        """Returns how many it got through: a control message may hold up the rest."""
        plain, first = batch.are_events(real_now if self._wall else FOREVER), 0
        for row in np.flatnonzero(~plain).tolist():
            if not self._set_aside(item := batch[row]):
                self._apply(batch.take(first + np.flatnonzero(plain[first:row])), real_now)
                first = row + 1
                self._obey(item, real_now)
                if self._must_pause:
                    return int(first)
        self._apply(batch if plain.all() else batch.take(first + np.flatnonzero(plain[first:])), real_now)
        return len(batch)

    def _set_aside(self, item: DecodedRecord) -> bool:
        """Deal with anything but a control message."""
        content, record = item.content, item.record
        seen = self.progress.read_before and record.offset < self.progress.read_before[item.stream]
        if seen and isinstance(content, Rejected | Repartition):
            return True
        if isinstance(content, Rejected):
            self._refuse(item, content)
        elif isinstance(content, Repartition):
            topic, key = self._names.inputs[item.stream], content.wagon_id.encode()
            self._delivery.outbox.letters.append(
                OutboundRecord(topic, content.partition, key, record.value, [])
            )
            self._counts[item.stream, "forwarded"] += 1
        elif content is not None:
            return False
        elif not self.waiting.hold(item):
            self._refuse(
                item, Rejected("future", "It is ahead of the real clock, and too many such events wait.")
            )
        return True

    def _apply(self, batch: DecodedBatch, real_now: int) -> None:
        if not batch:
            return
        events = batch.events
        with metrics.stage("score"):
            outcomes = self.engine.process(events, self._now(real_now))
        if self.engine.alerts_suspended:
            # The export has these, and so many newer events that the record no longer recalls them.
            outcomes[(outcomes == UNCHECKABLE) & (events.rows["known"] <= self.progress.exported_until)] = (
                REPEAT
            )
        self._delivery.sent_at += [batch[i].record.timestamp for i in self.engine.causes]
        for outcome, name in ((APPLIED, "applied"), (REPEAT, "repeat")):
            for stream, count in enumerate(np.bincount(events.rows["stream"][outcomes == outcome]).tolist()):
                self._counts[stream, name] += count
        for i in np.flatnonzero(outcomes > REPEAT).tolist():
            self._refuse(
                batch[i],
                Rejected("too_many" if outcomes[i] == TOO_MANY else "too_late", REFUSALS[outcomes[i]]),
            )

    def _obey(self, item: DecodedRecord, real_now: int) -> None:
        message = item.content
        if isinstance(message, ModelChanged):
            self.model_in_question = True
        elif isinstance(message, Tick) and item.known >= self.progress.tick:
            self.progress.tick = self.progress.tick if self._wall else item.known
            self.begin_sweep()
        elif isinstance(message, OperatorAction):
            try:
                self.engine.act(message, self._now(real_now))
            except StaleActionError as error:
                # After a rebuild, old actions are read again.
                if not self.engine.alerts_suspended:
                    self._refuse(item, Rejected("stale_action", str(error)))
                    return
        self._counts[item.stream, "applied"] += 1

    def _refuse(self, item: DecodedRecord, refusal: Rejected) -> None:
        record, partition = item.record, self._place[0]
        key = record.key and record.key[: _LETTER_BYTES // 10]
        value = record.value and record.value[: _LETTER_BYTES - len(key or b"")]
        letter = DeadLetter(
            topic=self._names.inputs[item.stream],
            partition=partition,
            offset=record.offset,
            category=refusal.category,
            cause=refusal.cause,
            truncated=(key, value) != (record.key, record.value),
        )
        headers = [(HEADER, letter.model_dump_json().encode())]
        self._delivery.outbox.letters.append(
            OutboundRecord(self._names.dead_letters, partition, key, value, headers)
        )
        self._counts[item.stream, refusal.category] += 1

    def _note_arrival(self) -> None:
        engine, progress = self.engine, self.progress
        if progress.quiet_until and _reached(progress.offsets, progress.quiet_until):
            progress.quiet_until, progress.read_before, engine.alerts_suspended = None, None, False
            engine.realign_alerts(rebuilt=True)
            self.begin_sweep()
        if (
            engine.replaying_lost_writes
            and not engine.alerts_suspended
            and _reached(progress.offsets, self._caught_up_at)
        ):
            engine.replaying_lost_writes = False
            if engine.realign_alerts(rebuilt=False):
                self.begin_sweep()

    def _follow_the_wall_clock(self, real_now: int) -> bool:
        today = real_now // DAY * DAY
        # Behind a backlog, every feed would look silent. So wait for it, but not for ever.
        behind = self.engine.replaying_lost_writes or (self.merger.lag > BATCH and real_now < today + HOUR)
        if self.progress.tick < today and not behind:
            self.progress.tick = today
            self.begin_sweep()
        over = [wagon_id for wagon_id, until in self.engine.shelved.items() if until <= real_now]
        if not over or self.engine.alerts_suspended:
            return False
        self.engine.unshelve(over, real_now)
        return True

    def _sweep(self, real_now: int) -> None:
        end = min(self._swept + (_SWEEP_WALL if self._wall else _SWEEP_EVENTS), len(self.engine.states))
        with metrics.stage("rescore"):
            self.engine.rescore(np.arange(self._swept, end), self._now(real_now))
        self._swept = end
        if end == len(self.engine.states):
            self.progress.sweeping = False
            self.count_feeds(real_now)


def _reached(offsets: list[int], goals: list[int]) -> bool:
    return all(offset >= goal for offset, goal in zip(offsets, goals, strict=True))
