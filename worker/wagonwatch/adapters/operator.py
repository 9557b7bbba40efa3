"""An operator's action on an alert: checked, sent through the control topic, and waited for."""

import asyncio
import time
import uuid
from datetime import UTC, datetime
from typing import Any

from pydantic import ValidationError

from wagonwatch.adapters.clock import real_time
from wagonwatch.adapters.kafka.client import Broker
from wagonwatch.adapters.kafka.control import send_action
from wagonwatch.adapters.redis.queries.fleet_view import FleetView
from wagonwatch.core.alerts.state import AlertState
from wagonwatch.core.errors import UserError
from wagonwatch.core.times import DAY, to_iso, to_micros
from wagonwatch_schemas.control import MAX_SHELF_DAYS, Acknowledge, OperatorAction, Shelve

_FIRST_POLL_SECONDS = 0.003
_LONGEST_POLL_SECONDS = 0.05


class NoOpenAlertError(UserError):
    pass


async def act(
    broker: Broker, fleet: FleetView, kind: type[OperatorAction], typed: str, wait: float, **fields: Any
) -> tuple[OperatorAction, bool]:
    """Returns the action, and whether it had taken effect within `wait` seconds.

    `fields` are those of the action. Without `alert_id`, it is for the wagon's open alert.
    """
    wagon_id = fleet.wagon_id(typed)
    alert_state = await fleet.alert_state(wagon_id)
    given = {name: value for name, value in fields.items() if value is not None}
    defaults = {
        "action_id": uuid.uuid4().hex,
        "at": datetime.now(UTC),
        "alert_id": alert_state.alert_id if alert_state else "none",
    }
    try:
        action = kind.model_validate(defaults | given | {"wagon_id": wagon_id})
    except ValidationError as error:
        first = error.errors()[0]
        raise UserError(f"{first['loc'][0]}: {first['msg']}.") from None
    if alert_state and alert_state.has_applied(action.action_id):
        return action, True
    if not alert_state or not alert_state.is_open or alert_state.alert_id != action.alert_id:
        which = f" {action.alert_id}" if "alert_id" in given else ""
        raise NoOpenAlertError(f"Wagon {wagon_id} has no open alert{which}.")
    if isinstance(action, Shelve):
        now = real_time() if fleet.deployment.clock != "events" else alert_state.as_of
        if not now < to_micros(action.until) <= real_time() + MAX_SHELF_DAYS * DAY:
            raise UserError(
                f"Shelve until a time after {to_iso(now)}, and at most {MAX_SHELF_DAYS} days from now."
            )
    await send_action(broker, action)
    deadline = time.monotonic() + wait
    pause = _FIRST_POLL_SECONDS
    while not _in_effect(action, await fleet.alert_state(wagon_id)):
        if time.monotonic() >= deadline:
            return action, False
        await asyncio.sleep(pause)
        pause = min(1.5 * pause, _LONGEST_POLL_SECONDS)
    return action, True


def _in_effect(action: OperatorAction, alert_state: AlertState | None) -> bool:
    if alert_state is None:
        return False
    if alert_state.has_applied(action.action_id):
        return True
    if not alert_state.is_open or alert_state.alert_id != action.alert_id:
        raise NoOpenAlertError(
            f"The alert of wagon {action.wagon_id} was resolved before this could take effect."
        )
    if isinstance(action, Shelve):
        return alert_state.shelved_until == to_micros(action.until)
    return isinstance(action, Acknowledge) and alert_state.status == "acknowledged"
