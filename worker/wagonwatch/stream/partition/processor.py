"""A partition's state in memory, and one step of work on it. Nothing here waits for I/O."""

from collections import Counter

import numpy as np

from wagonwatch.adapters.redis.checkpoint import Checkpoint, OutboundAlert, Outbox
from wagonwatch.adapters.redis.transaction import Transaction
from wagonwatch.core.engine import Engine, StaleActionError
from wagonwatch.core.events.rows import APPLIED, REFUSALS, REPEAT
from wagonwatch.core.model.feeds import feed_census
from wagonwatch.core.runtime import ModelRuntime
from wagonwatch.core.score_messages.build import latest_scores
from wagonwatch.core.state.record import Rows
from wagonwatch.core.times import FOREVER
from wagonwatch.stream import metrics
from wagonwatch.stream.input.batch import DecodedBatch, DecodedRecord, Rejected, Repartition, merge
from wagonwatch.stream.input.decode import Decoder
from wagonwatch.stream.input.delayed import DelayedEvent, DelayedEvents
from wagonwatch.stream.input.merge import TopicMerger
from wagonwatch.stream.partition.catch_up import CatchUp
from wagonwatch.stream.partition.clock import PartitionClock
from wagonwatch.stream.partition.dead_letters import DivertedRecords, OutcomeCounts
from wagonwatch.stream.partition.outbox import Delivery
from wagonwatch.stream.partition.rescoring import FleetRescoring
from wagonwatch_schemas.control import ModelChanged, OperatorAction, Tick
from wagonwatch_schemas.names import Names

BATCH = 3000

_NO_ROOM_TO_WAIT = Rejected("future", "It is ahead of the real clock, and too many such events wait.")


