"""Closing aiokafka's TLS connections without a wait. It leans on one private attribute.

With a fetch in flight, Kafka may never answer the TLS goodbye, and the event loop waits 30 s for it. That
would hold up each read of a topic, and so each takeover of a partition.
"""

from functools import cache
from typing import Any

from aiokafka.conn import AIOKafkaConnection


@cache
def close_tls_at_once() -> None:
    close = AIOKafkaConnection.close

    def hang_up(self: Any, *arguments: Any, **options: Any) -> Any:
        # Nothing is lost: closing fails every unanswered request anyway.
        if self._writer and self._writer.get_extra_info("sslcontext"):
            self._writer.transport.abort()
        return close(self, *arguments, **options)

    AIOKafkaConnection.close = hang_up
