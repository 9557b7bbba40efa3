"""The records of a set of wagons."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wagonwatch.core.spelling import category_key
from wagonwatch.core.state import migrate, record_list
from wagonwatch.core.state import record as rec
from wagonwatch.core.state.layout import Layout
from wagonwatch.core.state.record import Record, Rows
from wagonwatch.core.state.record_list import Ints
from wagonwatch.core.units.runs import UnitEvidence


class WagonStates:
    """A wagon keeps the slot that it was first given. `categories` gives the text of each category key."""

    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        self.wagon_ids: list[str] = []
        self.slots: dict[str, int] = {}
        self.categories: dict[float, str] = {}
        self.unit_evidence = UnitEvidence()
        self.records: Any = record_list.new_list()
        self._saved_categories: dict[float, str] = {}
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

    def restore_categories(self, saved: Mapping[float, str]) -> None:
        """Call it before `restore`, which needs the keys that records of format 1 were saved with."""
        self._saved_categories |= saved
        for text in sorted(saved.values()):
            self.categories.setdefault(category_key(text), text)

    def restore(
        self, wagon_ids: Sequence[str], saved: Sequence[bytes], changes: Sequence[bytes] = ()
    ) -> None:
        """Take in whole records and any changes since: for each record in turn, all its parts.

        Raises `ValueError` for a record that is unsafe.
        """
        directory = rec.read_directory(self._blank)
        sizes = np.array([len(record) for record in saved], np.int64)
        is_old = ~_are_sound(saved, sizes, directory, rec.FIRST_GROWING)
        if is_old.any():
            old_directory = migrate.format_1_directory(directory, self.layout)
            damaged = is_old & ~_are_sound(saved, sizes, old_directory, migrate.FORMAT_1_FIRST_GROWING)
            if damaged.any():
                raise _damaged(wagon_ids[int(np.argmax(damaged))])
        first = len(self)
        self._append(wagon_ids, _joined(saved), np.cumsum(sizes) - sizes, sizes)
        ends = np.cumsum([len(change) for change in changes], dtype=np.int64)
        ends = ends.reshape(-1, self.layout.saved_parts)
        first_growing = np.where(is_old, migrate.FORMAT_1_FIRST_GROWING, rec.FIRST_GROWING)
        unfit = record_list.apply_changes(self.records, first, _joined(changes), ends, first_growing)
        if unfit >= 0:
            raise _damaged(wagon_ids[unfit])
        if is_old.any():
            old = first + np.flatnonzero(is_old)
            migrate.upgrade(self.records, old, self.layout, self._blank, self._saved_categories)

    def take_changes(self, slots: Ints) -> list[tuple[memoryview, int]]:
        """For each, what to save, and the number of that part or `record_list.WHOLE`.

        A whole record is not a copy, so it must be used before the next step.
        """
        packed, ends, numbers = record_list.take_changes(self.records, slots, self.layout.saved_parts)
        changes = zip(slots.tolist(), rec.cut(packed, ends), numbers.tolist(), strict=True)
        return [(part or self[slot].data, number) for slot, part, number in changes]

    def _append(self, wagon_ids: Sequence[str], packed: Record, starts: Ints, sizes: Ints) -> None:
        self.slots.update(zip(wagon_ids, range(len(self), len(self) + len(wagon_ids)), strict=True))
        self.wagon_ids += wagon_ids
        record_list.append_copies(self.records, packed, starts, sizes)


def _are_sound(saved: Sequence[bytes], sizes: Ints, blank: Rows, first_growing: int) -> NDArray[np.bool_]:
    """Whether each record has the tables of the directory `blank`, and a kernel would stay inside it."""
    front = rec.HEAD_BYTES + blank.nbytes
    fronts = np.array([record[:front] for record in saved], f"S{front}")
    fronts = fronts.view([("head", rec.HEAD), ("tables", rec.TABLE, len(blank))])
    tables = {name: fronts["tables"][name].astype(np.int64) for name in rec.TABLE.names or ()}
    grows = np.arange(len(blank)) >= first_growing
    has_cells = blank["count"] > 0
    free = tables["capacity"] - tables["start"] - tables["count"]
    ends = tables["offset"] + tables["capacity"] * tables["width"]
    sound_tables = (
        (tables["width"] == blank["width"])
        & (np.minimum(tables["start"], tables["count"]) >= 0)
        & (free >= grows)
        & (~has_cells | (tables["count"] == blank["count"]))
        & (tables["offset"] >= front)
        & (ends <= np.column_stack([tables["offset"][:, 1:], sizes]))
    )
    sound: NDArray[np.bool_] = sound_tables.all(axis=1) & (fronts["head"]["tables"] == len(blank))
    return sound


def _joined(parts: Sequence[bytes]) -> Record:
    return np.frombuffer(bytearray().join(parts), np.uint8)


def _damaged(wagon_id: str) -> ValueError:
    return ValueError(f"the record of wagon {wagon_id} is missing or damaged")
