"""Writing an alert's messages."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import orjson
import xxhash

from wagonwatch.core.alerts.lifecycle import Transition
from wagonwatch.core.alerts.reasons import Earlier, Json, Reasons, points_per_log_odds
from wagonwatch.core.alerts.recommendations import Recommender
from wagonwatch.core.alerts.state import AlertState
from wagonwatch.core.alerts.wording import Wording
from wagonwatch.core.events.batch import category_key
from wagonwatch.core.events.rows import RENEWING_KINDS
from wagonwatch.core.features.feature import Language
from wagonwatch.core.features.quality import UNKNOWN
from wagonwatch.core.model.card import sigmoid
from wagonwatch.core.model.scoring import ScoredBatch, Scoring
from wagonwatch.core.state import record as rec
from wagonwatch.core.state import record_list
from wagonwatch.core.state.record import Record
from wagonwatch.core.times import FOREVER, NEVER, to_iso, to_micros
from wagonwatch_schemas.alerts import ALERT_FORMAT, TYPE_PREFIX, Value
from wagonwatch_schemas.control import Close
from wagonwatch_schemas.events import KINDS

_HISTORY = 20
_RENEWING = np.array([kind in RENEWING_KINDS for kind in KINDS])


@dataclass(frozen=True, slots=True)
class Message:
    wagon_id: str
    body: bytes
    # The case as this message leaves it.
    alert_state: AlertState
    # The body's `data`, if it is at hand.
    parsed: Json | None = field(default=None, compare=False, repr=False)

    @property
    def data(self) -> Json:
        return self.parsed or orjson.loads(self.body)["data"]


@dataclass(frozen=True, slots=True)
class ScoredWagon:
    """A wagon at one score: row `row` of `scored`, when its record was the one in `records[slot]`."""

    wagon_id: str
    scored: ScoredBatch
    row: int
    records: Any
    slot: int
    # The score followed a repair or preventive work.
    after_work: bool = False


class AlertWriter:
    def __init__(self, scoring: Scoring, language: Language | None = None) -> None:
        self.scoring, self.model = scoring, scoring.model
        self.wording = Wording(self.model, language)
        self.reasons = Reasons(self.model.fleet.feature_names, scoring.specs, self.wording)
        self.workshop = Recommender(scoring, self.wording)
        categories = [need for need in scoring.layout.attributes if need.form == "category"]
        self._attribute_cells = {need.name: scoring.layout.attribute_cell(need) for need in categories}

    def write(
        self,
        transition: Transition,
        alert_state: AlertState | None,
        wagon: ScoredWagon,
        words: Mapping[float, str],
    ) -> Message:
        record, score = record_list.fetch(wagon.records, wagon.slot), wagon.scored.inputs.scores[wagon.row]
        as_of, sequence = int(score["as_of"]), alert_state.sequence + 1 if alert_state else 1
        running = alert_state if transition.step != "raised" else None
        raised_at = running.raised_at if running else as_of
        resolution = transition.resolution
        if resolution == "risk_fell" and (wagon.after_work or _worked_since(record, raised_at)):
            resolution = "repaired"
        assessment = self.assess(wagon, running, words, advise=transition.status != "resolved")
        data = {
            "format": ALERT_FORMAT,
            "alert_id": running.alert_id
            if running
            else _hash(f"{wagon.wagon_id}/{sequence}/{as_of}".encode())[:16],
            "wagon_id": wagon.wagon_id,
            "sequence": sequence,
            "as_of": to_iso(as_of),
            "raised_at": to_iso(raised_at),
            "event_count": int(score["serial"]),
            "severity": transition.severity,
            "status": transition.status,
            "change": transition.change,
            "resolution": resolution,
            "finding": transition.action.finding if isinstance(transition.action, Close) else None,
            "shelved_until": None
            if transition.shelved_until == FOREVER
            else to_iso(transition.shelved_until),
            **assessment,
            "history": _history(running, transition, as_of, assessment["risk"]),
        }
        encoded = orjson.dumps(data)
        envelope = {
            "specversion": "1.0",
            "id": _hash(encoded),
            "source": "wagonwatch",
            "type": TYPE_PREFIX + transition.step,
            "subject": wagon.wagon_id,
            "time": data["as_of"],
            "datacontenttype": "application/json",
            "data": orjson.Fragment(encoded),
        }
        return Message(wagon.wagon_id, orjson.dumps(envelope), AlertState.after(data), data)

    def assess(
        self, wagon: ScoredWagon, running: AlertState | None, words: Mapping[float, str], advise: bool = True
    ) -> Json:
        """The risk, why, why now and what to do. `running` is the wagon's open alert, if it has one."""
        model, wording, inputs, row = self.model, self.wording, wagon.scored.inputs, wagon.row
        record, as_of = record_list.fetch(wagon.records, wagon.slot), int(inputs.scores[row]["as_of"])
        log_odds, effective = float(wagon.scored.effective_log_odds[row]), inputs.effective[row]
        risk, values = sigmoid(log_odds), wording.values(effective.tolist(), words)
        earlier = self._earlier(running, record, effective, log_odds, as_of)
        explained = model.explain(np.array([effective, earlier.inputs]) if earlier else effective[None])
        model.check(explained[:1], np.array([log_odds]))
        reasons = self.reasons.why(
            values, explained[0], points_per_log_odds(model.base_log_odds, log_odds), record
        )
        reference, why_now = None, []
        if earlier:
            reference = {
                "as_of": to_iso(earlier.as_of),
                "risk": sigmoid(earlier.log_odds),
                "log_odds": earlier.log_odds,
            }
            before = wording.values(earlier.inputs.tolist(), words)
            why_now = self.reasons.why_now(
                earlier, log_odds, explained[0] - explained[1], before, values, record
            )
        actions = self.workshop.actions(wagon.records, wagon.slot, as_of, risk) if advise else []
        doubts, reported = (
            self.scoring.doubts(inputs, row)[0],
            wording.values(inputs.reported[row].tolist(), words),
        )
        return {
            "horizon_days": model.fleet.label.horizon_days,
            "model_id": model.model_id,
            "summary": self._summary(wagon.wagon_id, risk, reasons),
            "advice": self.workshop.advice(actions) if advise else None,
            "attributes": self.attributes(record, words),
            "risk": risk,
            "log_odds": log_odds,
            "reported_risk": sigmoid(float(wagon.scored.log_odds[row])),
            "base_log_odds": model.base_log_odds,
            "base_risk": sigmoid(model.base_log_odds),
            "fleet_risk": model.card.fleet_risk,
            "reasons": reasons,
            "groups": self.reasons.groups(reasons),
            "reference": reference,
            "why_now": why_now,
            "actions": actions,
            "data_quality": self.reasons.data_quality(doubts, reported, values),
        }

    def attributes(self, record: Record, words: Mapping[float, str]) -> dict[str, str | None]:
        keys = rec.read_rows(record, rec.CELLS, rec.CELL)["value"].tolist()
        return {name: words.get(keys[cell]) for name, cell in self._attribute_cells.items()}

    def _earlier(
        self, running: AlertState | None, record: Record, effective: rec.Rows, log_odds: float, as_of: int
    ) -> Earlier | None:
        """The alert's last message, or else the score of about a week ago."""
        if running:
            given = [_number(running.values.get(name, UNKNOWN)) for name in self.model.fleet.feature_names]
            moment, inputs = (running.as_of, running.serial, running.log_odds), np.array(given)
        else:
            top = rec.read_head(record)
            which = int(top["reference_at"][0] == NEVER)
            fields = ("reference_at", "reference_serial", "reference_log_odds")
            moment = tuple(top[field][which].item() for field in fields)
            if moment == (as_of, top["serial"], log_odds):
                return None
            inputs = rec.read_rows(record, rec.MEMORY, rec.MEMO)["reference"][
                self.scoring.bounded_specs["memo"], which
            ]
        # A feature that the earlier model lacked has not moved.
        return Earlier(*moment, np.where(inputs == UNKNOWN, effective, inputs))

    def _summary(self, wagon_id: str, risk: float, reasons: list[Json]) -> str:
        words = self.wording
        days, fleet = (
            words.number(self.model.fleet.label.horizon_days),
            words.percent(self.model.card.fleet_risk),
        )
        summary = words.phrases["summary"].format(
            wagon=wagon_id, risk=words.percent(risk), days=days, fleet=fleet
        )
        main = next((reason for reason in reasons if reason["contribution"] > 0), None)
        return summary + words.phrases["main reason"].format(main["text"]) if main else summary


def _hash(content: bytes) -> str:
    return xxhash.xxh3_128_hexdigest(content)


def _number(value: Value) -> float:
    return math.nan if value is None else category_key(value) if isinstance(value, str) else value


def _worked_since(record: Record, time: int) -> bool:
    works = rec.read_rows(record, rec.MAINTENANCE_ROWS, rec.MAINTENANCE_ROW)
    return bool((_RENEWING[works["kind"]] & (works["time"] >= time) & (works["cancelled"] == 0)).any())


def _history(running: AlertState | None, transition: Transition, as_of: int, risk: float) -> list[Json]:
    entry: Json = {
        "step": transition.step,
        "at": to_iso(as_of),
        "risk": round(risk, 4),
        "severity": transition.severity,
    }
    if action := transition.action:
        entry |= {
            "at": to_iso(to_micros(action.at)),
            "by": action.by,
            "note": action.note,
            "action_id": action.action_id,
        }
    history: list[Json] = orjson.loads(running.history) if running else []
    if len(history) >= _HISTORY:
        # What people did outlasts mere updates.
        del history[next((i for i, old in enumerate(history) if old["step"] == "updated"), 1)]
    return [*history, entry]
