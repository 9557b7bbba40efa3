"""Reaching a source's topic, on Wagonwatch's own cluster or on another."""

from typing import Any, NamedTuple

from aiokafka import AIOKafkaConsumer
from kafka import errors

from wagonwatch.adapters.kafka import compat
from wagonwatch.adapters.kafka.admin import admin
from wagonwatch.adapters.settings import Settings
from wagonwatch.core.errors import UserError
from wagonwatch.ingest.config import Source
from wagonwatch.ingest.formats.decoder import source_variable


class SourceTopic(NamedTuple):
    cluster: Settings
    name: str
    partitions: int
    # Kafka's own id, which changes if the topic is made anew.
    identity: str

    def consumer(self, *topics: str, **options: Any) -> AIOKafkaConsumer:
        compat.install()
        return AIOKafkaConsumer(
            *topics,
            **self.cluster.kafka_client(),
            isolation_level="read_committed",
            enable_auto_commit=False,
            **options,
        )


def find_topic(name: str, source: Source, settings: Settings) -> SourceTopic:
    """It blocks. Another cluster has a sign-in of its own, and never sees Wagonwatch's password."""
    assert source.topic
    if not source.kafka and source.topic in (*settings.names.inputs, settings.names.dead_letters):
        raise UserError(f"sources.{name}.topic: the bridge writes to {source.topic}. Name the topic to read.")
    stem = source_variable(name, "") if source.kafka else "WAGONWATCH_"
    try:
        cluster = (
            Settings.load(stem, kafka=source.kafka, prefix=settings.prefix) if source.kafka else settings
        )
        with admin(cluster) as client:
            (found,) = client.describe_topics([source.topic])
    except UserError as error:
        advice = str(error).replace(stem, "WAGONWATCH_")
        if source.kafka:
            advice = advice.replace("WAGONWATCH_KAFKA or --kafka", "its key kafka")
        advice = advice.replace("WAGONWATCH_KAFKA", f"{stem}KAFKA")
        raise UserError(f"sources.{name}: {advice}") from None
    if issubclass(errors.for_code(found["error_code"]), errors.AuthorizationError):
        raise UserError(f"sources.{name}.topic: let this Kafka user read {source.topic}.")
    if not found["partitions"]:
        raise UserError(f"sources.{name}.topic: Kafka at {cluster.kafka} has no topic {source.topic}.")
    return SourceTopic(cluster, source.topic, len(found["partitions"]), str(found.get("topic_id") or ""))
