"""Input that a worker turns into dead letters."""

from confluent_kafka import Producer

from wagonwatch.adapters.settings import Settings


def send_bad_messages(settings: Settings, topic: str, count: int) -> None:
    producer = Producer({"bootstrap.servers": settings.kafka, "log_level": 0})
    for number in range(count):
        producer.produce(topic, b'{"time": "2025-12-31"}', str(number))
    producer.flush()
