"""Apache Kafka on loopback, as one KRaft node or a cluster of three, from the jars that Maven resolves."""

import base64
import os
import re
import shutil
import subprocess
import uuid
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Self

from wagonwatch.adapters.terminal.progress import progress
from wagonwatch.core.errors import UserError
from wagonwatch.local.cache import cached
from wagonwatch.local.processes import LOOPBACK, Child, Server, free_port

VERSION = "4.1.1"
JAVA = 17

_POM = f"""<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>wagonwatch</groupId><artifactId>local-kafka</artifactId><version>1</version>
  <dependencies>
    <dependency>
      <groupId>org.apache.kafka</groupId><artifactId>kafka_2.13</artifactId><version>{VERSION}</version>
    </dependency>
    <dependency>
      <groupId>org.slf4j</groupId><artifactId>slf4j-simple</artifactId><version>1.7.36</version>
    </dependency>
  </dependencies>
</project>
"""

_PROPERTIES = {
    "process.roles": "broker,controller",
    "node.id": "1",
    "controller.listener.names": "CONTROLLER",
    "auto.create.topics.enable": "false",
    "group.initial.rebalance.delay.ms": "0",
    "group.min.session.timeout.ms": "500",
    "offsets.topic.num.partitions": "1",
    "offsets.topic.replication.factor": "1",
    "transaction.state.log.num.partitions": "1",
    "transaction.state.log.replication.factor": "1",
    "transaction.state.log.min.isr": "1",
    # A killed node may register again only once its old session has run out.
    "broker.heartbeat.interval.ms": "500",
    "broker.session.timeout.ms": "4000",
    "log.cleaner.dedupe.buffer.size": str(16 << 20),
    "log.index.size.max.bytes": str(1 << 20),
}

_REPLICATED = {
    "default.replication.factor": "3",
    "offsets.topic.replication.factor": "3",
    "transaction.state.log.replication.factor": "3",
    "transaction.state.log.min.isr": "2",
    "num.io.threads": "2",
    "num.network.threads": "1",
}

_JAVA_OPTIONS = (
    "-Xms128m",
    "-Xmx768m",
    "-XX:+UseSerialGC",
    "-XX:TieredStopAtLevel=1",
    "-XX:-UsePerfData",
    "-Djava.net.preferIPv4Stack=true",
    "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
    "-Dorg.slf4j.simpleLogger.log.kafka.server.KafkaRaftServer=info",
)


def missing_tools() -> str | None:
    """What this machine lacks to run Apache Kafka, if anything."""
    if not shutil.which("java"):
        return "java is not on the PATH"
    banner = subprocess.run(["java", "-version"], capture_output=True, text=True, check=False).stderr
    version = re.search(r'version "(?P<major>\d+)', banner)
    if not version or int(version["major"]) < JAVA:
        return f"the java on the PATH is not Java {JAVA} or later"
    return None if shutil.which("mvn") else "mvn is not on the PATH"


def _resolve(folder: Path) -> None:
    (folder / "pom.xml").write_text(_POM, encoding="utf-8")
    command = ["mvn", "-B", "-q", "-f", str(folder / "pom.xml"), "dependency:copy-dependencies"]
    with (
        progress(f"Fetching Apache Kafka {VERSION} with Maven (first use only)"),
        Child("Maven", [*command, f"-DoutputDirectory={folder / 'jars'}"], folder / "maven.log") as maven,
    ):
        maven.finish()


class ApacheKafka(Server):
    """Clients reach `address` by `protocol`, such as `SASL_SSL`; `plain_address` never asks who they are.

    `properties` win over ours, listeners included. `format_args` go to `kafka-storage format`, for
    example `--add-scram`. Data survives `stop()` or `kill()` followed by `start()`.
    """

    name = "Apache Kafka"

    def __init__(
        self,
        properties: Mapping[str, object] | None = None,
        *,
        protocol: str = "PLAINTEXT",
        format_args: Sequence[str] = (),
        java_options: Sequence[str] = (),
    ) -> None:
        cause = missing_tools()
        if cause:
            raise UserError(
                f"Apache Kafka needs Java {JAVA} or later and Maven, but {cause}. "
                "Install them, or use --broker embedded."
            )
        super().__init__()
        self.port = free_port()
        self.address = f"{LOOPBACK}:{self.port}"
        self.plain_address = self.address if protocol == "PLAINTEXT" else f"{LOOPBACK}:{free_port()}"
        self._format_args = format_args
        self._java_options = java_options
        self.cluster_id = base64.urlsafe_b64encode(uuid.uuid4().bytes).decode().rstrip("=")
        self.controller = f"{LOOPBACK}:{free_port()}"
        listeners = f"CLIENT://{self.address}"
        if protocol != "PLAINTEXT":
            listeners += f",INTERNAL://{self.plain_address}"
        self.properties: dict[str, object] = {
            **_PROPERTIES,
            "inter.broker.listener.name": "CLIENT" if protocol == "PLAINTEXT" else "INTERNAL",
            "listeners": f"{listeners},CONTROLLER://{self.controller}",
            "advertised.listeners": listeners,
            "listener.security.protocol.map": f"CLIENT:{protocol},INTERNAL:PLAINTEXT,CONTROLLER:PLAINTEXT",
            "controller.quorum.voters": f"1@{self.controller}",
            "log.dirs": self.folder / "data",
            **(properties or {}),
        }

    def _command(self) -> list[str | Path]:
        jars = cached(f"kafka-{VERSION}", _resolve) / "jars"
        java = ["java", *_JAVA_OPTIONS, *self._java_options, "-cp", f"{jars}{os.sep}*"]
        config = self.folder / "server.properties"
        lines = "".join(f"{key}={value}\n" for key, value in self.properties.items())
        # Java reads properties as Latin-1, with any other character as a \u escape.
        config.write_bytes(lines.encode("ascii", "backslashreplace").replace(b"\\x", b"\\u00"))
        if not Path(str(self.properties["log.dirs"]), "meta.properties").exists():
            command = ["kafka.tools.StorageTool", "format", f"--cluster-id={self.cluster_id}"]
            command.append(f"--config={config}")
            with Child("Kafka's storage tool", [*java, *command, *self._format_args], self.log) as tool:
                tool.finish()
        return [*java, "kafka.Kafka", config]

    def _ready(self, output: str) -> bool:
        return "Kafka Server started" in output


class KafkaCluster:
    """Three nodes, each a broker and a controller, that go on serving without any one of them.

    `nodes` holds them by their id. `properties` win over ours on every node.
    """

    def __init__(self, properties: Mapping[str, object] | None = None) -> None:
        self.nodes = {
            node_id: ApacheKafka(
                {**_REPLICATED, "node.id": node_id, **(properties or {})},
                java_options=("-Xms64m", "-Xmx384m"),
            )
            for node_id in (1, 2, 3)
        }
        self.address = ",".join(node.address for node in self.nodes.values())
        voters = ",".join(f"{node_id}@{node.controller}" for node_id, node in self.nodes.items())
        for node in self.nodes.values():
            node.cluster_id = self.nodes[1].cluster_id
            node.properties["controller.quorum.voters"] = voters

    def __enter__(self) -> Self:
        try:
            # No node is ready until a second has started.
            with ThreadPoolExecutor(len(self.nodes)) as pool:
                list(pool.map(ApacheKafka.start, self.nodes.values()))
        except BaseException:
            self.close()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        for node in self.nodes.values():
            node.close()
