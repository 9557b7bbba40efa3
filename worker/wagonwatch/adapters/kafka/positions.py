"""The header by which the bridge tells the worker where an event came from, so that a copy is known."""

from typing import Any, NamedTuple

HEADER = "wagonwatch-position"
# For an event that has no place in any order, such as one from a POST.
NO_POSITION = ((HEADER, b""),)

_EVENTS_A_MESSAGE = 100_000
_MAX_BYTES = 40


class Position(NamedTuple):
    # Stands for one partition of one source's topic.
    origin: str
    # It rises from each of the origin's events to the next.
    number: int


def position_headers(origin: bytes, offset: int, index: int) -> tuple[tuple[str, bytes]]:
    """For the event with this index among those of the message at `offset`."""
    return ((HEADER, b"%b:%d" % (origin, offset * _EVENTS_A_MESSAGE + index)),)


def bridge_header(record: Any) -> bytes | None:
    """None if the record is not from the bridge."""
    value: bytes | None = dict(record.headers).get(HEADER)
    return value


def read_position(header: bytes) -> Position | None:
    origin, _, number = header.partition(b":")
    if len(header) > _MAX_BYTES or not origin.isalnum() or not number.isdigit() or int(number) >= 2**63:
        return None
    return Position(origin.decode(), int(number))
