"""Making aiokafka take a write to a reset connection for an outage. It leans on two private names.

uvloop raises a `RuntimeError` there, and aiokafka looks only for an `OSError`. That ends its metadata task
without a word, and the worker then never finds its group's coordinator again.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

from aiokafka.conn import AIOKafkaConnection, CloseReason


@cache
def notice_resets() -> None:
    for name in ("send", "_send_sasl_token"):
        setattr(AIOKafkaConnection, name, _looking_first(getattr(AIOKafkaConnection, name)))


def _looking_first(send: Callable[..., Any]) -> Callable[..., Any]:
    def look_and_send(self: Any, *arguments: Any, **options: Any) -> Any:
        if self._writer and self._writer.is_closing():
            self.close(reason=CloseReason.CONNECTION_BROKEN)
        return send(self, *arguments, **options)

    return look_and_send
