"""Where Kafka and Redis are, and how to sign in."""

import os
import ssl
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, Literal
from urllib.parse import urlsplit

from pydantic import Field, FilePath, SecretStr, ValidationError
from pydantic_settings import BaseSettings, SettingsConfigDict

from wagonwatch.core.errors import UserError
from wagonwatch_schemas.names import DEFAULT_PREFIX, Names

SECRETS = ("redis", "kafka_password", "redis_password", "redis_sentinel_password")
# How often a client asks who leads each partition. Nothing else tells it that a hung broker was replaced.
_METADATA_MS = 3000

Seconds = Annotated[float, Field(ge=1, le=3600)]


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="WAGONWATCH_", env_ignore_empty=True, hide_input_in_errors=True
    )

    kafka: str = "127.0.0.1:9092"
    redis: SecretStr = SecretStr("redis://127.0.0.1:6379")
    prefix: str = Field(DEFAULT_PREFIX, pattern=r"^[A-Za-z0-9][A-Za-z0-9._-]{0,199}$")

    kafka_compression: Literal["none", "gzip", "lz4", "zstd"] = "none"
    kafka_tls: bool | None = None
    kafka_ca_file: FilePath | None = None
    kafka_cert_file: FilePath | None = None
    kafka_key_file: FilePath | None = None
    kafka_sasl: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"] | None = None
    kafka_username: str | None = None
    kafka_password: SecretStr | None = None
    kafka_connect_seconds: Seconds = 5
    kafka_request_seconds: Seconds = 15
    # Cloud load balancers drop a connection without a word after four minutes or more.
    kafka_idle_seconds: Seconds = 180
    # Topic settings that are not to be checked, with commas between.
    kafka_accept: str = ""

    redis_username: str | None = None
    redis_password: SecretStr | None = None
    redis_ca_file: FilePath | None = None
    redis_cert_file: FilePath | None = None
    redis_key_file: FilePath | None = None
    redis_sentinel_username: str | None = None
    redis_sentinel_password: SecretStr | None = None
    redis_connect_seconds: Seconds = 5
    # Readers of the alert stream ask Redis to wait for some seconds before it answers.
    redis_request_seconds: float = Field(20, ge=10, le=3600)

    forward_ca_file: FilePath | None = None

    @classmethod
    def load(cls, stem: str = "WAGONWATCH_", **flags: Any) -> "Settings":
        """Flags win over the environment. A secret may come from the file that `<NAME>_FILE` names.

        `stem` starts the name of each variable.
        """
        given = {name: value for name, value in flags.items() if value is not None}
        for name in SECRETS:
            if name in given:
                continue
            if secret := read_secret(f"{stem}{name.upper()}_FILE"):
                given[name] = secret
        try:
            settings = cls(_env_prefix=stem, **given)
        except ValidationError as error:
            first = error.errors()[0]
            raise UserError(f"{stem}{str(first['loc'][0]).upper()}: {first['msg']}") from None
        settings._check_kafka()
        settings._check_redis()
        return settings

    @property
    def names(self) -> Names:
        return Names(self.prefix)

    @property
    def brokers(self) -> list[str]:
        return [broker.strip() for broker in self.kafka.split(",") if broker.strip()]

    def kafka_client(self) -> dict[str, Any]:
        """Connection arguments, which kafka-python and aiokafka spell alike."""
        options: dict[str, Any] = {
            "bootstrap_servers": self.brokers,
            "client_id": self.prefix,
            "security_protocol": "PLAINTEXT",
            "request_timeout_ms": round(1000 * self.kafka_request_seconds),
            "connections_max_idle_ms": round(1000 * self.kafka_idle_seconds),
            "metadata_max_age_ms": _METADATA_MS,
        }
        # A password crosses the network unprotected only if that is asked for by name.
        implied = self.kafka_sasl or self.kafka_ca_file or self.kafka_cert_file
        tls = bool(implied) if self.kafka_tls is None else self.kafka_tls
        if tls:
            context = _tls_context("KAFKA", self.kafka_ca_file, self.kafka_cert_file, self.kafka_key_file)
            options |= {"security_protocol": "SSL", "ssl_context": context}
        if self.kafka_sasl and self.kafka_password:
            options |= {
                "security_protocol": "SASL_SSL" if tls else "SASL_PLAINTEXT",
                "sasl_mechanism": self.kafka_sasl,
                "sasl_plain_username": self.kafka_username,
                "sasl_plain_password": self.kafka_password.get_secret_value(),
            }
        return options

    def forward_tls(self) -> ssl.SSLContext | None:
        """Trusts the given authority beside the system's. None if there is none."""
        if not self.forward_ca_file:
            return None
        context = _tls_context("FORWARD", self.forward_ca_file, cert=None, key=None)
        context.load_default_certs()
        return context

    def _check_kafka(self) -> None:
        # Messages name the brokers, so these must hold no password.
        if "@" in self.kafka:
            raise UserError(
                "WAGONWATCH_KAFKA or --kafka must be a list such as host:9092,other:9092. "
                "The user goes in WAGONWATCH_KAFKA_USERNAME, and the password in WAGONWATCH_KAFKA_PASSWORD."
            )
        if self.kafka_idle_seconds <= self.kafka_request_seconds:
            raise UserError("WAGONWATCH_KAFKA_IDLE_SECONDS must be above WAGONWATCH_KAFKA_REQUEST_SECONDS.")
        sign_in = (self.kafka_sasl, self.kafka_username, self.kafka_password)
        if any(sign_in) and not all(sign_in):
            raise UserError(
                "To sign in to Kafka, set all of WAGONWATCH_KAFKA_SASL (PLAIN, SCRAM-SHA-256 or "
                "SCRAM-SHA-512), WAGONWATCH_KAFKA_USERNAME and WAGONWATCH_KAFKA_PASSWORD."
            )
        files = (self.kafka_ca_file, self.kafka_cert_file, self.kafka_key_file)
        if any(files):
            if self.kafka_tls is False:
                raise UserError("A Kafka certificate is set, but WAGONWATCH_KAFKA_TLS is off. Unset one.")
            _tls_context("KAFKA", *files)

    def _check_redis(self) -> None:
        # A / ? or # in a password ends the URL's host part early, and messages would show it as the address.
        with suppress(ValueError):
            parts = urlsplit(self.redis.get_secret_value())
            if parts.scheme != "unix" and "@" in parts.path + parts.query + parts.fragment:
                raise UserError(
                    "WAGONWATCH_REDIS or --redis must be a URL such as redis://host:6379. "
                    "A password with punctuation goes in WAGONWATCH_REDIS_PASSWORD."
                )
        files = (self.redis_ca_file, self.redis_cert_file, self.redis_key_file)
        if any(files):
            _tls_context("REDIS", *files)


