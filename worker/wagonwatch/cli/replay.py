"""`replay`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from wagonwatch.cli.app import NEW_FILE, data_argument, language_option, main, model_option, with_runner
from wagonwatch.core.counts import counted

if TYPE_CHECKING:
    from wagonwatch.adapters.shares.runner import Runner


@main.command()
@data_argument
@model_option
@click.option("--out", type=NEW_FILE, required=True, help="A JSON Lines file.")
@click.option("--from", "start", metavar="TIME", help="Raise no alert before this time.")
@click.option("--until", "end", metavar="TIME", help="Stop at this time, not at the last event.")
@language_option
@with_runner
def replay(
    runner: "Runner", data: Path, model: Path, out: Path, start: str | None, end: str | None, language: Any
) -> None:
    """Write the alert messages that the worker would have published. It needs no server."""
    from wagonwatch.offline.replay import write_replay

    count = write_replay(data, runner, model, out, start, end, language)
    click.echo(f"Wrote {counted(count, 'alert message')} to {out}.")
