"""Writing an alert's messages."""

import math
from collections.abc import Mapping
from functools import cache

import numpy as np
import orjson
import xxhash

from wagonwatch.core.alerts.history import what_changed
from wagonwatch.core.alerts.lifecycle import Transition
from wagonwatch.core.alerts.message import Message, describe_action
from wagonwatch.core.alerts.parts import describe_outlook, describe_parts
from wagonwatch.core.alerts.reasons import Json, Reasons, ReferenceScore, points_per_log_odds
from wagonwatch.core.alerts.recommendations import Recommendation, Recommender
from wagonwatch.core.alerts.rule_work import RuleWork, needs_own_advice
from wagonwatch.core.alerts.state import MODEL, AlertState, Triggers
from wagonwatch.core.alerts.triggers import TriggerWriter
from wagonwatch.core.alerts.visits import is_in_register, visits_since
from wagonwatch.core.alerts.wording import Wording
from wagonwatch.core.alerts.work_simulation import ScoredWagon
from wagonwatch.core.config.fleet import FleetConfig
from wagonwatch.core.events.batch import Floats
from wagonwatch.core.features.quality import UNKNOWN
from wagonwatch.core.languages import Language
from wagonwatch.core.model.card import sigmoid
from wagonwatch.core.model.scoring import Scoring
from wagonwatch.core.spelling import category_key
from wagonwatch.core.state import record as rec
from wagonwatch.core.state import record_list
from wagonwatch.core.state.record import Record
from wagonwatch.core.times import FOREVER, NEVER, to_iso
from wagonwatch_schemas.alerts import ALERT_FORMAT, TYPE_PREFIX, Value
from wagonwatch_schemas.control import Close, Reopen

_HISTORY_LENGTH = 20
_ALERT_ID_LENGTH = 16
_DEFINITION_LENGTH = 8
# A record keeps two reference scores.
_OLDER, _NEWER = range(2)


