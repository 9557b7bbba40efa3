"""What becomes of each record whose turn has come: it is applied once, sent on, or made a dead letter."""

import numpy as np

from wagonwatch.core.engine import Engine, StaleActionError
from wagonwatch.core.events.batch import Ints
from wagonwatch.core.events.rows import APPLIED, REFUSALS, REPEAT
from wagonwatch.core.state.record import Rows
from wagonwatch.stream import metrics
from wagonwatch.stream.input.batch import DecodedBatch, DecodedRecord, Rejected, Repartition
from wagonwatch.stream.input.strays import FetchedStray
from wagonwatch.stream.partition.admission import NO_ROOM_FOR_WAGON, find_unadmitted
from wagonwatch.stream.partition.catch_up import CatchUp
from wagonwatch.stream.partition.clock import PartitionClock
from wagonwatch.stream.partition.dead_letters import DivertedRecords
from wagonwatch.stream.partition.history import IncomingHistory
from wagonwatch.stream.partition.strays import Strays
from wagonwatch_schemas.control import OperatorAction

_COUNTED_AS = {APPLIED: "applied", REPEAT: "repeat"}
_OUTCOMES = len(_COUNTED_AS) + len(REFUSALS)

_ACTION_IN_DOUBT = Rejected(
    "stale_action",
    "Redis has lost whether this was already dealt with, and the alert has changed since an action like it. "
    "Retry it if it is still meant.",
)


class Intake:
    def __init__(
        self,
        engine: Engine,
        clock: PartitionClock,
        catch_up: CatchUp,
        history: IncomingHistory,
        strays: Strays,
        diverted: DivertedRecords,
        max_wagons: int,
    ) -> None:
        """`max_wagons` is this partition's share. What is applied is added to the counts of `diverted`."""
        self._engine = engine
        self._clock = clock
        self._catch_up = catch_up
        self._history = history
        self._strays = strays
        self._diverted = diverted
        self._max_wagons = max_wagons
        self._cause_timestamps: list[int] = []

    def take_cause_timestamps(self) -> list[int]:
        """When each event that has led to a message since the last call was written to Kafka."""
        timestamps = self._cause_timestamps
        self._cause_timestamps = []
        return timestamps

    def act(self, action: OperatorAction) -> Rejected | None:
        """Returns why it is refused, if it is."""
        if self._catch_up.may_have_been_ignored(action):
            return _ACTION_IN_DOUBT
        try:
            self._engine.act(action, self._clock.now)
        except StaleActionError as error:
            # Every action on an alert that has since ended is read again then.
            if not self._catch_up.has_lost_its_place:
                return Rejected("stale_action", str(error))
        return None

    def divert(self, item: DecodedRecord) -> None:
        """A record that is refused, or belongs to another partition."""
        content = item.content
        if isinstance(item.record, FetchedStray):
            # The partition where it lies refuses it too, unless its date has come nearer by then.
            if isinstance(content, Rejected) and content.category == "future":
                self._diverted.reject(item, content)
        elif isinstance(content, Repartition):
            headers = self._strays.note_stray(item)
            if not self._catch_up.was_read_before(item):
                self._diverted.repartition(item, content, headers)
        elif not self._catch_up.was_read_before(item):
            self._diverted.reject(item, content)

    def apply(self, batch: DecodedBatch, arrivals: Ints, real_now: int) -> None:
        """Events of this partition that are due."""
        strays = self._strays.examine(batch, real_now)
        self._catch_up.discount(strays.fetched)
        copies = strays.copies
        unadmitted = find_unadmitted(batch.events, self._engine.states.slots, self._max_wagons)
        if unadmitted or strays.twins:
            for row in sorted(set(unadmitted).difference(strays.twins)):
                self._diverted.reject(batch[row], NO_ROOM_FOR_WAGON)
            kept = np.delete(np.arange(len(batch)), [*unadmitted, *strays.twins])
            batch = batch.take(kept)
            arrivals = arrivals[kept]
            copies = np.flatnonzero(np.isin(kept, copies)).tolist()
        if not batch:
            return
        self._clock.move_to(int(arrivals[-1]))
        judges_live = self._clock.is_wall and not self._engine.alerts_suspended
        scored = self._history.choose_scored(batch.events, arrivals) if judges_live else True
        now = arrivals if self._clock.is_wall else self._clock.now
        with metrics.stage("score"):
            outcomes = self._engine.process(batch.events, now, scored)
        self._catch_up.mark_exported_as_repeats(outcomes, batch.events.rows)
        if copies:
            # The first copy was applied or has its dead letter, whatever the record can tell of this one.
            outcomes[copies] = np.minimum(outcomes[copies], REPEAT)
        self._cause_timestamps += [batch[row].record.timestamp for row in self._engine.causes]
        self._count_outcomes(batch, outcomes)

    def _count_outcomes(self, batch: DecodedBatch, outcomes: Rows) -> None:
        pairs = batch.events.rows["stream"] * _OUTCOMES + outcomes
        for pair, count in enumerate(np.bincount(pairs).tolist()):
            stream, outcome = divmod(pair, _OUTCOMES)
            if count and outcome in _COUNTED_AS:
                self._diverted.counts[stream, _COUNTED_AS[outcome]] += count
        # Every outcome above REPEAT is a refusal.
        for row in (outcomes > REPEAT).nonzero()[0].tolist():
            self._diverted.reject(batch[row], Rejected(*REFUSALS[outcomes[row]]))
