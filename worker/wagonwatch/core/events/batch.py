"""Events as arrays, the form in which they reach the engine from files and from Kafka alike."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wagonwatch.core.state.record import LABEL_BYTES, Rows

Ints = NDArray[np.int64]
Floats = NDArray[np.float64]

SEPARATOR = "\x1f"
_COMPONENT_CHARACTERS = 28


def work_label(component: str | None, code: str | None, event_id: str | None) -> bytes:
    """What a reason shows of a maintenance event. An id is given whole or not at all."""
    label = f"{(component or '')[:_COMPONENT_CHARACTERS]}{SEPARATOR}{code or ''}{SEPARATOR}".encode()
    whole = label + (event_id or "").encode()
    return whole if len(whole) <= LABEL_BYTES else label[:LABEL_BYTES]


def read_label(label: NDArray[np.uint8]) -> list[str | None]:
    """The component, the code and the event id."""
    parts = label.tobytes().rstrip(b"\0").decode(errors="ignore").split(SEPARATOR)
    return [part or None for part in [*parts, "", ""][:3]]


@dataclass
class Events:
    """`values` holds an event's readings, its details, or `retired` and its attributes, in layout order.

    A category is its key in `values`, and `categories` gives the key's text.
    """

    wagon_ids: list[str]
    rows: Rows
    values: Floats
    labels: NDArray[np.uint8]
    categories: dict[float, str] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, which: NDArray[Any] | slice) -> "Events":
        if isinstance(which, slice):
            return Events(self.wagon_ids, self.rows[which], self.values[which], self.labels, self.categories)
        # For rows with fields, `take` is several times faster than indexing.
        indices = np.flatnonzero(which) if which.dtype == bool else which
        values = self.values.take(indices, axis=0)
        return Events(self.wagon_ids, self.rows.take(indices), values, self.labels, self.categories)
