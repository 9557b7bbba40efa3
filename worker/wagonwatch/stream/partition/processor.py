"""A partition's state in memory, and one step of work on it. Nothing here waits for I/O."""

from collections import Counter

import numpy as np

from wagonwatch.adapters.redis.checkpoint import Checkpoint, OutboundAlert, Outbox
from wagonwatch.adapters.redis.transaction import Transaction
from wagonwatch.core.engine import Engine
from wagonwatch.core.events.batch import Ints
from wagonwatch.core.model.feeds import feed_census
from wagonwatch.core.model.trail import with_replaced
from wagonwatch.core.runtime import ModelRuntime
from wagonwatch.core.score_messages.build import latest_scores
from wagonwatch.core.times import FOREVER, NEVER, SECOND
from wagonwatch.stream import metrics
from wagonwatch.stream.input.batch import DecodedBatch, DecodedRecord, Rejected, Repartition, merge
from wagonwatch.stream.input.decode import Decoder
from wagonwatch.stream.input.delayed import DelayedEvent, DelayedEvents
from wagonwatch.stream.input.merge import TopicMerger
from wagonwatch.stream.partition.admission import (
    MAX_WAGONS,
    share_of_wagons,
    update_recent,
)
from wagonwatch.stream.partition.catch_up import CatchUp
from wagonwatch.stream.partition.clock import SKEW, PartitionClock
from wagonwatch.stream.partition.dead_letters import DivertedRecords, OutcomeCounts
from wagonwatch.stream.partition.history import IncomingHistory
from wagonwatch.stream.partition.intake import Intake
from wagonwatch.stream.partition.outbox import Delivery
from wagonwatch.stream.partition.rescoring import FleetRescoring
from wagonwatch.stream.partition.strays import Strays
from wagonwatch_schemas.control import ModelChanged, OperatorAction, Tick
from wagonwatch_schemas.names import Names

BATCH = 3000

