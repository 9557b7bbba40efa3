"""Records in Redis: two fields a wagon, the whole record as last saved and all that has changed since.

An event rewrites only the second, which is small.
"""

from collections.abc import Sequence
from typing import Any

import lz4.block

from wagonwatch.core.events.batch import Ints
from wagonwatch.core.state.wagon_states import WagonStates

WHOLE, CHANGES = "w:", "c:"


def record_fields(states: WagonStates, slots: Ints) -> list[Any]:
    """Names and values for HSET."""
    wagon_ids = [states.wagon_ids[slot] for slot in slots.tolist()]
    fields: list[Any] = []
    for wagon_id, (saved, whole) in zip(wagon_ids, states.take_changes(slots), strict=True):
        if whole:
            fields += ((WHOLE + wagon_id).encode(), lz4.block.compress(saved, mode="fast", acceleration=3))
        fields += ((CHANGES + wagon_id).encode(), b"" if whole else saved)
    return fields


def field_names(wagon_ids: Sequence[str]) -> list[str]:
    return [part + wagon_id for wagon_id in wagon_ids for part in (WHOLE, CHANGES)]


def restore(states: WagonStates, wagon_ids: Sequence[str], values: Sequence[bytes | None]) -> None:
    """`values` are those of `field_names`. Raises `ValueError` for a record that is missing or damaged."""
    pairs = zip(values[::2], values[1::2], strict=True)
    wholes = [b"" if whole is None or changes is None else _expand(whole) for whole, changes in pairs]
    states.restore(wagon_ids, wholes, [changes or b"" for changes in values[1::2]])


def _expand(packed: bytes) -> bytes:
    try:
        return bytes(lz4.block.decompress(packed))
    except (lz4.block.LZ4BlockError, ValueError):
        return b""
