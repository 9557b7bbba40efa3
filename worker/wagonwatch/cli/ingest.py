"""`ingest`."""

import time
from pathlib import Path
from typing import TYPE_CHECKING

import click

from wagonwatch.cli.app import NEW_FOLDER, main, run_async, with_settings
from wagonwatch.core.counts import counted
from wagonwatch.core.errors import UserError, suggest

if TYPE_CHECKING:
    from wagonwatch.adapters.settings import Settings
    from wagonwatch.ingest.config import Source

_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
_PATHS_SHOWN = 100


def _show_preset(context: click.Context, _option: click.Parameter, name: str | None) -> None:
    if name is not None:
        from wagonwatch.ingest.config_file import preset_text

        click.echo(preset_text(name), nl=False)
        context.exit()


@main.command()
@click.argument("sources_file", metavar="SOURCES", type=_FILE)
@click.option("--host", default="127.0.0.1", help="Where to listen. Beyond loopback, POSTs need a secret.")
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    help="For POSTs, health and metrics. By default 8090, or none if no source takes POSTs.",
)
@click.option(
    "--try",
    "trial",
    type=(str, _FILE),
    metavar="NAME FILE",
    help="Print the events that the message in FILE would give, and stop.",
)
@click.option("--key", help="With --try, the message's key.")
@click.option("--header", "headers", metavar="NAME=VALUE", multiple=True, help="With --try, a header.")
@click.option("--out", type=NEW_FOLDER, help="Write all that the topics hold to this data folder, and stop.")
@click.option(
    "--from",
    "saved",
    type=(str, click.Path(exists=True, path_type=Path)),
    metavar="NAME PATH",
    multiple=True,
    help="With --out, read a source's saved messages in place of the topics.",
)
@click.option("--skip-bad", is_flag=True, help="With --out, leave out messages that cannot be mapped.")
@click.option(
    "--show-preset",
    metavar="NAME",
    callback=_show_preset,
    is_eager=True,
    expose_value=False,
    help="Print a preset, and stop.",
)
@with_settings
def ingest(
    settings: "Settings",
    sources_file: Path,
    host: str,
    port: int | None,
    trial: tuple[str, Path] | None,
    key: str | None,
    headers: tuple[str, ...],
    out: Path | None,
    saved: tuple[tuple[str, Path], ...],
    skip_bad: bool,
) -> None:
    """Turn other systems' topics and POSTs into events, as SOURCES declares, until stopped."""
    from wagonwatch.ingest.config_file import read_sources

    if (key or headers) and not trial:
        raise click.UsageError("--key and --header go with --try.")
    if (saved or skip_bad) and not out:
        raise click.UsageError("--from and --skip-bad go with --out.")
    if trial and out:
        raise click.UsageError("Give either --try or --out.")
    sources = read_sources(sources_file)
    for name, _ in [trial] if trial else saved:
        if name not in sources:
            raise UserError(f"{sources_file.name} has no source {name}. {suggest(name, list(sources))}")
    if trial:
        name, file = trial
        _try(name, sources[name], file, key, headers)
    elif out:
        _write_folder(sources, list(saved), settings, out, skip_bad)
    else:
        from wagonwatch.adapters.logs import log_as_json, logging_failure
        from wagonwatch.ingest.live.bridge import run_bridge

        log_as_json()
        with logging_failure():
            run_async(run_bridge(sources, settings, host, port))


def _try(name: str, source: "Source", file: Path, key: str | None, headers: tuple[str, ...]) -> None:
    from wagonwatch.adapters.terminal.alert_text import printable
    from wagonwatch.ingest.message import MAX_BYTES, Message
    from wagonwatch.ingest.translator import Translator, encode_event
    from wagonwatch.ingest.trial import coverage

    with file.open("rb") as stream:
        value = stream.read(MAX_BYTES + 1)
    if not value or len(value) > MAX_BYTES:
        raise UserError(f"{file} must hold one message, of at most {MAX_BYTES:,} bytes.")
    pairs = [header.partition("=") for header in headers]
    message = Message(
        value,
        key.encode() if key else None,
        [(header, text.encode()) for header, _, text in pairs],
        int(time.time() * 1000),
    )
    translator = Translator(name, source)
    events, refusal = translator.translate_now(message)
    for _, event in events:
        click.echo(encode_event(event))
    found = coverage(translator, message)
    notes = list(source.remarks)
    if not events and not refusal:
        notes.append("No event: the filters left everything out, or its list is empty.")
    for heading, paths in (("Not read", found.unread), ("Found nothing for", found.empty)):
        if paths:
            notes.append(f"{heading}: {', '.join(paths[:_PATHS_SHOWN])}")
    for note in notes:
        click.echo(printable(note), err=True)
    if refusal:
        raise UserError(printable(refusal.cause))


def _write_folder(
    sources: "dict[str, Source]",
    saved: list[tuple[str, Path]],
    settings: "Settings",
    out: Path,
    skip_bad: bool,
) -> None:
    from wagonwatch.adapters.terminal.alert_text import printable
    from wagonwatch.ingest.history import write_folder

    written = run_async(write_folder(sources, saved, settings, out, skip_bad))
    if written.refused:
        lines = [f"Left out {counted(written.refused, 'message')}, such as:", *map(printable, written.causes)]
        click.echo("\n  ".join(lines), err=True)
    for table, count in written.counts.items():
        click.echo(f"Wrote {counted(count, 'event')} to {out / table}.jsonl.")
    if not written.counts:
        raise UserError("The messages gave no event.")
