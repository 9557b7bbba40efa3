"""Packing a commit's megabytes with one copy. redis-py's own way costs more than the explanations."""

from functools import lru_cache
from typing import Any

from redis.asyncio import Redis

_READY = frozenset((bytes, memoryview))


@lru_cache(maxsize=16_384)
def _announce(size: int) -> bytes:
    return b"\r\n$%d\r\n" % size


def _pack_command(connection: Any, name: str | bytes, *arguments: Any) -> list[bytes]:
    encode = connection.encoder.encode
    values = encode(name).split()
    # In a long command, all that follows the key is bytes already.
    if _READY.issuperset(map(type, arguments[1:])):
        values += (*map(encode, arguments[:1]), *arguments[1:])
    else:
        values += map(encode, arguments)
    parts = [b"\r\n"] * (2 * len(values) + 2)
    parts[0], parts[2::2] = b"*%d" % len(values), values
    parts[1:-1:2] = map(_announce, map(len, values))
    return [b"".join(parts)]


def pack_quickly(client: Redis) -> None:
    """The URL has chosen the kind of connection, so ours extends that one."""
    plain = client.connection_pool.connection_class
    client.connection_pool.connection_class = type(plain.__name__, (plain,), {"pack_command": _pack_command})
