"""Apicurio Registry on loopback, from the archive that Maven fetches. It speaks Confluent's API."""

import tarfile
from pathlib import Path

from wagonwatch.adapters.terminal.progress import progress
from wagonwatch.core.errors import UserError
from wagonwatch.local.apache_kafka import JAVA, missing_tools
from wagonwatch.local.cache import cached
from wagonwatch.local.processes import LOOPBACK, Child, Server, free_port

VERSION = "2.3.1.Final"

_JAVA_OPTIONS = ("-Xmx384m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData")


def _fetch(folder: Path) -> None:
    artifact = f"io.apicurio:apicurio-registry-app:{VERSION}:tar.gz:all"
    command = ["mvn", "-B", "-q", "dependency:copy", f"-Dartifact={artifact}", f"-DoutputDirectory={folder}"]
    with (
        progress(f"Fetching Apicurio Registry {VERSION} with Maven (first use only)"),
        Child("Maven", command, folder / "maven.log") as maven,
    ):
        maven.finish()
    (archive,) = folder.glob("*.tar.gz")
    with tarfile.open(archive) as members:
        for member in members:
            # Python 3.11 has a safe `extractall` only from its fourth patch release.
            target = (folder / member.name).resolve()
            content = members.extractfile(member) if member.isfile() else None
            if content and target.is_relative_to(folder.resolve()):
                target.parent.mkdir(parents=True, exist_ok=True)
                target.write_bytes(content.read())
    archive.unlink()


class LocalRegistry(Server):
    """It keeps its schemas in memory."""

    name = "Apicurio Registry"

    def __init__(self) -> None:
        cause = missing_tools()
        if cause:
            raise UserError(f"The local Schema Registry needs Java {JAVA} or later and Maven, but {cause}.")
        super().__init__()
        self.port = free_port()
        self.url = f"http://{LOOPBACK}:{self.port}/apis/ccompat/v6"

    def _command(self) -> list[str | Path]:
        jar = cached(f"apicurio-{VERSION}", _fetch) / f"apicurio-registry-app-{VERSION}-runner.jar"
        address = [f"-Dquarkus.http.host={LOOPBACK}", f"-Dquarkus.http.port={self.port}"]
        return ["java", *_JAVA_OPTIONS, *address, "-jar", jar]

    def _ready(self, output: str) -> bool:
        return "Listening on" in output
