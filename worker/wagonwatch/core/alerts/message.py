"""A written alert message, and what it says of an operator's action."""

from dataclasses import dataclass, field
from typing import Any

import orjson

from wagonwatch.core.alerts.state import AlertState
from wagonwatch.core.times import to_iso, to_micros
from wagonwatch_schemas.control import Close, OperatorAction, Reopen, Shelve


@dataclass(frozen=True, slots=True)
class Message:
    wagon_id: str
    body: bytes
    # The alert as this message leaves it.
    alert_state: AlertState
    # The body's `data`, if it is at hand.
    parsed: dict[str, Any] | None = field(default=None, compare=False, repr=False)

    @property
    def data(self) -> dict[str, Any]:
        return self.parsed or orjson.loads(self.body)["data"]


def describe_action(action: OperatorAction) -> dict[str, Any]:
    """What an alert's history keeps of an operator's action."""
    entry = {
        "at": to_iso(to_micros(action.at)),
        "by": action.by,
        "note": action.note,
        "action_id": action.action_id,
    }
    if isinstance(action, Shelve):
        entry["shelved_until"] = to_iso(to_micros(action.until))
    elif isinstance(action, Close):
        entry["finding"] = action.finding
    elif isinstance(action, Reopen):
        entry["reopens"] = action.alert_id
    return entry
