"""The records of a set of wagons."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from wagonwatch.core.state import record as rec
from wagonwatch.core.state import record_list
from wagonwatch.core.state.layout import Layout
from wagonwatch.core.state.record import Record
from wagonwatch.core.state.record_list import Ints


class WagonStates:
    """A wagon keeps the slot that it was enrolled in. `categories` gives the text of each category key."""

    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        self.wagon_ids: list[str] = []
        self.slots: dict[str, int] = {}
        self.categories: dict[float, str] = {}
        self.records: Any = record_list.new_list()
        self._blank = record_list.with_room(layout.blank())

    def __len__(self) -> int:
        return len(self.wagon_ids)

    def __getitem__(self, slot: int) -> Record:
        return record_list.fetch(self.records, int(slot))

    def slots_for(self, wagon_ids: Sequence[str]) -> Ints:
        """The slots of these wagons, with a blank record for each that is new."""
        slots = list(map(self.slots.get, wagon_ids))
        if None in slots:
            new = [wagon_id for wagon_id in dict.fromkeys(wagon_ids) if wagon_id not in self.slots]
            self._append(new, self._blank, np.zeros(len(new), np.int64), np.full(len(new), len(self._blank)))
            slots = list(map(self.slots.get, wagon_ids))
        return np.array(slots, np.int64)

    def restore(
        self, wagon_ids: Sequence[str], saved: Sequence[bytes], changes: Sequence[bytes] = ()
    ) -> None:
        """Take in whole records and any changes since. Raises `ValueError` for one that is unsafe."""
        blank = rec.read_directory(self._blank)
        front = rec.HEAD.itemsize + blank.nbytes
        sizes = np.array([len(record) for record in saved], np.int64)
        fronts = np.array([record[:front] for record in saved], f"S{front}")
        fronts = fronts.view([("head", rec.HEAD), ("tables", rec.TABLE, len(blank))])
        tables = {name: fronts["tables"][name].astype(np.int64) for name in rec.TABLE.names or ()}
        free = tables["capacity"] - tables["start"] - tables["count"]
        ends = tables["offset"] + tables["capacity"] * tables["width"]
        sound = (
            (tables["width"] == blank["width"])
            & (np.minimum(tables["start"], tables["count"]) >= 0)
            & (free >= (np.arange(len(blank)) >= rec.DEDUP))
            & (tables["offset"] >= front)
            & (ends <= np.column_stack([tables["offset"][:, 1:], sizes]))
        ).all(axis=1)
        sound &= tables["count"][:, rec.CELLS] == blank["count"][rec.CELLS]
        sound &= fronts["head"]["tables"] == len(blank)
        if not sound.all():
            raise _damaged(wagon_ids[int(np.argmin(sound))])
        first = len(self)
        self._append(wagon_ids, _joined(saved), np.cumsum(sizes) - sizes, sizes)
        ends = np.cumsum([len(change) for change in changes], dtype=np.int64)
        if (unfit := record_list.apply_changes(self.records, first, _joined(changes), ends)) >= 0:
            raise _damaged(wagon_ids[unfit])

    def take_changes(self, slots: Ints) -> list[tuple[memoryview, bool]]:
        """For each, what to save, and whether that is the whole record or all changes since it last was.

        A whole record is not a copy, so it must be used before the next step.
        """
        changes = zip(slots.tolist(), rec.cut(*record_list.take_changes(self.records, slots)), strict=True)
        return [(part, False) if part else (self[slot].data, True) for slot, part in changes]

    def _append(self, wagon_ids: Sequence[str], packed: Record, starts: Ints, sizes: Ints) -> None:
        self.slots.update(zip(wagon_ids, range(len(self), len(self) + len(wagon_ids)), strict=True))
        self.wagon_ids += wagon_ids
        record_list.append_copies(self.records, packed, starts, sizes)


def _joined(parts: Sequence[bytes]) -> Record:
    return np.frombuffer(bytearray().join(parts), np.uint8)


def _damaged(wagon_id: str) -> ValueError:
    return ValueError(f"the record of wagon {wagon_id} is missing or damaged")
