"""A message of another system, and what can be wrong with one."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from wagonwatch_schemas.dead_letters import Category

# A dead letter must be able to hold the whole message.
MAX_BYTES = 900_000
MAX_DEPTH = 200
MAX_ITEMS = 10_000

_SHOWN_LENGTH = 60


@dataclass(frozen=True)
class Message:
    """A POST or a file. A Kafka record has the same attributes, but for `url`, and is used as it is."""

    value: bytes | None
    key: bytes | None = None
    headers: Sequence[tuple[str, bytes | None]] = ()
    # When it was sent, in milliseconds since 1970.
    timestamp: int | None = None
    # What follows the source's own path.
    url: str | None = None


class Refusal(NamedTuple):
    category: Category
    cause: str
    # What may be kept of the message. None if it could not be read, and may hold a secret.
    value: bytes | None
    # `value` is the document as JSON, without its omitted keys, and not the message's own bytes.
    is_document: bool = False
    # The positions of the items that gave no event, if others did.
    items: list[int] | None = None


class UnmappableError(Exception):
    """The message, or one item of it, gives no event. The text says where and why."""

    def __init__(self, cause: str, category: Category = "invalid") -> None:
        super().__init__(cause)
        self.category = category


def shown(value: object) -> str:
    """A value, short enough for a cause."""
    if isinstance(value, dict):
        return "an object"
    if isinstance(value, list):
        return "a list"
    if isinstance(value, int) and value.bit_length() > 128:
        return "a huge number"
    return repr(value)[:_SHOWN_LENGTH]
