"""Where a wagon's latest alert stands."""

from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any, NamedTuple

import orjson

from wagonwatch.core.times import FOREVER, to_micros
from wagonwatch_schemas.alerts import Resolution, Severity, Status, Value
from wagonwatch_schemas.control import OperatorAction, Reopen

MODEL = "model"
CHECK = "check"


class Hold(NamedTuple):
    """Since when a trigger has held an alert open."""

    since: int
    # A rule keeps its hold for a while after it has turned false.
    false_since: int = FOREVER


# By MODEL, `rule_key` or `check_key`.
Triggers = dict[str, Hold]


def rule_key(name: str) -> str:
    return f"rule:{name}"


def check_key(subject: str) -> str:
    return f"{CHECK}:{subject}"


def checks_in(triggers: Triggers) -> dict[str, Hold]:
    """By subject."""
    return {key.partition(":")[2]: hold for key, hold in triggers.items() if key.startswith(CHECK)}


def urgency(risk: float, severity: Severity, has_rule_or_check: bool) -> float:
    """Critical alerts first. Within a severity, those with a rule or a check, and then by risk."""
    return 2 * (severity == "critical") + has_rule_or_check + risk


def _micros(text: str) -> int:
    return to_micros(datetime.fromisoformat(text))


def _read_trigger(trigger: dict[str, Any]) -> tuple[str, Hold]:
    key = MODEL if trigger["type"] == MODEL else f"{trigger['type']}:{trigger['name']}"
    false_since = _micros(trigger["false_since"]) if trigger["false_since"] else FOREVER
    return key, Hold(_micros(trigger["since"]), false_since)


def _held_by_model(is_held: bool, raised_at: int) -> Triggers:
    """A state or a message that lists no triggers is from a release in which only the model had any."""
    return {MODEL: Hold(raised_at)} if is_held else {}


@dataclass(slots=True)
class AlertState:
    """It follows from the last message, so the alerts topic can restore a lost state.

    Only `latched`, the holds of `triggers` and `ignored_actions` change between messages. Later scores set
    the first two right.
    """

    sequence: int
    alert_id: str
    status: Status
    severity: Severity
    resolution: Resolution | None
    raised_at: int
    shelved_until: int
    as_of: int
    serial: int
    model_id: str
    risk: float
    log_odds: float
    values: dict[str, Value]
    # As JSON, which takes a fifth of the memory.
    history: str
    # Closed by an operator while its triggers still held.
    latched: bool
    triggers: Triggers
    # The alert has told of all work up to this time.
    worked_at: int
    # How many features rested on a stale feed.
    silent: int = 0
    # The work orders of the first action.
    advised: tuple[str, ...] = ()
    # For each of `values`, the digest of its feature's definition, with spaces between. Empty if unknown.
    definitions: str = ""
    # The ids of the last actions that changed nothing, and so are in no message.
    ignored_actions: tuple[str, ...] = ()

    @classmethod
    def after(cls, data: dict[str, Any]) -> "AlertState":
        """The alert as the `data` of a message leaves it."""
        reasons = [] if data["status"] == "resolved" else data["reasons"]
        raised_at = _micros(data["raised_at"])
        latched = data["resolution"] == "closed"
        if "triggers" in data:
            triggers = dict(map(_read_trigger, data["triggers"]))
            worked_at = max(raised_at, _micros(data["last_work_at"] or data["raised_at"]))
        else:
            triggers = _held_by_model(data["status"] != "resolved" or latched, raised_at)
            worked_at = _micros(data["as_of"])
        return cls(
            sequence=data["sequence"],
            alert_id=data["alert_id"],
            status=data["status"],
            severity=data["severity"],
            resolution=data["resolution"],
            raised_at=raised_at,
            shelved_until=_micros(data["shelved_until"]) if data["shelved_until"] else FOREVER,
            as_of=_micros(data["as_of"]),
            serial=data["event_count"],
            model_id=data["model_id"],
            risk=data["risk"],
            log_odds=data["log_odds"],
            values={reason["feature"]: reason["value"] for reason in reasons},
            history=orjson.dumps(data["history"]).decode(),
            latched=latched,
            triggers=triggers,
            worked_at=worked_at,
            silent=sum(doubt["issue"] == "stale" for doubt in data["data_quality"]),
            advised=tuple(data["actions"][0]["work_orders"]) if data["actions"] else (),
            definitions=" ".join(reason["definition"] for reason in reasons if "definition" in reason),
        )

    @classmethod
    def load(cls, saved: bytes) -> "AlertState":
        fields = orjson.loads(saved)
        if "triggers" in fields:
            fields["triggers"] = {key: Hold(*hold) for key, hold in fields["triggers"].items()}
            fields["advised"] = tuple(fields["advised"])
        else:
            is_held = fields["status"] != "resolved" or fields["latched"]
            fields["triggers"] = _held_by_model(is_held, fields["raised_at"])
            fields["worked_at"] = fields["as_of"]
        fields["ignored_actions"] = tuple(fields.get("ignored_actions", ()))
        return cls(**fields)

    def dump(self) -> bytes:
        return orjson.dumps(self, default=list)

    @property
    def is_open(self) -> bool:
        return self.status != "resolved"

    def has_applied(self, action_id: str) -> bool:
        if action_id in self.ignored_actions:
            return True
        return any(entry["action_id"] == action_id for entry in self.operators_entries)

    @property
    def operators_entries(self) -> list[dict[str, Any]]:
        """The steps of the history that an operator took, oldest first."""
        return [entry for entry in orjson.loads(self.history) if entry.get("action_id")]

    def without_triggers_since(self, since: int) -> "AlertState":
        """They must then fire anew, with no dead band or wait to hold them."""
        older = {key: hold for key, hold in self.triggers.items() if hold.since < since}
        return replace(self, triggers=older)

    def accepts(self, action: OperatorAction) -> bool:
        """Whether it is the alert that the action names, and is open or, for a reopening, would still be."""
        is_in_reach = self.latched if isinstance(action, Reopen) else self.is_open
        return is_in_reach and self.alert_id == action.alert_id
