"""kafka-python clients that work on any broker, and fail with a cause and a remedy."""

import socket
import ssl
import struct
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from typing import Any

from kafka import KafkaAdminClient, KafkaConsumer, cluster, errors

from wagonwatch.adapters.private_api import Targets, check_targets
from wagonwatch.adapters.settings import Settings
from wagonwatch.core.errors import UserError

# All that we use of kafka-python beyond its documented interface.
TARGETS: Targets = {
    "kafka.cluster:get_ip_port_afi": [],
    "kafka:KafkaAdminClient.DEFAULT_CONFIG": ["kafka_client"],
    "kafka:KafkaConsumer.DEFAULT_CONFIG": ["kafka_client"],
}

# The embedded broker garbles its reply to a newer handshake. Every Kafka since 2.3 speaks this version.
_EMBEDDED_VERSION = (2, 3)
_CONNECT_SECONDS = 5
SIGN_IN_MS = 5000
# ApiVersions, which a broker answers before any sign-in: size, API key, version, correlation id, client.
_GREETING = struct.pack(">ihhih", 10, 18, 0, 0, -1)
_TLS_ALERT = b"\x15\x03"
_NO_ANSWER = (
    errors.KafkaTimeoutError,
    errors.KafkaConnectionError,
    errors.RequestTimedOutError,
    errors.SaslAuthenticationFailedError,
)


@contextmanager
def admin(settings: Settings) -> Iterator[KafkaAdminClient]:
    with _client(KafkaAdminClient, settings, api_version=_api_version(settings)) as client:
        yield client


@contextmanager
def consumer(settings: Settings, **options: Any) -> Iterator[KafkaConsumer]:
    """It creates no topic and commits no offset unless `options` ask for that."""
    defaults = {
        "api_version": _api_version(settings),
        "allow_auto_create_topics": False,
        "enable_auto_commit": False,
    }
    with _client(KafkaConsumer, settings, **defaults | options) as client:
        yield client


def is_embedded(settings: Settings) -> bool:
    """Whether the broker is librdkafka's mock cluster. Raises `UserError` if it is out of reach."""
    check_targets("kafka-python", TARGETS)
    _check_reachable(settings)
    with _client(KafkaAdminClient, settings, api_version=_EMBEDDED_VERSION) as client:
        return str(client.describe_cluster()["cluster_id"]).startswith("mockCluster")


def _api_version(settings: Settings) -> tuple[int, int] | None:
    return _EMBEDDED_VERSION if is_embedded(settings) else None


def _check_reachable(settings: Settings) -> None:
    """kafka-python retries a refused connection or a bad certificate until it times out, and hides why."""
    tls: ssl.SSLContext | None = settings.kafka_client().get("ssl_context")
    failure = _not_a_list()
    for broker in settings.brokers:
        try:
            host, port, _ = cluster.get_ip_port_afi(broker)
            with socket.create_connection((host, port), _CONNECT_SECONDS) as connection:
                _greet(settings, connection, host, tls)
            return
        except UserError as error:
            failure = error
        except OSError as error:
            failure = UserError(
                f"Cannot reach Kafka at {settings.kafka}: {error.strerror or error}. "
                "Set WAGONWATCH_KAFKA or --kafka to your brokers, or start one with `wagonwatch services`."
            )
        except (ValueError, OverflowError):
            failure = _not_a_list()
    raise failure


def _greet(settings: Settings, connection: socket.socket, host: str, tls: ssl.SSLContext | None) -> None:
    """Send one request, and raise a `UserError` that tells why if no answer comes."""
    failed = f"TLS with Kafka at {settings.kafka} failed"
    secured = False
    try:
        with tls.wrap_socket(connection, server_hostname=host) if tls else connection as channel:
            secured = tls is not None
            channel.sendall(_GREETING)
            # Under TLS 1.3, a refusal of our certificate comes only after the handshake.
            reply = channel.recv(4096)
    except ssl.SSLCertVerificationError as error:
        raise UserError(
            f"{failed}: {error.verify_message.rstrip('.')}. Check that WAGONWATCH_KAFKA_CA_FILE holds the "
            "broker's authority, and that WAGONWATCH_KAFKA names the broker as its certificate does."
        ) from None
    except TimeoutError:
        raise _no_answer(settings) from None
    except OSError as error:
        if tls and not secured:
            raise UserError(
                f"{failed}: {error.strerror}. If this port does not speak TLS, set "
                "WAGONWATCH_KAFKA_TLS=false. If it asks for a certificate, set WAGONWATCH_KAFKA_CERT_FILE."
            ) from None
        reply = b""
    if secured and not reply:
        raise UserError(
            f"{failed}: it hung up after the handshake. If it asks clients for a certificate, set "
            "WAGONWATCH_KAFKA_CERT_FILE and WAGONWATCH_KAFKA_KEY_FILE to one from an authority it trusts."
        )
    if reply.startswith(_TLS_ALERT):
        raise UserError(f"Kafka at {settings.kafka} speaks TLS. Set WAGONWATCH_KAFKA_TLS=true.")
    if not reply:
        raise _no_answer(settings)


def _not_a_list() -> UserError:
    return UserError("WAGONWATCH_KAFKA or --kafka must be a list such as host:9092,other:9092.")


def _no_answer(settings: Settings) -> UserError:
    return UserError(
        f"Kafka at {settings.kafka} did not answer. Check that it is running, that the addresses it "
        "advertises can be reached from here, and that WAGONWATCH_KAFKA_TLS and WAGONWATCH_KAFKA_SASL "
        "match its listener."
    )


@contextmanager
def _client(kind: Any, settings: Settings, **options: Any) -> Iterator[Any]:
    options = {"client_id": settings.prefix, "bootstrap_timeout_ms": SIGN_IN_MS} | options
    client = None
    try:
        with ExitStack() as unfinished:
            # A constructor that fails would leave its network thread running.
            def network(**config: Any) -> Any:
                return unfinished.enter_context(closing(kind.DEFAULT_CONFIG["kafka_client"](**config)))

            client = kind(**settings.kafka_client(), **options, kafka_client=network)
            unfinished.pop_all()
        with closing(client):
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
        raise _no_answer(settings) from None
