"""Filling one JSON template for many rows. For a batch, this is faster than a dictionary for each."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import orjson
from numba.core import cgutils, types
from numba.extending import intrinsic
from numpy.typing import NDArray

from wagonwatch.core.compiled.intrinsics import address, move_bytes
from wagonwatch.core.compiled.jit import helper, kernel
from wagonwatch.core.state.record import Record, cut

Ints = NDArray[np.int64]

PLACEHOLDER = orjson.Fragment(b"\0")
_OPTIONS = orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_NAIVE_UTC | orjson.OPT_UTC_Z
_COMMA, _QUOTE, _ESCAPE, _OPEN, _CLOSE = b',"\\{}'


class JsonTemplate:
    """orjson writes each column in one call, and a kernel copies the values in between the fixed text."""

    def __init__(self, message: Any, sources: Sequence[int]) -> None:
        """`sources` has, for each `PLACEHOLDER` in the message, the column that fills it."""
        pieces = orjson.dumps(message).split(b"\0")
        self._pieces = np.frombuffer(b"".join(pieces), np.uint8)
        self._edges = np.cumsum([0, *map(len, pieces)])
        self._sources = np.array(sources, np.int64)

    def fill(self, count: int, columns: Sequence[NDArray[Any] | list[Any]]) -> list[memoryview]:
        """A column gives its placeholders' values row by row: numbers, times, texts or flat dictionaries."""
        arrays = [orjson.dumps(column, option=_OPTIONS) for column in columns]
        values = np.frombuffer(bytearray().join(arrays), np.uint8)
        ends = np.cumsum(list(map(len, arrays)))
        # With a comma for each array's closing bracket, a comma follows every value.
        values[ends - 1] = _COMMA
        return cut(*_fill_template(self._pieces, self._edges, self._sources, values, ends, count))


@intrinsic  # type: ignore[untyped-decorator]
def _distance(_typing: Any, _start: Any, _byte: Any, _size: Any) -> Any:
    """C's memchr, for a byte that is there. A loop would mispredict its end at each number."""

    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        start, byte, size = arguments
        form = cgutils.ir.FunctionType(start.type, [start.type, cgutils.int32_t, size.type])
        memchr = cgutils.get_or_insert_function(builder.module, form, "memchr")
        found = builder.call(memchr, [start, builder.trunc(byte, cgutils.int32_t), size])
        return builder.sub(builder.ptrtoint(found, size.type), builder.ptrtoint(start, size.type))

    return types.int64(types.voidptr, types.int64, types.int64), generate


@helper(_nrt=False)
def _length(values: Record, start: int) -> int:
    """The length of the JSON value at `start`, up to the comma that follows it."""
    if values[start] != _QUOTE and values[start] != _OPEN:
        return _distance(address(values, start), _COMMA, len(values) - start)  # type: ignore[no-any-return]
    at = start
    quoted = False
    depth = 0
    while quoted or depth or values[at] != _COMMA:
        if values[at] == _QUOTE:
            quoted = not quoted
        elif quoted:
            at += values[at] == _ESCAPE
        else:
            depth += int(values[at] == _OPEN) - int(values[at] == _CLOSE)
        at += 1
    return at - start


@kernel()
def _fill_template(pieces: Record, edges: Ints, sources: Ints, values: Record, ends: Ints, count: int) -> Any:
    """The messages end to end, and where each one ends."""
    # Where each column's next value starts: at first, just after its opening bracket.
    cursors = np.ones(len(ends), np.int64)
    for column in range(1, len(ends)):
        cursors[column] += ends[column - 1]
    out = np.empty(count * len(pieces) + len(values), np.uint8)
    row_ends = np.empty(count, np.int64)
    at = 0
    for row in range(count):
        for piece in range(len(sources) + 1):
            size = edges[piece + 1] - edges[piece]
            move_bytes(address(out, at), address(pieces, edges[piece]), size)
            at += size
            if piece < len(sources):
                start = cursors[sources[piece]]
                size = _length(values, start)
                move_bytes(address(out, at), address(values, start), size)
                at += size
                cursors[sources[piece]] = start + size + 1
        row_ends[row] = at
    return out, row_ends
