"""Kafka records with what each turned out to be: an event, a control message, `Repartition` or `Rejected`."""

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
    """A record that becomes a dead letter."""

    category: Category
    cause: str


@dataclass(frozen=True, slots=True)
class Repartition:
    """A record that belongs to another partition."""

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
        return DecodedRecord(
            stream=int(event["stream"]),
            record=self.records[key],
            content=self.others.get(key),
            wagon_id=self.events.wagon_ids[key],
            known=int(event["known"]),
        )

    def take(self, which: Ints | slice) -> "DecodedBatch":
        return DecodedBatch(self.events.take(which), self.records, self.others)

    def are_events(self, until: int | Ints) -> NDArray[np.bool_]:
        """Which are events of this partition, known by then."""
        due: NDArray[np.bool_] = self.events.rows["known"] <= until
        if self.others:
            due &= ~np.isin(self.events.rows["wagon"], list(self.others))
        return due


def merge(parts: Sequence[DecodedBatch], ranks: Sequence[Ints]) -> DecodedBatch:
    """Each part is in order of rank already."""
    if len(parts) == 1:
        return parts[0]
    given = [part.events for part in parts]
    rows = join_rows([events.rows for events in given])
    values = np.concatenate([events.values for events in given])
    labels = np.concatenate([events.labels for events in given])
    events = Events([], rows, values, labels)
    records: list[Any] = []
    others: dict[int, Any] = {}
    first_row = 0
    first_label = 0
    for part in parts:
        # A part's rows point into its own records and labels, which now follow those of earlier parts.
        own = rows[first_row : first_row + len(part)]
        first_row += len(part)
        own["wagon"] += len(records)
        own["label"] += first_label
        first_label += len(part.events.labels)
        others |= {len(records) + key: other for key, other in part.others.items()}
        records += part.records
        events.wagon_ids += part.events.wagon_ids
        events.categories |= part.events.categories
    return DecodedBatch(events, records, others).take(np.concatenate(ranks).argsort(kind="stable"))
