"""`forward`."""

from typing import TYPE_CHECKING, Any

import click

from wagonwatch.cli.app import main, run_async, with_settings
from wagonwatch.core.counts import counted

if TYPE_CHECKING:
    from wagonwatch.adapters.settings import Settings


@main.command()
@click.option(
    "--alertmanager",
    "alertmanagers",
    metavar="URL",
    multiple=True,
    envvar="WAGONWATCH_ALERTMANAGER",
    show_envvar=True,
    help="Keep the open alerts firing there. Repeat it for each member of a cluster.",
)
@click.option(
    "--label",
    "labels",
    metavar="NAME[=VALUE]",
    multiple=True,
    help="A further Alertmanager label: severity, a wagon attribute, or a fixed value.",
)
@click.option(
    "--resend-seconds",
    type=click.FloatRange(0.1, 3600),
    default=60.0,
    help="How often Alertmanager is sent every open alert.",
)
@click.option(
    "--webhook",
    metavar="URL",
    envvar="WAGONWATCH_WEBHOOK",
    show_envvar=True,
    help="Post each message there, signed with WAGONWATCH_WEBHOOK_SECRET.",
)
@click.option("--name", help="Under which the webhook's place is kept. By default, a hash of its URL.")
@click.option(
    "--new-only", is_flag=True, help="On a webhook's first start, skip the messages published so far."
)
@click.option("--retry-refused", is_flag=True, help="Post the messages that were set aside, and stop.")
@with_settings
def forward(
    settings: "Settings", resend_seconds: float, new_only: bool, retry_refused: bool, **receivers: Any
) -> None:
    """Pass alerts on to Alertmanager or to a signed webhook, until stopped."""
    from wagonwatch.adapters.logs import log_as_json, logging_failure
    from wagonwatch.adapters.terminal.alert_text import printable
    from wagonwatch.forward.service import Forwarder

    forwarder = Forwarder(settings, **receivers)
    if retry_refused:
        taken, left = run_async(forwarder.retry_refused())
        click.echo(f"Delivered {counted(taken, 'message')} that had been set aside.")
        if left:
            raise click.ClickException(
                "\n  ".join([f"{len(left):,} are still set aside:", *map(printable, left)])
            )
        return
    log_as_json()
    with logging_failure():
        run_async(forwarder.run(resend_seconds, new_only))
