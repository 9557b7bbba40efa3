"""The few facts of an alert by which it is sorted, filtered and counted. Its message is 50 times larger."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import orjson

from wagonwatch.core.alerts.message import Message
from wagonwatch.core.alerts.state import CHECK, MODEL, urgency
from wagonwatch.core.spelling import folded
from wagonwatch_schemas.alerts import Resolution, Severity, Status

RESOLVED_KEPT = 500
_WORK = ("repair", "preventive")


class OpenAlertSummary(NamedTuple):
    """An open alert. `cost`, `risk_after` and `work_orders` are those of its first action, if it has one."""

    risk: float
    status: Status
    severity: Severity
    cost: float | None
    risk_after: float | None
    attributes: dict[str, str | None]
    # A summary from an earlier release lacks the rest. The triggers are the keys of an alert state's.
    triggers: Sequence[str] = (MODEL,)
    parts: Sequence[str] = ()
    work_orders: Sequence[str] = ()
    worn_parts: Sequence[tuple[str, float]] = ()

    @property
    def urgency(self) -> float:
        return urgency(self.risk, self.severity, any(key != MODEL for key in self.triggers))

    @property
    def held_by(self) -> list[str]:
        """The triggers, with all checks as one."""
        return list(dict.fromkeys(CHECK if key.startswith(CHECK) else key for key in self.triggers))

    @staticmethod
    def dump(message: Message) -> bytes:
        data = message.data
        alert_state = message.alert_state
        work = data["actions"][0] if data["actions"] else {}
        summary = OpenAlertSummary(
            alert_state.risk,
            alert_state.status,
            alert_state.severity,
            work.get("cost"),
            work.get("risk"),
            data["attributes"],
            list(alert_state.triggers),
            suspected_parts(data),
            work.get("work_orders", []),
            _worn_parts(data),
        )
        return orjson.dumps(tuple(summary))


def suspected_parts(data: dict[str, Any]) -> list[str]:
    """What an alert is about: the part that a rule or a check asks work on, and the model's likeliest."""
    sorts = {trigger["type"] for trigger in data.get("triggers", [])}
    parts = []
    if sorts - {MODEL} and data["actions"]:
        parts += data["actions"][0]["components"][:1]
    if MODEL in sorts:
        parts += [part["component"] for part in data.get("parts", [])[:1]]
    return list(dict.fromkeys(parts))


def _worn_parts(data: dict[str, Any]) -> list[tuple[str, float]]:
    """The parts whose risk is above the fleet's, less those worked on since the alert was raised."""
    lines = (line for visit in data.get("work_done", []) for line in visit["lines"])
    worked_on = {folded(line["component"] or "") for line in lines if line["kind"] in _WORK}
    return [
        (part["component"], part["risk"])
        for part in data.get("parts", [])
        if part["risk"] > part["fleet_risk"] and folded(part["component"]) not in worked_on
    ]


class ResolvedAlertSummary(NamedTuple):
    """A resolved alert."""

    alert_id: str
    at: int
    resolution: Resolution
    finding: str | None
    top_reason: str | None

    @staticmethod
    def dump(message: Message) -> bytes:
        data = message.data
        alert_state = message.alert_state
        top = next((reason["feature"] for reason in data["reasons"] if reason["contribution"] > 0), None)
        summary = ResolvedAlertSummary(
            alert_state.alert_id, alert_state.as_of, data["resolution"], data["finding"], top
        )
        return orjson.dumps(tuple(summary))
