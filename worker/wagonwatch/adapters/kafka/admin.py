"""kafka-python clients that work on any broker, and fail with a cause and a remedy."""

import logging
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from typing import Any, NamedTuple

from kafka import KafkaAdminClient, KafkaConsumer, errors

from wagonwatch.adapters.kafka.probe import find_broker, no_answer
from wagonwatch.adapters.private_api import Targets, check_targets
from wagonwatch.adapters.settings import Settings
from wagonwatch.core.errors import UserError

# All that we use of kafka-python beyond its documented interface.
TARGETS: Targets = {
    "kafka.cluster:get_ip_port_afi": [],
    "kafka:KafkaAdminClient.DEFAULT_CONFIG": ["kafka_client"],
    "kafka:KafkaConsumer.DEFAULT_CONFIG": ["kafka_client"],
    "kafka.net.compat:KafkaNetClient.__init__": ["_manager"],
    "kafka.net.manager:KafkaConnectionManager.DEFAULT_CONFIG": ["socket_connection_setup_timeout_ms"],
    "kafka.net.manager:KafkaConnectionManager._connect": ["_build_transport"],
    "kafka:KafkaAdminClient.__init__": ["_manager"],
    "kafka.net.manager:KafkaConnectionManager.least_loaded_node": ["connected"],
    "kafka.net.manager:KafkaConnectionManager.get_connection": [],
    "kafka.net.manager:KafkaConnectionManager.run": [],
    "kafka.net.manager:KafkaConnectionManager.call_soon": [],
    "kafka.net.manager:KafkaConnectionManager.wait_for": [],
}

# The embedded broker garbles its reply to a newer handshake. Every Kafka since 2.3 speaks this version.
_EMBEDDED_VERSION = (2, 3)
_TRIED_AT_ONCE = 3
_NO_ANSWER = (
    errors.KafkaTimeoutError,
    errors.KafkaConnectionError,
    errors.RequestTimedOutError,
    errors.SaslAuthenticationFailedError,
)


def _is_worth_logging(record: logging.LogRecord) -> bool:
    """Closing a client cancels any request for metadata, which kafka-python would log as an error."""
    return not record.getMessage().startswith("Metadata refresh: failed Cancelled")


logging.getLogger("kafka.cluster").addFilter(_is_worth_logging)


class Contact(NamedTuple):
    # Of a broker that has just answered.
    address: str
    # Whether it is librdkafka's mock cluster.
    embedded: bool

    @property
    def options(self) -> dict[str, Any]:
        version = _EMBEDDED_VERSION if self.embedded else None
        return {"bootstrap_servers": [self.address], "api_version": version}


def make_contact(settings: Settings) -> Contact:
    """Raises `UserError` if Kafka is out of reach."""
    check_targets("kafka-python", TARGETS)
    address = find_broker(settings)
    with _client(KafkaAdminClient, settings, **Contact(address, embedded=True).options) as client:
        return Contact(address, str(client.describe_cluster()["cluster_id"]).startswith("mockCluster"))


def is_embedded(settings: Settings) -> bool:
    return make_contact(settings).embedded


@contextmanager
def admin(settings: Settings) -> Iterator[KafkaAdminClient]:
    with _client(KafkaAdminClient, settings, **make_contact(settings).options) as client:
        yield client


@contextmanager
def consumer(settings: Settings, **options: Any) -> Iterator[KafkaConsumer]:
    """It creates no topic and commits no offset unless `options` ask for that."""
    defaults = {"allow_auto_create_topics": False, "enable_auto_commit": False}
    with _client(KafkaConsumer, settings, **make_contact(settings).options | defaults | options) as client:
        yield client


def _connect_to_any(manager: Any, seconds: float) -> None:
    """Connect to a few brokers at once, and wait for the first.

    The client would pick one at random, which may hang, but it prefers one that it is connected to.
    """

    async def begin() -> list[Any]:
        brokers = list(manager.cluster.brokers())[:_TRIED_AT_ONCE]
        return [manager.get_connection(broker.node_id) for broker in brokers]

    connections = manager.run(begin)
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline and not all(connection.closed for connection in connections):
        if any(connection.connected for connection in connections):
            return
        time.sleep(0.002)


def _new_network(kind: Any, config: dict[str, Any], connect_ms: int) -> Any:
    """A client's connections, with a limit on making one. kafka-python has none for the TLS handshake."""
    network = kind.DEFAULT_CONFIG["kafka_client"](**config, socket_connection_setup_timeout_ms=connect_ms)
    manager = network._manager
    build_transport = manager._build_transport

    async def build_in_time(node: Any, timeout_at: float | None = None) -> Any:
        return await manager.wait_for(manager.call_soon(build_transport, node, timeout_at), connect_ms)

    manager._build_transport = build_in_time
    return network


@contextmanager
def _client(kind: Any, settings: Settings, **options: Any) -> Iterator[Any]:
    connect_ms = round(1000 * settings.kafka_connect_seconds)
    options = settings.kafka_client() | {"bootstrap_timeout_ms": connect_ms} | options
    client = None
    try:
        with ExitStack() as unfinished:
            # A constructor that fails would leave its network thread running.
            def network(**config: Any) -> Any:
                return unfinished.enter_context(closing(_new_network(kind, config, connect_ms)))

            client = kind(**options, kafka_client=network)
            unfinished.pop_all()
        with closing(client):
            if kind is KafkaAdminClient:
                _connect_to_any(client._manager, settings.kafka_connect_seconds)
            yield client
    except errors.AuthorizationError as error:
        raise UserError(
            f"Kafka at {settings.kafka} denied access ({type(error).__name__}). "
            f"Grant this user the rights in docs/deployment.md, on names that start with {settings.prefix}."
        ) from None
    except _NO_ANSWER:
        # A broker hangs up after a wrong password, and kafka-python often loses the reply that said so.
        if client is None and settings.kafka_sasl:
            raise UserError(
                f"Kafka at {settings.kafka} did not accept the sign-in. Check WAGONWATCH_KAFKA_USERNAME and "
                "WAGONWATCH_KAFKA_PASSWORD, and that WAGONWATCH_KAFKA_SASL and WAGONWATCH_KAFKA_TLS match "
                "its listener."
            ) from None
        raise no_answer(settings) from None