def read_secret(variable: str) -> str | None:
    path = os.environ.get(variable)
    if not path:
        return None
    # The path is not shown, since it may be the secret itself, put in the wrong variable.
    try:
        secret = Path(path).read_text(encoding="utf-8-sig").rstrip("\r\n")
    except OSError as error:
        raise UserError(f"Cannot read the file that {variable} names: {error.strerror}.") from None
    except UnicodeError:
        raise UserError(f"The file that {variable} names is not UTF-8 text. Save it as that.") from None
    if not secret:
        raise UserError(f"The file that {variable} names is empty.")
    return secret


def _tls_context(server: str, authority: Path | None, cert: Path | None, key: Path | None) -> ssl.SSLContext:
    stem = f"WAGONWATCH_{server}"
    try:
        context = ssl.create_default_context(cafile=authority)
    except OSError as error:
        raise UserError(f"{stem}_CA_FILE must be a readable PEM file of certificates: {error}") from None
    if key and not cert:
        raise UserError(f"{stem}_KEY_FILE needs its certificate in {stem}_CERT_FILE.")
    if cert:
        try:
            # With no password given, OpenSSL would wait for one at the terminal.
            context.load_cert_chain(cert, key, password="")
        except OSError as error:
            raise UserError(
                f"{stem}_CERT_FILE and {stem}_KEY_FILE must be a certificate and its own key, "
                f"readable, as PEM and with no passphrase: {error}"
            ) from None
    return context
