"""`serve`."""

import os
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import click

from wagonwatch.cli.app import FOLDER, language_option, main, run_async, with_settings

if TYPE_CHECKING:
    from wagonwatch.adapters.settings import Settings


@main.command()
@click.option(
    "--host",
    envvar="WAGONWATCH_SERVE_HOST",
    show_envvar=True,
    default="127.0.0.1",
    help="Any address but loopback needs tokens.",
)
@click.option(
    "--port",
    envvar="WAGONWATCH_SERVE_PORT",
    show_envvar=True,
    type=click.IntRange(0, 65535),
    default=8080,
    help="0 takes any free port.",
)
@click.option(
    "--tokens-file",
    envvar="WAGONWATCH_TOKENS_FILE",
    show_envvar=True,
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="Lines of NAME:viewer:SECRET or NAME:operator:SECRET. Or set WAGONWATCH_TOKENS, with commas.",
)
@click.option(
    "--allow-host",
    envvar="WAGONWATCH_ALLOW_HOST",
    show_envvar=True,
    multiple=True,
    metavar="NAME",
    help="A host name to answer to, such as a proxy's. It needs tokens.",
)
@click.option("--report", type=FOLDER, help="The output of `wagonwatch report`, for the model page.")
@language_option
@with_settings
def serve(
    settings: "Settings",
    host: str,
    port: int,
    tokens_file: Path | None,
    allow_host: tuple[str, ...],
    report: Path | None,
    language: str | None,
) -> None:
    """Serve the dashboard and the HTTP API."""
    from wagonwatch.adapters.logs import log_as_json
    from wagonwatch.core.errors import UserError
    from wagonwatch.web.auth.tokens import Tokens
    from wagonwatch.web.connections import Connections
    from wagonwatch.web.server import run_server

    if tokens_file:
        text = tokens_file.read_text("utf-8-sig", "replace")
    else:
        text = os.getenv("WAGONWATCH_TOKENS", "")
    tokens = Tokens.parse(text)
    if not tokens and tokens_file:
        raise UserError(f"{tokens_file} holds no token. Add a line such as NAME:operator:SECRET.")
    log_as_json()
    with suppress(KeyboardInterrupt):
        run_async(
            run_server(Connections(settings, language), (host, port), tokens, allow_host, report, click.echo)
        )
