"""Finding a broker that answers, or the reason why none does.

The client libraries retry a refused connection or a bad certificate until they time out, and hide why. They
also give a broker that hangs all of their time.
"""

import socket
import ssl
import struct
import threading
from queue import SimpleQueue

from kafka import cluster

from wagonwatch.adapters.settings import Settings
from wagonwatch.core.errors import UserError

# ApiVersions, which a broker answers before any sign-in: size, API key, version, correlation id, client.
_GREETING = struct.pack(">ihhih", 10, 18, 0, 0, -1)
_TLS_ALERT = b"\x15\x03"


def find_broker(settings: Settings) -> str:
    """The address of the first to answer. All are asked at once."""
    tls: ssl.SSLContext | None = settings.kafka_client().get("ssl_context")
    outcomes: SimpleQueue[str | Exception] = SimpleQueue()

    def try_one(broker: str) -> None:
        try:
            _reach(settings, broker, tls)
        except Exception as error:
            outcomes.put(error)
        else:
            outcomes.put(broker)

    for broker in settings.brokers:
        # A daemon, so that no command has to wait for the slowest broker before it can end.
        threading.Thread(target=try_one, args=(broker,), daemon=True).start()
    failure: Exception = _not_a_list()
    for _ in settings.brokers:
        outcome = outcomes.get()
        if isinstance(outcome, str):
            return outcome
        failure = outcome
    raise failure


def _reach(settings: Settings, broker: str, tls: ssl.SSLContext | None) -> None:
    try:
        host, port, _ = cluster.get_ip_port_afi(broker)
        with socket.create_connection((host, port), settings.kafka_connect_seconds) as connection:
            _greet(settings, connection, host, tls)
    except OSError as error:
        raise UserError(
            f"Cannot reach Kafka at {settings.kafka}: {error.strerror or error}. "
            "Set WAGONWATCH_KAFKA or --kafka to your brokers, or start one with `wagonwatch services`."
        ) from None
    except (ValueError, OverflowError):
        raise _not_a_list() from None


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
        raise no_answer(settings) from None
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
        raise no_answer(settings)


def _not_a_list() -> UserError:
    return UserError("WAGONWATCH_KAFKA or --kafka must be a list such as host:9092,other:9092.")


def no_answer(settings: Settings) -> UserError:
    return UserError(
        f"Kafka at {settings.kafka} did not answer. Check that it is running, that the addresses it "
        "advertises can be reached from here, and that WAGONWATCH_KAFKA_TLS and WAGONWATCH_KAFKA_SASL "
        "match its listener."
    )
