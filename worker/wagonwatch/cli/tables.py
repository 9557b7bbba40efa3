"""`features` and `score`."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import click

from wagonwatch.cli.app import NEW_FILE, data_argument, main, model_option, with_runner

if TYPE_CHECKING:
    from wagonwatch.adapters.shares.runner import Runner

_at_option = click.option(
    "--at", "times", metavar="TIME", multiple=True, required=True, help="An ISO 8601 date or time. Repeats."
)
_out_option = click.option("--out", type=NEW_FILE, required=True, help="A .csv or .parquet file.")


@main.command()
@data_argument
@_at_option
@_out_option
@with_runner
def features(runner: "Runner", data: Path, times: tuple[str, ...], out: Path) -> None:
    """Write each wagon's features as they were known at each time."""
    from wagonwatch.adapters.files.data_folder import open_data
    from wagonwatch.adapters.files.score_tables import feature_table
    from wagonwatch.offline.tables import write_snapshots

    fleet, _, history = open_data(data, runner)
    write_snapshots(history, fleet, times, partial(feature_table, fleet), out)


@main.command()
@data_argument
@model_option
@_at_option
@_out_option
@with_runner
def score(runner: "Runner", data: Path, model: Path, times: tuple[str, ...], out: Path) -> None:
    """Write each wagon's features, risk, contributions and parts' risks at each time.

    The features are the model's own. Of DATA's fleet.toml, only [files] is read.
    """
    from wagonwatch.adapters.files.data_folder import open_history
    from wagonwatch.adapters.files.score_tables import score_table
    from wagonwatch.adapters.model_folder import load_model
    from wagonwatch.offline.tables import write_snapshots

    risk_model = load_model(model)
    history = open_history(data, risk_model.fleet, runner)
    write_snapshots(history, risk_model.fleet, times, partial(score_table, risk_model), out, risk_model)
