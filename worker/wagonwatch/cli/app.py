"""The root command, and the arguments that commands share."""

import functools
import os
from collections.abc import Callable, Coroutine
from pathlib import Path
from typing import Any, TypeVar

import click

from wagonwatch.adapters.tuning import collect_garbage_seldom
from wagonwatch.core.errors import UserError
from wagonwatch.core.languages import LANGUAGES

T = TypeVar("T")

FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)
NEW_FOLDER = click.Path(file_okay=False, path_type=Path)
NEW_FILE = click.Path(dir_okay=False, path_type=Path)


class _Data(click.Path):
    """A data folder, or the URL of an archive on S3."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        return Path(value) if str(value).startswith("s3://") else super().convert(value, param, ctx)


DATA = _Data(exists=True, file_okay=False, path_type=Path)

data_argument = click.argument("data", type=DATA)
model_option = click.option("--model", type=FOLDER, required=True, help="A model folder.")
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
scratch_option = click.option(
    "--scratch",
    type=FOLDER,
    envvar="WAGONWATCH_SCRATCH",
    help="Where to keep a long history's temporary files. By default, the system's temporary folder.",
)
language_option = click.option(
    "--language",
    type=click.Choice(LANGUAGES),
    envvar="WAGONWATCH_LANGUAGE",
    help="Of the texts in alerts. By default, that of the model's fleet.toml.",
)


def health_options(command: Callable[..., None]) -> Callable[..., None]:
    host = click.option(
        "--host",
        envvar="WAGONWATCH_HEALTH_HOST",
        show_envvar=True,
        default="127.0.0.1",
        help="Where health checks and metrics listen.",
    )
    port = click.option(
        "--port",
        envvar="WAGONWATCH_HEALTH_PORT",
        show_envvar=True,
        type=click.IntRange(0, 65535),
        default=0,
        help="0 takes any free port.",
    )
    return host(port(command))


class _Root(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise  # Click ends quietly on `| head`.
        except (UserError, OSError) as error:
            raise click.ClickException(str(error)) from None


@click.group(cls=_Root, context_settings={"help_option_names": ["-h", "--help"], "show_default": True})
@click.version_option(package_name="wagonwatch")
def main() -> None:
    """Explained failure-risk alerts for freight-wagon fleets."""
    # LightGBM's threads would spin while they wait for each other, which on shared cores is most of the time.
    os.environ.setdefault("OMP_WAIT_POLICY", "passive")
    collect_garbage_seldom()


def with_settings(command: Callable[..., None]) -> Callable[..., None]:
    """Add the connection flags, and pass them on as `settings`."""

    @click.option("--kafka", metavar="HOST:PORT,...", help="Kafka brokers. Or set WAGONWATCH_KAFKA.")
    @click.option("--redis", metavar="URL", help="Redis. Or set WAGONWATCH_REDIS.")
    @click.option("--prefix", help="Starts every topic, key and group name. Or set WAGONWATCH_PREFIX.")
    @functools.wraps(command)
    def run(kafka: str | None, redis: str | None, prefix: str | None, **arguments: Any) -> None:
        from wagonwatch.adapters.settings import Settings

        command(settings=Settings.load(kafka=kafka, redis=redis, prefix=prefix), **arguments)

    return run


def with_runner(command: Callable[..., None]) -> Callable[..., None]:
    """Add the flags that say where a long history is worked on, and pass them on as `runner`."""

    @click.option(
        "--processes",
        type=click.IntRange(1),
        envvar="WAGONWATCH_PROCESSES",
        help="How many work on a long history, in up to 2 GB each. By default, one for each core.",
    )
    @scratch_option
    @click.option("--cluster", metavar="ADDRESS", help="Work on the Dask cluster with this scheduler.")
    @functools.wraps(command)
    def run(processes: int | None, scratch: Path | None, cluster: str | None, **arguments: Any) -> None:
        from wagonwatch.adapters.shares.cluster import ClusterRunner
        from wagonwatch.adapters.shares.runner import Runner

        with ClusterRunner(cluster, scratch) if cluster else Runner(processes, scratch) as runner:
            command(runner=runner, **arguments)

    return run


def run_async(work: Coroutine[Any, Any, T]) -> T:
    import uvloop

    return uvloop.run(work)