# With no input, a wall clock runs on for this long after Kafka last said that there was none.
_IDLE_TRUST = 5 * SECOND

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
        max_wagons: int = MAX_WAGONS,
    ) -> None:
        self.engine = engine
        self.checkpoint = checkpoint
        engine.states.unit_evidence = checkpoint.unit_evidence
        self.merger = merger
        self.delayed = delayed
        self.decoder = Decoder(engine.runtime.scoring.encoder, partition, partitions, engine.states.slots)
        self.clock = PartitionClock(checkpoint, wall_clock)
        self.rescoring = FleetRescoring(engine, checkpoint)
        # Set by a control message. The caller must look up the live model, and then clear it.
        self.must_check_model = False
        # For each feed: the wagons that have it, those on which it is silent, and those where it is abnormal.
        self.feeds: dict[str, list[int]] = {}
        self._catch_up = CatchUp(engine, checkpoint, merger.ends)
        self._history = IncomingHistory(engine, checkpoint)
        self._topics = names.inputs
        self._counts: OutcomeCounts = Counter()
        self._diverted = DivertedRecords(names, partition, self._counts)
        strays = Strays(checkpoint, self.decoder, partition, partitions)
        share = share_of_wagons(max_wagons, partitions)
        self._intake = Intake(
            engine, self.clock, self._catch_up, self._history, strays, self._diverted, share
        )
        self._saved_wagons = engine.saved_wagons
        self._unsaved_records = 0
        # As the last step or saving left it. None while other work waits to be saved anyway.
        self._last_checkpoint: bytes | None = checkpoint.dump()

    @property
    def next_due(self) -> int:
        """When the mere passing of time next gives it something to do."""
        if not self.clock.is_wall or self.merger.lag:
            return FOREVER
        due = min(self.delayed.next_due, self._next_timer)
        return due if due <= self._no_input_until else FOREVER

    def has_backlog(self, real_now: int) -> bool:
        """Whether the next step may make a large batch."""
        is_rescoring_at_once = self.rescoring.is_pending and not self.clock.is_live(real_now)
        return self.merger.lag >= BATCH // 4 or is_rescoring_at_once

    @property
    def has_alerts(self) -> bool:
        """Whether alert messages wait for the next commit."""
        return bool(self.engine.output.messages)

    @property
    def must_commit_now(self) -> bool:
        return self.has_alerts or self._unsaved_records >= BATCH or self.rescoring.is_pending

    def step(self, real_now: int, may_rescore: bool) -> bool:
        """Do a bounded piece of work. Returns whether there is anything to commit."""
        units = self.engine.units
        worked = False
        # Unless it is live, order is strict: nothing after a tick is applied until its rescoring is done.
        if not self._has_stopped(real_now):
            worked = self._take_input(real_now)
            self.checkpoint.offsets = list(self.merger.offsets)
        if self._catch_up.resume_alerts_if_done():
            self.rescoring.start()
        if self.clock.is_wall and self._is_out_of_input and not self._has_stopped(real_now):
            worked |= self._pass_time(min(real_now, self._no_input_until), real_now)
        is_live = self.clock.is_live(real_now)
        if self.rescoring.can_run and self._knows_time and (may_rescore or not is_live):
            self.rescoring.step(self.clock.now, is_live)
            if not self.rescoring.is_pending:
                self.count_feeds()
            worked = True
        if self.engine.units is not units:
            self.count_feeds()
        if worked:
            self._last_checkpoint = None
        return worked or self._has_checkpoint_changed()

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
        update_recent(self.checkpoint.recent, self._counts, self._topics)
        self.clock.save()
        transaction.checkpoint(self.checkpoint, outbox)

        tombstones = [None] * len(scores.retired)
        delivery = Delivery(outbox, [*scores.bodies, *tombstones], self._intake.take_cause_timestamps())
        self._saved_wagons = len(states)
        self._unsaved_records = 0
        self._last_checkpoint = self.checkpoint.dump()
        return delivery

    def switch_model(self, runtime: ModelRuntime) -> None:
        """All scores of the old model must have been saved."""
        self.engine.runtime = runtime
        if runtime.model.model_id != self.checkpoint.model_id:
            self.checkpoint.replaced_models = with_replaced(
                self.checkpoint.replaced_models, self.checkpoint.model_id, self.engine.states, self.clock.now
            )
        self.checkpoint.model_id = runtime.model.model_id
        self.decoder.encoder = runtime.scoring.encoder
        self.merger.decode_again()
        self.rescoring.start()

    def take_counts(self) -> OutcomeCounts:
        """Records by stream and outcome, since the last call."""
        counts = self._counts.copy()
        self._counts.clear()
        return counts

    def count_feeds(self) -> None:
        engine = self.engine
        self.feeds = feed_census(engine.runtime.scoring, engine.states, self.clock.now, engine.units)

    def _has_checkpoint_changed(self) -> bool:
        last = self._last_checkpoint
        self._last_checkpoint = self.checkpoint.dump()
        return last not in (None, self._last_checkpoint)

    @property
    def _is_out_of_input(self) -> bool:
        merger = self.merger
        return merger.complete_until != NEVER and (merger.is_exhausted or not merger.lag)

    @property
    def _no_input_until(self) -> int:
        """Later input may be waiting, in a Kafka that does not answer or on another partition."""
        return min(self.merger.ends_at + _IDLE_TRUST, self.merger.complete_until)

    @property
    def _input_is_blocked(self) -> bool:
        """Whether a control message must take effect before the records behind it."""
        return self.must_check_model or self.rescoring.can_run

    @property
    def _knows_time(self) -> bool:
        """A new wall clock is set by its first input, or by finding that there is none."""
        return not self.clock.is_wall or self.clock.now != NEVER

    def _has_stopped(self, real_now: int) -> bool:
        """Whether the clock stands still for a rescoring."""
        return self.rescoring.can_run and self._knows_time and not self.clock.is_live(real_now)

    def _take_input(self, real_now: int) -> bool:
        """Process about one batch, and what falls due before it. Returns whether it did anything."""
        taken = 0
        worked = not self.clock.is_wall and self._release_delayed(FOREVER - 1, real_now)
        while taken < BATCH and not (taken and self._input_is_blocked):
            with metrics.stage("decode"):
                batch = self.merger.take(self.decoder, real_now, BATCH, by_arrival=self.clock.is_wall)
            if not batch:
                break
            arrivals = self.clock.arrivals(batch.events.rows, real_now)
            if self.clock.is_wall:
                if self._pass_time(int(arrivals[0]), real_now):
                    worked = True
                    break
                count = self._count_before_next_due(batch, arrivals)
                if count < len(batch):
                    batch = batch.take(slice(count))
                    arrivals = arrivals[:count]
            count = self._process_batch(batch, arrivals, real_now)
            self.merger.consume(batch if count == len(batch) else batch.take(slice(count)))
            taken += count
            if not self.merger.lag:
                break
        self._unsaved_records += taken
        return worked or bool(taken)

    @property
    def _next_timer(self) -> int:
        """When a shelving ends, or wagons have waited long enough for their history."""
        if self.engine.alerts_suspended:
            return FOREVER
        return min(self._history.due, min(self.engine.shelved.values(), default=FOREVER))

    @property
    def _next_midnight(self) -> int:
        """It is put off while any wagon's history is not whole."""
        return FOREVER if self.checkpoint.awaits_history else self.clock.next_midnight

    def _count_before_next_due(self, batch: DecodedBatch, arrivals: Ints) -> int:
        """How many of its records a wall clock takes before it has something else to do."""
        known = batch.events.rows["known"]
        next_delayed = int(known.min(initial=self.delayed.next_due, where=known > arrivals + SKEW))
        # Delayed events are let gather, or devices with fast clocks would cut a backlog into tiny batches.
        until = min(self._next_midnight, self._next_timer, next_delayed + SKEW)
        return max(int(arrivals.searchsorted(until, "right")), 1)

    def _pass_time(self, until: int, real_now: int) -> bool:
        """Move a wall clock on to `until`, or to the first thing that is due. Returns whether any was."""
        self.clock.start(until, real_now)
        midnight = self._next_midnight
        timer = self._next_timer
        stop = min(until, midnight, timer)
        if self._release_delayed(min(stop, real_now), real_now):
            return True
        self.clock.move_to(stop)
        if timer <= stop:
            self._run_timers()
            return True
        # What arrives at midnight exactly comes before the tick.
        if midnight < until:
            self.clock.tick_at(midnight)
            self.rescoring.start()
            return True
        return False

    def _run_timers(self) -> None:
        engine = self.engine
        now = self.clock.now
        if self._history.due <= now:
            wagon_ids = self._history.finish()
            if wagon_ids is None:
                self.rescoring.start()
            elif wagon_ids:
                engine.rescore(engine.states.slots_for(wagon_ids), now)
        if unshelved := [wagon_id for wagon_id, until in engine.shelved.items() if until <= now]:
            engine.unshelve(unshelved, now)

    def _release_delayed(self, until: int, real_now: int) -> bool:
        due = self.delayed.release(until, BATCH)
        if due:
            batch = self._decode_delayed(due, real_now)
            arrivals = self.clock.arrivals(batch.events.rows, real_now)
            self._unsaved_records += self._process_batch(batch, arrivals, real_now)
        return bool(due)

    def _decode_delayed(self, due: list[DelayedEvent], real_now: int) -> DecodedBatch:
        now = max(real_now, due[-1].known)
        parts = []
        ranks = []
        for stream in sorted({event.stream for event in due}):
            events = [event for event in due if event.stream == stream]
            parts.append(self.decoder.decode(stream, events, now))
            ranks.append(np.array([event.known for event in events]))
        return merge(parts, ranks)

    def _process_batch(self, batch: DecodedBatch, arrivals: Ints, real_now: int) -> int:
        """Returns how many records it got through: a control message may hold up the rest."""
        is_due_event = batch.are_events(self.clock.due_until(arrivals, real_now))
        if is_due_event.all():
            self._intake.apply(batch, arrivals, real_now)
            return len(batch)
        # Events are applied in runs, each of which ends at a control message.
        start = 0
        for row in np.flatnonzero(~is_due_event).tolist():
            item = batch[row]
            if item.content is None:
                self._delay(item)
            elif isinstance(item.content, Rejected | Repartition):
                self._intake.divert(item)
            else:
                run = start + np.flatnonzero(is_due_event[start:row])
                self._intake.apply(batch.take(run), arrivals[run], real_now)
                self.clock.move_to(int(arrivals[row]))
                self._apply_control(item)
                start = row + 1
                if self._input_is_blocked:
                    return start
        run = start + np.flatnonzero(is_due_event[start:])
        self._intake.apply(batch.take(run), arrivals[run], real_now)
        return len(batch)

    def _delay(self, item: DecodedRecord) -> None:
        if not self.delayed.hold(item):
            self._diverted.reject(item, _NO_ROOM_TO_WAIT)

    def _apply_control(self, item: DecodedRecord) -> None:
        message = item.content
        if isinstance(message, ModelChanged):
            self.must_check_model = True
        elif isinstance(message, Tick):
            if self.clock.accept_tick(item.known):
                self.rescoring.start()
        elif isinstance(message, OperatorAction) and not self._catch_up.was_read_before(item):
            refusal = self._intake.act(message)
            if refusal:
                self._diverted.reject(item, refusal)
                return
        self._counts[item.stream, "applied"] += 1
