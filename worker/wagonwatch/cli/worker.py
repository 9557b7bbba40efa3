"""`run`, `backfill` and `recover`."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from wagonwatch.cli.app import (
    data_argument,
    health_options,
    language_option,
    main,
    model_option,
    run_async,
    with_runner,
    with_settings,
)
from wagonwatch.core.counts import counted

if TYPE_CHECKING:
    from wagonwatch.adapters.settings import Settings
    from wagonwatch.adapters.shares.runner import Runner

F = TypeVar("F", bound=Callable[..., Any])


def _option(*names: str, **given: Any) -> Callable[[F], F]:
    variable = "WAGONWATCH_" + names[0].removeprefix("--").replace("-", "_").upper()
    return click.option(*names, envvar=given.pop("envvar", variable), show_envvar=True, **given)


_remember = _option(
    "--remember",
    type=click.IntRange(1, 1_000_000),
    default=512,
    help="Telemetry events remembered for each wagon, to tell a repeat.",
)
_accept_loss = click.option(
    "--accept-loss", is_flag=True, help="Go on although some events are in neither place."
)


@main.command()
@model_option
@_option(
    "--clock",
    type=click.Choice(["wall", "events"]),
    default="wall",
    help="Score as of now, or as of the events.",
)
@language_option
@health_options
@_remember
@_option(
    "--max-wagons",
    type=click.IntRange(1),
    default=2_000_000,
    help="Past this many wagons, an event with a new id is a dead letter.",
)
@_option(
    "--stream-length",
    type=click.IntRange(1),
    default=100_000,
    help="Messages kept in the Redis alert stream.",
)
@_option(
    "--session-seconds",
    type=click.FloatRange(1),
    default=10.0,
    help="Silence after which a worker counts as dead.",
)
@_option(
    "--stall-seconds",
    type=click.FloatRange(1),
    default=60.0,
    help="Lack of progress that fails the health check.",
)
@_option(
    "--log-level",
    type=click.Choice(["DEBUG", "INFO", "WARNING", "ERROR"], case_sensitive=False),
    default="INFO",
)
@with_settings
def run(settings: "Settings", model: Path, log_level: str, **options: Any) -> None:
    """Run a worker. Start more, here or elsewhere, to share the load."""
    from wagonwatch.adapters.logs import log_as_json, logging_failure
    from wagonwatch.stream.context import Options
    from wagonwatch.stream.worker import run_worker

    log_as_json(log_level)
    with logging_failure():
        run_async(run_worker(settings, model, Options(**options)))


@main.command()
@data_argument
@model_option
@click.option("--until", metavar="TIME", help="Load only what was known by then.")
@_remember
@_accept_loss
@with_settings
@with_runner
def backfill(
    settings: "Settings",
    runner: "Runner",
    data: Path,
    model: Path,
    until: str | None,
    remember: int,
    accept_loss: bool,
) -> None:
    """Load history into the live state, alerting on the present only.

    It replaces what is known of the wagons in DATA, and makes MODEL live. Workers may keep running.
    """
    from wagonwatch.admin.rebuild.run import rebuild

    done = run_async(rebuild(settings, model, data, remember, accept_loss, until, runner=runner))
    loaded = f"{counted(done.events, 'event')} of {counted(done.wagons, 'wagon')}"
    click.echo(f"Loaded {loaded}. Model {done.model_id} is live.")
    click.echo("A worker will now catch up with the topics, score the fleet and raise today's alerts.")


@main.group()
def recover() -> None:
    """Go on after a loss, when there is no archive or export to backfill from."""


@recover.command("rebuild")
@model_option
@_accept_loss
@with_settings
def rebuild_state(settings: "Settings", model: Path, accept_loss: bool) -> None:
    """Build the state again from what Kafka holds. Open alerts carry on."""
    from wagonwatch.admin.rebuild.run import rebuild
    from wagonwatch.core.state.layout import REMEMBERED

    run_async(rebuild(settings, model, None, REMEMBERED, accept_loss))
    click.echo("The state is ready to be rebuilt. A worker will now read the input topics from their start.")


@recover.command()
@with_settings
def skip(settings: "Settings") -> None:
    """Give up the messages that Kafka removed before they were applied."""
    from wagonwatch.admin.rebuild.run import skip_lost

    click.echo(f"Skipped {counted(run_async(skip_lost(settings)), 'message')}.")
