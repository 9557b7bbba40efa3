"""`features` and `score`."""

from pathlib import Path

import click

from wagonwatch.cli.app import NEW_FILE, data_argument, main, model_option

_at_option = click.option(
    "--at", "times", metavar="TIME", multiple=True, required=True, help="An ISO 8601 date or time. Repeats."
)
_out_option = click.option("--out", type=NEW_FILE, required=True, help="A .csv or .parquet file.")


@main.command()
@data_argument
@_at_option
@_out_option
def features(data: Path, times: tuple[str, ...], out: Path) -> None:
    """Write each wagon's features as they were known at each time."""
    from wagonwatch.adapters.files import write_table
    from wagonwatch.adapters.files.data_folder import open_data
    from wagonwatch.adapters.files.score_tables import feature_table
    from wagonwatch.adapters.terminal.progress import notice
    from wagonwatch.offline.tables import snapshots_at

    fleet, _, history = open_data(data)
    rows = snapshots_at(history, fleet, times)
    write_table(feature_table(fleet, rows), out)
    notice(f"Wrote {len(rows):,} rows to {out}.")


@main.command()
@data_argument
@model_option
@_at_option
@_out_option
def score(data: Path, model: Path, times: tuple[str, ...], out: Path) -> None:
    """Write each wagon's features, risk, contributions and parts' risks at each time.

    The features are the model's own. Of DATA's fleet.toml, only [files] is read.
    """
    from wagonwatch.adapters.files import write_table
    from wagonwatch.adapters.files.data_folder import open_history
    from wagonwatch.adapters.files.score_tables import score_table
    from wagonwatch.adapters.model_folder import load_model
    from wagonwatch.adapters.terminal.progress import notice, progress
    from wagonwatch.offline.tables import snapshots_at

    risk_model = load_model(model)
    rows = snapshots_at(open_history(data, risk_model.fleet), risk_model.fleet, times)
    with progress("Scoring"):
        table = score_table(risk_model, rows)
    write_table(table, out)
    notice(f"Wrote {len(rows):,} rows to {out}.")
