"""Reading those tables of a record whose rows' width depends on the layout."""

import numpy as np

from wagonwatch.core.state import record as rec
from wagonwatch.core.state.layout import Layout
from wagonwatch.core.state.record import Record, Rows, read_directory, read_rows


def row_starts(record: Record, table: int, start: np.dtype[np.void]) -> Rows:
    """Of a table whose rows begin with the fields of `start`."""
    width = int(read_directory(record)[table]["width"])
    if width < start.itemsize:
        return np.zeros(0, start)
    padded = np.dtype([("start", start), ("rest", "u1", (width - start.itemsize,))])
    return read_rows(record, table, padded)["start"]


def telemetry_in_full(record: Record, layout: Layout) -> Rows:
    """The rows of both UNDO tables, with their readings as `values`."""
    row = np.dtype([*rec.UNDO_ROW.descr, ("values", "f8", (len(layout.readings),))])
    return rec.join_rows([read_rows(record, table, row) for table in (rec.UNDO_FREQUENT, rec.UNDO_RARE)])


def details(record: Record, layout: Layout) -> Rows:
    """A row for each of MAINTENANCE_ROWS."""
    if not layout.details:
        return np.zeros((read_directory(record)[rec.MAINTENANCE_ROWS]["count"], 0))
    return read_rows(record, rec.DETAILS, np.dtype(("f8", (len(layout.details),))))
