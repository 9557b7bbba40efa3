"""Kafka records with what each turned out to be: an event, a control message, a `Forward` or a `Refusal`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from wagonwatch.core.events.batch import Events, Ints
from wagonwatch.core.state.record import join_rows
from wagonwatch_schemas.dead_letters import Category


@dataclass(frozen=True, slots=True)
class Rejected:
    category: Category
    cause: str


@dataclass(frozen=True, slots=True)
class Repartition:
    wagon_id: str
    partition: int


class DecodedRecord(NamedTuple):
    stream: int
    record: Any
    # None for an event of this partition, which alone has a wagon id.
    content: Any
    wagon_id: str
    known: int


@dataclass
class DecodedBatch:
    """Arrays, since an object for each waiting event would fall out of the CPU's caches before its turn.

    Each record has a row in `events`, whose `wagon` is also its key in `records` and `others`.
    """

    events: Events
    records: Sequence[Any]
    # What the records are that are not events of this partition.
    others: dict[int, Any]

    def __len__(self) -> int:
        return len(self.events)

    def __getitem__(self, row: int) -> DecodedRecord:
        event = self.events.rows[row]
        key = int(event["wagon"])
        content, wagon_id = self.others.get(key), self.events.wagon_ids[key]
        return DecodedRecord(int(event["stream"]), self.records[key], content, wagon_id, int(event["known"]))

    def take(self, which: Ints | slice) -> "DecodedBatch":
        return DecodedBatch(self.events.take(which), self.records, self.others)

    def are_events(self, until: int) -> NDArray[np.bool_]:
        """Which are events of this partition, known by then."""
        due: NDArray[np.bool_] = self.events.rows["known"] <= until
        return due & ~np.isin(self.events.rows["wagon"], list(self.others)) if self.others else due


def merge(parts: Sequence[DecodedBatch], ranks: Sequence[Ints]) -> DecodedBatch:
    """Each part is in order of rank already."""
    if len(parts) == 1:
        return parts[0]
    given = [part.events for part in parts]
    rows = join_rows([events.rows for events in given])
    values, labels = np.concatenate([e.values for e in given]), np.concatenate([e.labels for e in given])
    events, records, others = Events([], rows, values, labels), list[Any](), dict[int, Any]()
    first_row = first_label = 0
    for part in parts:
        own = rows[first_row : (first_row := first_row + len(part))]
        own["wagon"] += len(records)
        own["label"] += first_label
        first_label += len(part.events.labels)
        others |= {len(records) + key: other for key, other in part.others.items()}
        records += part.records
        events.wagon_ids += part.events.wagon_ids
        events.categories |= part.events.categories
    return DecodedBatch(events, records, others).take(np.concatenate(ranks).argsort(kind="stable"))