class AlertWriter:
    """`categories` always gives the text of each category key. `alert` is the wagon's latest alert."""

    def __init__(self, scoring: Scoring, language: Language | None = None) -> None:
        self.scoring = scoring
        self.model = scoring.model
        self.wording = Wording(self.model, language)
        self.reasons = Reasons(self.model.fleet.columns, scoring.specs, self.wording)
        self.recommender = Recommender(scoring, self.wording)
        self._rule_work = RuleWork(scoring, self.recommender)
        self._triggers = TriggerWriter(scoring, self.wording)
        self._definitions = _definition_digests(self.model.fleet)
        self._attribute_cells = {
            need.name: scoring.layout.attribute_cell(need)
            for need in scoring.layout.attributes
            if need.form == "category"
        }

    def write(
        self,
        transition: Transition,
        alert: AlertState | None,
        wagon: ScoredWagon,
        categories: Mapping[float, str],
    ) -> Message:
        score = wagon.scored.inputs.scores[wagon.row]
        as_of = int(score["as_of"])
        sequence = alert.sequence + 1 if alert else 1
        open_alert = None if transition.step == "raised" else alert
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
        is_open = transition.status != "resolved"
        assessment = self.assess(wagon, open_alert, categories, transition.triggers if is_open else None)
        record = record_list.fetch(wagon.records, wagon.slot)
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

    def assess(
        self,
        wagon: ScoredWagon,
        open_alert: AlertState | None,
        categories: Mapping[float, str],
        triggers: Triggers | None,
    ) -> Json:
        """The risk, why, why now and, unless `triggers` is None, what to do."""
        model = self.model
        inputs = wagon.scored.inputs
        record = record_list.fetch(wagon.records, wagon.slot)
        as_of = int(inputs.scores[wagon.row]["as_of"])
        log_odds = float(wagon.scored.effective_log_odds[wagon.row])
        risk = sigmoid(log_odds)
        effective = inputs.effective[wagon.row]
        with_members = inputs.with_members[wagon.row]
        values = self.wording.values(effective.tolist(), categories)

        if open_alert:
            reference: ReferenceScore | None = self._last_published(open_alert, effective)
        else:
            reference = self._a_week_ago(record, with_members, log_odds, as_of)
        # One call explains both rows for about the cost of one.
        explained = model.explain(np.array([effective, reference.inputs]) if reference else effective[None])
        model.check(explained[:1], np.array([log_odds]))
        contributions = explained[0]
        scale = points_per_log_odds(model.base_log_odds, log_odds)
        reasons = self.reasons.why(values, contributions, scale, record, with_members)
        for reason in reasons:
            reason["definition"] = self._definitions[reason["feature"]]
        why_now = []
        if reference:
            shifts = contributions - explained[1]
            before = self.wording.values(reference.inputs.tolist(), categories)
            why_now = self.reasons.why_now(reference, log_odds, shifts, before, values, record, with_members)

        parts = describe_parts(model, self.wording, effective, values, with_members)
        work = Recommendation([], None) if triggers is None else self._advise(wagon, parts, triggers)
        issues = self.scoring.doubts(inputs, wagon.row)[0]
        reported = self.wording.values(inputs.reported[wagon.row].tolist(), categories)
        assessment: Json = {
            "horizon_days": model.fleet.label.horizon_days,
            "model_id": model.model_id,
            "summary": None,
            "advice": work.advice,
            "attributes": self.attributes(record, categories),
            "risk": risk,
            "log_odds": log_odds,
            "reported_risk": sigmoid(float(wagon.scored.log_odds[wagon.row])),
            "base_log_odds": model.base_log_odds,
            "base_risk": sigmoid(model.base_log_odds),
            "fleet_risk": model.card.fleet_risk,
            "reasons": reasons,
            "groups": self.reasons.groups(reasons),
            "parts": parts,
            "outlook": describe_outlook(model, effective, risk),
            "reference": _describe_reference(reference) if reference else None,
            "why_now": why_now,
            "actions": work.actions,
            "data_quality": self.reasons.data_quality(issues, reported, values),
        }
        assessment["summary"] = self.wording.risk_summary(wagon.wagon_id, assessment)
        return assessment

    def _advise(self, wagon: ScoredWagon, parts: list[Json], triggers: Triggers) -> Recommendation:
        if not triggers or not needs_own_advice(triggers):
            return self.recommender.recommend(wagon, parts)
        by_model = self.recommender.recommend(wagon, parts).actions if MODEL in triggers else []
        return Recommendation(**self._rule_work.advise(triggers, by_model, wagon))

    def attributes(self, record: Record, categories: Mapping[float, str]) -> dict[str, str | None]:
        keys = rec.read_rows(record, rec.CELLS, rec.CELL)["value"].tolist()
        return {name: categories.get(keys[cell]) for name, cell in self._attribute_cells.items()}

    def _last_published(self, alert: AlertState, effective: Floats) -> ReferenceScore:
        """A feature that a new model has redefined counts as one that the earlier model lacked."""
        values = alert.values
        if alert.model_id != self.model.model_id:
            definitions = dict(zip(values, alert.definitions.split(), strict=False))
            values = {
                name: values[name] for name, own in self._definitions.items() if definitions.get(name) == own
            }
        inputs = np.array([_as_input(values.get(name, UNKNOWN)) for name in self.wording.names])
        return ReferenceScore(alert.as_of, alert.serial, alert.log_odds, _fill_unknown(inputs, effective))

    def _a_week_ago(
        self, record: Record, with_members: Floats, log_odds: float, as_of: int
    ) -> ReferenceScore | None:
        """The oldest score that the record keeps, unless that is the present one."""
        head = rec.read_head(record)
        which = _NEWER if head["reference_at"][_OLDER] == NEVER else _OLDER
        then = int(head["reference_at"][which])
        serial = int(head["reference_serial"][which])
        log_odds_then = float(head["reference_log_odds"][which])
        if (then, serial, log_odds_then) == (as_of, head["serial"], log_odds):
            return None
        kept = rec.read_rows(record, rec.MEMORY, rec.MEMO)["reference"]
        inputs = _fill_unknown(kept[self.scoring.bounded_specs["memo"], which], with_members)
        columns = self.model.fleet.columns
        columns.derive(inputs[None])
        return ReferenceScore(then, serial, log_odds_then, inputs[: columns.feature_count])


def _fill_unknown(earlier: Floats, present: Floats) -> Floats:
    """A feature that the earlier model lacked counts as unchanged."""
    return np.where(earlier == UNKNOWN, present, earlier)


def _describe_reference(reference: ReferenceScore) -> Json:
    return {
        "as_of": to_iso(reference.as_of),
        "risk": sigmoid(reference.log_odds),
        "log_odds": reference.log_odds,
    }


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


def _as_input(value: Value) -> float:
    """The reverse of `Wording.values`."""
    if value is None:
        return math.nan
    return category_key(value) if isinstance(value, str) else value


def _definition_digests(fleet: FleetConfig) -> dict[str, str]:
    """For each feature, a digest of its definition and of those of all the features that it reads."""
    columns = fleet.columns

    @cache
    def digest(column: int) -> str:
        parts = [fleet.definitions[column], *map(digest, columns.operands.get(column, []))]
        return _hash("".join(parts).encode())[:_DEFINITION_LENGTH]

    return {name: digest(column) for column, name in enumerate(fleet.feature_names)}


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
