"""`dead-letters`."""

import base64
import json
from typing import TYPE_CHECKING, BinaryIO

import click

from wagonwatch.cli.app import json_option, main, run_async, with_settings
from wagonwatch.core.counts import counted

if TYPE_CHECKING:
    from wagonwatch.adapters.settings import Settings

_category = click.option(
    "--category",
    type=click.Choice(["invalid", "too_large", "future", "too_late", "too_many", "conflict", "stale_action"]),
    help="Only letters of this category.",
)


@main.group("dead-letters")
def dead_letters() -> None:
    """Messages that could not be applied."""


@dead_letters.command("list")
@_category
@click.option("--all", "settled", is_flag=True, help="Include those that have been retried or dismissed.")
@json_option
@with_settings
def list_dead_letters(settings: "Settings", category: str | None, settled: bool, as_json: bool) -> None:
    """Show each with its source position and cause."""
    from wagonwatch.adapters.terminal.alert_text import printable
    from wagonwatch.adapters.terminal.progress import notice
    from wagonwatch.admin.dead_letters.reading import StoredDeadLetter, read_dead_letters

    def show(found: StoredDeadLetter) -> None:
        text = (found.value or b"").decode(errors="replace")
        if as_json:
            original = {"key_base64": found.key, "value_base64": found.value}
            encoded = {
                name: None if data is None else base64.b64encode(data).decode()
                for name, data in original.items()
            }
            click.echo(json.dumps({"id": found.name, **found.details.model_dump(), "text": text, **encoded}))
        else:
            click.echo(printable(f"{found.name}  {found.details.category}: {found.details.cause}"))
            click.echo(printable(f"    {text[:200]}"))

    count = run_async(read_dead_letters(settings, category, settled, show))
    notice(f"{counted(count, 'dead letter')}.")


@dead_letters.command()
@click.argument("ids", nargs=-1)
@_category
@click.option(
    "--mended",
    type=click.File("rb"),
    help="Lines of `list --json`, each with its `text` corrected, to send instead. - is standard input.",
)
@with_settings
def retry(settings: "Settings", ids: tuple[str, ...], category: str | None, mended: BinaryIO | None) -> None:
    """Send letters to their input topics again: those with these IDS, or all that are outstanding."""
    from wagonwatch.admin.dead_letters import settle

    texts = settle.read_mended(mended) if mended else {}
    chosen = settle.Chosen(category, frozenset([*ids, *texts]))
    count = run_async(settle.with_topic(settings, lambda topic: settle.retry(topic, chosen, texts)))
    click.echo(f"Sent {counted(count, 'dead letter')} again.")
    if count < len(chosen.names):
        raise click.ClickException(
            "Some ids name no whole dead letter. See `wagonwatch dead-letters list --all`."
        )


@dead_letters.command()
@click.argument("ids", nargs=-1)
@_category
@click.option("--all", "everything", is_flag=True, help="Every outstanding letter.")
@with_settings
def dismiss(settings: "Settings", ids: tuple[str, ...], category: str | None, everything: bool) -> None:
    """Stop counting letters as outstanding. They stay on their topic, and `retry ID` still sends one."""
    from wagonwatch.admin.dead_letters import settle

    if not (ids or category or everything):
        raise click.UsageError("Say which letters: give their IDS, --category or --all.")
    chosen = settle.Chosen(category, frozenset(ids))
    count = run_async(settle.with_topic(settings, lambda topic: settle.dismiss(topic, chosen)))
    click.echo(f"Dismissed {counted(count, 'dead letter')}.")
    if count < len(chosen.names):
        raise click.ClickException("Some ids name no dead letter. See `wagonwatch dead-letters list`.")
