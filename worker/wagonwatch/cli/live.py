"""`send`, `tick`, `status`, `export` and `tail`."""

import json
from pathlib import Path
from typing import TYPE_CHECKING

import click

from wagonwatch.cli.app import (
    NEW_FILE,
    data_argument,
    json_option,
    main,
    run_async,
    with_runner,
    with_settings,
)
from wagonwatch.core.counts import counted

if TYPE_CHECKING:
    from wagonwatch.adapters.settings import Settings
    from wagonwatch.adapters.shares.runner import Runner


@main.command()
@data_argument
@click.option(
    "--ticks", is_flag=True, help="Send a tick at each midnight between the events, as `replay` has."
)
@with_settings
@with_runner
def send(settings: "Settings", runner: "Runner", data: Path, ticks: bool) -> None:
    """Publish a data folder to the input topics.

    A wall-clock worker judges history as of today. For the alerts of the past, run it with `--clock events`.
    """
    from wagonwatch.admin.send import send_folder

    count = run_async(send_folder(settings, runner, data, ticks))
    click.echo(f"Sent {counted(count, 'event')}.")


@main.command()
@data_argument
@click.option("--from", "start", required=True, metavar="TIME", help="Send what became known after this.")
@click.option("--days-per-minute", type=click.FloatRange(0, min_open=True), default=3.0)
@with_settings
@with_runner
def feed(settings: "Settings", runner: "Runner", data: Path, start: str, days_per_minute: float) -> None:
    """Play a data folder as if live, with a tick each midnight, to a worker on `--clock events`."""
    from wagonwatch.admin.send import play_folder

    run_async(play_folder(settings, runner, data, start, days_per_minute))
    click.echo("The data has run out.")


@main.command()
@click.argument("time")
@with_settings
def tick(settings: "Settings", time: str) -> None:
    """Advance an `events` clock for the whole fleet, and rescore it."""
    from wagonwatch.adapters.kafka.control import send_tick

    run_async(send_tick(settings, time))
    click.echo(f"Sent a tick for {time}.")


@main.command()
@click.option("--wait", is_flag=True, help="Return once all input is processed and all output delivered.")
@click.option("--timeout", type=click.FloatRange(0), metavar="SECONDS", help="Fail if the wait is longer.")
@json_option
@with_settings
def status(settings: "Settings", wait: bool, timeout: float | None, as_json: bool) -> None:
    """Show lag, workers and the live model."""
    from wagonwatch.admin.status import describe_status, read_status

    found = run_async(read_status(settings, wait, timeout))
    click.echo(json.dumps(found, indent=2) if as_json else describe_status(found))


@main.command()
@click.option("--out", type=NEW_FILE, required=True, help="A .csv or .parquet file.")
@with_settings
def export(settings: "Settings", out: Path) -> None:
    """Write the live fleet's latest scores, in the columns of `score`."""
    from wagonwatch.adapters.files import write_table
    from wagonwatch.admin.export import export_scores

    table = run_async(export_scores(settings))
    write_table(table, out)
    click.echo(f"Wrote the scores of {counted(table.height, 'wagon')} to {out}.")


@main.command()
@click.option("--from-start", is_flag=True, help="Begin with the oldest message that the topic holds.")
@click.option("--limit", type=click.IntRange(1), help="Stop after this many messages.")
@json_option
@with_settings
def tail(settings: "Settings", from_start: bool, limit: int | None, as_json: bool) -> None:
    """Print alerts as they arrive."""
    from contextlib import closing, suppress
    from itertools import chain, islice

    from wagonwatch.adapters.kafka.alert_topic import follow_alerts
    from wagonwatch.adapters.terminal.alert_text import describe_alert

    with suppress(KeyboardInterrupt), closing(follow_alerts(settings, from_start)) as batches:
        for body, message in islice(chain.from_iterable(batches), limit):
            click.echo(body if as_json else describe_alert(message))
