"""An operator's action on an alert: checked, sent through the control topic, and waited for."""

import asyncio
import time
import uuid
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from pydantic import ValidationError

from wagonwatch.adapters.clock import real_time
from wagonwatch.adapters.kafka.client import Broker
from wagonwatch.adapters.kafka.control import send_action
from wagonwatch.adapters.redis.checkpoint import Checkpoint
from wagonwatch.adapters.redis.partition_reader import PartitionReader
from wagonwatch.adapters.redis.queries.wagon_lookup import WagonLookup
from wagonwatch.core.alerts.message import describe_action
from wagonwatch.core.alerts.state import AlertState
from wagonwatch.core.errors import UserError
from wagonwatch.core.times import DAY, to_iso, to_micros
from wagonwatch_schemas.control import (
    CONTROL,
    MAX_SHELF_DAYS,
    Acknowledge,
    Close,
    OperatorAction,
    Reopen,
    Shelve,
)

_FIRST_POLL_SECONDS = 0.003
_LONGEST_POLL_SECONDS = 0.05
_STEPS = {Acknowledge: "acknowledged", Shelve: "shelved", Close: "resolved", Reopen: "raised"}


class ActionConflictError(UserError):
    """The action does not fit what has happened to the alert. `code` names the case for a program."""

    def __init__(self, code: str, text: str) -> None:
        super().__init__(text)
        self.code = code


async def act(
    broker: Broker,
    fleet: WagonLookup[PartitionReader],
    kind: type[OperatorAction],
    typed: str,
    wait: float,
    **fields: Any,
) -> tuple[OperatorAction, bool]:
    """Returns the action, and whether it had taken effect within `wait` seconds.

    `fields` are those of the action. Without `alert_id`, it is for the wagon's latest alert.
    """
    wagon_id = fleet.wagon_id(typed)
    # Read before the alert, so that an action which a worker is applying is seen in one or the other.
    queued = await read_queued_actions(broker, fleet.store_of(wagon_id))
    alert_state = await fleet.alert_state(wagon_id)
    action = _make_action(kind, wagon_id, alert_state, fields)
    if alert_state and _is_applied(action, alert_state):
        return action, True
    if not alert_state or not alert_state.accepts(action):
        raise _out_of_reach(action, f" {action.alert_id}" if fields.get("alert_id") else "")
    _check_against_queue(action, queued)
    if isinstance(action, Shelve):
        now = real_time() if fleet.deployment.clock != "events" else alert_state.as_of
        if not now < to_micros(action.until) <= real_time() + MAX_SHELF_DAYS * DAY:
            raise UserError(
                f"Shelve until a time after {to_iso(now)}, and at most {MAX_SHELF_DAYS} days from now."
            )
    end = await send_action(broker, action)
    if await _wait_for(action, fleet, wait):
        return action, True
    checkpoint = await fleet.store_of(wagon_id).read_checkpoint()
    if not checkpoint or _control_offset(broker, checkpoint) < end:
        return action, False
    # A worker has read it. It may have done so since the last look.
    if await _wait_for(action, fleet, 0):
        return action, True
    raise ActionConflictError(
        "refused", "A worker refused the action. `wagonwatch dead-letters list` says why."
    )


async def read_queued_actions(broker: Broker, store: PartitionReader) -> list[OperatorAction]:
    """The actions on a partition's control topic that no worker has read yet, oldest first."""
    checkpoint = await store.read_checkpoint()
    if not checkpoint:
        return []
    start = _control_offset(broker, checkpoint)
    messages = []
    async for records in broker.read(broker.names.control, store.number, start):
        for record in records:
            with suppress(ValidationError):  # A worker will make a dead letter of it.
                messages.append(CONTROL.validate_json(record.value or b""))
    return [message for message in messages if isinstance(message, OperatorAction)]


def _control_offset(broker: Broker, checkpoint: Checkpoint) -> int:
    """How far actions have been dealt with. What a rebuild reads again is not applied again."""
    control = broker.names.inputs.index(broker.names.control)
    return max(offsets[control] for offsets in (checkpoint.offsets, checkpoint.read_before) if offsets)


def _make_action(
    kind: type[OperatorAction], wagon_id: str, alert_state: AlertState | None, fields: dict[str, Any]
) -> OperatorAction:
    given = {name: value for name, value in fields.items() if value is not None}
    defaults = {
        "action_id": uuid.uuid4().hex,
        "at": datetime.now(UTC),
        "alert_id": alert_state.alert_id if alert_state else "none",
    }
    try:
        return kind.model_validate(defaults | given | {"wagon_id": wagon_id})
    except ValidationError as error:
        first = error.errors()[0]
        raise UserError(f"{first['loc'][0]}: {first['msg']}.") from None


def _check_against_queue(action: OperatorAction, queued: list[OperatorAction]) -> None:
    """Refuse an action that a worker would drop because of one that is ahead of it."""
    ahead = [other for other in queued if other.alert_id == action.alert_id]
    for other in ahead:
        if other.action_id == action.action_id:
            if not _says_the_same(action, _entry(other)):
                raise _id_taken(action)
            return
        if isinstance(other, Close | Reopen) and isinstance(other, Reopen) == isinstance(action, Reopen):
            verb = "closed" if isinstance(other, Close) else "reopened"
            text = f"{other.by} has already {verb} this alert, and a worker has yet to apply that."
            raise ActionConflictError(f"{other.type}_queued", text)


async def _wait_for(action: OperatorAction, fleet: WagonLookup[PartitionReader], seconds: float) -> bool:
    deadline = time.monotonic() + seconds
    pause = _FIRST_POLL_SECONDS
    while True:
        alert_state = await fleet.alert_state(action.wagon_id)
        if alert_state and _is_applied(action, alert_state):
            return True
        if alert_state and not alert_state.accepts(action):
            raise _out_of_reach(action, " any longer")
        if time.monotonic() >= deadline:
            return False
        await asyncio.sleep(pause)
        pause = min(1.5 * pause, _LONGEST_POLL_SECONDS)


def _is_applied(action: OperatorAction, alert_state: AlertState) -> bool:
    """Raises if a worker has applied something else under the action's id."""
    if not alert_state.has_applied(action.action_id):
        return False
    entries = alert_state.operators_entries
    # An action that repeated an entry has none of its own.
    own = [entry for entry in entries if entry["action_id"] == action.action_id] or entries
    if not any(_says_the_same(action, entry) for entry in own):
        raise _id_taken(action)
    return True


def _entry(action: OperatorAction) -> dict[str, Any]:
    return {"step": _STEPS[type(action)], **describe_action(action)}


def _says_the_same(action: OperatorAction, entry: dict[str, Any]) -> bool:
    """Whether an entry of the history has all that the action says. An earlier release kept fewer fields."""
    said = _entry(action)
    compared = said.keys() & entry.keys() - {"at", "action_id", "reopens"}
    return all(said[name] == entry[name] for name in compared if said[name])


def _id_taken(action: OperatorAction) -> ActionConflictError:
    text = f"Another action was sent under the id {action.action_id}, and it stands. Give this one a new id."
    return ActionConflictError("action_id_taken", text)


def _out_of_reach(action: OperatorAction, which: str) -> ActionConflictError:
    if isinstance(action, Reopen):
        text = f"Wagon {action.wagon_id} has no closed alert{which} that anything would still hold open."
        return ActionConflictError("nothing_to_reopen", text)
    return ActionConflictError("no_open_alert", f"Wagon {action.wagon_id} has no open alert{which}.")
