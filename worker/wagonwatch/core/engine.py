"""The engine: events, ticks and operators' actions in; alert messages and scores out.

Time is always an argument. Cutting the same steps into other batches gives the same messages.
"""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from wagonwatch.core.alerts.message import Message, ScoredWagon
from wagonwatch.core.alerts.state import AlertState
from wagonwatch.core.events.batch import Events, Ints
from wagonwatch.core.events.rows import MAINTENANCE, RENEWING_KINDS
from wagonwatch.core.features.kernel import TICK
from wagonwatch.core.features.reader import make_steps
from wagonwatch.core.model.risk_model import to_risk
from wagonwatch.core.model.scoring import ScoredBatch
from wagonwatch.core.rewind import Rewind
from wagonwatch.core.runtime import ModelRuntime
from wagonwatch.core.state.record import Rows, read_head
from wagonwatch.core.state.wagon_states import WagonStates
from wagonwatch.core.times import NEVER
from wagonwatch_schemas.control import OperatorAction
from wagonwatch_schemas.events import KINDS


class StaleActionError(Exception):
    """An operator's action names an alert that is not open."""


@dataclass
class EngineOutput:
    """What has happened since the last `Engine.take`."""

    messages: list[Message] = field(default_factory=list)
    # Published before, and since lost from our own state.
    adopted: list[Message] = field(default_factory=list)
    scored: list[ScoredBatch] = field(default_factory=list)
    touched: list[Ints] = field(default_factory=list)
    alert_states: dict[str, AlertState] = field(default_factory=dict)
    categories: dict[float, str] = field(default_factory=dict)


