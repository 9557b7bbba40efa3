"""`alerts`: the worklist, and an operator's actions on it."""

import getpass
import json
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import click

from wagonwatch.cli.app import json_option, main, run_async, with_settings

if TYPE_CHECKING:
    from wagonwatch.adapters.settings import Settings


@main.group()
def alerts() -> None:
    """List, acknowledge, shelve, close and reopen alerts."""


@alerts.command("list")
@click.option("--limit", type=click.IntRange(1), default=50)
@json_option
@with_settings
def list_alerts(settings: "Settings", limit: int, as_json: bool) -> None:
    """Show the open alerts, the most urgent first."""
    from wagonwatch.adapters.terminal.alert_text import describe_worklist
    from wagonwatch.admin.worklist import read_worklist

    messages, total = run_async(read_worklist(settings, limit))
    for line in map(json.dumps, messages) if as_json else describe_worklist(messages, total):
        click.echo(line)


def _action(command: Callable[..., None]) -> Callable[..., None]:
    shared = (
        click.argument("wagon"),
        click.option("--by", default=getpass.getuser, show_default="your user name", help="Who is acting."),
        click.option("--note", help="Kept in the alert's history."),
        click.option("--alert-id", help="Act only if this is still the wagon's latest alert."),
        click.option("--action-id", help="Running again with the same id does nothing."),
        with_settings,
    )
    for decorate in reversed(shared):
        command = decorate(command)
    return command


def _act(settings: "Settings", kind: str, done: str, wagon: str, **fields: Any) -> None:
    from wagonwatch.admin.actions import act_on

    action, applied = run_async(act_on(settings, kind, wagon, fields))
    alert = f"alert {action.alert_id} of wagon {action.wagon_id}"
    click.echo(f"{done} {alert}." if applied else f"Sent. It takes effect on {alert} when a worker reads it.")


@alerts.command()
@_action
def ack(settings: "Settings", **fields: Any) -> None:
    """Acknowledge WAGON's alert: someone is dealing with it."""
    _act(settings, "acknowledge", "Acknowledged", **fields)


@alerts.command()
@click.option("--until", required=True, metavar="TIME")
@_action
def shelve(settings: "Settings", **fields: Any) -> None:
    """Silence WAGON's alert until a time, unless it turns critical."""
    _act(settings, "shelve", "Shelved", **fields)


@alerts.command()
@click.option("--finding", required=True, help="What the workshop found.")
@_action
def close(settings: "Settings", **fields: Any) -> None:
    """Close WAGON's alert with the workshop's finding."""
    _act(settings, "close", "Closed", **fields)


@alerts.command()
@_action
def reopen(settings: "Settings", **fields: Any) -> None:
    """Take back the closing of WAGON's last alert, and its finding."""
    _act(settings, "reopen", "Reopened", **fields)
