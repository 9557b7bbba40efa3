"""Records in Redis: a field for the whole record as last saved, and one for each part of its changes since.

An event rewrites only the last part, which is small.
"""

from collections.abc import Sequence
from typing import Any

import cramjam
import lz4.block
import numpy as np

from wagonwatch.core.events.batch import Ints
from wagonwatch.core.state import record_list
from wagonwatch.core.state.layout import Layout
from wagonwatch.core.state.record import Record, read_directory, read_head
from wagonwatch.core.state.record_list import FIRST_COMPRESSED
from wagonwatch.core.state.wagon_states import WagonStates

WHOLE = "w:"
# Too short for a record or a part, so it is refused with the wagon's id.
_DAMAGED = b"?"
# A record of this size is mostly long tables, which compress twice as well column by column.
_BY_COLUMN_FROM = 32 << 10
# Such a record is in a Zstandard frame. The others start with their size, which is never this large.
_ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"


def _part_prefixes(layout: Layout) -> list[str]:
    return [f"c{number or ''}:" for number in range(layout.saved_parts)]


def record_fields(states: WagonStates, slots: Ints) -> list[Any]:
    """Names and values for HSET."""
    prefixes = _part_prefixes(states.layout)
    wagon_ids = [states.wagon_ids[slot] for slot in slots.tolist()]
    fields: list[Any] = []
    for wagon_id, (saved, number) in zip(wagon_ids, states.take_changes(slots), strict=True):
        if number == record_list.WHOLE:
            fields += ((WHOLE + wagon_id).encode(), _compress_whole(saved))
            for prefix in prefixes:
                fields += ((prefix + wagon_id).encode(), b"")
        else:
            fields.append((prefixes[number] + wagon_id).encode())
            fields.append(saved if number < FIRST_COMPRESSED else _compress(saved))
    return fields


def pack_whole(states: WagonStates) -> list[bytes]:
    """Every record, for `whole_fields`."""
    for slot in range(len(states)):
        read_head(states[slot])["moved"] = 1  # This has it saved whole.
    return [_compress_whole(saved) for saved, _ in states.take_changes(np.arange(len(states)))]


def whole_fields(layout: Layout, wagon_ids: Sequence[str], packed: Sequence[bytes]) -> list[Any]:
    """Names and values for HSET."""
    no_changes = [b""] * layout.saved_parts
    values = (value for whole in packed for value in (whole, *no_changes))
    return [part for pair in zip(field_names(layout, wagon_ids), values, strict=True) for part in pair]


def field_names(layout: Layout, wagon_ids: Sequence[str]) -> list[str]:
    prefixes = [WHOLE, *_part_prefixes(layout)]
    return [prefix + wagon_id for wagon_id in wagon_ids for prefix in prefixes]


def restore(states: WagonStates, wagon_ids: Sequence[str], values: Sequence[bytes | None]) -> None:
    """`values` are those of `field_names`. Raises `ValueError` for a record that is missing or damaged."""
    count = 1 + states.layout.saved_parts
    wholes = []
    parts = []
    for at in range(0, len(values), count):
        whole, first, *compressed = values[at : at + count]
        wholes.append(_DAMAGED if whole is None or first is None else _expand_whole(whole))
        parts.append(first or b"")
        # Format 1 had only the first part.
        parts += [_expand(part) if part else b"" for part in compressed]
    states.restore(wagon_ids, wholes, parts)


def _compress_whole(saved: memoryview) -> bytes:
    if len(saved) < _BY_COLUMN_FROM:
        return _compress(saved)
    return bytes(cramjam.zstd.compress(_transposed(saved, to_columns=True).data, level=1))


def _expand_whole(packed: bytes) -> bytes:
    if not packed.startswith(_ZSTD_MAGIC):
        return _expand(packed)
    try:
        return _transposed(cramjam.zstd.decompress(packed), to_columns=False).tobytes()
    except (cramjam.DecompressionError, ValueError):
        return _DAMAGED


def _transposed(saved: Any, to_columns: bool) -> Record:
    """With the bytes of each table column by column, or else row by row again."""
    given = np.frombuffer(saved, np.uint8)
    turned = given.copy()
    for offset, width, rows, *_ in read_directory(given).tolist():
        table = slice(offset, offset + rows * width)
        shape = (rows, width) if to_columns else (width, rows)
        turned[table].reshape(shape[::-1])[:] = given[table].reshape(shape).T
    return turned


def _compress(saved: memoryview) -> bytes:
    packed: bytes = lz4.block.compress(saved, mode="fast", acceleration=3)
    return packed


def _expand(packed: bytes) -> bytes:
    try:
        return bytes(lz4.block.decompress(packed))
    except (lz4.block.LZ4BlockError, ValueError):
        return _DAMAGED