class Engine:
    def __init__(
        self,
        runtime: ModelRuntime,
        states: WagonStates | None = None,
        alert_states: dict[str, AlertState] | None = None,
    ) -> None:
        self.runtime = runtime
        self.states = runtime.new_states() if states is None else states
        self.saved_wagons = len(self.states)
        self.alert_states: dict[str, AlertState] = {}
        self.open_alerts: Counter[str] = Counter()
        # For each message of the last `process`, the event that led to it.
        self.causes: list[int] = []
        self.shelved: dict[str, int] = {}
        # While history is read again, alerts stand still.
        self.alerts_suspended = False
        # While lost work is done again, a wagon's alert stands still until it is back at its last message.
        self.replaying_lost_writes = False
        self._watched = np.zeros(0, bool)
        self.output = EngineOutput()
        for wagon_id, alert_state in (alert_states or {}).items():
            self.set_state(wagon_id, alert_state)
        self.output.alert_states = {}

    def take(self) -> EngineOutput:
        output, self.output = self.output, EngineOutput()
        return output

    def process(self, events: Events, now: int = NEVER) -> Rows:
        """Apply events in order, each as of `now` or its own time if later. Returns their outcomes."""
        states, self.causes = self.states, []
        if news := {key: word for key, word in events.categories.items() if key not in states.categories}:
            states.categories |= news
            self.output.categories |= news
        slots = states.slots_for([events.wagon_ids[wagon] for wagon in events.rows["wagon"].tolist()])
        steps = make_steps(slots, np.arange(len(events)), now)
        self._run(steps, events)
        return steps["outcome"]

    def rescore(self, slots: Ints, now: int) -> ScoredBatch:
        """Score these wagons as of `now`, or of their own clock if later."""
        return self._run(make_steps(slots, TICK, now), self.runtime.scoring.no_events)

    def act(self, action: OperatorAction, now: int) -> None:
        alert_state = self.alert_states.get(action.wagon_id)
        if alert_state and alert_state.has_applied(action.action_id):
            return
        if alert_state and alert_state.is_open and alert_state.alert_id == action.alert_id:
            slot = self.states.slots[action.wagon_id]
            scored = self.rescore(np.array([slot]), now)
            alert_state = self.alert_states[action.wagon_id]
            if alert_state.is_open and len(scored.log_odds):
                if transition := self.runtime.lifecycle.on_action(alert_state, action):
                    wagon = ScoredWagon(action.wagon_id, scored, 0, self.states.records, slot)
                    self.emit(
                        self.runtime.writer.write(transition, alert_state, wagon, self.states.categories)
                    )
                return
        raise StaleActionError(f"Wagon {action.wagon_id} has no open alert {action.alert_id}.")

    def unshelve(self, wagon_ids: list[str], now: int) -> None:
        """Their time on the shelf is over, and no event or tick has come to show it."""
        for wagon_id in wagon_ids:
            del self.shelved[wagon_id]
        self.rescore(self.states.slots_for(wagon_ids), now)

    def restore_published(self, message: Message) -> None:
        self.output.adopted.append(message)
        self.set_state(message.wagon_id, message.alert_state)

    def emit(self, message: Message) -> None:
        self.output.messages.append(message)
        self.set_state(message.wagon_id, message.alert_state)

    def set_state(self, wagon_id: str, alert_state: AlertState) -> None:
        if (old := self.alert_states.get(wagon_id)) and old.is_open:
            self.open_alerts[old.severity] -= 1
        self.open_alerts[alert_state.severity] += alert_state.is_open
        self.alert_states[wagon_id] = self.output.alert_states[wagon_id] = alert_state
        if wagon_id not in self.states.slots:
            self.output.touched.append(self.states.slots_for([wagon_id]))
        self._watch()[self.states.slots[wagon_id]] = alert_state.is_open or alert_state.latched
        self.shelved.pop(wagon_id, None)
        if alert_state.status == "shelved":
            self.shelved[wagon_id] = alert_state.shelved_until

    def realign_alerts(self, rebuilt: bool) -> bool:
        """The records will catch up no further with the cases. Returns whether any had to give way."""
        moved = False
        for wagon_id, alert_state in self.alert_states.items():
            top = read_head(self.states[slot := self.states.slots[wagon_id]])
            if alert_state.is_open and not top["serial"]:
                # All its events are gone, but its alert must still be able to end.
                top["serial"], top["clock"] = 1, alert_state.as_of
                self.output.touched.append(np.array([slot]))
            if alert_state.serial > top["serial"] or (rebuilt and alert_state.serial != top["serial"]):
                alert_state.serial, moved = int(top["serial"]), True
                self.set_state(wagon_id, alert_state)
        return moved

    def _watch(self) -> Rows:
        """For each slot, whether a low risk could move its case."""
        if len(self._watched) < len(self.states):
            self._watched = np.concatenate([self._watched, np.zeros(len(self.states), bool)])
        return self._watched

    def _run(self, steps: Rows, events: Events) -> ScoredBatch:
        rewind = (
            None
            if self.alerts_suspended
            else Rewind(self.runtime.scoring, self.states.records, steps, events)
        )
        scored = self.runtime.scoring.score(self.states.records, steps, events)
        self.output.scored.append(scored)
        self.output.touched.append(steps["slot"] if len(events) else scored.inputs.scores["slot"])
        if rewind:
            self._run_lifecycle(scored, steps, events, rewind)
        return scored

    def _run_lifecycle(self, scored: ScoredBatch, steps: Rows, events: Events, rewind: Rewind) -> None:
        scores, risks, lifecycle = (
            scored.inputs.scores,
            to_risk(scored.effective_log_odds),
            self.runtime.lifecycle,
        )
        wanted = self._watch()[scores["slot"]]
        if (high := (risks >= lifecycle.raise_at) & ~wanted).any():
            wanted |= np.isin(scores["slot"], scores["slot"][high]) if rewind.has_repeats else high
        rows = np.flatnonzero(wanted)
        if not len(rows):
            return
        failures = np.full(len(rows), NEVER)
        if len(events):
            causes = events.rows[steps["event"][scores["step"][rows]]]
            failures = np.where(causes["failure"] & ~causes["cancelled"], causes["time"], NEVER)
        columns = (rows.tolist(), scores[rows].tolist(), risks[rows].tolist(), failures.tolist())
        for row, (as_of, serial, step, slot, retired, _), risk, failed_at in zip(*columns, strict=True):
            wagon_id = self.states.wagon_ids[slot]
            alert_state = self.alert_states.get(wagon_id)
            if (
                alert_state
                and self.replaying_lost_writes
                and (serial, as_of) < (alert_state.serial, alert_state.as_of)
            ):
                continue
            if alert_state and alert_state.latched and lifecycle.unlatches(alert_state, risk, as_of):
                alert_state.latched = False
                self.set_state(wagon_id, alert_state)
            if transition := lifecycle.on_score(alert_state, risk, as_of, serial, retired, failed_at):
                after_work = bool(len(events)) and _is_work(events.rows[steps["event"][step]])
                wagon = ScoredWagon(wagon_id, scored, row, *rewind.to(slot, step), after_work)
                self.emit(self.runtime.writer.write(transition, alert_state, wagon, self.states.categories))
                if len(events):
                    self.causes.append(step)


def _is_work(event: Any) -> bool:
    return (
        event["stream"] == MAINTENANCE and KINDS[event["kind"]] in RENEWING_KINDS and not event["cancelled"]
    )
