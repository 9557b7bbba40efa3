"""`model promote`, `model rollback`, `model export` and `model list`."""

import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from wagonwatch.cli.app import DATA, FOLDER, json_option, run_async, with_runner, with_settings
from wagonwatch.cli.model import model
from wagonwatch.cli.train import out_option

if TYPE_CHECKING:
    from wagonwatch.adapters.settings import Settings
    from wagonwatch.adapters.shares.runner import Runner

_data_option = click.option(
    "--data",
    type=DATA,
    help="The archive or a fresh export, for a model that needs state the workers lack.",
)


@model.command()
@click.argument("folder", metavar="MODEL", type=FOLDER)
@_data_option
@click.option("--dry-run", is_flag=True, help="Only show how the fleet would shift.")
@click.option("--yes", "-y", is_flag=True, help="Do not ask. It asks only on a terminal.")
@with_runner
@with_settings
def promote(
    settings: "Settings", runner: "Runner", folder: Path, data: Path | None, dry_run: bool, yes: bool
) -> None:
    """Make MODEL live on all workers, with no restart."""
    from wagonwatch.admin import rollout

    def approve(comparison: str) -> bool:
        click.echo(comparison)
        return not dry_run and (yes or not sys.stdin.isatty() or click.confirm("Promote it?"))

    live = run_async(rollout.promote(settings, folder, approve, data, runner))
    click.echo(
        f"Model {live} is live. The workers will now rescore the fleet." if live else "Nothing has changed."
    )


@model.command()
@_data_option
@with_runner
@with_settings
def rollback(settings: "Settings", runner: "Runner", data: Path | None) -> None:
    """Return to the model that was live before this one."""
    from wagonwatch.admin.rollout import roll_back

    live = run_async(roll_back(settings, data, runner))
    click.echo(f"Model {live} is live again. The workers will now rescore the fleet.")


@model.command()
@out_option
@with_settings
def export(settings: "Settings", out: Path) -> None:
    """Write the live model to a folder."""
    from wagonwatch.admin.rollout import export_live

    click.echo(f"Wrote model {run_async(export_live(settings, out))} to {out}.")


@model.command("list")
@json_option
@with_settings
def list_models(settings: "Settings", as_json: bool) -> None:
    """Show the live model, and every promotion and rollback with its time."""
    from wagonwatch.admin import model_history

    found = run_async(model_history.list_models(settings))
    click.echo(json.dumps(found, indent=2) if as_json else model_history.describe_models(found))