class PartitionProcessor:
    """The caller feeds `merger`, calls `step`, and from time to time commits what `save` gives."""

    def __init__(
        self,
        engine: Engine,
        checkpoint: Checkpoint,
        merger: TopicMerger,
        delayed: DelayedEvents,
        names: Names,
        *,
        partition: int,
        partitions: int,
        wall_clock: bool,
    ) -> None:
        self.engine = engine
        self.checkpoint = checkpoint
        self.merger = merger
        self.delayed = delayed
        self.decoder = Decoder(engine.runtime.scoring.encoder, partition, partitions, engine.states.slots)
        self.clock = PartitionClock(checkpoint, wall_clock)
        self.rescoring = FleetRescoring(engine, checkpoint, wall_clock)
        # Set by a control message. The caller must look up the live model, and then clear it.
        self.must_check_model = False
        # For each feed: the wagons that have it, those on which it is silent, and those where it is abnormal.
        self.feeds: dict[str, list[int]] = {}
        self._catch_up = CatchUp(engine, checkpoint, merger.ends)
        self._counts: OutcomeCounts = Counter()
        self._diverted = DivertedRecords(names, partition, self._counts)
        self._saved_wagons = engine.saved_wagons
        self._unsaved_records = 0
        self._cause_timestamps: list[int] = []

    @property
    def next_due(self) -> int:
        """When a delayed event or the end of a shelving next gives it something to do."""
        if not self.clock.is_wall:
            return FOREVER
        if self.engine.alerts_suspended:
            return self.delayed.next_due
        return min(self.delayed.next_due, min(self.engine.shelved.values(), default=FOREVER))

    @property
    def has_backlog(self) -> bool:
        """Whether the next step may make a large batch."""
        return self.merger.lag >= BATCH // 4 or (self.rescoring.is_pending and not self.clock.is_wall)

    @property
    def has_alerts(self) -> bool:
        """Whether alert messages wait for the next commit."""
        return bool(self.engine.output.messages)

    @property
    def must_commit_now(self) -> bool:
        return self.has_alerts or self._unsaved_records >= BATCH or self.rescoring.is_pending

    def step(self, real_now: int, may_rescore: bool) -> bool:
        """Do a bounded piece of work. Returns whether there is anything to commit."""
        before = self.checkpoint.dump()
        worked = False
        # An events clock keeps strict order: nothing after a tick is applied until its rescoring is done.
        if self.clock.is_wall or not self.rescoring.can_run:
            worked = self._take_input(real_now)
            self.checkpoint.offsets = self.merger.offsets
        if self._catch_up.resume_alerts_if_done():
            self.rescoring.start()
        if self.clock.is_wall:
            self._tick_at_midnight(real_now)
            worked |= self._unshelve(real_now)
        if self.rescoring.can_run and (may_rescore or not self.clock.is_wall):
            self._rescore_fleet(real_now)
            worked = True
        return worked or self.checkpoint.dump() != before

    def save(self, transaction: Transaction) -> Delivery:
        """Add all that has changed to the transaction. Returns what to deliver once that is committed."""
        states = self.engine.states
        output = self.engine.take()
        with metrics.stage("explain"):
            scores = latest_scores(self.engine.runtime.scoring, states, output.scored)
        outbox = Outbox(
            alerts=[OutboundAlert.of(message) for message in output.messages],
            diverted=self._diverted.take(),
            scored=scores.wagon_ids + scores.retired,
        )
        transaction.records(states, output.touched, states.wagon_ids[self._saved_wagons :])
        transaction.categories(output.categories)
        transaction.alert_states(output.alert_states)
        transaction.alerts(output.adopted + output.messages)
        transaction.scores(scores)
        self.delayed.save(transaction)
        self.decoder.unused.add_to(self.checkpoint.unused)
        transaction.checkpoint(self.checkpoint, outbox)

        tombstones = [None] * len(scores.retired)
        delivery = Delivery(outbox, [*scores.bodies, *tombstones], self._cause_timestamps)
        self._saved_wagons = len(states)
        self._unsaved_records = 0
        self._cause_timestamps = []
        return delivery

    def switch_model(self, runtime: ModelRuntime) -> None:
        """All scores of the old model must have been saved."""
        self.engine.runtime = runtime
        self.checkpoint.model_id = runtime.model.model_id
        self.decoder.encoder = runtime.scoring.encoder
        self.merger.decode_again()
        self.rescoring.start()

    def take_counts(self) -> OutcomeCounts:
        """Records by stream and outcome, since the last call."""
        counts = self._counts.copy()
        self._counts.clear()
        return counts

    def count_feeds(self, real_now: int) -> None:
        self.feeds = feed_census(self.engine.runtime.scoring, self.engine.states, self.clock.now(real_now))

    @property
    def _input_is_blocked(self) -> bool:
        """Whether a control message must take effect before the records behind it."""
        return self.must_check_model or self.rescoring.can_run

    def _take_input(self, real_now: int) -> bool:
        """Process about one batch, delayed events first. Returns whether there was any input."""
        taken = 0
        if due := self.delayed.release(self.clock.due_until(real_now), BATCH):
            taken = self._process_batch(self._decode_delayed(due, real_now), real_now)
        while taken < BATCH and not (taken and self._input_is_blocked):
            with metrics.stage("decode"):
                batch = self.merger.take(self.decoder, real_now, BATCH)
            if not batch:
                break
            count = self._process_batch(batch, real_now)
            self.merger.consume(batch.take(slice(count)))
            taken += count
            if not self.merger.lag:
                break
        self._unsaved_records += taken
        return bool(taken)

    def _decode_delayed(self, due: list[DelayedEvent], real_now: int) -> DecodedBatch:
        now = max(real_now, due[-1].known)
        parts = []
        ranks = []
        for stream in sorted({event.stream for event in due}):
            events = [event for event in due if event.stream == stream]
            parts.append(self.decoder.decode(stream, events, now))
            ranks.append(np.array([event.known for event in events]))
        return merge(parts, ranks)

    def _process_batch(self, batch: DecodedBatch, real_now: int) -> int:
        """Returns how many records it got through: a control message may hold up the rest."""
        is_due_event = batch.are_events(self.clock.due_until(real_now))
        if is_due_event.all():
            self._apply_events(batch, real_now)
            return len(batch)
        # Events are applied in runs, each of which ends at a control message.
        start = 0
        for row in np.flatnonzero(~is_due_event).tolist():
            item = batch[row]
            if item.content is None:
                self._delay(item)
            elif isinstance(item.content, Rejected | Repartition):
                self._divert(item)
            else:
                self._apply_events(batch.take(start + np.flatnonzero(is_due_event[start:row])), real_now)
                self._apply_control(item, real_now)
                start = row + 1
                if self._input_is_blocked:
                    return start
        self._apply_events(batch.take(start + np.flatnonzero(is_due_event[start:])), real_now)
        return len(batch)

    def _delay(self, item: DecodedRecord) -> None:
        if not self.delayed.hold(item):
            self._diverted.reject(item, _NO_ROOM_TO_WAIT)

    def _divert(self, item: DecodedRecord) -> None:
        if self._catch_up.was_read_before(item):
            return  # It was diverted then.
        if isinstance(item.content, Rejected):
            self._diverted.reject(item, item.content)
        else:
            self._diverted.repartition(item, item.content)

    def _apply_events(self, batch: DecodedBatch, real_now: int) -> None:
        if not batch:
            return
        with metrics.stage("score"):
            outcomes = self.engine.process(batch.events, self.clock.now(real_now))
        self._catch_up.mark_exported_as_repeats(outcomes, batch.events.rows)
        self._cause_timestamps += [batch[row].record.timestamp for row in self.engine.causes]
        streams = batch.events.rows["stream"]
        self._count(streams[outcomes == APPLIED], "applied")
        self._count(streams[outcomes == REPEAT], "repeat")
        # Every outcome above REPEAT is a refusal.
        for row in np.flatnonzero(outcomes > REPEAT).tolist():
            self._diverted.reject(batch[row], Rejected(*REFUSALS[outcomes[row]]))

    def _count(self, streams: Rows, outcome: str) -> None:
        for stream, count in enumerate(np.bincount(streams).tolist()):
            self._counts[stream, outcome] += count

    def _apply_control(self, item: DecodedRecord, real_now: int) -> None:
        message = item.content
        if isinstance(message, ModelChanged):
            self.must_check_model = True
        elif isinstance(message, Tick):
            if self.clock.accept_tick(item.known):
                self.rescoring.start()
        elif isinstance(message, OperatorAction):
            try:
                self.engine.act(message, self.clock.now(real_now))
            except StaleActionError as error:
                # After a rebuild, old actions are read again.
                if not self.engine.alerts_suspended:
                    self._diverted.reject(item, Rejected("stale_action", str(error)))
                    return
        self._counts[item.stream, "applied"] += 1

    def _tick_at_midnight(self, real_now: int) -> None:
        if self.engine.replaying_lost_writes:
            return
        if self.clock.tick_at_midnight(real_now, has_backlog=self.merger.lag > BATCH):
            self.rescoring.start()

    def _unshelve(self, real_now: int) -> bool:
        """Bring back the alerts whose shelving has run out. Returns whether there were any."""
        wagon_ids = [wagon_id for wagon_id, until in self.engine.shelved.items() if until <= real_now]
        if not wagon_ids or self.engine.alerts_suspended:
            return False
        self.engine.unshelve(wagon_ids, real_now)
        return True

    def _rescore_fleet(self, real_now: int) -> None:
        self.rescoring.step(self.clock.now(real_now))
        if not self.rescoring.is_pending:
            self.count_feeds(real_now)
