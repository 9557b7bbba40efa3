"""The engine: events, ticks and operators' actions in; alert messages and scores out.

Time is always an argument. Cutting the same steps into other batches gives the same messages.
"""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from wagonwatch.core.alerts.message import Message
from wagonwatch.core.alerts.observation import Observation, Observations
from wagonwatch.core.alerts.state import AlertState
from wagonwatch.core.alerts.work_simulation import ScoredWagon
from wagonwatch.core.alerts.writer import DueMessage
from wagonwatch.core.events.batch import Events, Ints
from wagonwatch.core.features.kernel import TICK
from wagonwatch.core.features.reader import make_steps
from wagonwatch.core.model.scoring import ScoredBatch
from wagonwatch.core.rewind import Rewind, cut_to_spare_copies
from wagonwatch.core.runtime import ModelRuntime
from wagonwatch.core.state.record import Rows, read_head
from wagonwatch.core.state.record_list import FIRST_TIME, read_times
from wagonwatch.core.state.wagon_states import WagonStates
from wagonwatch.core.times import NEVER
from wagonwatch.core.units.changes import UnitChange, Units
from wagonwatch.core.units.judge import Finding
from wagonwatch.core.units.watch import UnitWatch
from wagonwatch_schemas.control import OperatorAction, Reopen

_IGNORED_ACTIONS_KEPT = 32

# A row of a scored batch, its wagon's slot, and what the lifecycle sees of it.
_Score = tuple[int, int, Observation]


class StaleActionError(Exception):
    """An operator's action names an alert that it can no longer change."""

    def __init__(self, action: OperatorAction) -> None:
        wanted = "reopenable alert" if isinstance(action, Reopen) else "open alert"
        super().__init__(f"Wagon {action.wagon_id} has no {wanted} {action.alert_id}.")


@dataclass
class EngineOutput:
    """What has happened since the last `Engine.take`."""

    messages: list[Message] = field(default_factory=list)
    # Messages that were published, but that the stored state had lost.
    adopted: list[Message] = field(default_factory=list)
    scored: list[ScoredBatch] = field(default_factory=list)
    # The slots of the records that have changed.
    touched: list[Ints] = field(default_factory=list)
    alert_states: dict[str, AlertState] = field(default_factory=dict)
    categories: dict[float, str] = field(default_factory=dict)


