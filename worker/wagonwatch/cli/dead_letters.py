"""`dead-letters`."""

import base64
import json
from typing import TYPE_CHECKING, BinaryIO

import click

from wagonwatch.cli.app import json_option, main, run_async, with_settings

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
@click.option("--all", "retried", is_flag=True, help="Include those that have been retried.")
@json_option
@with_settings
def list_dead_letters(settings: "Settings", category: str | None, retried: bool, as_json: bool) -> None:
    """Show each with its source position and cause."""
    from wagonwatch.adapters.terminal.alert_text import printable
    from wagonwatch.adapters.terminal.progress import notice
    from wagonwatch.admin.dead_letters import StoredDeadLetter, read_dead_letters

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

    notice(f"{run_async(read_dead_letters(settings, category, retried, show)):,} dead letters.")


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
    """Send letters to their input topics again: those with these IDS, or all not yet retried."""
    from wagonwatch.admin.dead_letters import read_mended, retry_dead_letters

    texts = read_mended(mended) if mended else {}
    names = {*ids, *texts}
    count = run_async(retry_dead_letters(settings, category, names, texts))
    click.echo(f"Sent {count:,} dead letters again.")
    if count < len(names):
        raise click.ClickException(
            "Some ids name no whole dead letter. See `wagonwatch dead-letters list --all`."
        )
