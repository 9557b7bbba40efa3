"""The engine: events, ticks and operators' actions in; alert messages and scores out.

Time is always an argument. Cutting the same steps into other batches gives the same messages.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from wagonwatch.core.advance import TICK
from wagonwatch.core.alerts.case import Case
from wagonwatch.core.alerts.lifecycle import Lifecycle
from wagonwatch.core.alerts.message import Message, Sight, Writer
from wagonwatch.core.features.feature import Language
from wagonwatch.core.features.reader import make_steps
from wagonwatch.core.ledger import shelf
from wagonwatch.core.ledger.events import Events, Ints
from wagonwatch.core.ledger.layout import REMEMBERED, Layout
from wagonwatch.core.ledger.ledger import Ledger
from wagonwatch.core.ledger.record import Rows, read_head
from wagonwatch.core.ledger.streams import MAINTENANCE, RENEWING_KINDS
from wagonwatch.core.model.risk_model import RiskModel, to_risk
from wagonwatch.core.scoring import Scored, Scoring
from wagonwatch.core.times import NEVER
from wagonwatch_schemas.control import OperatorAction
from wagonwatch_schemas.events import KINDS


class StaleActionError(Exception):
    """An operator's action names an alert that is not open."""


class Desk:
    """All that follows from a model and a layout. The engines of one process can share it."""

    def __init__(
        self,
        model: RiskModel,
        layout: Layout | None = None,
        memos: Sequence[str] = (),
        remembered: int = REMEMBERED,
        language: Language | None = None,
    ) -> None:
        self.model = model
        self.scoring = Scoring(model, layout, memos, remembered)
        self.lifecycle = Lifecycle(model)
        self.writer = Writer(self.scoring, language)

    def new_ledger(self) -> Ledger:
        return Ledger(self.scoring.layout)


@dataclass
class Output:
    """What has happened since the last `Engine.take`."""

    messages: list[Message] = field(default_factory=list)
    # Published before, and since lost from our own state.
    adopted: list[Message] = field(default_factory=list)
    scored: list[Scored] = field(default_factory=list)
    touched: list[Ints] = field(default_factory=list)
    cases: dict[str, Case] = field(default_factory=dict)
    words: dict[float, str] = field(default_factory=dict)


