"""librdkafka's mock cluster, in a process of its own: a Kafka broker for a machine with no Java."""

import re
import signal
import sys

from wagonwatch.local.processes import Server


class EmbeddedBroker(Server):
    """It keeps messages in memory, and takes a new port at each start."""

    name = "The embedded broker"
    address: str

    def _command(self) -> list[str]:
        return [sys.executable, "-P", "-m", __name__]

    def _ready(self, output: str) -> bool:
        found = re.search(r"^Listening on (?P<address>\S+)\n", output, re.MULTILINE)
        if found:
            self.address = found["address"]
        return bool(found)


def _serve() -> None:
    from confluent_kafka import Producer

    owner = Producer({"test.mock.num.brokers": 1})
    (broker,) = owner.list_topics(timeout=30).brokers.values()
    print(f"Listening on {broker.host}:{broker.port}", flush=True)
    while True:
        signal.pause()


if __name__ == "__main__":
    _serve()
