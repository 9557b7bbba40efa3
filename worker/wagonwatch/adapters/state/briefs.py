"""The few facts of an alert by which it is sorted, filtered and counted. Its message is 50 times larger."""

from typing import NamedTuple

import orjson

from wagonwatch.core.alerts.message import Message
from wagonwatch_schemas.alerts import Resolution, Severity, Status

ENDINGS_KEPT = 500


class Brief(NamedTuple):
    """An open alert. `cost` and `risk_after` are those of its first action, if it has one."""

    risk: float
    status: Status
    severity: Severity
    cost: float | None
    risk_after: float | None
    attributes: dict[str, str | None]

    @staticmethod
    def dump(message: Message) -> bytes:
        data, case = message.data, message.case
        work = data["actions"][0] if data["actions"] else {}
        brief = Brief(
            case.risk, case.status, case.severity, work.get("cost"), work.get("risk"), data["attributes"]
        )
        return orjson.dumps(tuple(brief))


class Ending(NamedTuple):
    """A resolved alert."""

    alert_id: str
    at: int
    resolution: Resolution
    finding: str | None
    top_reason: str | None

    @staticmethod
    def dump(message: Message) -> bytes:
        data, case = message.data, message.case
        top = next((reason["feature"] for reason in data["reasons"] if reason["contribution"] > 0), None)
        return orjson.dumps(
            tuple(Ending(case.alert_id, case.as_of, data["resolution"], data["finding"], top))
        )
