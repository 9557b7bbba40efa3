"""Writing an alert's messages."""

from collections.abc import Mapping, Sequence
from itertools import repeat
from typing import NamedTuple

import orjson
import xxhash

from wagonwatch.core.alerts.assessment import Assessor, Case
from wagonwatch.core.alerts.history import what_changed
from wagonwatch.core.alerts.lifecycle import Transition
from wagonwatch.core.alerts.message import Message, describe_action
from wagonwatch.core.alerts.reasons import Json
from wagonwatch.core.alerts.recommendations import Recommender
from wagonwatch.core.alerts.state import AlertState
from wagonwatch.core.alerts.triggers import TriggerWriter
from wagonwatch.core.alerts.visits import is_in_register, visits_since
from wagonwatch.core.alerts.wording import Wording
from wagonwatch.core.alerts.work_simulation import ScoredWagon
from wagonwatch.core.languages import Language
from wagonwatch.core.model.scoring import Scoring
from wagonwatch.core.state import record as rec
from wagonwatch.core.times import FOREVER, NEVER, to_iso
from wagonwatch_schemas.alerts import ALERT_FORMAT, TYPE_PREFIX
from wagonwatch_schemas.control import Close, Reopen

# It bounds the outcomes of work orders that are held at once.
_AT_ONCE = 32
_HISTORY_LENGTH = 20
_ALERT_ID_LENGTH = 16


class DueMessage(NamedTuple):
    transition: Transition
    # The wagon's latest alert, before this message.
    alert: AlertState | None
    wagon: ScoredWagon

    @property
    def open_alert(self) -> AlertState | None:
        return None if self.transition.step == "raised" else self.alert

    @property
    def case(self) -> Case:
        is_open = self.transition.status != "resolved"
        return Case(self.wagon, self.open_alert, self.transition.triggers if is_open else None)


class AlertWriter:
    """`categories` always gives the text of each category key."""

    def __init__(self, scoring: Scoring, language: Language | None = None) -> None:
        self.scoring = scoring
        self.model = scoring.model
        self.wording = Wording(self.model, language)
        self.recommender = Recommender(scoring, self.wording)
        self.assessor = Assessor(scoring, self.recommender)
        self._triggers = TriggerWriter(scoring, self.wording)

    def write(self, due: Sequence[DueMessage], categories: Mapping[float, str]) -> list[Message]:
        """The wagons' scores must be of one batch. Several messages take much less time than one by one."""
        messages: list[Message] = []
        for start in range(0, len(due), _AT_ONCE):
            together = due[start : start + _AT_ONCE]
            assessments = self.assessor.assess([each.case for each in together], categories)
            messages += map(self._message, together, assessments, repeat(categories))
        return messages

    def _message(self, due: DueMessage, assessment: Json, categories: Mapping[float, str]) -> Message:
        transition, alert, wagon = due
        score = wagon.scored.inputs.scores[wagon.row]
        as_of = int(score["as_of"])
        sequence = alert.sequence + 1 if alert else 1
        open_alert = due.open_alert
        if open_alert:
            alert_id = open_alert.alert_id
            raised_at = open_alert.raised_at
        else:
            alert_id = _hash(f"{wagon.wagon_id}/{sequence}/{as_of}".encode())[:_ALERT_ID_LENGTH]
            raised_at = as_of
        resolution = transition.resolution
        if resolution == "risk_fell" and _worked_on_since(score, raised_at):
            resolution = "repaired"
        shelved_until = None if transition.shelved_until == FOREVER else to_iso(transition.shelved_until)
        record = wagon.record
        worked_at = int(score["worked_at"])
        data = {
            "format": ALERT_FORMAT,
            "alert_id": alert_id,
            "wagon_id": wagon.wagon_id,
            "sequence": sequence,
            "as_of": to_iso(as_of),
            "raised_at": to_iso(raised_at),
            "event_count": int(score["serial"]),
            "severity": transition.severity,
            "status": transition.status,
            "change": transition.change,
            "news": list(transition.news),
            "resolution": resolution,
            "finding": transition.action.finding if isinstance(transition.action, Close) else None,
            "shelved_until": shelved_until,
            **assessment,
            "triggers": self._triggers.describe(transition.triggers, wagon.scored, wagon.row, categories),
            "work_done": visits_since(record, raised_at) if open_alert else [],
            "last_work_at": None if worked_at == NEVER else to_iso(worked_at),
            "in_register": is_in_register(record, self.scoring.layout),
            "history": _history(alert, transition, as_of, assessment["risk"]),
        }
        if change := wagon.scored.unit_change:
            data["unit_change"] = {"reading": change.reading, "unit": change.unit}
        data["summary"] = self.wording.alert_summary(data)
        return Message(wagon.wagon_id, _cloud_event(transition.step, data), AlertState.after(data), data)


def _cloud_event(step: str, data: Json) -> bytes:
    """The id is a hash of the data, so a message that is sent again has the same one."""
    encoded = orjson.dumps(data)
    envelope = {
        "specversion": "1.0",
        "id": _hash(encoded),
        "source": "wagonwatch",
        "type": TYPE_PREFIX + step,
        "subject": data["wagon_id"],
        "time": data["as_of"],
        "datacontenttype": "application/json",
        "data": orjson.Fragment(encoded),
    }
    return orjson.dumps(envelope)


def _hash(content: bytes) -> str:
    return xxhash.xxh3_128_hexdigest(content)


def _worked_on_since(score: rec.Row, time: int) -> bool:
    """Whether the score follows a repair or preventive work, or the wagon has had one since `time`."""
    return bool(score["worked_at"] >= time or (score["in_workshop"] and score["failed_at"] == NEVER))


def _history(alert: AlertState | None, transition: Transition, as_of: int, risk: float) -> list[Json]:
    entry: Json = {
        "step": transition.step,
        "at": to_iso(as_of),
        "risk": round(risk, 4),
        "severity": transition.severity,
        **what_changed(transition),
    }
    if transition.action:
        entry |= describe_action(transition.action)
    starts_afresh = transition.step == "raised" and not isinstance(transition.action, Reopen)
    history: list[Json] = orjson.loads(alert.history) if alert and not starts_afresh else []
    if len(history) >= _HISTORY_LENGTH:
        # Drop the oldest update, or else the oldest entry after the one that raised the alert.
        updates = (i for i, old in enumerate(history) if old["step"] == "updated")
        del history[next(updates, 1)]
    return [*history, entry]