class Engine:
    """The records and alerts of some wagons, and the steps that change them. `take` gives the results."""

    def __init__(
        self,
        runtime: ModelRuntime,
        states: WagonStates | None = None,
        alert_states: dict[str, AlertState] | None = None,
    ) -> None:
        self.runtime = runtime
        self.states = runtime.new_states() if states is None else states
        self.saved_wagons = len(self.states)
        self.unit_watch = UnitWatch(self.states)
        self.alert_states: dict[str, AlertState] = {}
        self.open_alerts: Counter[str] = Counter()
        # For each message of the last `process`, the event that led to it.
        self.causes: list[int] = []
        # By wagon, when its shelved alert opens again.
        self.shelved: dict[str, int] = {}
        # Set while history is read again: wagons are scored, but no alert changes.
        self.alerts_suspended = False
        # Set while lost work is done again: a score from before an alert's last message cannot change it.
        self.replaying_lost_writes = False
        # Cleared by a caller that judges units itself, and passes its findings to `adopt`.
        self.finds_units = True
        self._watched = np.zeros(0, bool)
        self.output = EngineOutput()
        for wagon_id, alert in (alert_states or {}).items():
            self.set_state(wagon_id, alert)
        self.output.alert_states = {}

    @property
    def units(self) -> Units:
        """The changes of unit that these wagons' feeds have made."""
        return self.states.unit_evidence.units

    def take(self) -> EngineOutput:
        output = self.output
        self.output = EngineOutput()
        return output

    def process(self, events: Events, now: int | Ints = NEVER, scored: bool | Rows = True) -> Rows:
        """Apply events in order, each as of `now` or its own time if later. Returns their outcomes.

        `now` and `scored` may have a value for each event. One that is not scored changes no alert.
        """
        self.causes = []
        known = self.states.categories
        if new_categories := {key: text for key, text in events.categories.items() if key not in known}:
            self.states.categories |= new_categories
            self.output.categories |= new_categories
        slots = self.states.slots_for([events.wagon_ids[wagon] for wagon in events.rows["wagon"].tolist()])
        steps = make_steps(slots, np.arange(len(events)), now, scored)
        start = 0
        for finding in self.unit_watch.scan(self.runtime.scoring, slots, events) if self.finds_units else ():
            self._run_events(steps[start : finding.row], events)
            start = finding.row
            self.adopt(finding, int(max(steps["now"][start], events.rows["known"][start])))
        self._run_events(steps[start:], events)
        return steps["outcome"]

    def adopt(self, finding: Finding, now: int) -> None:
        """From `now` on, read a feed in the units that the finding gives."""
        switched = self.unit_watch.adopt(self.runtime.scoring, finding)
        self.output.touched.append(switched)
        if finding.change and not self.alerts_suspended:
            self._judge_again(finding, switched, now)

    def rescore(self, slots: Ints, now: int) -> ScoredBatch:
        """Score these wagons as of `now`, or of their own clock if later."""
        return self._run(make_steps(slots, TICK, now), self.runtime.scoring.no_events)

    def act(self, action: OperatorAction, now: int) -> None:
        """Apply an operator's action, once. Raises `StaleActionError` if its alert does not accept it."""
        alert = self.alert_states.get(action.wagon_id)
        if alert and alert.has_applied(action.action_id):
            return
        if not (alert and alert.accepts(action)):
            raise StaleActionError(action)
        slot = self.states.slots[action.wagon_id]
        scored = self.rescore(np.array([slot]), now)
        # The new score may itself have ended the alert.
        alert = self.alert_states[action.wagon_id]
        if not alert.accepts(action) or not len(scored.log_odds):
            raise StaleActionError(action)
        if transition := self.runtime.lifecycle.on_action(alert, action):
            wagon = ScoredWagon(action.wagon_id, scored, 0, self.states.records, slot)
            (message,) = self.runtime.writer.write(
                [DueMessage(transition, alert, wagon)], self.states.categories
            )
            self.emit(message)
        else:
            # Sent again after an escalation, it would answer what its operator never saw.
            alert.ignored_actions = (*alert.ignored_actions, action.action_id)[-_IGNORED_ACTIONS_KEPT:]
            self.set_state(action.wagon_id, alert)

    def unshelve(self, wagon_ids: list[str], now: int) -> None:
        """Score wagons whose shelving has run out with no event or tick to reopen their alerts."""
        for wagon_id in wagon_ids:
            del self.shelved[wagon_id]
        self.rescore(self.states.slots_for(wagon_ids), now)

    def restore_published(self, message: Message) -> None:
        """Take an alert's state from a message that is already published, and do not send it again."""
        self.output.adopted.append(message)
        self.set_state(message.wagon_id, message.alert_state)

    def emit(self, message: Message) -> None:
        self.output.messages.append(message)
        self.set_state(message.wagon_id, message.alert_state)

    def set_state(self, wagon_id: str, alert: AlertState) -> None:
        """Make `alert` the wagon's latest, and update all that is derived from it."""
        old = self.alert_states.get(wagon_id)
        if old and old.is_open:
            self.open_alerts[old.severity] -= 1
        if old and old.ignored_actions and old.alert_id == alert.alert_id:
            alert.ignored_actions = old.ignored_actions
        self.open_alerts[alert.severity] += alert.is_open
        self.alert_states[wagon_id] = alert
        self.output.alert_states[wagon_id] = alert
        if wagon_id not in self.states.slots:
            self.output.touched.append(self.states.slots_for([wagon_id]))
        self._watched_slots()[self.states.slots[wagon_id]] = alert.is_open or alert.latched
        self.shelved.pop(wagon_id, None)
        if alert.status == "shelved":
            self.shelved[wagon_id] = alert.shelved_until

    def realign_alerts(self, rebuilt: bool) -> bool:
        """Make each alert's count of events agree with its wagon's record. Returns whether any changed.

        Call this when no more lost events will be read again, since an alert that is ahead of its record
        would ignore new scores. After a rebuild, a count that is behind is corrected too.
        """
        changed = False
        for wagon_id, alert in self.alert_states.items():
            slot = self.states.slots[wagon_id]
            head = read_head(self.states[slot])
            if alert.is_open and not head["serial"]:
                # All its events are gone, but its alert must still be able to end.
                head["serial"] = 1
                head["clock"] = alert.as_of
                self.output.touched.append(np.array([slot]))
            if alert.serial > head["serial"] or (rebuilt and alert.serial != head["serial"]):
                alert.serial = int(head["serial"])
                self.set_state(wagon_id, alert)
                changed = True
        return changed

    def _watched_slots(self) -> Rows:
        """For each slot, whether even a low risk could change its alert."""
        if len(self._watched) < len(self.states):
            self._watched = np.concatenate([self._watched, np.zeros(len(self.states), bool)])
        return self._watched

    def _judge_again(self, finding: Finding, slots: Ints, now: int) -> None:
        """Score the switched wagons whose reports were judged before the change of unit was recognised."""
        for switch in finding.switches:
            self._drop_triggers_since(switch.report.wagon_id, switch.report.time)
        cell = np.array([self.states.layout.reading_cell(finding.history.reading)])
        heard = read_times(self.states.records, cell)[slots, FIRST_TIME]
        judged = slots[heard >= [switch.report.time for switch in finding.switches]]
        self._run(make_steps(judged, TICK, now), self.runtime.scoring.no_events, finding.change)

    def _drop_triggers_since(self, wagon_id: str, since: int) -> None:
        alert = self.alert_states.get(wagon_id)
        if alert and alert.is_open:
            self.set_state(wagon_id, alert.without_triggers_since(since))

    def _run_events(self, steps: Rows, events: Events) -> None:
        parts = [steps] if self.alerts_suspended else cut_to_spare_copies(self.states.records, steps)
        for part in parts:
            self._run(part, events)

    def _run(self, steps: Rows, events: Events, unit_change: UnitChange | None = None) -> ScoredBatch:
        scoring = self.runtime.scoring
        records = self.states.records
        rewind = None if self.alerts_suspended else Rewind(scoring, records, steps, events, self.units)
        scored = scoring.score(records, steps, events, self.units)
        if unit_change:
            scored.unit_change = unit_change
            # Earlier events are judged, so an alert may end at the moment at which it was raised.
            scored.inputs.scores["is_backlog"] = True
        self.output.scored.append(scored)
        self.output.touched.append(steps["slot"] if len(events) else scored.inputs.scores["slot"])
        if rewind:
            self._run_lifecycle(scored, events, rewind)
        return scored

    def _rows_to_examine(self, slots: Ints, could_raise: Rows, has_repeats: bool) -> Ints:
        """The scores that could change an alert. Most cannot, and are never looked at one by one."""
        watched = self._watched_slots().take(slots)
        wanted = watched | could_raise
        if has_repeats:
            # A later score in the same batch could end the alert that a high one raises.
            wanted |= np.isin(slots, slots[could_raise & ~watched])
        rows: Ints = wanted.nonzero()[0]
        return rows

    def _run_lifecycle(self, scored: ScoredBatch, events: Events, rewind: Rewind) -> None:
        """Raise, update and resolve alerts, score by score."""
        lifecycle = self.runtime.lifecycle
        scores = scored.inputs.scores
        observations = Observations(self.runtime.scoring, scored)
        could_raise = observations.could_raise(lifecycle.raise_at)
        rows = self._rows_to_examine(scores["slot"], could_raise, rewind.has_repeats)
        if not len(rows):
            return
        slots = scores["slot"][rows].tolist()
        waiting = list(zip(rows.tolist(), slots, observations.of_rows(rows), strict=True))
        written: dict[int, Message] = {}
        # Messages are written together. A wagon's later scores wait for the state that its message leaves.
        while waiting:
            due, waiting = self._find_due(waiting, scored, rewind)
            for each, message in zip(
                due, self.runtime.writer.write(due, self.states.categories), strict=True
            ):
                self.set_state(message.wagon_id, message.alert_state)
                written[each.wagon.row] = message
        for row in sorted(written):
            self.output.messages.append(written[row])
            if len(events):
                self.causes.append(rewind.event_of(int(scores["step"][row])))

    def _find_due(
        self, scores: list[_Score], scored: ScoredBatch, rewind: Rewind
    ) -> tuple[list[DueMessage], list[_Score]]:
        """Each wagon's first message, if it has one, and the scores that follow those."""
        due: dict[int, DueMessage] = {}
        later = []
        for row, slot, seen in scores:
            if slot in due:
                later.append((row, slot, seen))
                continue
            wagon_id = self.states.wagon_ids[slot]
            before = self.alert_states.get(wagon_id)
            if before and self.replaying_lost_writes and _precedes(seen, before):
                continue
            alert, transition = self.runtime.lifecycle.on_score(before, seen)
            if alert and alert is not before:
                self.set_state(wagon_id, alert)
            if transition:
                step = int(scored.inputs.scores["step"][row])
                wagon = ScoredWagon(wagon_id, scored, row, *rewind.to(slot, step))
                due[slot] = DueMessage(transition, alert, wagon)
        return list(due.values()), later


def _precedes(seen: Observation, alert: AlertState) -> bool:
    """Whether the score is from before the alert's last message."""
    return (seen.serial, seen.as_of) < (alert.serial, alert.as_of)
