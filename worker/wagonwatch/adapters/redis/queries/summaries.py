"""The few facts of an alert by which it is sorted, filtered and counted. Its message is 50 times larger."""

from typing import NamedTuple

import orjson

from wagonwatch.core.alerts.message import Message
from wagonwatch.core.alerts.state import urgency
from wagonwatch_schemas.alerts import Resolution, Severity, Status

RESOLVED_KEPT = 500


class OpenAlertSummary(NamedTuple):
    """An open alert. `cost` and `risk_after` are those of its first action, if it has one."""

    risk: float
    status: Status
    severity: Severity
    cost: float | None
    risk_after: float | None
    attributes: dict[str, str | None]
    # A summary from an earlier release lacks it.
    has_rule_or_check: bool = False

    @property
    def urgency(self) -> float:
        return urgency(self.risk, self.severity, self.has_rule_or_check)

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
            alert_state.has_rule_or_check,
        )
        return orjson.dumps(tuple(summary))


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
