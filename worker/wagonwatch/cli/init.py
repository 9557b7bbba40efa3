"""`wagonwatch init`."""

from pathlib import Path

import click

from wagonwatch.cli.app import data_argument, main


@main.command()
@data_argument
@click.option(
    "--force", is_flag=True, help="Draft the features of an existing fleet.toml again, keeping the rest."
)
@click.option("--encoding", help="Encoding of the text files, such as cp1252.  [default: utf-8]")
def init(data: Path, force: bool, encoding: str | None) -> None:
    """Look at the files in DATA and write a fleet.toml for them."""
    from wagonwatch.offline.init.write import write_fleet

    click.echo(write_fleet(data, force=force, encoding=encoding))
