"""`archive`."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from wagonwatch.cli.app import DATA, health_options, main, run_async, scratch_option, with_settings
from wagonwatch.core.counts import counted

if TYPE_CHECKING:
    from wagonwatch.adapters.settings import Settings


@main.command()
@click.argument("folder")
@click.option(
    "--from", "data", metavar="DATA", type=DATA, help="Add this export and its fleet.toml, and stop."
)
@click.option("--until", metavar="TIME", help="With --from, add only the events known by then.")
@scratch_option
@click.option("--accept-loss", is_flag=True, help="Forget the archive's gaps, and stop.")
@click.option("--once", is_flag=True, help="Archive all that Kafka holds now, and stop.")
@click.option(
    "--write-seconds",
    type=click.FloatRange(0.05, 86_400),
    default=300.0,
    help="How long events may wait in Kafka before they are written.",
)
@health_options
@with_settings
def archive(
    settings: "Settings",
    folder: str,
    data: Path | None,
    until: str | None,
    scratch: Path | None,
    accept_loss: bool,
    once: bool,
    write_seconds: float,
    host: str,
    port: int,
) -> None:
    """Keep every input event as Parquet, in FOLDER or at s3://BUCKET/PATH.

    The archive is then a DATA for every command. Given together, --from comes first, then --once, and then
    --accept-loss.
    """
    from wagonwatch.adapters.archive.writer import prepare_store
    from wagonwatch.adapters.logs import log_as_json, logging_failure
    from wagonwatch.adapters.shares.runner import Runner
    from wagonwatch.archive.exports import add_export
    from wagonwatch.archive.gaps import accept_gaps
    from wagonwatch.archive.service import Archiver

    if until and not data:
        raise click.UsageError("--until goes with --from.")
    store = prepare_store(folder)
    if data:
        with Runner(scratch=scratch) as runner:
            given, added = add_export(store, data, until, runner)
        click.echo(
            f"Added {counted(added, 'event')} to {store.location}. {given - added:,} more were repeats."
        )
    gaps = []
    if once or not (data or accept_loss):
        archiver = Archiver(settings, store, write_seconds, once)
        log_as_json()
        with logging_failure():
            run_async(archiver.run(host, port))
        click.echo(f"{store.location} holds {counted(archiver.progress.events, 'event')}.")
        gaps = archiver.progress.gaps
    if accept_loss:
        click.echo("\n".join(f"Accepted: {gap}" for gap in accept_gaps(store)) or "The archive has no gap.")
    elif once and gaps:
        raise click.ClickException("The archive has a gap. Fill it with --from, or give --accept-loss.")