class Engine:
    def __init__(
        self, desk: Desk, ledger: Ledger | None = None, cases: dict[str, Case] | None = None
    ) -> None:
        self.desk = desk
        self.ledger = desk.new_ledger() if ledger is None else ledger
        self.saved_wagons = len(self.ledger)
        self.cases: dict[str, Case] = {}
        self.open_alerts: Counter[str] = Counter()
        # For each message of the last `process`, the event that led to it.
        self.causes: list[int] = []
        self.shelved: dict[str, int] = {}
        # While history is read again, alerts stand still.
        self.quiet = False
        # While lost work is done again, a wagon's alert stands still until it is back at its last message.
        self.catching_up = False
        self._watched = np.zeros(0, bool)
        self.output = Output()
        for wagon_id, case in (cases or {}).items():
            self.file(wagon_id, case)
        self.output.cases = {}

    def take(self) -> Output:
        output, self.output = self.output, Output()
        return output

    def process(self, events: Events, now: int = NEVER) -> Rows:
        """Apply events in order, each as of `now` or its own time if later. Returns their outcomes."""
        ledger, self.causes = self.ledger, []
        if news := {key: word for key, word in events.words.items() if key not in ledger.words}:
            ledger.words |= news
            self.output.words |= news
        slots = ledger.enrol([events.wagon_ids[wagon] for wagon in events.rows["wagon"].tolist()])
        steps = make_steps(slots, np.arange(len(events)), now)
        self._run(steps, events)
        return steps["outcome"]

    def rescore(self, slots: Ints, now: int) -> Scored:
        """Score these wagons as of `now`, or of their own clock if later."""
        return self._run(make_steps(slots, TICK, now), self.desk.scoring.no_events)

    def act(self, action: OperatorAction, now: int) -> None:
        case = self.cases.get(action.wagon_id)
        if case and case.has_applied(action.action_id):
            return
        if case and case.is_open and case.alert_id == action.alert_id:
            slot = self.ledger.slots[action.wagon_id]
            scored = self.rescore(np.array([slot]), now)
            case = self.cases[action.wagon_id]
            if case.is_open and len(scored.log_odds):
                if move := self.desk.lifecycle.on_action(case, action):
                    sight = Sight(action.wagon_id, scored, 0, self.ledger.records, slot)
                    self.post(self.desk.writer.write(move, case, sight, self.ledger.words))
                return
        raise StaleActionError(f"Wagon {action.wagon_id} has no open alert {action.alert_id}.")

    def unshelve(self, wagon_ids: list[str], now: int) -> None:
        """Their time on the shelf is over, and no event or tick has come to show it."""
        for wagon_id in wagon_ids:
            del self.shelved[wagon_id]
        self.rescore(self.ledger.enrol(wagon_ids), now)

    def adopt(self, message: Message) -> None:
        self.output.adopted.append(message)
        self.file(message.wagon_id, message.case)

    def post(self, message: Message) -> None:
        self.output.messages.append(message)
        self.file(message.wagon_id, message.case)

    def file(self, wagon_id: str, case: Case) -> None:
        if (old := self.cases.get(wagon_id)) and old.is_open:
            self.open_alerts[old.severity] -= 1
        self.open_alerts[case.severity] += case.is_open
        self.cases[wagon_id] = self.output.cases[wagon_id] = case
        if wagon_id not in self.ledger.slots:
            self.output.touched.append(self.ledger.enrol([wagon_id]))
        self._watch()[self.ledger.slots[wagon_id]] = case.is_open or case.latched
        self.shelved.pop(wagon_id, None)
        if case.status == "shelved":
            self.shelved[wagon_id] = case.shelved_until

    def realign_cases(self, rebuilt: bool) -> bool:
        """The records will catch up no further with the cases. Returns whether any had to give way."""
        moved = False
        for wagon_id, case in self.cases.items():
            top = read_head(self.ledger[slot := self.ledger.slots[wagon_id]])
            if case.is_open and not top["serial"]:
                # All its events are gone, but its alert must still be able to end.
                top["serial"], top["clock"] = 1, case.as_of
                self.output.touched.append(np.array([slot]))
            if case.serial > top["serial"] or (rebuilt and case.serial != top["serial"]):
                case.serial, moved = int(top["serial"]), True
                self.file(wagon_id, case)
        return moved

    def _watch(self) -> Rows:
        """For each slot, whether a low risk could move its case."""
        if len(self._watched) < len(self.ledger):
            self._watched = np.concatenate([self._watched, np.zeros(len(self.ledger), bool)])
        return self._watched

    def _run(self, steps: Rows, events: Events) -> Scored:
        rewind = None if self.quiet else _Rewind(self.desk.scoring, self.ledger.records, steps, events)
        scored = self.desk.scoring.score(self.ledger.records, steps, events)
        self.output.scored.append(scored)
        self.output.touched.append(steps["slot"] if len(events) else scored.inputs.scores["slot"])
        if rewind:
            self._review(scored, steps, events, rewind)
        return scored

    def _review(self, scored: Scored, steps: Rows, events: Events, rewind: "_Rewind") -> None:
        scores, risks, lifecycle = scored.inputs.scores, to_risk(scored.judged_log_odds), self.desk.lifecycle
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
            wagon_id = self.ledger.wagon_ids[slot]
            case = self.cases.get(wagon_id)
            if case and self.catching_up and (serial, as_of) < (case.serial, case.as_of):
                continue
            if case and case.latched and lifecycle.unlatches(case, risk, as_of):
                case.latched = False
                self.file(wagon_id, case)
            if move := lifecycle.on_score(case, risk, as_of, serial, retired, failed_at):
                after_work = bool(len(events)) and _is_work(events.rows[steps["event"][step]])
                sight = Sight(wagon_id, scored, row, *rewind.to(slot, step), after_work)
                self.post(self.desk.writer.write(move, case, sight, self.ledger.words))
                if len(events):
                    self.causes.append(step)


def _is_work(event: Any) -> bool:
    return (
        event["stream"] == MAINTENANCE and KINDS[event["kind"]] in RENEWING_KINDS and not event["cancelled"]
    )


class _Rewind:
    """A wagon's record as it was at one step, though the batch has gone on to later ones."""

    def __init__(self, scoring: Scoring, records: Any, steps: Rows, events: Events) -> None:
        self._scoring, self._records, self._steps, self._events = scoring, records, steps, events
        slots = np.sort(steps["slot"])
        repeated = slots[1:][slots[1:] == slots[:-1]]
        self._repeated = np.unique(repeated).astype(np.int64) if len(repeated) else repeated
        self.has_repeats = bool(len(self._repeated))
        self._copies = shelf.copy_shelf(records, self._repeated) if self.has_repeats else None
        self._reached: dict[int, int] = {}

    def to(self, slot: int, step: int) -> tuple[Any, int]:
        """A list of records and a place in it. For each wagon, steps must be asked for in order."""
        if not self.has_repeats or slot not in self._steps["slot"][step + 1 :]:
            return self._records, slot
        copy = int(self._repeated.searchsorted(slot))
        span = self._steps[self._reached.get(slot, 0) : step + 1]
        steps = span[span["slot"] == slot]
        steps["slot"], self._reached[slot] = copy, step + 1
        self._scoring.score(self._copies, steps, self._events)
        return self._copies, copy
