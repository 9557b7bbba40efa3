"""The topics. A wagon has the same partition number in each, so all have the same partition count."""

from collections.abc import Iterable
from typing import Any

from kafka import errors

from wagonwatch.adapters.kafka.admin import admin, consumer, is_embedded
from wagonwatch.adapters.kafka.topic_settings import wanted_settings
from wagonwatch.adapters.settings import Settings
from wagonwatch.core.errors import UserError
from wagonwatch_schemas.names import Names

__all__ = ["admin", "consumer", "create_topics", "is_embedded", "partition_counts"]

DEFAULT_PARTITIONS = 12
EMBEDDED_PARTITIONS = 4


def partition_counts(settings: Settings) -> dict[str, int]:
    """For each of our topics that exists."""
    with admin(settings) as client:
        return _counts(client, _topics(settings.names))


def create_topics(settings: Settings, partitions: int | None = None, replication: int | None = None) -> int:
    """Create the missing topics, leave the others as they are, and return the partition count of all."""
    topics = _topics(settings.names)
    embedded = is_embedded(settings)
    with admin(settings) as client:
        existing = _counts(client, topics)
        count = _common_count(existing, partitions) or (
            EMBEDDED_PARTITIONS if embedded else DEFAULT_PARTITIONS
        )
        missing = [topic for topic in topics if topic not in existing]
        if embedded:
            _create_by_asking(settings, missing, count)
        elif missing:
            _create(client, settings.names, missing, count, replication)
        client.wait_for_topics(topics, timeout_ms=60_000)
        _common_count(_counts(client, topics), count)  # Someone else may have been creating them too.
    return count


def _topics(names: Names) -> list[str]:
    return [*names.inputs, *names.outputs]


def _counts(client: Any, topics: Iterable[str]) -> dict[str, int]:
    found = {topic["name"]: topic for topic in client.describe_topics(list(topics))}
    for name, topic in found.items():
        error = errors.for_code(topic["error_code"])
        if issubclass(error, errors.AuthorizationError):
            raise error(name)
    return {name: len(found[name]["partitions"]) for name in topics if found[name]["partitions"]}


def _common_count(existing: dict[str, int], wanted: int | None) -> int | None:
    counts = set(existing.values())
    if len(counts) > 1:
        listing = ", ".join(f"{topic} has {count}" for topic, count in existing.items())
        raise UserError(
            f"The topics have unequal partition counts ({listing}), so a wagon's events would reach "
            "different workers. Delete the odd ones if they hold nothing you need and run "
            "`wagonwatch topics create` again, or start afresh under another --prefix."
        )
    count = next(iter(counts), wanted)
    if wanted not in (None, count):
        raise UserError(
            f"{next(iter(existing))} already has {count} partitions, not {wanted}, and changing that would "
            "part wagons from their state. Leave out --partitions, or start afresh under another --prefix."
        )
    return count


def _create(client: Any, names: Names, topics: list[str], count: int, replication: int | None) -> None:
    replication = replication or min(3, len(client.describe_cluster()["brokers"]))
    shape = {"num_partitions": count, "replication_factor": replication}
    configs = wanted_settings(names, replication)
    wanted = {topic: shape | {"configs": configs[topic]} for topic in topics}
    for topic in client.create_topics(wanted, raise_errors=False)["topics"]:
        error = errors.for_code(topic["error_code"])
        if error not in (errors.NoError, errors.TopicAlreadyExistsError):
            cause = str(topic["error_message"] or error.__name__).rstrip(".")
            raise UserError(
                f"Kafka refused to create {topic['name']}: {cause}. "
                "Change --partitions or --replication, or ask the cluster's administrator."
            )


def _create_by_asking(settings: Settings, topics: list[str], count: int) -> None:
    """The embedded broker has no topic administration, but creates any topic that a client asks about."""
    if count != EMBEDDED_PARTITIONS:
        raise UserError(
            f"The embedded broker gives every topic {EMBEDDED_PARTITIONS} partitions. "
            "Leave out --partitions, or run `wagonwatch services --broker apache`."
        )
    if topics:
        # kafka-python asks in the background, and may be closed before it has.
        from confluent_kafka import Producer

        client = Producer({"bootstrap.servers": settings.kafka, "log_level": 0})
        for topic in topics:
            client.list_topics(topic, timeout=30)
