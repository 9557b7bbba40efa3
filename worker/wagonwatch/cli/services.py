"""`services`, `topics create` and `topics repair`."""

import time
from typing import TYPE_CHECKING

import click

from wagonwatch.cli.app import main, with_settings

if TYPE_CHECKING:
    from wagonwatch.adapters.settings import Settings


@main.command()
@click.option(
    "--broker",
    type=click.Choice(["embedded", "apache"]),
    default="embedded",
    help="embedded needs nothing, but keeps only 5 MiB a partition. apache needs Java 17 and Maven.",
)
def services(broker: str) -> None:
    """Run a local Kafka broker and Redis until stopped.

    They listen on free loopback ports, and their data is removed when they stop.
    """
    from wagonwatch.adapters.terminal.progress import notice
    from wagonwatch.local.processes import until_stopped
    from wagonwatch.local.services import local_servers, prepare

    with until_stopped():
        notice(f"Starting Redis and the {broker} broker...")
        with local_servers(broker) as servers:
            settings = prepare(*servers)
            click.echo(f"WAGONWATCH_KAFKA={settings.kafka}")
            click.echo(f"WAGONWATCH_REDIS={settings.redis.get_secret_value()}")
            notice(
                "Ready. Export those two lines in another shell. Ctrl-C stops both and removes their data."
            )
            while True:
                time.sleep(0.5)
                for server in servers:
                    server.check()


@main.group()
def topics() -> None:
    """Manage the Kafka topics."""


@topics.command()
@click.option(
    "--partitions",
    type=click.IntRange(1, 10_000),
    help="For every topic: the most workers that can share the fleet.  [default: as existing topics, or 12]",
)
@click.option(
    "--replication",
    type=click.IntRange(1, 100),
    help="Copies of each partition.  [default: 3, or one a broker if there are fewer]",
)
@with_settings
def create(settings: "Settings", partitions: int | None, replication: int | None) -> None:
    """Create the topics that are missing."""
    from wagonwatch.adapters.kafka.topic_settings import inspect_topics
    from wagonwatch.adapters.terminal.progress import notice
    from wagonwatch.adapters.topics import create_topics

    count = create_topics(settings, partitions, replication)
    for topic in (*settings.names.inputs, *settings.names.outputs):
        click.echo(f"{topic}: {count} partitions")
    for hazard in inspect_topics(settings).hazards:
        notice(f"{hazard}. Run `wagonwatch topics repair`.")


@topics.command()
@with_settings
def repair(settings: "Settings") -> None:
    """Change the topic settings that could lose messages."""
    from wagonwatch.adapters.kafka.topic_settings import repair_topics

    mended = repair_topics(settings)
    for hazard in mended:
        click.echo(f"{hazard.topic}: {hazard.change}")
    if not mended:
        click.echo("No setting had to change.")
