"""Apache Kafka and Redis behind TLS, granting exactly the rights that docs/deployment.md lists."""

import re
import secrets
from pathlib import Path
from types import SimpleNamespace

import pytest
import redis
import trustme
from cryptography.hazmat.primitives import serialization as keys
from kafka import KafkaAdminClient, admin

from wagonwatch.local.apache_kafka import ApacheKafka
from wagonwatch.local.processes import LOOPBACK, free_port
from wagonwatch.local.redis_server import RedisServer

MANUAL = (Path(__file__).parents[2] / "docs" / "deployment.md").read_text()


@pytest.fixture(scope="package")
def pem(tmp_path_factory):
    folder = tmp_path_factory.mktemp("certificates")
    ours, other = trustme.CA(), trustme.CA()
    files = {"ca": ours.cert_pem.bytes(), "other_ca": other.cert_pem.bytes()}
    for name, leaf in {
        "server": ours.issue_cert(LOOPBACK),
        "client": ours.issue_cert("client.example", common_name="wagonwatch"),
        "stranger": other.issue_cert("client.example", common_name="wagonwatch"),
    }.items():
        key = keys.load_pem_private_key(leaf.private_key_pem.bytes(), None)
        files[name] = leaf.cert_chain_pems[0].bytes()
        # Java reads no other form of key.
        for suffix, lock in (("key", keys.NoEncryption()), ("locked", keys.BestAvailableEncryption(b"x"))):
            files[f"{name}_{suffix}"] = key.private_bytes(keys.Encoding.PEM, keys.PrivateFormat.PKCS8, lock)
    files["keystore"] = files["server_key"] + files["server"]
    for name, content in files.items():
        (folder / name).write_bytes(content)
    return SimpleNamespace(**{name: str(folder / name) for name in files})


@pytest.fixture(scope="package")
def password():
    return f"{secrets.token_hex(8)}/#@:%é"


@pytest.fixture(scope="package")
def locked_kafka(apache_only, pem):
    """`address` is SASL over TLS, `mutual` asks for a certificate, and `clear` is SASL without TLS."""
    password = f"{secrets.token_hex(8)}/#@:%"
    scram = [f"--add-scram=SCRAM-SHA-{bits}=[name=wagonwatch,password={password}]" for bits in (256, 512)]
    broker = ApacheKafka(protocol="SASL_SSL", format_args=scram)
    broker.password = password
    broker.mutual, broker.clear = (f"{LOOPBACK}:{free_port()}" for _ in range(2))
    more = f",MUTUAL://{broker.mutual},CLEAR://{broker.clear}"
    broker.properties["listeners"] += more
    broker.properties["advertised.listeners"] += more
    broker.properties["listener.security.protocol.map"] += ",MUTUAL:SSL,CLEAR:SASL_PLAINTEXT"
    users = " ".join(f'user_{user}="{password}"' for user in ("wagonwatch", "installer", "reader", "nobody"))
    modules = "org.apache.kafka.common.security"
    for listener in ("client", "clear"):
        stem = f"listener.name.{listener}"
        broker.properties[f"{stem}.plain.sasl.jaas.config"] = (
            f"{modules}.plain.PlainLoginModule required {users};"
        )
        for bits in (256, 512):
            broker.properties[f"{stem}.scram-sha-{bits}.sasl.jaas.config"] = (
                f"{modules}.scram.ScramLoginModule required;"
            )
    broker.properties |= {
        "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512",
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": pem.keystore,
        "ssl.truststore.type": "PEM",
        "ssl.truststore.location": pem.ca,
        "listener.name.mutual.ssl.client.auth": "required",
        "ssl.principal.mapping.rules": "RULE:.*CN=([^,]*).*/$1/",
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "super.users": "User:ANONYMOUS",
    }
    with broker:
        client = KafkaAdminClient(bootstrap_servers=broker.plain_address)
        assert not client.create_acls(list(documented_kafka_acls()))["failed"]
        client.close()
        yield broker


def documented_kafka_acls():
    for user, kind, name, operations in re.findall(
        r"^\| `(\w+)` \| (Topic|Group) \| `(.+?)` \| (.+?) \|", MANUAL, re.M
    ):
        match = admin.ACLResourcePatternType["PREFIXED" if name.endswith("*") else "LITERAL"]
        resource = admin.ResourcePattern(admin.ResourceType[kind.upper()], name.rstrip("*"), match)
        for operation in operations.replace("Configs", "_Configs").upper().split(", "):
            allow = admin.ACLPermissionType.ALLOW
            yield admin.ACL(f"User:{user}", "*", admin.ACLOperation[operation], allow, resource)


@pytest.fixture(scope="package")
def locked_redis(pem, password):
    """`tls_url` asks for a certificate. `admin` is a client with every right."""
    line = re.search(r"^user wagonwatch .*", MANUAL, re.M)[0].replace("PASSWORD", password)
    port = free_port()
    tls = ["--tls-port", str(port), "--tls-ca-cert-file", pem.ca]
    tls += ["--tls-cert-file", pem.server, "--tls-key-file", pem.server_key]
    with RedisServer([*tls, "--requirepass", "admin", *f"--{line}".split()]) as server:
        server.tls_url = f"rediss://{LOOPBACK}:{port}"
        server.granted = {word[1:] for word in line.split() if word.startswith("+")}
        with redis.Redis(LOOPBACK, server.port, password="admin", decode_responses=True) as server.admin:
            yield server


@pytest.fixture
def kafka_env(locked_kafka, pem):
    return {
        "WAGONWATCH_KAFKA": locked_kafka.address,
        "WAGONWATCH_KAFKA_CA_FILE": pem.ca,
        "WAGONWATCH_KAFKA_SASL": "SCRAM-SHA-512",
        "WAGONWATCH_KAFKA_USERNAME": "wagonwatch",
        "WAGONWATCH_KAFKA_PASSWORD": locked_kafka.password,
    }


@pytest.fixture
def redis_env(locked_redis, pem, password):
    return {
        "WAGONWATCH_REDIS": locked_redis.tls_url,
        "WAGONWATCH_REDIS_CA_FILE": pem.ca,
        "WAGONWATCH_REDIS_CERT_FILE": pem.client,
        "WAGONWATCH_REDIS_KEY_FILE": pem.client_key,
        "WAGONWATCH_REDIS_USERNAME": "wagonwatch",
        "WAGONWATCH_REDIS_PASSWORD": password,
    }
