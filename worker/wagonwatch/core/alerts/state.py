"""Where a wagon's latest alert stands."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

import orjson

from wagonwatch.core.times import FOREVER, to_micros
from wagonwatch_schemas.alerts import Resolution, Severity, Status, Value


def _micros(text: str) -> int:
    return to_micros(datetime.fromisoformat(text))


@dataclass(slots=True)
class AlertState:
    """All but `latched` follows from the last message, so the alerts topic can restore a lost state."""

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
    # Closed by an operator while the risk was still high.
    latched: bool

    @classmethod
    def after(cls, data: dict[str, Any]) -> "AlertState":
        """The alert as the `data` of a message leaves it."""
        reasons = [] if data["status"] == "resolved" else data["reasons"]
        return cls(
            sequence=data["sequence"],
            alert_id=data["alert_id"],
            status=data["status"],
            severity=data["severity"],
            resolution=data["resolution"],
            raised_at=_micros(data["raised_at"]),
            shelved_until=_micros(data["shelved_until"]) if data["shelved_until"] else FOREVER,
            as_of=_micros(data["as_of"]),
            serial=data["event_count"],
            model_id=data["model_id"],
            risk=data["risk"],
            log_odds=data["log_odds"],
            values={reason["feature"]: reason["value"] for reason in reasons},
            history=orjson.dumps(data["history"]).decode(),
            latched=data["resolution"] == "closed",
        )

    @classmethod
    def load(cls, saved: bytes) -> "AlertState":
        return cls(**orjson.loads(saved))

    def dump(self) -> bytes:
        return orjson.dumps(self)

    @property
    def is_open(self) -> bool:
        return self.status != "resolved"

    def has_applied(self, action_id: str) -> bool:
        return any(entry.get("action_id") == action_id for entry in orjson.loads(self.history))
